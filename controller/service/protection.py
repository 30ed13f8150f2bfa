"""How well the home is protected in this tick, and why. It is protected only if no reason against that is found."""

import math
from typing import NamedTuple

from controller.core.controller import Tick
from controller.core.guard import rated_power_kw
from controller.core.policy import Homes
from controller.core.snapshot import Limit, Snapshot
from controller.service.estimator import Estimate
from controller.service.signals import PowerHistory, Setpoint
from controller.service.status import Exposure, Protection
from controller.service.supervisor import State

NOTICEABLE_W = 50.0
BIG_LOAD_W = 500.0
"""A charger that stands by is not worth telling of."""
DERATED_SHARE = 0.8
PROMPT_METER_S = 5.0
PROMPT_LOOP_S = 10.0
OFF_TARGET_W = 200.0
CATCHING_UP_S = 10.0
"""How long the battery may take to meet a step of the load."""
RECOVERY = 0.5
"""A good second makes up for this much of a bad one, so steps that keep coming count too."""
STEP_W = 400.0
LEAST_MET_SHARE = 0.4
STEADY_W = 150.0
STEADY_S = 25.0

HELD_BACK_BY = {
    Limit.RATING: "the load is beyond the battery's power",
    Limit.RESERVE: "the battery is down to its backup reserve",
    Limit.NO_EXPORT: "the battery may not feed the grid",
    Limit.FUSE: "the main fuse allows no more",
    Limit.EXPORT_LIMIT: "the export limit allows no more",
    Limit.NO_GRID_CHARGING: "the battery may not charge from the grid",
}
REASONS = {
    Exposure.POLICY: "this policy does not hide the load",
    Exposure.UNPROVEN: "checking that the battery and the meter answer",
    Exposure.EMPTY: "the battery is empty",
    Exposure.FULL: "the battery is full",
    Exposure.CAPPED: "the battery gives less power than it is asked for: it is cold, hot, or capped in its app",
    Exposure.BIG_LOAD: "a load too big to hide, such as a car, passes through to the meter",
    Exposure.PULSING_LOAD: "a load, such as a hob, switches faster than the battery can follow",
    Exposure.OFF_TARGET: "the battery is not keeping up with the load",
    Exposure.LOAD_SHOWN: "the meter has moved with a change of the load",
    Exposure.SLOW_METER: "the meter is slow, so each change of load shows for some seconds",
    Exposure.SLOW_LOOP: "the battery or the meter answers late, so each change of load shows for some seconds",
}


class Assessment(NamedTuple):
    protection: Protection
    reason: str
    exposure: Exposure | None = None
    limit: Limit | None = None


def unprotected(reason: str) -> Assessment:
    return Assessment(Protection.NONE, reason, Exposure.NOT_STEERING)


class _OnDelay:
    """Whether a condition has held for longer than the battery may take to catch up."""

    def __init__(self) -> None:
        self._held_s = self._last_s = 0.0

    def update(self, now_s: float, *, holds: bool) -> bool:
        elapsed_s, self._last_s = min(now_s - self._last_s, CATCHING_UP_S), now_s
        self._held_s = min(max(self._held_s + elapsed_s * (1 if holds else -RECOVERY), 0.0), 1.5 * CATCHING_UP_S)
        return self._held_s > CATCHING_UP_S

    def reset(self) -> None:
        self._held_s = 0.0


class _StepWatch:
    """A meter that is on its target still shows a step if the target moves with it, as when a limit stops binding."""

    def __init__(self) -> None:
        self._loads = PowerHistory(STEADY_S)
        self._steady_load_w = self._steady_grid_w = 0.0

    def is_shown(self, now_s: float, load_w: float, grid_w: float) -> bool:
        """Whether the meter has moved with the load since that was last steady."""
        self._loads.add(now_s, load_w)
        if all(abs(earlier_w - load_w) < STEADY_W for earlier_w in self._loads.since(-math.inf)):
            self._steady_load_w, self._steady_grid_w = load_w, grid_w
        step_w, shown_w = load_w - self._steady_load_w, grid_w - self._steady_grid_w
        return abs(step_w) >= STEP_W and abs(step_w - shown_w) < LEAST_MET_SHARE * abs(step_w)


