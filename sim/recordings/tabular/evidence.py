"""What numbers show, whatever their names say: a steady rise, the sun's shape, and how they relate to others."""

import numpy as np

from controller.tables.words import UNIT_SCALES
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.series import Series

HOME_KW = (0.01, 30.0)
"""The least and the most that a home averages."""
SUSPECT_RISES = 12
"""So many rises with hardly a fall are more than chance."""
NIGHT_H, MIDDAY_H = (21, 3), (9, 17)


class Trend:
    """A series' values in the order of time."""

    def __init__(self, series: Series) -> None:
        order = np.argsort(series.times_s, kind="stable")
        order = order[~np.isnan(series.values[order])]
        self.values, spacings_s = series.values[order], np.diff(series.times_s[order])
        self.changes = np.diff(self.values)
        self.step_h = float(np.median(spacings_s[spacings_s > 0])) / HOUR_S if spacings_s.any() else 1.0
        self.rises, self.falls = int((self.changes > 0).sum()), int((self.changes < 0).sum())
        self.keeps_rising = bool(len(order) > 1 and self.values.min() >= 0 and self.falls <= (self.rises + 5) / 8)

    def mean_kw(self, unit: str, is_register: bool = False) -> float:
        amounts = self.changes[self.changes > 0] if is_register else np.abs(self.values)
        amount = float(np.median(amounts) if is_register else np.mean(amounts)) if len(amounts) else 0.0
        return amount * UNIT_SCALES[unit] / (self.step_h if unit.endswith("h") else 1)


class Daylight:
    """Which of these times are night on the home's clock, and which are around noon."""

    def __init__(self, times_s: Ints, utc_offset_s: int | None) -> None:
        hour = (times_s + (utc_offset_s or 0)) % DAY_S // HOUR_S
        self.is_night = (hour >= NIGHT_H[0]) | (hour < NIGHT_H[1])
        self.is_midday = (hour >= MIDDAY_H[0]) & (hour < MIDDAY_H[1])
        self.is_local = utc_offset_s is not None

    def is_solar(self, kwh: Floats) -> bool | None:
        """Whether it is zero each night and peaks at noon. `None` if that is unclear."""
        size = np.abs(np.nan_to_num(kwh))
        if not (self.is_night.any() and self.is_midday.any() and size.any()):
            return None
        night, midday = size[self.is_night].mean(), size[self.is_midday]
        if night < 0.005 * midday.mean() and midday.sum() > size.sum() / 2 and (midday > 0).mean() > 0.25:
            return True
        return False if night > midday.mean() / 2 else None


def mean(kwh: Floats) -> float:
    return float(np.nansum(kwh) / max(int(np.isfinite(kwh).sum()), 1))


def same(one_kwh: Floats, other_kwh: Floats, tolerance: float = 0.02) -> bool:
    """Where both are known."""
    apart_kwh = np.abs(one_kwh - other_kwh)
    is_known = ~np.isnan(apart_kwh)
    return bool(is_known.any() and apart_kwh[is_known].sum() <= tolerance * np.abs(one_kwh[is_known]).sum() + 1e-9)


def stays_below(part_kwh: Floats, whole_kwh: Floats) -> bool:
    return bool(np.nansum((part_kwh - whole_kwh).clip(min=0)) <= 0.01 * np.nansum(np.abs(part_kwh)))


def take_turns(one_kwh: Floats, other_kwh: Floats) -> bool:
    """Both flow, and hardly ever at once, as with two tariffs, or import and export."""
    one_kwh, other_kwh = np.abs(np.nan_to_num(one_kwh)), np.abs(np.nan_to_num(other_kwh))
    return bool(np.minimum(one_kwh, other_kwh).sum() < 0.05 * min(one_kwh.sum(), other_kwh.sum()))
