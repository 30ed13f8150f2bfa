"""The last word on every command.

Each limit is a range of battery power. The wanted power is clamped into them from the least important to the most,
so where two conflict the more important one holds and the other is reported as yielded.

This module imports no forecaster or solver.
"""

import math
from collections.abc import Iterator

import numpy as np

from controller.core.battery import Batteries
from controller.core.settings import Site
from controller.core.snapshot import Command, Limit, Snapshot
from models.arrays import Bools, Floats, clamp, known_or
from models.days import HOUR_S

Range = tuple[Limit, Floats | float, Floats | float]

ROUNDING_KW = 1e-9


class Guard:
    def __init__(self, batteries: Batteries, site: Site) -> None:
        self._batteries = batteries
        self._site = site
        self._shares = np.array(site.battery_phases, dtype=float)
        self._has_reserve = bool(batteries.reserve_kwh.any())

    def check(self, wanted_kw: Floats, snapshot: Snapshot, balancing: Bools | bool = False) -> Command:
        """Turn `wanted_kw` into a command. Where `balancing`, the battery may charge past its window to 100%."""
        limits, lows_kw, highs_kw = self._stack(list(self._ranges(snapshot, balancing)))
        steps_kw = np.empty((len(limits) + 1, len(wanted_kw)))
        steps_kw[-1] = wanted_kw
        for rank in reversed(range(len(limits))):
            steps_kw[rank] = clamp(steps_kw[rank + 1], lows_kw[rank], highs_kw[rank])
        power_kw = steps_kw[0]

        changed = limits @ (np.abs(steps_kw[:-1] - steps_kw[1:]) > ROUNDING_KW)
        broken = np.maximum(lows_kw - power_kw, power_kw - highs_kw) > ROUNDING_KW
        usable = np.isfinite(wanted_kw + snapshot.load_kw + snapshot.stored_kwh + power_kw)
        return Command(
            battery_kw=np.where(usable, power_kw, 0.0),
            wanted_kw=wanted_kw,
            binding=np.where(usable, changed & -changed, int(Limit.NO_DATA)),  # the lowest bit acted last
            yielded=limits @ broken * usable,
        )

    def _stack(self, ranges: list[Range]) -> tuple[np.ndarray, Floats, Floats]:
        lows_kw, highs_kw = np.empty((2, len(ranges), len(self._batteries)))
        for rank, (_, low_kw, high_kw) in enumerate(ranges):
            lows_kw[rank], highs_kw[rank] = low_kw, high_kw
        return np.array([int(limit) for limit, _, _ in ranges]), lows_kw, highs_kw

    def _ranges(self, now: Snapshot, balancing: Bools | bool) -> Iterator[Range]:
        """The limits that apply here, most important first."""
        batteries, site, hold_h = self._batteries, self._site, now.hold_s / HOUR_S
        yield Limit.RATING, *self._rating(now)

        room_kwh = batteries.capacity_kwh + batteries.headroom_kwh * balancing - now.stored_kwh
        yield (
            Limit.CHARGE_WINDOW,
            batteries.yield_kwh(now.stored_kwh) / -hold_h,
            batteries.intake_kwh(room_kwh) / hold_h,
        )
        if self._has_reserve:
            yield Limit.RESERVE, batteries.yield_kwh(now.stored_kwh - batteries.reserve_kwh) / -hold_h, math.inf

        absorbed_kw = now.load_kw if site.meter_nets_phases else self._most_within(self._phase_load_kw(now))
        yield Limit.NO_EXPORT, np.minimum(-absorbed_kw, 0.0), math.inf

        if site.fuse_kw < math.inf:
            load_kw = self._phase_load_kw(now)
            high_kw = self._most_within(site.fuse_kw - load_kw)
            yield Limit.FUSE, np.minimum(-self._most_within(site.fuse_kw + load_kw), high_kw), high_kw
        if site.export_limit_kw < math.inf:
            yield Limit.EXPORT_LIMIT, -site.export_limit_kw - now.load_kw, math.inf
        if not site.grid_charging:
            yield Limit.NO_GRID_CHARGING, -math.inf, np.maximum(-now.load_kw, 0.0)

    def _rating(self, now: Snapshot) -> tuple[Floats, Floats]:
        """The nameplate ratings, lowered by whatever the device reports and by solar on a shared inverter."""
        out_kw, in_kw = self._batteries.discharge_kw, self._batteries.charge_kw
        if now.charge_limit_kw is not None:
            in_kw = np.fmin(in_kw, np.maximum(now.charge_limit_kw, 0.0))
        if now.discharge_limit_kw is not None:
            out_kw = np.fmin(out_kw, np.maximum(now.discharge_limit_kw, 0.0))
        if self._site.inverter_kw < math.inf:
            solar_kw = 0.0 if now.solar_kw is None else np.fmax(now.solar_kw, 0.0)
            out_kw = clamp(out_kw, 0.0, np.maximum(self._site.inverter_kw - solar_kw, 0.0))
            in_kw = np.minimum(in_kw, self._site.inverter_kw + solar_kw)
        return -out_kw, in_kw

    def _phase_load_kw(self, now: Snapshot) -> Floats:
        """A meter that gives only the total is taken to carry it evenly."""
        even_kw = np.repeat(now.load_kw[:, None] / len(self._shares), len(self._shares), axis=1)
        return even_kw if now.phase_load_kw is None else known_or(now.phase_load_kw, even_kw)

    def _most_within(self, phase_kw: Floats) -> Floats:
        """The largest battery power that puts no more than `phase_kw` on any phase."""
        used = self._shares > 0
        most_kw: Floats = (phase_kw[:, used] / self._shares[used]).min(axis=1)
        return most_kw
