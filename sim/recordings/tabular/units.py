"""Whether a column's numbers are energy, power or a register, and in which unit. What is stated must make a home."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from controller.tables.table import AmbiguousError, shown
from controller.tables.words import UNIT_SCALES, UNKNOWN
from sim.recordings.options import ReadOptions
from sim.recordings.series import QUANTITIES, UNITS, QuantityKind, Role
from sim.recordings.tabular.columns import Column
from sim.recordings.tabular.evidence import HOME_KW, SUSPECT_RISES, Trend, same

LARGE_KW = 10.0
SUSPECT_RISES_OF_PLAIN_KWH = 500
REGISTER = "cumulative "


def units_of(columns: Sequence[Column], options: ReadOptions) -> list[str]:
    """For each of one home's columns, such as `W` or `cumulative kWh`. Those without one share the largest's."""
    trends = [Trend(column) for column in columns]
    counts = [_is_register(column, trend, trends, options) for column, trend in zip(columns, trends, strict=True)]
    has_register = any(count and column.role is not Role.CHANNEL for column, count in zip(columns, counts, strict=True))
    shared: dict[tuple[bool, bool], str] = {}
    units = [""] * len(columns)
    for index in np.lexsort(
        (
            [-trend.mean_kw("kW", bool(count)) for trend, count in zip(trends, counts, strict=True)],
            [not column.says & UNITS for column in columns],
        )
    ).tolist():
        column, trend = columns[index], trends[index]
        is_register = bool(counts[index] or (has_register and trend.keeps_rising and not _is_power(column, options)))
        if counts[index] is None and not is_register:
            raise AmbiguousError(
                f"{column.place(0)}: {shown(column.name)} keeps rising, as a register does.",
                {
                    "--cumulative": f"{np.ptp(trend.values):,.6g} in all",
                    "--no-cumulative": f"{trend.values.sum():,.6g} in all",
                },
            )
        family = (is_register, "power" in column.says)
        unit = _unit(column, trend, is_register, shared.get(family), options)
        if column.role is not Role.CHANNEL:
            shared.setdefault(family, unit)
        units[index] = REGISTER + unit.removesuffix("h") + "h" if is_register else unit
    return units


def in_kwh(column: Column, unit: str) -> Column:
    """The column scaled to kWh, or to kW if the unit is one of power."""
    values = column.values * UNIT_SCALES[unit.removeprefix(REGISTER)]
    if unit.startswith(REGISTER):
        return replace(column, kind=QuantityKind.REGISTER, values=values, times_s=column.read_at_s)
    return replace(column, kind=QuantityKind.ENERGY if unit.endswith("h") else QuantityKind.POWER, values=values)


def _stated(column: Column, options: ReadOptions) -> str | None:
    """`--unit` overrides the file, except for a channel."""
    units = column.says & UNITS
    own = min(units) if len(units) == 1 else None
    if not units and column.layout.is_plain and column.role is Role.IMPORT and not column.says & QUANTITIES:
        own = "kWh"  # A home of the wide form.
    if options.unit and "register" in column.says and not own:  # Beside power in W, a register counts Wh.
        return options.unit.removesuffix("h") + "h"
    return (own or options.unit) if column.role is Role.CHANNEL else (options.unit or own)


def _is_power(column: Column, options: ReadOptions) -> bool:
    unit = _stated(column, options)
    return not unit.endswith("h") if unit else "power" in column.says and not column.says & {"consumption", "register"}


def _is_register(column: Column, trend: Trend, all_trends: Sequence[Trend], options: ReadOptions) -> bool | None:
    """`None` if it could be either."""
    unit, told = (
        _stated(column, options),
        column.layout.cumulative if options.cumulative is None else options.cumulative,
    )
    rises_long = trend.keeps_rising and trend.rises >= SUSPECT_RISES
    if _is_power(column, options) and (column.says & UNITS or told is False or not rises_long):
        return False
    if told is not None and (not told or trend.keeps_rising or len(all_trends) == 1):
        return told
    if not (trend.keeps_rising and trend.values.any()):
        return False
    if column.logged_on_change or "register" in column.says:
        return bool(trend.rises or unit)
    is_plain = column.layout.is_plain
    starts_high = trend.values.min() > 20 * trend.changes.max()
    if trend.mean_kw(unit or "kWh") > (LARGE_KW if rises_long and not is_plain else HOME_KW[1]):
        return bool(unit or rises_long or starts_high) and bool(trend.rises or "part" in column.says)
    if not rises_long or (is_plain and (trend.falls or trend.rises < SUSPECT_RISES_OF_PLAIN_KWH)):
        return False
    restarts_daily = trend.falls > 1 and (trend.values[1:][trend.changes < 0] <= trend.changes.max()).all()
    others = (other.values for other in all_trends[:20] if len(other.values) == len(trend.values))
    is_running_sum = any(same(trend.changes, other[1:]) or same(trend.changes, other[:-1]) for other in others)
    return True if starts_high or restarts_daily or is_running_sum else None


def _unit(column: Column, trend: Trend, is_register: bool, shared: str | None, options: ReadOptions) -> str:
    """The stated unit, if a home could use that much; or else the only one that makes a home."""
    unit = _stated(column, options)
    if (unit or shared) and (options.unit or shared or column.role is Role.CHANNEL):
        return unit or shared or ""
    kw = {each: trend.mean_kw(each, is_register) for each in ("kWh", "Wh", "kW", "W")[: 2 if is_register else 4]}
    fitting = [each for each in kw if HOME_KW[0] <= kw[each] <= HOME_KW[1]]
    if unit:
        stated_kw = trend.mean_kw(unit, is_register)
        is_tiny = 0 < stated_kw < HOME_KW[0] / 2 and UNIT_SCALES[unit] < 1 and trend.values.max() < 25
        if not (fitting and (is_tiny or stated_kw > HOME_KW[1])):
            return unit
        cause, kw = f"in {unit} averages {stated_kw:,.4g} kW, which no home does", {unit: stated_kw} | kw
        fitting.insert(0, unit)
    else:
        # By the hour, kW and kWh are the same. A logger's samples are power.
        is_hourly = trend.step_h == 1 and not column.logged_on_change
        if is_register or is_hourly or column.says & {"energy", "power"} == {"energy"}:
            fitting = [each for each in fitting if each.endswith("h")] if kw["kWh"] else ["kWh"]
        elif "power" in column.says and (column.logged_on_change or trend.step_h <= 1 / 60):
            fitting = [each for each in fitting if not each.endswith("h")]
        is_electricity = (
            is_register
            or column.role is not Role.UNNAMED
            or column.says & {"value", "energy", "power"}
            or UNKNOWN not in column.says
        )
        if len(fitting) == 1 and is_electricity:
            return fitting[0]
        cause, fitting = "has no unit", fitting if len(fitting) > 1 else list(kw)
    readings = {f"--unit {each}": f"{24 * kw[each]:,.4g} kWh a day" for each in fitting}
    raise AmbiguousError(f"{column.place(0)}: {shown(column.name)} {cause}.", readings)
