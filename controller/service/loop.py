"""The service's control loop. It is given its clock and its way to the devices, so simulations run it unchanged."""

import logging
import math
from collections import deque
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from controller.config import Config
from controller.core.battery import Batteries
from controller.core.controller import Controller, Tick
from controller.core.guard import Guard
from controller.core.policies import build_policy
from controller.core.policy import Homes, Reflex
from controller.core.settings import Settings
from controller.core.snapshot import Command, Snapshot
from controller.service import faults, planning
from controller.service.alignment import Aligner
from controller.service.budget import Budget
from controller.service.custody import Custody
from controller.service.devices import Devices
from controller.service.explain import Explanation, explain
from controller.service.faults import Fault
from controller.service.gauge import Gauge
from controller.service.helm import Helm
from controller.service.journal import Journal, utc_offset_s
from controller.service.planning import BackgroundPolicy
from controller.service.sensor import Sample, Sensor
from controller.service.setpoints import Setpoints
from controller.service.state_dir import StateDir
from controller.service.status import Event, Mode, Protection, Readings, Status
from controller.service.store import Store
from firmware_bridge.bridge import Bridge
from firmware_bridge.clock import Clock
from models.arrays import Floats

log = logging.getLogger(__name__)

TICK_S = 1.0
USUAL_LAG_S = 3.0
LONGEST_TICK_S = 10.0
"""Devices that time out can stretch a tick, but not beyond this."""
EVENTS_KEPT = 20
IDLE = Tick(Command(*np.zeros((4, 1)), *np.zeros((2, 1), dtype=int)), None, None)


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
        patience_s: float | None = planning.PATIENCE_S,
    ) -> None:
        """`settings` replace the config's. `patience_s` is how long a decision may take, in real time."""
        state, zone = StateDir(config.service.state_dir), config.timezone()
        self._config, self._clock, self._zone, self._patience_s = config, clock, zone, patience_s
        self._store = Store(state)
        self._budget = Budget(self._store, clock)
        self._spec = config.battery_spec()
        self._lag_s = next(s for s in (config.battery.lag_s, self._store.memo.lag_s, USUAL_LAG_S) if s is not None)
        closes_own_loop = config.battery.profile.takes == "grid-target"
        settings = replace(settings or config.settings(), lag_s=0.0 if closes_own_loop else self._lag_s)
        self._homes = Homes(Batteries.of([self._spec]), settings, [self._store.memo.key])
        self._journal = Journal(state, self._store, settings, zone, config.battery.idle_loss_w)

        devices, aligner = Devices.open(config, bridge, self._budget), Aligner(self._lag_s)
        self._sensor = Sensor(config, devices, aligner, clock)
        self._gauge = Gauge(config.battery)
        self._custody = Custody(state, bridge, config.battery)
        self._setpoints = Setpoints(config.battery.profile, Guard(self._homes.batteries, settings.site), self._budget)
        self._helm = Helm(
            devices.battery, self._custody, self._setpoints, aligner.commanded, self._gauge, self._lag_s, clock
        )
        self._events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self._logged: set[object] = set()
        self._policy: BackgroundPolicy | None = None
        self._controller = self._new_controller()
        self._has_seen_load = False
        self._due_s = clock.monotonic()
        self._wall_minus_monotonic_s = clock.time() - clock.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._helm.hand_back()
            if self._custody.owed:
                self._clock.sleep(TICK_S)
                self._helm.hand_back()
        finally:
            self._budget.settle()
            self._journal.save()
            self._store.close()
            if self._policy:
                self._policy.close()

    @property
    def hand_back_fault(self) -> Fault | None:
        return self._helm.hand_back_fault

    def set_paused(self, paused: bool) -> None:
        """A pause outlasts a restart."""
        if paused != self._store.memo.paused:
            self._store.memo.paused = paused
            self._store.save()

    def wait_for_tick(self) -> None:
        """A tick that overran is not made up for."""
        now_s = self._clock.monotonic()
        self._due_s = max(self._due_s + TICK_S, now_s)
        self._clock.sleep(self._due_s - now_s)

    def tick(self) -> Status:
        started_s = self._clock.monotonic()
        self._budget.keep_time()
        sample = self._sensor.sample(self._setpoints.grid_target_w)
        now = self._snapshot(sample, self._follow_wall_clock())
        self._has_seen_load |= isinstance(sample, Sample)  # A first plan made blind would stand for a minute.
        tick = self._controller.tick(now) if self._has_seen_load else IDLE
        if isinstance(sample, Fault):
            self._helm.stand_by(sample)
        elif self._config.service.read_only or self._store.memo.paused:
            self._helm.stand_by()
        else:
            self._helm.steer(sample, now, tick.command)

        if tick.ended:
            self._journal.add(tick.ended)
        status = self._status(sample, tick.command, self._clock.monotonic() - started_s)
        self._journal.count_tick(is_protected=status.mode is Mode.STEERING and status.limit is None)
        self._log_changes(status)
        return status

    def _new_controller(self) -> Controller:
        if self._policy:
            self._policy.close()
        policy = build_policy(self._homes)
        if isinstance(policy, Reflex):
            return Controller(self._homes, policy)
        time_s = self._clock.time()
        lessons, last_grid_kwh = self._journal.lessons(time_s), self._journal.last_grid_kwh(time_s)
        self._policy = BackgroundPolicy(policy, lessons, last_grid_kwh, self._patience_s)
        return Controller(self._homes, self._policy)

    def _follow_wall_clock(self) -> float:
        """The time. The ledger realigns after a small step; a large one rebuilds the policy for the new date."""
        time_s, before_s = self._clock.time(), self._wall_minus_monotonic_s
        self._wall_minus_monotonic_s = time_s - self._clock.monotonic()
        if abs(step_s := self._wall_minus_monotonic_s - before_s) > self._homes.settings.interval_s:
            log.warning("The clock was stepped by %+.0f s", step_s)
            self._journal.save()
            self._controller = self._new_controller()
        return time_s

    def _snapshot(self, sample: Sample | Fault, time_s: float) -> Snapshot:
        when = (np.array([time_s]), np.array([utc_offset_s(self._zone, time_s)]), LONGEST_TICK_S + self._lag_s)
        if isinstance(sample, Fault):
            return Snapshot(*when, *np.full((3, 1), math.nan))
        return Snapshot(
            *when,
            load_kw=np.array([sample.load_w / 1000]),
            battery_kw=np.array([(sample.grid_w - sample.load_w) / 1000]),
            stored_kwh=np.array([self._gauge.stored_kwh(sample.battery, self._clock.monotonic())]),
            charge_limit_kw=_kw(sample.battery.max_charge_w),
            discharge_limit_kw=_kw(sample.battery.max_discharge_w),
            phase_load_kw=np.array([sample.phase_load_w]) / 1000 if sample.phase_load_w else None,
            solar_kw=_kw(sample.battery.solar_w),
            big_load_kw=_kw(sample.big_load_w),
        )

    def _status(self, sample: Sample | Fault, command: Command, tick_s: float) -> Status:
        mode, why = self._explain(command)
        readings = None
        if isinstance(sample, Sample):
            battery, command_w = sample.battery, float(command.battery_kw[0]) * 1000
            readings = Readings(sample.load_w, sample.grid_w, battery.power_w, battery.soc_percent, command_w)
        policy = self._policy
        warnings = (
            self._helm.hand_back_fault,
            self._sensor.big_load_fault,
            self._store.failure,
            *(sample.battery.warnings if isinstance(sample, Sample) else ()),
            policy and policy.failure,
        )
        return Status(
            time_s=self._clock.time(),
            mode=mode,
            protection=why.protection,
            reason=why.reason,
            limit=why.limit.name if why.limit else None,
            fault=self._helm.fault,
            holds_battery=self._custody.owed,
            warnings=tuple(str(warning) for warning in warnings if warning),
            events=tuple(self._events),
            readings=readings,
            weights={name: float(weight[0]) for name, weight in policy.weights().items()} if policy else {},
            cost=self._store.memo.cost,
            lag_s=self._lag_s,
            meter_period_s=self._sensor.meter_period_s,
            tick_s=tick_s,
        )

    def _explain(self, command: Command) -> tuple[Mode, Explanation]:
        if self._config.service.read_only:
            return Mode.READ_ONLY, Explanation(Protection.NONE, "read_only is set, so nothing is sent to the battery")
        if self._store.memo.paused:
            return Mode.PAUSED, Explanation(Protection.NONE, "paused until `loadveil resume`")
        if not self._helm.is_steering:
            return Mode.STOOD_DOWN, Explanation(Protection.NONE, (self._helm.fault or faults.STARTING).message)
        if self._policy is None:
            return Mode.STEERING, Explanation(Protection.NONE, "this policy does not hide the load")
        return Mode.STEERING, explain(command, self._spec, self._gauge, self._sensor.meter_period_s)

    def _log_changes(self, status: Status) -> None:
        """Each thing is logged when it begins. Limits are not logged at all, since their times tell of the load."""
        fault = status.fault if status.fault is not faults.STARTING else None
        present: set[object] = {status.mode, fault and fault.cause, *status.warnings}
        new, self._logged = present - self._logged, present
        if fault and fault.cause in new:
            self._events.append(Event(status.time_s, fault))
            log.warning("Not steering: %s", fault)
        if status.mode in new and status.mode is not Mode.STOOD_DOWN:
            log.info("Now %s", status.mode)
        for warning in new.intersection(status.warnings):
            log.warning("Warning: %s", warning)


def _kw(power_w: float | None) -> Floats | None:
    return None if power_w is None else np.array([power_w / 1000])
