"""Runs the slow parts of the controller on a thread, so that neither relearning nor a failure holds up a command."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from traceback import format_tb
from typing import TypeVar

import numpy as np

from controller.core.baselines.rules import BestEffort
from controller.core.battery import Batteries
from controller.core.controller import Controller, Tick
from controller.core.integrator import OpenInterval
from controller.core.policies import build_policy
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.snapshot import Command, Snapshot
from controller.service import faults
from controller.service.recorder import HistoryRecorder
from models.arrays import Floats

log = logging.getLogger(__name__)

DECISION_TIMEOUT_S = 0.2
NO_ANSWER = np.array([np.nan])
IDLE = Tick(Command(*np.zeros((4, 1)), *np.zeros((2, 1), dtype=int)), None, None, False)
NARROWEST_SHARE = 0.1
PLANNER_FAILED = "the planner failed"
UNLEARNT = "part of the history could not be learnt, and the rest has been: see the log"

T = TypeVar("T")


def _attempt(work: Callable[[], T], *, is_logged: bool) -> T | Exception:
    try:
        return work()
    except Exception as error:
        if is_logged:  # The error's own text is left out, since it may quote the load.
            log.error("The planner raised %s:\n%s", type(error).__name__, "".join(format_tb(error.__traceback__)))
        return error


class BackgroundPolicy(Policy):
    """Answers NaN when `policy` is late or fails. A `timeout_s` of None waits, which makes a simulation repeatable."""

    def __init__(self, policy: Policy, worker: ThreadPoolExecutor, timeout_s: float | None) -> None:
        self._policy = policy
        self.weighs_maintenance = policy.weighs_maintenance
        self._worker = worker
        self._timeout_s = timeout_s
        self._weights: dict[str, Floats] = {}
        self._answer: Future[Floats | Exception] | None = None
        self.is_relearning = True
        """Meanwhile it is called on the worker's own thread."""
        self.failure: str | None = None
        """Why the last decision was not made."""
        self.unlearnt = 0
        """How many intervals the policy failed on."""
        self.leaks: deque[tuple[int, float]] = deque()
        """The start and the leaked bits of each interval since the relearning, for the main thread to take."""

    def decide(self, now: Situation) -> Floats:
        if self._answer is None or self._answer.done():  # A stuck worker gets no pile of questions.
            self._answer = self._worker.submit(_attempt, partial(self._decide, now), is_logged=not self.failure)
            if wait([self._answer], self._timeout_s).done:
                answer_kwh = self._answer.result()
                self.failure = PLANNER_FAILED if isinstance(answer_kwh, Exception) else None
                return NO_ANSWER if isinstance(answer_kwh, Exception) else answer_kwh
        self.failure = "the planner was late"
        return NO_ANSWER

    def observe(self, past: Interval) -> None:
        if self.is_relearning:
            self._learn(partial(self._policy.observe, past))
        else:
            self._worker.submit(self._learn, partial(self._observe, past))

    def weights(self) -> dict[str, Floats]:
        return self._weights

    def _decide(self, now: Situation) -> Floats:
        answer_kwh = self._policy.decide(now)
        self._weights = {name: weight.copy() for name, weight in self._policy.weights().items()}
        return answer_kwh

    def _observe(self, past: Interval) -> None:
        self._policy.observe(past)
        bits = self._policy.leaked_bits()  # The first call also gives those of the relearnt intervals.
        if bits is not None and math.isfinite(bits[-1].item() + past.grid_kwh.item()):
            self.leaks.append((int(past.start_s.item()), bits[-1].item()))

    def _learn(self, work: Callable[[], None]) -> None:
        self.unlearnt += isinstance(_attempt(work, is_logged=not self.unlearnt), Exception)


