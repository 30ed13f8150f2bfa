"""The service's control loop. It is given its clock and its way to the devices, so simulations run it unchanged."""

import logging
import math
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from controller.config import Config
from controller.core.battery import Batteries
from controller.core.controller import Tick
from controller.core.policy import Homes
from controller.core.settings import Settings
from controller.core.snapshot import Limit, Snapshot
from controller.service import faults, planning
from controller.service.actuator import Actuator
from controller.service.budget import Budget
from controller.service.estimator import Estimate, Estimator
from controller.service.event_log import EventLog
from controller.service.events import EventKind, moment
from controller.service.faults import ActiveFault
from controller.service.handover import ControlHandover
from controller.service.planning import Decider
from controller.service.protection import Assessment, Assessor, unprotected
from controller.service.recorder import HistoryRecorder, utc_offset_s
from controller.service.sensor import Sensor, SiteDevices
from controller.service.signals import Sent, may_ask_for_export
from controller.service.state_dir import StateDir
from controller.service.status import LiveReadings, Mode, Protection, Status
from controller.service.store import Store
from controller.service.supervisor import Supervisor
from firmware_bridge.bridge import Bridge
from firmware_bridge.clock import Clock

log = logging.getLogger(__name__)

TICK_S = 1.0
LONGEST_TICK_S = 10.0
"""Devices that time out can stretch a tick, but not beyond this."""


class WallClock(Clock, Protocol):
    def time(self) -> float: ...


