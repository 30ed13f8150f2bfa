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
from models.arrays import Bools, Floats, clamp, known_or
from models.days import HOUR_S

Range = tuple[Limit, Floats | float | None, Floats | float | None]
"""The lowest and the highest power, each None where the limit sets none."""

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
        self._batteries = batteries
        self._site = site
        self._has_reserve = bool(batteries.reserve_kwh.any())
        self._full_kwh = batteries.capacity_kwh + batteries.headroom_kwh
        self._unlimited_kw = np.repeat([[0.0], [-math.inf], [math.inf]], len(batteries), axis=1)
        self._no_limit = np.zeros(len(batteries), dtype=np.int64)

    def check(
        self, wanted_kw: Floats, now: Snapshot, balancing: Bools | bool = False, export_kw: Floats | float = 0.0
    ) -> Command:
        """Turn `wanted_kw` into a command.

        Where `balancing`, the battery may charge past its window to 100%. It may feed the grid with `export_kw`.
        """
        ranges = list(self._ranges(now, balancing, export_kw))
        powers_kw = self._unlimited_kw.copy()  # The two infinities end as the ends of the allowed range.
        powers_kw[0] = wanted_kw
        steps_kw = [wanted_kw]
        for _, low_kw, high_kw in reversed(ranges):
            if low_kw is not None:
                powers_kw = np.maximum(powers_kw, low_kw)
            if high_kw is not None:
                powers_kw = np.minimum(powers_kw, high_kw)
            steps_kw.append(powers_kw[0])
        moves_kw = np.array(steps_kw[1:]) - steps_kw[:-1]
        if not np.count_nonzero(moves_kw):
            return Command(wanted_kw, wanted_kw, powers_kw[1], powers_kw[2], self._no_limit, self._no_limit)
        return self._explained(wanted_kw, powers_kw, ranges, moves_kw[::-1])

    def _explained(self, wanted_kw: Floats, powers_kw: Floats, ranges: list[Range], moves_kw: Floats) -> Command:
        """A gap in the data has made `powers_kw` NaN."""
        changed = np.array([limit.value for limit, _, _ in ranges]) @ (np.abs(moves_kw) > ROUNDING_KW)
        binding, yielded = changed & -changed, self._no_limit  # The lowest bit acted last.
        for limit, low_kw, high_kw in ranges:
            if limit > Limit.NO_EXPORT:  # Those before it all allow a battery at rest, so they never conflict.
                is_short = low_kw is not None and powers_kw[0] < low_kw - ROUNDING_KW
                yielded = yielded | limit.value * (
                    is_short | (high_kw is not None and powers_kw[0] > high_kw + ROUNDING_KW)
                )
        if np.count_nonzero(is_gap := np.isnan(powers_kw[0])):
            powers_kw, binding = np.where(is_gap, 0.0, powers_kw), np.where(is_gap, Limit.NO_DATA.value, binding)
        return Command(powers_kw[0], wanted_kw, powers_kw[1], powers_kw[2], binding, yielded)

    def _ranges(self, now: Snapshot, balancing: Bools | bool, export_kw: Floats | float) -> Iterator[Range]:
        """The limits that apply here, most important first."""
        batteries, site, hold_h = self._batteries, self._site, now.hold_s / HOUR_S
        in_kw, out_kw = rated_power_kw(batteries, site, now)
        yield Limit.RATING, -out_kw, in_kw

        top_kwh = (
            batteries.capacity_kwh
            if balancing is False
            else np.where(balancing, self._full_kwh, batteries.capacity_kwh)
        )
        yield (
            Limit.CHARGE_WINDOW,
            batteries.yield_kwh(now.stored_kwh) / -hold_h,
            batteries.intake_kwh(top_kwh - now.stored_kwh) / hold_h,
        )
        if self._has_reserve:
            yield Limit.RESERVE, batteries.yield_kwh(now.stored_kwh - batteries.reserve_kwh) / -hold_h, None

        least, most = (now, now) if now.pulsing is None else (now.moved(kw) for kw in now.pulsing[1:])
        yield Limit.NO_EXPORT, np.minimum(-export_kw - absorbed_kw(site, least), 0.0), None

        if site.fuse_kw < math.inf:
            high_kw = _most_within(site, site.fuse_kw - _phase_load_kw(site, most))
            yield (
                Limit.FUSE,
                np.minimum(-_most_within(site, site.fuse_kw + _phase_load_kw(site, least)), high_kw),
                high_kw,
            )
        if site.export_limit_kw < math.inf:
            yield Limit.EXPORT_LIMIT, -site.export_limit_kw - least.load_kw, None
        if not site.grid_charging:
            yield Limit.NO_GRID_CHARGING, None, np.maximum(-most.load_kw, 0.0)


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
