"""Decides whether the battery is ours in this tick, and if so sends it the command.

A *passing* fault is one that can be watched from outside, such as a silent meter: steering resumes a few seconds after
it clears. A *verdict* on the battery can only be tested by steering again, which is tried at growing intervals.
"""

import logging
import math
from collections import deque
from collections.abc import Sequence

from controller.core.snapshot import Command, Limit, Snapshot
from controller.errors import RunError
from controller.service import faults
from controller.service.alignment import Recent
from controller.service.custody import Custody
from controller.service.faults import Cause, Fault
from controller.service.gauge import Gauge
from controller.service.sensor import STALE_S, STEADIEST_METER_S, Sample
from controller.service.setpoints import Setpoints
from controller.service.watch import FollowWatch, SignWatch
from firmware_bridge.clock import Clock
from firmware_bridge.devices import Battery, Control
from firmware_bridge.errors import BudgetError, DeviceError, LinkError, NotReadyError, ReadingError

log = logging.getLogger(__name__)

CLEAR_FOR_S = 3.0
RETRY_WAITS_S = (20, 20, 20, 60, 300, 900, 1800)
HAND_BACK_WAITS_S = (5, 15, 60, 300, 600)
RIVAL_WAIT_S = 300.0
"""Two controllers that take turns quickly are as bad as two at once."""
NUDGE_W = 60.0
"""A flat meter is the aim, so one that stands still is given this much to show before it counts as frozen."""
MOST_REARMS = 5
MEMORY_S = 600.0


class Backoff:
    """Takes its waits in turn, and starts over once nothing has gone wrong for a while."""

    def __init__(self, waits_s: Sequence[float]) -> None:
        self._waits_s = waits_s
        self._failures = 0
        self.until_s = -math.inf

    def fail(self, now_s: float, at_least_s: float = 0.0) -> None:
        self._failures = 0 if now_s - self.until_s > MEMORY_S else min(self._failures + 1, len(self._waits_s) - 1)
        self.until_s = now_s + max(self._waits_s[self._failures], at_least_s)