class Assessor:
    def __init__(self, homes: Homes, *, policy_hides: bool) -> None:
        self._homes, self._battery = homes, homes.batteries.specs[0]
        self._policy_hides = policy_hides
        self._steps, self._off_target, self._shown = _StepWatch(), _OnDelay(), _OnDelay()

    def assess(self, now: Estimate, snapshot: Snapshot, tick: Tick, sent: Setpoint, state: State) -> Assessment:
        """For a battery that is being steered."""
        passing_w = 0.0 if tick.passing_kw is None else 1000 * tick.passing_kw.item()
        is_off_target, is_shown = self._watch_meter(now, passing_w, sent, state)
        if not self._policy_hides:
            return _exposed(Exposure.POLICY, Protection.NONE)
        if now.response.suspect or (state is State.PROVING and not (now.is_empty or now.is_full)):
            return _exposed(Exposure.UNPROVEN, Protection.NONE)
        if now.meter_overdue_s > 0 and not (now.meter_is_flat and now.meter_overdue_s < CATCHING_UP_S):
            return _exposed(Exposure.UNPROVEN, Protection.NONE)
        if passing_w > BIG_LOAD_W:
            return _exposed(Exposure.BIG_LOAD)
        if (
            found := self._own_limit(now, tick)
            or (now.pulses and _exposed(Exposure.PULSING_LOAD))
            or self._limit(now, snapshot, tick)
        ):
            return found
        for exposure, holds in (
            (Exposure.UNPROVEN, state is not State.STEERING),
            (Exposure.SLOW_METER, now.meter_period_s > PROMPT_METER_S),
            (Exposure.SLOW_LOOP, now.timing.dead_time_s > PROMPT_LOOP_S),
            (Exposure.OFF_TARGET, is_off_target),
            (Exposure.LOAD_SHOWN, is_shown),
        ):
            if holds:
                return _exposed(exposure)
        doing = "resting" if abs(sent.power_w) < NOTICEABLE_W else "charging" if sent.power_w > 0 else "discharging"
        return Assessment(Protection.FULL, f"the battery is {doing} to keep the meter on its target")

    def _watch_meter(self, now: Estimate, passing_w: float, sent: Setpoint, state: State) -> tuple[bool, bool]:
        """Whether it has stayed off its target, and whether it has gone on showing a step of the load."""
        is_off = abs(now.grid_w - now.load_w - sent.power_w) > OFF_TARGET_W
        if state is State.PROVING and not is_off:  # Its own test steps are not held against the battery.
            self._off_target.reset()
        is_shown = self._steps.is_shown(now.at_s, now.load_w - passing_w, now.grid_w - passing_w)
        return self._off_target.update(now.at_s, holds=is_off), self._shown.update(now.at_s, holds=is_shown)

    def _own_limit(self, now: Estimate, tick: Tick) -> Assessment | None:
        """What the battery has been seen to refuse, or says that it will."""
        delivery, wanted_w = now.delivery, 1000 * tick.command.wanted_kw.item()
        if delivery.is_at_floor or delivery.is_at_ceiling:
            exposure = Exposure.EMPTY if delivery.is_at_floor else Exposure.FULL
            return Assessment(
                Protection.PARTIAL, f"{REASONS[exposure]}, by its own limit", exposure, Limit.CHARGE_WINDOW
            )
        in_w, out_w = (
            min(seen_w, math.inf if said_w is None or said_w > DERATED_SHARE * 1000 * rated_kw else said_w)
            for seen_w, said_w, rated_kw in (
                (delivery.most_in_w, now.battery.max_charge_w, self._battery.charge_kw),
                (delivery.most_out_w, now.battery.max_discharge_w, self._battery.discharge_kw),
            )
        )
        is_weak = out_w < 1000 * self._battery.discharge_kw / 2
        if (is_weak or not NOTICEABLE_W - out_w < wanted_w < in_w - NOTICEABLE_W) and not (now.is_empty or now.is_full):
            return _exposed(Exposure.CAPPED, limit=Limit.RATING)
        return None

    def _limit(self, now: Estimate, snapshot: Snapshot, tick: Tick) -> Assessment | None:
        """A policy plans right up to a limit, so the guard may have had nothing to say."""
        command, battery = tick.command, self._battery
        power_w, wanted_w = 1000 * command.battery_kw.item(), 1000 * command.wanted_kw.item()
        limit = Limit(command.binding.item()) if abs(wanted_w - power_w) > NOTICEABLE_W else None
        if limit not in HELD_BACK_BY and now.is_empty and battery.reserve_kwh:
            limit = Limit.RESERVE
        if limit not in HELD_BACK_BY and (limit or now.is_empty or now.is_full):
            is_full = now.is_full or (not now.is_empty and wanted_w > 0)
            return _exposed(Exposure.FULL if is_full else Exposure.EMPTY, limit=Limit.CHARGE_WINDOW)
        in_w, out_w = (
            1000 * kw.item() for kw in rated_power_kw(self._homes.batteries, self._homes.settings.site, snapshot)
        )
        if not limit and not NOTICEABLE_W - out_w < power_w < in_w - NOTICEABLE_W:
            limit = Limit.RATING
        return Assessment(Protection.PARTIAL, HELD_BACK_BY[limit], Exposure.LIMIT, limit) if limit else None


def _exposed(exposure: Exposure, protection: Protection = Protection.PARTIAL, limit: Limit | None = None) -> Assessment:
    return Assessment(protection, REASONS[exposure], exposure, limit)
