"""What a column's numbers show: its unit, whether it counts up, its daily shape, and how it relates to others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from controller.tables.table import AmbiguousError, shown
from controller.tables.words import UNKNOWN
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.columns import UNITS, Column
from sim.recordings.layouts import PLAIN, UNIT_SCALES
from sim.recordings.read_options import ReadOptions
from sim.recordings.roles import Role
from sim.recordings.series import Kind

HOME_KW = (0.01, 30.0)
"""The least and the most that a home averages."""
LARGE_KW = 10.0
SUSPECT_RISES, SUSPECT_RISES_OF_PLAIN_KWH = 12, 500
"""So many rises with hardly a fall are more than chance."""
NIGHT_H, MIDDAY_H = (21, 3), (9, 17)


class Trend:
    """A column's values in the order of time."""

    def __init__(self, column: Column) -> None:
        order = np.argsort(column.times_s, kind="stable")
        order = order[~np.isnan(column.values[order])]
        self.values, spacings_s = column.values[order], np.diff(column.times_s[order])
        self.changes = np.diff(self.values)
        self.step_h = float(np.median(spacings_s[spacings_s > 0])) / HOUR_S if spacings_s.any() else 1.0
        self.rises, self.falls = int((self.changes > 0).sum()), int((self.changes < 0).sum())
        self.keeps_rising = len(order) > 1 and self.values.min() >= 0 and self.falls <= (self.rises + 5) / 8

    def mean_kw(self, unit: str, is_register: bool = False) -> float:
        amounts = self.changes[self.changes > 0] if is_register else np.abs(self.values)
        mean = float(np.median(amounts) if is_register else np.mean(amounts)) if len(amounts) else 0.0
        return mean * UNIT_SCALES[unit] / (self.step_h if unit.endswith("h") else 1)


def measured(columns: Sequence[Column], options: ReadOptions) -> list[tuple[Column, str]]:
    """One home's columns in kWh or kW, each with its unit in the file. Those without a unit share the largest's."""
    trends = [Trend(column) for column in columns]
    counts = [_is_register(column, trend, trends, options) for column, trend in zip(columns, trends, strict=True)]
    is_counting = any(count and column.role is not Role.CHANNEL for column, count in zip(columns, counts, strict=True))
    shared: dict[tuple[bool, bool], str] = {}
    found = {}
    for index in sorted(
        range(len(columns)),
        key=lambda index: (not columns[index].says & UNITS, -trends[index].mean_kw("kW", bool(counts[index]))),
    ):
        column, trend = columns[index], trends[index]
        is_register = bool(counts[index] or (is_counting and trend.keeps_rising and not _is_power(column, options)))
        if counts[index] is None and not is_register:
            raise AmbiguousError(
                f"{column.place(0)}: {shown(column.name)} keeps rising, as a register does.",
                {
                    "--cumulative": f"it counts {np.ptp(trend.values):,.6g}",
                    "--no-cumulative": f"it adds up to {trend.values.sum():,.6g}",
                },
            )
        family = (is_register, "power" in column.says)
        unit = _unit(column, trend, is_register, shared.get(family), options)
        if column.role is not Role.CHANNEL:
            shared.setdefault(family, unit)
        unit = f"cumulative {unit}" if is_register else unit
        found[index] = in_kwh(column, unit), unit
    return [found[index] for index in range(len(columns))]


def in_kwh(column: Column, unit: str) -> Column:
    """Or in kW, if the unit is one of power."""
    values = column.values * UNIT_SCALES[unit.removeprefix("cumulative ")]
    if not unit.startswith("cumulative"):
        return replace(column, kind=Kind.ENERGY if unit.endswith("h") else Kind.POWER, values=values)
    return replace(
        column, kind=Kind.REGISTER, values=values, times_s=column.times_s if column.ends_s is None else column.ends_s
    )


def _stated_units(column: Column, options: ReadOptions) -> list[str]:
    """`--unit` overrides the file, except for a channel."""
    units = [unit for unit in UNIT_SCALES if unit in column.says]
    return [options.unit] if options.unit and not (units and column.role is Role.CHANNEL) else units


def _is_power(column: Column, options: ReadOptions) -> bool:
    units = _stated_units(column, options)
    return (
        not any(unit.endswith("h") for unit in units)
        if units
        else "power" in column.says and "consumption" not in column.says
    )