class Helm:
    def __init__(
        self,
        battery: Battery,
        custody: Custody,
        setpoints: Setpoints,
        commanded: Recent,
        gauge: Gauge,
        lag_s: float,
        clock: Clock,
    ) -> None:
        self._battery = battery
        self._custody = custody
        self._setpoints = setpoints
        self._commanded = commanded
        self._clock = clock
        self._gauge = gauge
        self._lag_s = lag_s
        self._follow, self._sign = self._new_watches()
        self._passing: Fault | None = None
        self._verdict: Fault | None = None
        self.hand_back_fault: Fault | None = None
        self._retry = Backoff(RETRY_WAITS_S)
        self._hand_back_retry = Backoff(HAND_BACK_WAITS_S)
        self._rearms_s: deque[float] = deque([-math.inf], maxlen=MOST_REARMS)
        self._clear_at_s = self._sent_s = -math.inf
        self.is_steering = False

    @property
    def fault(self) -> Fault | None:
        """Why the battery was given up. A verdict comes first, since it outlasts the others."""
        return self._verdict or self._passing or self.hand_back_fault

    def steer(self, sample: Sample, now: Snapshot, command: Command) -> None:
        """Send `command`, taking the battery first if it is fit to be taken."""
        self._forget_cleared_faults()
        if sample.battery.calibrating:
            self._wait_out(faults.CALIBRATING)
        elif self.is_steering or not (self.fault or self._custody.owed):
            self._try_to_steer(sample, now, command)
        if not self.is_steering:
            self._hand_back_if_due()

    def stand_by(self, fault: Fault | None = None) -> None:
        """Leave the battery to itself in this tick, because of `fault` or by the owner's wish."""
        self._forget_cleared_faults()
        if fault:
            self._wait_out(fault)
        self._hand_back_if_due()

    def hand_back(self) -> None:
        """One attempt, if one is owed."""
        self.is_steering = False
        self._setpoints.forget()
        self._commanded.clear()
        if not self._custody.owed:
            return
        try:
            self._custody.hand_back()
        except (DeviceError, RunError) as error:
            self.hand_back_fault = Fault.of(Cause.HAND_BACK_FAILED, "the battery is not yet handed back", error)
            if not isinstance(error, LinkError | ReadingError):  # Each attempt that gets through may wear its flash.
                self._hand_back_retry.fail(self._clock.monotonic())
        else:
            self.hand_back_fault = None
            log.info("The battery is back under its own control")

    def _hand_back_if_due(self) -> None:
        if self._clock.monotonic() >= self._hand_back_retry.until_s:
            self.hand_back()

    def _forget_cleared_faults(self) -> None:
        now_s = self._clock.monotonic()
        if now_s >= self._clear_at_s:
            self._passing = None
        if now_s >= self._retry.until_s:
            self._verdict = None

    def _try_to_steer(self, sample: Sample, now: Snapshot, command: Command) -> None:
        try:
            if not self.is_steering:
                self._take(sample)
            elif verdict := self._judge(sample, command):
                self._stand_down(verdict)
                return
            self._send(self._power_w(sample, command), now)
        except BudgetError as error:
            self._stand_down(Fault.of(Cause.BUDGET_SPENT, "sparing the battery's flash", error))
        except NotReadyError as error:
            self._wait_out(Fault.of(Cause.NOT_READY, "the battery", error))
        except DeviceError as error:
            self._bear(error)
        except OSError as error:
            self._wait_out(Fault.of(Cause.DISK, "the hand-back record cannot be saved", error))

    def _take(self, sample: Sample) -> None:
        self._custody.take(self._battery)
        self._follow, self._sign = self._new_watches()
        self._sent_s = self._clock.monotonic()
        self._commanded.add(self._sent_s, sample.battery.power_w)  # Where it sets off from.
        self._sign.judge(sample, self._sent_s, at_rating=False)
        self.is_steering = True

    def _new_watches(self) -> tuple[FollowWatch, SignWatch]:
        follow = FollowWatch(self._commanded, self._gauge, self._lag_s, self._clock.monotonic())
        return follow, SignWatch(self._commanded, self._lag_s)

    def _judge(self, sample: Sample, command: Command) -> Fault | None:
        now_s = self._clock.monotonic()
        if sample.battery.control is Control.OVERWRITTEN:
            return faults.SECOND_CONTROLLER
        if sample.battery.control is Control.LOST:
            if now_s - self._rearms_s[0] < MEMORY_S:
                return faults.CONTROL_LOST
            self._battery.take_control()
            self._rearms_s.append(now_s)
        at_rating = command.binding[0] == Limit.RATING
        verdict = self._follow.judge(sample, now_s, self._setpoints.grid_target_w)
        return verdict or self._sign.judge(sample, now_s, at_rating=at_rating)

    def _power_w(self, sample: Sample, command: Command) -> float:
        """The command, or less of it while a device is being tested. Less never breaks a limit of the battery."""
        power_w = float(command.battery_kw[0]) * 1000
        if self._sign.wants_rest:
            return 0.0
        if sample.steady_s > STEADIEST_METER_S / 2:
            return math.copysign(max(abs(power_w) - NUDGE_W, 0.0), power_w)
        return power_w

    def _send(self, power_w: float, now: Snapshot) -> None:
        setpoint_w, commanded_w = self._setpoints.choose(power_w, now)
        self._commanded.add(self._clock.monotonic(), commanded_w)
        self._battery.command(setpoint_w)
        self._sent_s = self._clock.monotonic()

    def _bear(self, error: DeviceError) -> None:
        """One failed command may be a lost frame, or a loss of control that the next reading will show."""
        if self.is_steering and self._clock.monotonic() - self._sent_s <= STALE_S:
            return
        if isinstance(error, LinkError | ReadingError):
            self._wait_out(Fault.of(Cause.BATTERY_SILENT, "the battery", error))
        else:
            self._stand_down(Fault.of(Cause.REFUSED, "the battery", error))

    def _wait_out(self, fault: Fault) -> None:
        self._passing, self.is_steering = fault, False
        self._clear_at_s = self._clock.monotonic() + (0 if fault is faults.STARTING else CLEAR_FOR_S)

    def _stand_down(self, verdict: Fault) -> None:
        self._verdict, self.is_steering = verdict, False
        has_rival = verdict.cause in (Cause.SECOND_CONTROLLER, Cause.CONTROL_LOST)
        self._retry.fail(self._clock.monotonic(), RIVAL_WAIT_S if has_rival else 0.0)