class Loop:
    """For the holder of the owner lock. Leaving its `with` block hands the battery back and saves the state."""

    def __init__(
        self,
        config: Config,
        bridge: Bridge,
        clock: WallClock,
        *,
        settings: Settings | None = None,
        timeout_s: float | None = planning.DECISION_TIMEOUT_S,
    ) -> None:
        """`settings` replace the config's. `timeout_s` is how long a decision may take, in real time."""
        state, battery = StateDir(config.service.state_dir), config.battery
        self._config, self._clock, self._zone = config, clock, config.timezone()
        self._store = store = Store(state)
        self._budget = Budget(store, clock)
        devices = SiteDevices.open(config, bridge, self._budget)
        self._sensor = Sensor(devices, clock)
        lag_s = store.persistent.lag_s if battery.lag_s is None else battery.lag_s
        self._estimator = Estimator(config, lag_s, store.persistent.skew_s)

        covers_exports = config.privacy.cover_exports and may_ask_for_export(battery.profile)
        dwell_lag_s = 0.0 if battery.profile.takes == "grid-target" else self._estimator.timing.lag_s
        settings = replace(settings or config.settings(), lag_s=dwell_lag_s, cover_exports=covers_exports)
        homes = Homes(Batteries.of([config.battery_spec()]), settings, [store.persistent.key])
        self._recorder = HistoryRecorder(state, store, homes, self._zone, battery)
        self._decider = Decider(homes, self._recorder, clock.time(), timeout_s)

        self._supervisor = Supervisor(battery.profile, 1000 * min(battery.max_charge_kw, battery.max_discharge_kw))
        self._actuator = Actuator(
            devices.battery, battery.profile, ControlHandover(state, bridge, battery), self._budget, clock
        )
        self._assessor = Assessor(homes, policy_hides=self._decider.hides_load)
        self._sent = Sent()
        self._exposed_by: str | None = faults.STARTING.cause
        self.events = EventLog(state, store)
        self.events.begin_run(clock.time())
        self.leaving_for: EventKind | None = EventKind.STOPPED
        """What the events will say of the time until the next loop starts."""
        self._logged: set[object] = set()
        self._interval_s = settings.interval_s
        self._due_s = self._ticked_s = clock.monotonic()
        self._wall_minus_monotonic_s = clock.time() - clock.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self._actuator.hand_back()
            if self._actuator.holds_battery:
                self._clock.sleep(TICK_S)
                self._actuator.hand_back()
        finally:
            self._budget.settle()
            self.events.end_run(self._clock.time(), EventKind.CRASHED if failure else self.leaving_for)
            self.save()
            self._store.close()
            self._decider.close()

    @property
    def hand_back_fault(self) -> ActiveFault | None:
        return self._actuator.hand_back_fault

    def set_paused(self, paused: bool) -> None:
        self._store.set_paused(paused)

    def save(self) -> None:
        self._recorder.save(self._decider.open_interval)

    def wait_for_tick(self) -> None:
        """A tick that overran is not made up for."""
        now_s = self._clock.monotonic()
        self._due_s = max(self._due_s + TICK_S, now_s)
        self._clock.sleep(self._due_s - now_s)

    def tick(self) -> Status:
        started_s = self._clock.monotonic()
        is_wanted = not (self._config.service.read_only or self._store.persistent.paused)
        self._budget.keep_time()

        estimate = self._estimator.update(self._sensor.read(), self._sent.setpoint)
        now_s, now = self._clock.monotonic(), self._snapshot(estimate)
        if isinstance(estimate, Estimate):
            self._decider.plan_within(estimate.window_kwh, now.time_s.item())
        tick = self._decider.tick(now)
        order = self._supervisor.supervise(estimate, tick.command, self._sent, now_s, is_wanted=is_wanted)
        self._sent = self._actuator.send(order)

        mode, assessment = self._assess(estimate, now, tick)
        elapsed_s, self._ticked_s = now_s - self._ticked_s, now_s
        self._recorder.record_leaks(self._decider.take_leaks(), now.time_s.item())
        self._note_events(now.time_s.item())
        solar_w = estimate.battery.solar_w if isinstance(estimate, Estimate) else None
        is_due = self._recorder.record(
            now.time_s.item(), elapsed_s, exposed_by=self._exposed_by, ended=tick.ended, solar_w=solar_w
        )
        if self.events.wants_save(now_s) or is_due:
            self.save()
        status = self._status(estimate, tick, mode, assessment, self._clock.monotonic() - started_s)
        self._exposed_by = status.exposed_by
        self._log_changes(status)
        return status

    def _snapshot(self, estimate: Estimate | ActiveFault) -> Snapshot:
        """The integrator realigns after a small step of the clock. A large one calls for the new date's history."""
        time_s, before_s = self._clock.time(), self._wall_minus_monotonic_s
        self._wall_minus_monotonic_s = time_s - self._clock.monotonic()
        if abs(step_s := self._wall_minus_monotonic_s - before_s) > self._interval_s:
            log.warning("The clock was stepped by %+.0f s", step_s)
            self.events.add(moment(time_s, EventKind.CLOCK, f"the clock was stepped by {step_s:+.0f} s"))
            self._decider.relearn(time_s)
        hold_s = LONGEST_TICK_S + self._estimator.timing.slowest_lag_s
        when = (np.array([time_s]), np.array([utc_offset_s(self._zone, time_s)]), hold_s)
        return (
            Snapshot(*when, *np.full((3, 1), math.nan))
            if isinstance(estimate, ActiveFault)
            else estimate.snapshot(*when)
        )

    @property
    def _fault(self) -> ActiveFault | None:
        return self._sent.fault or self._supervisor.fault or self._actuator.hand_back_fault

    def _assess(self, estimate: Estimate | ActiveFault, now: Snapshot, tick: Tick) -> tuple[Mode, Assessment]:
        if self._config.service.read_only:
            return Mode.READ_ONLY, unprotected("read_only is set, so nothing is sent to the battery")
        if self._store.persistent.paused:
            return Mode.PAUSED, unprotected("paused until `loadveil resume`")
        if isinstance(estimate, ActiveFault) or self._sent.setpoint is None:
            return Mode.STOOD_DOWN, unprotected((self._fault or faults.STARTING).message)
        if self._fault:
            return Mode.STEERING, unprotected(f"trying again after a fault: {self._fault.message}")
        return Mode.STEERING, self._assessor.assess(estimate, now, tick, self._sent.setpoint, self._supervisor.state)

    def _status(
        self, now: Estimate | ActiveFault, tick: Tick, mode: Mode, assessment: Assessment, tick_s: float
    ) -> Status:
        time_s, timing, readings, command = self._clock.time(), self._estimator.timing, None, tick.command
        fault = self._fault or (faults.STARTING if now is faults.STARTING else None)
        if isinstance(now, Estimate):
            passing_w = 0.0 if tick.passing_kw is None else 1000 * tick.passing_kw.item()
            battery, command_w = now.battery, 1000 * command.battery_kw.item()
            readings = LiveReadings(now.load_w, now.grid_w, battery.power_w, battery.soc_percent, command_w, passing_w)
            is_stale = now.meter_overdue_s > 0 and assessment.protection is Protection.NONE
            readings = replace(readings, solar_w=battery.solar_w, is_stale=is_stale)
        warnings = (
            self._actuator.hand_back_fault,
            self._sensor.big_load_fault,
            self._store.failure,
            *(now.battery.warnings if isinstance(now, Estimate) else ()),
            *self._decider.warnings,
        )
        yielded = command.yielded.item() if mode is Mode.STEERING else 0
        return Status(
            time_s=time_s,
            mode=mode,
            protection=assessment.protection,
            reason=assessment.reason,
            exposure=assessment.exposure,
            limit=assessment.limit.name if assessment.limit else None,
            yielded=tuple(str(limit.name) for limit in Limit(yielded)),
            fault=fault,
            holds_battery=self._actuator.holds_battery,
            balancing=bool(tick.balancing),
            warnings=tuple(str(warning) for warning in warnings if warning),
            events=self.events.latest_faults,
            readings=readings,
            weights=self._decider.weights(),
            leaked_bits_per_day=self._recorder.leaked_bits_per_day,
            cost=self._store.persistent.cost,
            currency=self._config.currency,
            lag_s=round(timing.lag_s, 1),
            dead_time_s=None if timing.skew_s is None else round(timing.dead_time_s, 1),
            meter_period_s=now.meter_period_s if isinstance(now, Estimate) else None,
            tick_s=tick_s,
            hand_back_failed=self.hand_back_fault is not None,
            write_budget_low=self._budget.is_low,
        )

    def _note_events(self, time_s: float) -> None:
        present = (None if self._fault is faults.STARTING else self._fault, self.hand_back_fault)
        for fault in self.events.track(time_s, present, is_paused=self._store.persistent.paused):
            log.warning("Not steering: %s", fault)

    def _log_changes(self, status: Status) -> None:
        """Each thing is logged when it begins. Limits are not logged at all, since their times tell of the load."""
        is_retry = status.mode is Mode.STEERING and status.fault
        present: set[object] = {None if is_retry else status.mode, *status.warnings}
        new, self._logged = present - self._logged, present
        if status.mode in new and status.mode is not Mode.STOOD_DOWN:
            log.info("Now %s", status.mode)
        for warning in new.intersection(status.warnings):
            log.warning("Warning: %s", warning)
