"""Carries out the supervisor's order: takes the battery, sends it a setpoint, or hands it back."""

import logging
import math

from controller.errors import RunError
from controller.service.budget import Budget
from controller.service.faults import ActiveFault, Cause
from controller.service.handover import ControlHandover
from controller.service.sensor import STALE_S
from controller.service.signals import Sent, Setpoint
from controller.service.supervisor import Backoff, PowerOrder
from firmware_bridge.clock import Clock
from firmware_bridge.devices import Battery
from firmware_bridge.errors import BudgetError, DeviceError, LinkError, NotReadyError, ReadingError
from firmware_bridge.profiles import BatteryProfile

log = logging.getLogger(__name__)

HAND_BACK_WAITS_S = (5, 15, 60, 300, 600)
DEADBAND_W = 50.0
WIDENING_W = 5_000.0
"""Each 1% of the day's writes that is spent ahead of time widens the deadband by 50 W, so the budget lasts the day."""


class Actuator:
    def __init__(
        self, battery: Battery, profile: BatteryProfile, handover: ControlHandover, budget: Budget, clock: Clock
    ) -> None:
        self._battery = battery
        self._profile = profile
        self._handover = handover
        self._budget = budget
        self._clock = clock
        self._standing: Setpoint | None = None
        self._is_taken = False
        self._sent_s = -math.inf
        self._hand_back_retry = Backoff(HAND_BACK_WAITS_S)
        self.hand_back_fault: ActiveFault | None = None

    @property
    def holds_battery(self) -> bool:
        return self._handover.release_pending

    def send(self, order: PowerOrder | None) -> Sent:
        """A battery that has not been handed back is not taken again."""
        fault = None
        if order and (self._is_taken or not self._handover.release_pending) and not (fault := self._try(order)):
            return Sent(self._standing)
        self._is_taken, self._standing = False, None
        if self._clock.monotonic() >= self._hand_back_retry.until_s:
            self.hand_back()
        return Sent(None, fault)

    def hand_back(self) -> None:
        """One attempt, if one is pending."""
        self._is_taken, self._standing = False, None
        if not self._handover.release_pending:
            return
        try:
            self._handover.hand_back()
        except (DeviceError, RunError) as error:
            self.hand_back_fault = ActiveFault.of(Cause.HAND_BACK_FAILED, "the battery is not yet handed back", error)
            if not isinstance(error, LinkError | ReadingError):  # Each attempt that gets through may wear its flash.
                self._hand_back_retry.fail(self._clock.monotonic())
        else:
            self.hand_back_fault = None
            log.info("The battery is back under its own control")

    def _try(self, order: PowerOrder) -> ActiveFault | None:
        try:
            if not self._is_taken:
                self._handover.take(self._battery)
                self._is_taken, self._sent_s = True, self._clock.monotonic()
            elif order.must_rearm:
                self._battery.take_control()
            self._standing = self._setpoint(order)
            self._battery.command(self._standing.value_w)
            self._sent_s = self._clock.monotonic()
        except BudgetError as error:
            return ActiveFault.of(Cause.BUDGET_SPENT, "sparing the battery's flash", error)
        except NotReadyError as error:
            return ActiveFault.of(Cause.NOT_READY, "the battery", error)
        except DeviceError as error:
            # One failed command may be a lost frame, or a loss of control that the next reading will show.
            if not self._is_taken or self._clock.monotonic() - self._sent_s > STALE_S:
                is_silent = isinstance(error, LinkError | ReadingError)
                return ActiveFault.of(Cause.BATTERY_SILENT if is_silent else Cause.REFUSED, "the battery", error)
        except OSError as error:
            return ActiveFault.of(Cause.DISK, "the hand-back record cannot be saved", error)
        return None

    def _setpoint(self, order: PowerOrder) -> Setpoint:
        """Where each write wears flash or holds up the next, a setpoint that is allowed and near enough stands."""
        is_dear = self._profile.setpoint_may_wear or self._profile.command_period_s > 0
        offset_w, old = order.load_w if self._profile.takes == "grid-target" else 0.0, self._standing
        if old and is_dear and order.power_w and not order.is_test:
            standing_w, deadband_w = old.value_w - offset_w, DEADBAND_W + WIDENING_W * max(self._budget.lead, 0.0)
            if abs(standing_w - order.power_w) <= deadband_w and order.lowest_w <= standing_w <= order.highest_w:
                return Setpoint(old.value_w, standing_w)
        return Setpoint(order.power_w + offset_w, order.power_w, order.is_test)
