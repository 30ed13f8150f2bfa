"""Runs a policy on a thread of its own, so that neither a refit nor a failure can hold up the battery's commands."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from traceback import format_tb

import numpy as np

from controller.core.policy import Interval, Policy, Situation
from models.arrays import Floats, clamp

log = logging.getLogger(__name__)

PATIENCE_S = 0.2
NO_ANSWER = np.array([np.nan])


class BackgroundPolicy(Policy):
    """Holds the last reading while `policy` learns `history`, and answers NaN when it is late or fails.

    `last_grid_kwh` is the reading from just before a restart, which the planner cannot know.
    A `patience_s` of None waits for every answer, which makes a simulation repeatable.
    """

    def __init__(
        self, policy: Policy, history: Iterable[Interval], last_grid_kwh: Floats | None, patience_s: float | None
    ) -> None:
        self._policy = policy
        self._last_grid_kwh = last_grid_kwh
        self._patience_s = patience_s
        self._worker = ThreadPoolExecutor(1, "planner")
        self._closed = threading.Event()
        self._weights: dict[str, Floats] = {}
        self._answer: Future[Floats | None] | None = None
        self.failure: str | None = None
        """Why the last decision was not made."""
        self._learnt = self._worker.submit(self._learn, history)
        wait([self._learnt], patience_s)

    @property
    def is_learning(self) -> bool:
        return not self._learnt.done()

    def decide(self, now: Situation) -> Floats:
        if self._last_grid_kwh is not None:
            now = replace(now, last_grid_kwh=self._last_grid_kwh)
        if self.is_learning:
            return clamp(now.last_grid_kwh, now.lowest_kwh, now.highest_kwh)
        if self._answer is None or self._answer.done():  # A stuck worker gets no pile of questions.
            self._answer = self._worker.submit(self._attempt, lambda: self._decide(now))
            if wait([self._answer], self._patience_s).done:
                answer_kwh = self._answer.result()
                self.failure = "the planner failed" if answer_kwh is None else None
                return NO_ANSWER if answer_kwh is None else answer_kwh
        self.failure = "the planner was late"
        return NO_ANSWER

    def observe(self, past: Interval) -> None:
        if np.isfinite(past.grid_kwh).all():
            self._last_grid_kwh = None
        self._worker.submit(self._learn, [past])

    def weights(self) -> dict[str, Floats]:
        return self._weights

    def close(self) -> None:
        self._closed.set()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _decide(self, now: Situation) -> Floats:
        answer_kwh = self._policy.decide(now)
        self._weights = {name: weight.copy() for name, weight in self._policy.weights().items()}
        return answer_kwh

    def _learn(self, history: Iterable[Interval]) -> None:
        def observe_all() -> None:
            for past in history:
                if self._closed.is_set():
                    return
                self._policy.observe(past)

        self._attempt(observe_all)

    def _attempt(self, work: Callable[[], Floats | None]) -> Floats | None:
        try:
            return work()
        except Exception as error:
            if not self.failure:  # The error's own text is left out, since it may quote the load.
                log.error("The planner raised %s:\n%s", type(error).__name__, "".join(format_tb(error.__traceback__)))
            return None
