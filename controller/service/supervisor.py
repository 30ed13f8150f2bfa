"""Decides whether the battery is ours in this tick, and whether the devices need testing. It does no I/O.

An *outage* can be watched from outside, as a silent meter can: steering resumes a few seconds after it clears.
A *verdict* on the devices can only be checked by steering again, which is tried at growing intervals.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from controller.core.snapshot import Command, Limit
from controller.service import faults
from controller.service.delivery import SHORTFALL_W
from controller.service.estimator import NUDGE_W, Estimate
from controller.service.faults import ActiveFault, Cause
from controller.service.signals import Sent, may_ask_for_export
from controller.service.step_test import PowerRange, StepTest
from firmware_bridge.devices import Control
from firmware_bridge.profiles import BatteryProfile

CLEAR_FOR_S = 3.0
RETRY_WAITS_S = (20, 20, 20, 60, 300, 900, 1800)
RIVAL_WAIT_S = 300.0
"""Two controllers that take turns quickly are as bad as two at once."""
MOST_REARMS = 5
MEMORY_S = 600.0

AT_RATING_RECHECK_S = 300.0
"""A wrong sign drives the battery to a rating and holds it there, where it makes no move that would show the sign."""
RUNAWAY_RECHECK_S = 40.0
"""While the meter shows more export than the battery takes. So does a reversed one, once it has run away."""
LOWEST_LASTING_TARGET_W = 1.0
"""A grid target that would outlive a dead gateway never asks for export."""


class State(Enum):
    RELEASED = auto()
    """Nothing is wrong, and the battery is under its own control."""
    WAITING = auto()
    BACKING_OFF = auto()
    PROVING = auto()
    """The battery is steered, but has not yet been seen to move the meter as it is told."""
    STEERING = auto()
    RECHECKING = auto()


class Trigger(Enum):
    WANTED = auto()
    UNWANTED = auto()
    OUTAGE = auto()
    VERDICT = auto()
    TIME_UP = auto()
    SHOWN = auto()
    DOUBTED = auto()


_GIVE_UP = {Trigger.UNWANTED: State.RELEASED, Trigger.OUTAGE: State.WAITING, Trigger.VERDICT: State.BACKING_OFF}
TRANSITIONS = {
    State.RELEASED: {Trigger.WANTED: State.PROVING, Trigger.OUTAGE: State.WAITING},
    State.WAITING: {Trigger.TIME_UP: State.RELEASED, Trigger.OUTAGE: State.WAITING},
    State.BACKING_OFF: {Trigger.TIME_UP: State.RELEASED},
    State.PROVING: {Trigger.SHOWN: State.STEERING, **_GIVE_UP},
    State.STEERING: {Trigger.DOUBTED: State.RECHECKING, **_GIVE_UP},
    State.RECHECKING: {Trigger.SHOWN: State.STEERING, **_GIVE_UP},
}
"""A trigger that a state does not list leaves it as it is."""
HOLDING = (State.PROVING, State.STEERING, State.RECHECKING)
VERDICTS_OF_SENDING = (Cause.REFUSED, Cause.BUDGET_SPENT)


@dataclass(frozen=True, slots=True)
class PowerOrder:
    """Battery power to send, and the range within which a deadband may move it."""

    power_w: float
    lowest_w: float
    highest_w: float
    load_w: float
    """What a grid target adds to the power."""
    is_test: bool
    must_rearm: bool


class Backoff:
    """Takes its waits in turn, and starts over once nothing has gone wrong for a while."""

    def __init__(self, waits_s: Sequence[float]) -> None:
        self._waits_s = waits_s
        self._failures = 0
        self.until_s = -math.inf

    def fail(self, now_s: float, at_least_s: float = 0.0) -> None:
        self._failures = 0 if now_s - self.until_s > MEMORY_S else min(self._failures + 1, len(self._waits_s) - 1)
        self.until_s = now_s + max(self._waits_s[self._failures], at_least_s)


class Supervisor:
    def __init__(self, profile: BatteryProfile, rating_w: float) -> None:
        self._takes_grid_target = profile.takes == "grid-target"
        self._lowest_grid_w = -math.inf if may_ask_for_export(profile) else LOWEST_LASTING_TARGET_W
        self._rating_w = rating_w
        self.state = State.RELEASED
        self._outage: ActiveFault | None = None
        self._verdict: ActiveFault | None = None
        self._retry = Backoff(RETRY_WAITS_S)
        self._rearms_s: deque[float] = deque([-math.inf], maxlen=MOST_REARMS)
        self._entered_s = self._outage_s = self._unpinned_s = -math.inf
        self._test: StepTest | None = None

    @property
    def fault(self) -> ActiveFault | None:
        """A verdict stands through its retries, until the devices have been shown to work."""
        return self._outage if self.state is State.WAITING else self._verdict

    def supervise(
        self, now: Estimate | ActiveFault, command: Command, sent: Sent, now_s: float, *, is_wanted: bool
    ) -> PowerOrder | None:
        """None leaves the battery to itself."""
        if sent.fault:
            self._fail(sent.fault, now_s, is_verdict=sent.fault.cause in VERDICTS_OF_SENDING)
        if now_s >= (self._retry.until_s if self.state is State.BACKING_OFF else self._outage_s + CLEAR_FOR_S):
            self._fire(Trigger.TIME_UP, now_s)
        if not is_wanted:
            self._fire(Trigger.UNWANTED, now_s)
            self._verdict = self._verdict if self.state is State.BACKING_OFF else None
        if isinstance(now, ActiveFault) or now.battery.calibrating:
            if now is not faults.STARTING or self.state in HOLDING:
                self._fail(now if isinstance(now, ActiveFault) else faults.CALIBRATING, now_s, is_verdict=False)
            return None
        if self.state in HOLDING and sent.setpoint:
            self._judge(now, command)
        elif is_wanted:
            self._fire(Trigger.WANTED, now_s)
        return self._order(now, command) if self.state in HOLDING else None

    def _fire(self, trigger: Trigger, now_s: float) -> bool:
        if (state := TRANSITIONS[self.state].get(trigger)) is None:
            return False
        self.state, self._entered_s = state, now_s
        is_testing = state in (State.PROVING, State.RECHECKING)
        self._test = StepTest(now_s, takes_grid_target=self._takes_grid_target) if is_testing else None
        return True

    def _fail(self, fault: ActiveFault, now_s: float, *, is_verdict: bool) -> None:
        if not is_verdict:
            self._fire(Trigger.OUTAGE, now_s)
            self._outage, self._outage_s = fault, now_s
        elif self._fire(Trigger.VERDICT, now_s):
            self._verdict = fault
            has_rival = fault.cause in (Cause.SECOND_CONTROLLER, Cause.CONTROL_LOST)
            self._retry.fail(now_s, RIVAL_WAIT_S if has_rival else 0.0)

    def _judge(self, now: Estimate, command: Command) -> None:
        response, delivery = now.response, now.delivery
        verdict = response.verdict
        if not (self._takes_grid_target and response.suspect):  # There a wrong sign makes the battery seem to stray.
            verdict = verdict or delivery.verdict
        if verdict := self._judge_control(now) or verdict:
            self._fail(verdict, now.at_s, is_verdict=True)
        elif max(delivery.anomaly_s, now.generating_since_s) >= response.shown_s or self._is_due_a_recheck(
            now, command
        ):
            self._fire(Trigger.DOUBTED, now.at_s)
        elif response.shown_s > self._entered_s and self._fire(Trigger.SHOWN, now.at_s):
            self._verdict = None

    def _judge_control(self, now: Estimate) -> ActiveFault | None:
        if now.battery.control is Control.OVERWRITTEN:
            return faults.SECOND_CONTROLLER
        if now.battery.control is Control.LOST:
            if now.at_s - self._rearms_s[0] < MEMORY_S:
                return faults.CONTROL_LOST
            self._rearms_s.append(now.at_s)
        return None

    def _is_due_a_recheck(self, now: Estimate, command: Command) -> bool:
        power_w, shown_s = now.battery.power_w, now.response.shown_s
        is_held_back = command.binding[0] in (Limit.RATING, Limit.FUSE) and abs(power_w) > SHORTFALL_W
        if not (is_held_back or abs(power_w) > 0.97 * self._rating_w):
            self._unpinned_s = now.at_s
            return False
        if shown_s < self._unpinned_s - now.timing.settling_s:
            return now.at_s - self._unpinned_s > now.timing.settling_s + now.meter_period_s
        return now.at_s - shown_s > (RUNAWAY_RECHECK_S if 0 < power_w < -now.grid_w else AT_RATING_RECHECK_S)

    def _order(self, now: Estimate, command: Command) -> PowerOrder:
        power_w, lowest_w, highest_w = (
            1000 * kw.item() for kw in (command.battery_kw, command.lowest_kw, command.highest_kw)
        )
        load_w, is_test = now.pulses.coming_w if now.pulses else now.load_w, False
        if self._test and (now.response.suspect or command.yielded[0] & Limit.EXPORT_LIMIT):
            lowest_w = min(lowest_w, 0.0)  # Only the meter says that the battery must charge, and it is in doubt.
        allowed = PowerRange(power_w, *(max(watts, self._lowest_grid_w - load_w) for watts in (lowest_w, highest_w)))
        power_w = allowed.clamp(power_w)

        if self._test or now.meter_overdue_s > 0:
            # A test sets off from what the battery really gives, and goes where it can follow.
            bounds = PowerRange(0.0, allowed.clamp(-now.delivery.most_out_w), allowed.clamp(now.delivery.most_in_w))
            bounds = bounds._replace(command_w=bounds.clamp(power_w))
            tested_w, is_test = self._test.power_w(now, bounds, load_w) if self._test else (bounds.command_w, False)
            if now.meter_overdue_s > 0:
                has_room_above = bounds.high_w - tested_w >= min(NUDGE_W, tested_w - bounds.low_w)
                tested_w, is_test = bounds.clamp(tested_w + (NUDGE_W if has_room_above else -NUDGE_W)), True
            power_w = power_w if tested_w == bounds.command_w else tested_w
        return PowerOrder(power_w, allowed.low_w, allowed.high_w, load_w, is_test, now.battery.control is Control.LOST)
