"""The slow loop: asks the policy for the interval's grid target, and asks again each minute.

Deciding once an interval cannot work: its energy is known only when it is over. So the planner takes the load so far
plus an estimate of the rest, and the target converges on what full knowledge would have chosen.
"""

import math
from dataclasses import replace

import numpy as np

from controller.core.guard import rated_power_kw
from controller.core.integrator import IntervalIntegrator
from controller.core.maintenance import BatteryMaintenance
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.snapshot import Snapshot
from models.arrays import Bools, Floats, Number, clamp
from models.days import HOUR_S

REPLAN_S = 60.0
LOAD_PERSISTENCE_H = 0.15
"""The time constant with which the present load is expected to fall back to the recent mean."""
RECENT_MEAN_H = 1.0


class Planner:
    def __init__(self, homes: Homes, policy: Policy) -> None:
        self._batteries, self._numbers = homes.batteries, homes.batteries.as_numbers()
        self._xp = self._numbers.xp
        self._site = homes.settings.site
        self._interval_h = homes.settings.interval_h
        self._policy = policy
        is_maintained = homes.settings.balance_every_days or homes.settings.rest_when_away
        self._maintenance = BatteryMaintenance(homes) if is_maintained else None
        self._planned_at_h = -math.inf
        unknown = self._xp.number(np.full(len(homes.batteries), np.nan))
        self._last_grid_kwh = self._guessed_grid_kwh = self._recent_kw = self._target_kwh = unknown

    @property
    def balancing(self) -> Bools | bool:
        """Where a full charge is under way."""
        return self._maintenance.balancing if self._maintenance else False

    def observe(self, past: Interval) -> None:
        """Learn from an interval that has just ended, or from a stored one."""
        self._last_grid_kwh = self._xp.known_or(self._xp.number(past.grid_kwh), self._last_grid_kwh)
        self._planned_at_h = -math.inf
        if self._maintenance:
            self._maintenance.observe(past)
        self._policy.observe(past)

    def forget_load(self, where: Bools) -> None:
        """Drop what was guessed from a load that has turned out to pass through."""
        xp = self._xp
        self._recent_kw = xp.where(xp.number(where), np.nan, self._recent_kw)
        self._guessed_grid_kwh = xp.where(xp.number(where), np.nan, self._guessed_grid_kwh)

    def target_kwh(self, so_far: IntervalIntegrator, now: Snapshot) -> Number:
        """What this interval's reading should be. A policy that does not answer leaves the last target standing."""
        since_h = abs(self._planned_at_h - so_far.remaining_h)
        if since_h * HOUR_S > REPLAN_S - 0.5:
            self._planned_at_h = so_far.remaining_h
            self._decide(so_far, now)
        return self._xp.known_or(self._target_kwh, self._xp.number(now.load_kw) * self._interval_h)

    def _decide(self, so_far: IntervalIntegrator, now: Snapshot) -> None:
        xp = self._xp
        load_kw, stored_kwh = xp.number(now.steady_load_kw), xp.number(now.stored_kwh)
        has_data = (load_kw == load_kw) & (stored_kwh == stored_kwh)
        load_kw, stored_kwh = xp.where(has_data, load_kw, 0.0), xp.where(has_data, stored_kwh, 0.0)
        rest_kwh = self._rest_kwh(load_kw, has_data, so_far.remaining_h, now.hold_s / HOUR_S)
        power_kw = in_kw, out_kw = self._power_kw(now)
        lowest_kwh, highest_kwh = self._numbers.reach_kwh(
            stored_kwh, rest_kwh, so_far.remaining_h, (xp.number(in_kw), xp.number(out_kw))
        )
        metered_kwh = so_far.load_kwh + so_far.battery_kwh
        to_whole = self._interval_h / (so_far.measured_h + so_far.remaining_h)
        load_kwh = (so_far.load_kwh + rest_kwh) * to_whole
        # Until there is a reading, the first load stands in for one.
        self._guessed_grid_kwh = xp.known_or(self._guessed_grid_kwh, xp.where(has_data, load_kwh, np.nan))
        last_grid_kwh = xp.known_or(self._last_grid_kwh, self._guessed_grid_kwh)
        situation = Situation(
            start_s=so_far.start_s,
            slot=so_far.slot,
            load_kwh=xp.array(load_kwh),
            last_grid_kwh=xp.array(xp.known_or(last_grid_kwh, load_kwh)),
            stored_kwh=xp.array(xp.known_or(xp.number(so_far.start_stored_kwh), stored_kwh)),
            lowest_kwh=xp.array((metered_kwh + lowest_kwh) * to_whole),
            highest_kwh=xp.array((metered_kwh + highest_kwh) * to_whole),
            power_kw=power_kw,
        )
        answer_kwh = xp.number(self._answer_kwh(situation))
        is_answer = has_data & (abs(answer_kwh) < math.inf)
        self._target_kwh = xp.where(is_answer, answer_kwh, xp.known_or(self._target_kwh, last_grid_kwh))

    def _answer_kwh(self, situation: Situation) -> Floats:
        maintenance = self._maintenance.maintenance(situation) if self._maintenance else None
        situation = replace(situation, maintenance=maintenance) if maintenance else situation
        answer_kwh = np.asarray(self._policy.decide(situation), float)
        if maintenance and not self._policy.weighs_maintenance:
            answer_kwh = answer_kwh + maintenance.firmness * (clamp(answer_kwh, *maintenance[:2]) - answer_kwh)
        return answer_kwh

    def _power_kw(self, now: Snapshot) -> tuple[Floats, Floats]:
        """The most that the battery can really take and give just now."""
        in_kw, out_kw = rated_power_kw(self._batteries, self._site, now)
        if now.delivers_kw is not None:
            in_kw, out_kw = np.fmin((in_kw, out_kw), now.delivers_kw)
        if now.pulsing is not None:
            out_kw = np.fmin(out_kw, np.maximum(now.load_kw + now.pulsing.to_lowest_kw, 0.0))
        return in_kw, out_kw

    def _rest_kwh(self, load_kw: Number, has_data: Number, remaining_h: float, hold_h: float) -> Number:
        """The load still to come in this interval."""
        if hold_h >= self._interval_h:
            return load_kw * remaining_h
        recent_kw = self._xp.known_or(self._recent_kw, load_kw)
        recent_kw += (load_kw - recent_kw) * (max(hold_h, REPLAN_S / HOUR_S) / (RECENT_MEAN_H + hold_h))
        self._recent_kw = self._xp.where(has_data, recent_kw, self._recent_kw)
        certain_h = min(hold_h, remaining_h)
        lasting_h = certain_h - LOAD_PERSISTENCE_H * math.expm1((certain_h - remaining_h) / LOAD_PERSISTENCE_H)
        return load_kw * lasting_h + recent_kw * (remaining_h - lasting_h)
