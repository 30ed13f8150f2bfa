"""The last word on every command.

Each limit is a range of battery power. The wanted power is clamped into them from the least important to the most,
so where two conflict the more important one holds and the other is reported as yielded. The guard speaks once in a
tick: its command carries the range that all of them leave.

This module imports no forecaster or solver.
"""

import math
from collections.abc import Iterator

import numpy as np

from controller.core.battery import Batteries
from controller.core.settings import Site
from controller.core.snapshot import Command, Limit, Snapshot
from models.arrays import Bools, Floats, Number, clamp, known_or
from models.days import HOUR_S

Range = tuple[Limit, Number, Number]
"""The lowest and the highest power."""

ROUNDING_KW = 1e-9


def rated_power_kw(batteries: Batteries, site: Site, now: Snapshot) -> tuple[Floats, Floats]:
    """The ratings in and out, lowered by whatever the device reports and by solar on a shared inverter."""
    in_kw, out_kw = batteries.charge_kw, batteries.discharge_kw
    if now.charge_limit_kw is not None:
        in_kw = np.fmin(in_kw, np.maximum(now.charge_limit_kw, 0.0))
    if now.discharge_limit_kw is not None:
        out_kw = np.fmin(out_kw, np.maximum(now.discharge_limit_kw, 0.0))
    if site.inverter_kw < math.inf:
        solar_kw = 0.0 if now.solar_kw is None else np.fmax(now.solar_kw, 0.0)
        out_kw = clamp(out_kw, 0.0, np.maximum(site.inverter_kw - solar_kw, 0.0))
        in_kw = np.minimum(in_kw, site.inverter_kw + solar_kw)
    return in_kw, out_kw


def absorbed_kw(site: Site, now: Snapshot) -> Floats:
    """The discharge beyond which the utility's meter counts an export."""
    return now.load_kw if site.meter_nets_phases else _most_within(site, _phase_load_kw(site, now))


class Guard:
    def __init__(self, batteries: Batteries, site: Site) -> None:
        self._batteries, self._numbers = batteries, batteries.as_numbers()
        self._site, self._xp = site, self._numbers.xp
        self._has_reserve = bool(batteries.reserve_kwh.any())

    def check(
        self, wanted_kw: Floats, now: Snapshot, balancing: Bools | bool = False, export_kw: Floats | float = 0.0
    ) -> Command:
        """Turn `wanted_kw` into a command.

        Where `balancing`, the battery may charge past its window to 100%. It may feed the grid with `export_kw`.
        """
        xp, ranges = self._xp, list(self._ranges(now, balancing, export_kw))
        power_kw, binding = xp.number(wanted_kw), 0
        lowest_kw, highest_kw = -math.inf, math.inf
        for limit, low_kw, high_kw in reversed(ranges):
            before_kw, power_kw = power_kw, xp.clamp(power_kw, low_kw, high_kw)
            lowest_kw, highest_kw = xp.clamp(lowest_kw, low_kw, high_kw), xp.clamp(highest_kw, low_kw, high_kw)
            binding = xp.where(abs(power_kw - before_kw) > ROUNDING_KW, limit, binding)

        yielded = 0 * binding
        for limit, low_kw, high_kw in ranges:
            if limit > Limit.NO_EXPORT:  # Those before it all allow a battery at rest, so they never conflict.
                yielded |= limit * ((power_kw < low_kw - ROUNDING_KW) | (power_kw > high_kw + ROUNDING_KW))
        if xp.any(is_gap := power_kw != power_kw):  # A gap in the data is NaN, which every clamp passes on.
            power_kw, lowest_kw, highest_kw = (xp.where(is_gap, 0.0, kw) for kw in (power_kw, lowest_kw, highest_kw))
            binding = xp.where(is_gap, Limit.NO_DATA, binding)
        return Command(xp.array(power_kw), wanted_kw, *map(xp.array, (lowest_kw, highest_kw, binding, yielded)))

    def _ranges(self, now: Snapshot, balancing: Bools | bool, export_kw: Floats | float) -> Iterator[Range]:
        """The limits that apply here, most important first."""
        xp, batteries, site, hold_h = self._xp, self._numbers, self._site, now.hold_s / HOUR_S
        in_kw, out_kw = map(xp.number, rated_power_kw(self._batteries, site, now))
        yield Limit.RATING, -out_kw, in_kw

        stored_kwh = xp.number(now.stored_kwh)
        top_kwh = batteries.capacity_kwh + batteries.headroom_kwh * xp.number(np.asarray(balancing))
        yield (
            Limit.CHARGE_WINDOW,
            batteries.yield_kwh(stored_kwh) / -hold_h,
            batteries.intake_kwh(top_kwh - stored_kwh) / hold_h,
        )
        if self._has_reserve:
            yield Limit.RESERVE, batteries.yield_kwh(stored_kwh - batteries.reserve_kwh) / -hold_h, math.inf

        least, most = (now, now) if now.pulsing is None else (now.moved(kw) for kw in now.pulsing[1:])
        yield Limit.NO_EXPORT, xp.minimum(xp.number(-export_kw - absorbed_kw(site, least)), 0.0), math.inf

        if site.fuse_kw < math.inf:
            high_kw = xp.number(_most_within(site, site.fuse_kw - _phase_load_kw(site, most)))
            low_kw = -xp.number(_most_within(site, site.fuse_kw + _phase_load_kw(site, least)))
            yield Limit.FUSE, xp.minimum(low_kw, high_kw), high_kw
        if site.export_limit_kw < math.inf:
            yield Limit.EXPORT_LIMIT, -site.export_limit_kw - xp.number(least.load_kw), math.inf
        if not site.grid_charging:
            yield Limit.NO_GRID_CHARGING, -math.inf, xp.maximum(-xp.number(most.load_kw), 0.0)


def _phase_load_kw(site: Site, now: Snapshot) -> Floats:
    """A meter that gives only the total is taken to carry it evenly."""
    phases = len(site.battery_phases)
    even_kw = np.repeat(now.load_kw[:, None] / phases, phases, axis=1)
    return even_kw if now.phase_load_kw is None else known_or(now.phase_load_kw, even_kw)


def _most_within(site: Site, phase_kw: Floats) -> Floats:
    """The largest battery power that puts no more than `phase_kw` on any phase."""
    shares = np.array(site.battery_phases)
    most_kw: Floats = (phase_kw[:, shares > 0] / shares[shares > 0]).min(axis=1)
    return most_kw