def _is_register(column: Column, trend: Trend, all_trends: Sequence[Trend], options: ReadOptions) -> bool | None:
    """`None` if it could be either."""
    stated = column.layout.cumulative if options.cumulative is None else options.cumulative
    if _is_power(column, options) and (
        _stated_units(column, options) or not trend.keeps_rising or trend.rises < SUSPECT_RISES
    ):
        return False
    if stated is not None and (not stated or trend.keeps_rising or len(all_trends) == 1):
        return stated
    if not trend.keeps_rising or not trend.values.any():
        return False
    units = _stated_units(column, options)
    if column.logged_on_change or "register" in column.says:
        return bool(trend.rises or units) and (trend.rises > 2 or not trend.falls)
    is_plain = column.layout is PLAIN and not column.says & {"energy"}
    if trend.mean_kw(units[0] if units else "kWh") > (
        HOME_KW[1] if is_plain or trend.rises < SUSPECT_RISES else LARGE_KW
    ):
        is_lone_doubt = not units and trend.rises < SUSPECT_RISES and trend.values.min() < 20 * np.ptp(trend.values)
        if not is_lone_doubt and (trend.rises or "part" in column.says):
            return True
    if trend.rises < (SUSPECT_RISES_OF_PLAIN_KWH if is_plain else SUSPECT_RISES) or (is_plain and trend.falls):
        return False
    restarts = trend.falls > 1 and (trend.values[1:][trend.changes < 0] <= trend.changes.max()).all()
    is_running_sum = any(
        len(other.values) == len(trend.values)
        and any(same(trend.changes, part) for part in (other.values[1:], other.values[:-1]))
        for other in all_trends[:20]
    )
    return True if restarts or is_running_sum or trend.values.min() > 20 * trend.changes.max() else None


def _unit(column: Column, trend: Trend, is_register: bool, shared: str | None, options: ReadOptions) -> str:
    """The stated unit, if a home could use that much; or else the only one that makes a home."""
    stated = _stated_units(column, options)
    if len(stated) == 1 and (options.unit or shared or column.role is Role.CHANNEL):
        return stated[0]
    if shared and not stated:
        return shared
    kw = {unit: trend.mean_kw(unit, is_register) for unit in UNIT_SCALES if unit.endswith("h") or not is_register}
    fitting = [unit for unit in kw if HOME_KW[0] <= kw[unit] <= HOME_KW[1] and unit[0] != "M"]
    if len(stated) == 1:
        unit = stated[0]
        is_too_small = 0 < kw[unit] < HOME_KW[0] / 2 and UNIT_SCALES[unit] < 1 and trend.values.max() < 25
        if not is_too_small and (kw[unit] <= HOME_KW[1] or not fitting):
            return unit
        cause, fitting = f"in {unit} averages {kw[unit]:,.4g} kW, which no home does", [unit, *fitting]
    else:
        if (
            is_register
            or (trend.step_h == 1 and not column.logged_on_change)
            or column.says & {"energy", "power"} == {"energy"}
        ):
            fitting = [unit for unit in fitting if unit.endswith("h")] or (["kWh"] if not kw["kWh"] else [])
        elif "power" in column.says and (column.logged_on_change or trend.step_h <= 1 / 60):
            fitting = [unit for unit in fitting if not unit.endswith("h")]
        if len(fitting) == 1 and (UNKNOWN not in column.says or column.role is not Role.UNNAMED or is_register):
            return fitting[0]
        cause, fitting = "has no unit", fitting if len(fitting) > 1 else [unit for unit in kw if unit[0] != "M"]
    raise AmbiguousError(
        f"{column.place(0)}: {shown(column.name)} {cause}.",
        {f"--unit {unit}": f"{24 * kw[unit]:,.4g} kWh a day" for unit in fitting},
    )


def same(one_kwh: Floats, other_kwh: Floats, tolerance: float = 0.03) -> bool:
    """Where both are known."""
    is_known = ~np.isnan(one_kwh + other_kwh)
    return bool(
        is_known.any()
        and np.abs(one_kwh - other_kwh)[is_known].sum() <= tolerance * np.abs(one_kwh[is_known]).sum() + 1e-9
    )


def take_turns(one_kwh: Floats, other_kwh: Floats) -> bool:
    """Both flow, and hardly ever at once, as with two tariffs, or import and export."""
    one_kwh, other_kwh = np.abs(np.nan_to_num(one_kwh)), np.abs(np.nan_to_num(other_kwh))
    return bool(np.minimum(one_kwh, other_kwh).sum() < 0.05 * min(one_kwh.sum(), other_kwh.sum()))


class Daylight:
    """Which rows of a grid are night on the home's clock, and which are around noon."""

    def __init__(self, times_s: Ints, utc_offset_s: int | None) -> None:
        hour = (times_s + (utc_offset_s or 0)) % DAY_S / HOUR_S
        self.is_night = (hour >= NIGHT_H[0]) | (hour < NIGHT_H[1])
        self.is_midday = (hour >= MIDDAY_H[0]) & (hour < MIDDAY_H[1])

    def is_solar(self, kwh: Floats) -> bool | None:
        """Whether it is zero each night and peaks at noon. `None` if that is unclear."""
        size = np.abs(np.nan_to_num(kwh))
        if not (self.is_night.any() and self.is_midday.any() and size.any()):
            return None
        night, midday = size[self.is_night].mean(), size[self.is_midday]
        if night < 0.005 * midday.mean() and midday.sum() > size.sum() / 2 and (midday > 0).mean() > 0.25:
            return True
        return False if night > midday.mean() / 2 else None