class _Generation:
    """One controller with its policy and its thread. It relearns there, while its predecessor steers."""

    def __init__(self, homes: Homes, history: Iterable[Interval], timeout_s: float | None) -> None:
        self._worker = ThreadPoolExecutor(1, "planner")
        self._is_closed = threading.Event()
        policy = build_policy(homes)
        self.policy = BackgroundPolicy(policy, self._worker, timeout_s) if isinstance(policy, Policy) else None
        self.controller = Controller(homes, self.policy or policy)
        self.missed: list[Interval] = []
        """The intervals that have ended since `history`."""
        self.unlearnt = 0
        self.restored = self._worker.submit(self._restore, history)
        wait([self.restored], timeout_s)

    def close(self) -> None:
        self._is_closed.set()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _restore(self, history: Iterable[Interval]) -> None:
        for past in history:
            if self._is_closed.is_set():
                return
            outcome = _attempt(partial(self.controller.restore, [past]), is_logged=not self.unlearnt)
            self.unlearnt += isinstance(outcome, Exception)


class Decider:
    """The controller of a running service.

    It is built afresh from the history at a start, after a step of the clock, and when the battery turns out to have a
    narrower charge window than the config says. At a start the last reading is held meanwhile.
    """

    def __init__(self, homes: Homes, recorder: HistoryRecorder, time_s: float, timeout_s: float | None) -> None:
        self._homes = self._configured = homes
        self._recorder = recorder
        self._timeout_s = timeout_s
        self._present: _Generation | None = None
        self._next: _Generation | None = _Generation(homes, recorder.past_intervals(time_s), timeout_s)
        self.hides_load = self._next.policy is not None
        self._controller = Controller(homes, BestEffort(homes) if self.hides_load else build_policy(homes))
        self._controller.restore(recorder.past_intervals(time_s, 3 * homes.settings.interval_s), recorder.open_interval)
        self._has_seen_load = False

    @property
    def open_interval(self) -> OpenInterval | None:
        return self._controller.open_interval

    @property
    def warnings(self) -> Iterator[str]:
        policy = self._present and self._present.policy
        if self._controller.doubts_second_meter:
            yield faults.SECOND_METER_DOUBTED
        if policy and policy.failure:
            yield policy.failure
        if (self._present and self._present.unlearnt) or (policy and policy.unlearnt) or self._recorder.unread_days:
            yield UNLEARNT

    def weights(self) -> dict[str, float]:
        policy = self._present and self._present.policy
        return {name: weight.item() for name, weight in policy.weights().items()} if policy else {}

    def take_leaks(self) -> dict[int, float]:
        """The leaked bits that have been worked out since the last call, by the start of their interval."""
        policy = self._present and self._present.policy
        return dict(policy.leaks.popleft() for _ in range(len(policy.leaks))) if policy else {}

    def tick(self, now: Snapshot) -> Tick:
        if self._next and self._next.restored.done():
            self._take_over(self._next)
        self._has_seen_load |= not math.isnan(now.load_kw.item())
        tick = self._controller.tick(now) if self._has_seen_load else IDLE  # A blind plan would stand for a minute.
        if self._next and tick.ended:
            self._next.missed.append(tick.ended)
        return tick

    def plan_within(self, window_kwh: tuple[float, float], time_s: float) -> None:
        """The battery's own floor and ceiling, as stored energy. They are infinite where it has shown none."""
        spec = self._configured.batteries.specs[0]
        narrowest_kwh = NARROWEST_SHARE * spec.capacity_kwh
        top_kwh = min(max(window_kwh[1], spec.reserve_kwh + narrowest_kwh), spec.capacity_kwh)
        reserve_kwh = max(min(window_kwh[0], top_kwh - narrowest_kwh), spec.reserve_kwh)
        headroom_kwh = spec.headroom_kwh * (top_kwh == spec.capacity_kwh)
        spec = replace(spec, capacity_kwh=top_kwh, reserve_kwh=reserve_kwh, headroom_kwh=headroom_kwh)
        if spec != self._homes.batteries.specs[0] and not self._next:
            self._homes = replace(self._homes, batteries=Batteries.of([spec]))
            self.relearn(time_s)

    def relearn(self, time_s: float) -> None:
        if self._next:
            self._next.close()
        self._next = _Generation(self._homes, self._recorder.past_intervals(time_s), self._timeout_s)

    def close(self) -> None:
        for generation in filter(None, (self._present, self._next)):
            generation.close()

    def _take_over(self, generation: _Generation) -> None:
        if generation.policy:
            generation.policy.is_relearning = False
        generation.controller.restore(generation.missed, self._controller.open_interval)
        if self._present:
            self._present.close()
        self._present, self._next, self._controller = generation, None, generation.controller
