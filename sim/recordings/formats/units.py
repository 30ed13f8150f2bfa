"""Whether a table's numbers are energy, power or a register, and in which unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Floats
from models.days import HOUR_S
from sim.recordings.formats.layout import Layout
from sim.recordings.formats.vocabulary import TARIFF, has, is_exactly, unit_in
from sim.recordings.numbers import shown
from sim.recordings.series import UNIT_SCALES, Job, Kind, Role, Series, kind_of

IMPLAUSIBLE_KW = 50.0
"""No home averages this much."""
LEAST_PEAK_W = 25.0
SUSPECT_RISES, SUSPECT_RISES_OF_PLAIN_KWH = 48, 500
"""So many rises with hardly a fall, and values that are said to be each interval's are doubted."""


@dataclass(frozen=True)
class Unscaled:
    """A series that still has the file's own numbers."""

    series: Series
    heading: str
    stated_unit: str | None

    def steps(self) -> tuple[Floats, Floats]:
        """The changes from one reading to the next, and the hours between them."""
        order = np.argsort(self.series.times_s, kind="stable")
        order = order[~np.isnan(self.series.values[order])]
        return np.diff(self.series.values[order]), np.diff(self.series.times_s[order]) / HOUR_S


def in_kwh_or_kw(every: Sequence[Unscaled], layout: Layout, job: Job) -> list[Series]:
    """Where a meter's import is a register, so are its other energies, even if they stand still."""
    scaled, counting_meters = [], set()
    for each in sorted(every, key=lambda each: each.series.role is not Role.IMPORT):
        series, is_flow = each.series, each.series.role is not Role.CHANNEL
        if np.isnan(series.values).all() and not each.stated_unit:
            continue
        unit = (job.options.unit or each.stated_unit) if is_flow else (each.stated_unit or job.options.unit)
        kind = kind_of(unit or "kWh")
        if kind is Kind.ENERGY and (series.meter_id in counting_meters or _is_register(each, unit, layout)):
            kind, unit = Kind.REGISTER, unit or _register_unit(each)
            counting_meters.add(series.meter_id)
        if unit is None or (is_flow and not job.options.unit and _is_too_small_for_watts(each)):
            raise series.error(0, f"{shown(each.heading)} has no unit. Pass --unit kWh, Wh, kW or W.")
        if is_flow:
            job.units.append(f"cumulative {unit}" if kind is Kind.REGISTER else unit)
        scaled.append(replace(series, kind=kind, values=series.values * UNIT_SCALES[unit]))
    return scaled


def _is_register(each: Unscaled, unit: str | None, layout: Layout) -> bool:
    """Whether values that could be each interval's energy are a running total. Raises if they could be either."""
    if layout.cumulative is not None:
        return layout.cumulative
    changes, hours = each.steps()
    rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
    if not len(changes) or falls > 1 + rises / 10 or (falls and rises < 3):
        return False
    if layout.logged_on_change:
        return bool(rises or unit)
    if np.nanmedian(each.series.values) * UNIT_SCALES[unit or "kWh"] > IMPLAUSIBLE_KW * np.median(hours):
        return unit is not None and (rises > 0 or has(each.heading, TARIFF))
    if layout.homes_in_columns or is_exactly(each.heading, "kwh"):
        is_suspect = rises >= SUSPECT_RISES_OF_PLAIN_KWH and not falls
    else:
        is_suspect = rises >= SUSPECT_RISES
    if is_suspect:
        cause = f"{shown(each.heading)} keeps rising, as a register does. Pass --cumulative or --no-cumulative."
        raise each.series.error(0, cause)
    return False


def _is_too_small_for_watts(each: Unscaled) -> bool:
    """For a layout whose watts go without saying, in a file that may only resemble it."""
    is_assumed = each.stated_unit == "W" and not unit_in(each.heading)
    return is_assumed and 0 < np.fmax.reduce(each.series.values) < LEAST_PEAK_W


def _register_unit(each: Unscaled) -> str | None:
    """kWh if that is believable: in Wh, the same count would be a home of under 50 W."""
    changes, hours = each.steps()
    rising = (changes > 0) & (hours > 0)
    return "kWh" if not rising.any() or np.median(changes[rising] / hours[rising]) < IMPLAUSIBLE_KW else None
