"""The smoothest readings that a battery could give if it knew the whole recording. A bound, not a controller."""

from collections.abc import Sequence

import numpy as np
import piqp
from scipy import sparse

from controller.core.battery import BatterySpec
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats
from sim.replay.timeline import Timeline

LOSS_ROUNDS = 4


class Oracle(Policy):
    def __init__(self, homes: Homes, timelines: Sequence[Timeline]) -> None:
        self._readings_kwh = np.full((max(timeline.intervals for timeline in timelines), len(timelines)), np.nan)
        self._interval = 0
        for home, (timeline, battery) in enumerate(zip(timelines, homes.batteries.specs, strict=True)):
            rows_kwh = timeline.padded(timeline.home.load_kwh).reshape(timeline.intervals, -1)
            known = np.flatnonzero(~np.isnan(rows_kwh).all(axis=1))
            load_kwh = np.nanmean(rows_kwh[known], axis=1) * timeline.rows_per_interval
            self._readings_kwh[known, home] = smoothest_readings(load_kwh, battery, homes.settings.interval_h)

    def decide(self, now: Situation) -> Floats:
        readings_kwh: Floats = self._readings_kwh[self._interval]
        return readings_kwh

    def observe(self, past: Interval) -> None:
        self._interval += 1


def smoothest_readings(load_kwh: Floats, battery: BatterySpec, interval_h: float) -> Floats:
    """Exact without losses. With them, each interval's direction is taken from the round before."""
    if len(load_kwh) < 2:
        return load_kwh
    one_way = battery.one_way_efficiency
    battery_kwh = _solve(load_kwh, battery, interval_h, np.ones(len(load_kwh)))
    for _ in range(LOSS_ROUNDS if one_way < 1 else 0):
        battery_kwh = _solve(load_kwh, battery, interval_h, np.where(battery_kwh > 0, 1 / one_way, one_way))
    return load_kwh + battery_kwh


def _solve(load_kwh: Floats, battery: BatterySpec, interval_h: float, ac_per_stored: Floats) -> Floats:
    """The battery's energy in each interval. The variables are its charge after each, less its charge at the start."""
    count = len(load_kwh)
    difference = sparse.eye_array(count) - sparse.eye_array(count, k=-1)
    actions = sparse.diags_array(ac_per_stored) @ difference
    steps = difference.tocsr()[1:] @ actions
    solver = piqp.SparseSolver()
    solver.setup(
        P=sparse.csc_matrix(steps.T @ steps).sorted_indices(),  # PIQP misreads unsorted ones
        c=steps.T @ np.diff(load_kwh),
        G=sparse.csc_matrix(actions).sorted_indices(),
        h_l=-np.clip(load_kwh, 0, battery.discharge_kw * interval_h),
        h_u=np.full(count, battery.charge_kw * interval_h),
        x_l=np.full(count, battery.reserve_kwh - battery.start_kwh),
        x_u=np.full(count, battery.capacity_kwh - battery.start_kwh),
    )
    if (status := solver.solve()) != piqp.PIQP_SOLVED:
        raise ArithmeticError(f"the oracle's programme was not solved: {status}")
    battery_kwh: Floats = actions @ solver.result.x
    return battery_kwh
