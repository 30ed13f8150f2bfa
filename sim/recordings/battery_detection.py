"""Recognises readings that a battery has already shaped, which are not the home's own load.

A lived-in home always draws something, and draws it unevenly. A battery that covers the load holds the meter at zero
for hours, and one that hides the load leaves it smoother than any single home is.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import Floats
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording

HALF_HOUR_S = 1800
LEAST_DAYS = 3
ZERO_KW, ZERO_SHARE = 0.025, 0.015
"""A reading counts as zero below both: the second is a share of the peaks, so that a tiny flat's standby does not."""
ZERO_SPELL_S = 2 * HOUR_S
SHARE_OF_DAYS, SHARE_OF_DAYS_WITH_SOLAR = 0.25, 0.1
"""Such a spell starts on this many more of the days at one time of day than at another. A small roof fills a battery
on few days."""
DRIFT_S, LEAST_REAL_STEP = 4 * HOUR_S, 0.28
"""In a real home the mean step between half hours is a larger share than this of the mean change in four hours."""

FALSE_ALARMS = 0.02
"""A fleet is warned of only beyond this share of its homes."""

CONSEQUENCE = (
    'If so they are not what the home used, and every figure here is off, above all those for "no battery". '
    "Use an export from the inverter that has the battery's power, or readings from before the battery."
)
HELD_AT_ZERO = "stay at zero for hours, day after day, as they do behind a battery (or solar whose exports are missing)"
TOO_SMOOTH = "are far smoother than one home's use, as they are behind a battery that hides it"


def battery_warnings(homes: Sequence[Recording]) -> list[str]:
    """A home whose file gave the battery's own flow has had it taken out."""
    signs = [_sign(home) for home in homes if not any(name.endswith("battery_kwh") for name in home.channels_kwh)]
    whose = "These readings" if len(homes) == 1 else "The readings of {count:,} of the " + f"{len(homes):,} homes"
    return [
        f"{whose.format(count=signs.count(sign))} look shaped by a battery: they {sign}. {CONSEQUENCE}"
        for sign in (HELD_AT_ZERO, TOO_SMOOTH)
        if signs.count(sign) > FALSE_ALARMS * len(homes)
    ]


def _sign(home: Recording) -> str | None:
    rows = max(HALF_HOUR_S // home.step_s, 1)
    step_s = rows * home.step_s
    per_day = DAY_S // step_s
    days = len(home.load_kwh) // (rows * per_day)
    power_kw = home.load_kwh[: days * per_day * rows].reshape(days, per_day, rows).sum(axis=2) * HOUR_S / step_s
    power_kw = power_kw[np.isfinite(power_kw).all(axis=1)]
    if len(power_kw) < LEAST_DAYS or not (mean_kw := float(np.abs(power_kw).mean())):
        return None
    if _is_held_at_zero(power_kw, mean_kw, ZERO_SPELL_S // step_s):
        return HELD_AT_ZERO
    return TOO_SMOOTH if _is_too_smooth(power_kw, mean_kw, DRIFT_S // step_s) else None


def _is_held_at_zero(power_kw: Floats, mean_kw: float, length: int) -> bool:
    """A row is a day. Zeros for a whole day, or at any hour alike, are an empty home or one with nothing on standby."""
    is_zero = np.abs(power_kw) < min(ZERO_KW, ZERO_SHARE * np.quantile(np.abs(power_kw), 0.99))
    spells = sliding_window_view(is_zero, length, axis=1).all(axis=2)
    spells &= np.abs(power_kw).mean(axis=1, keepdims=True) > 0.1 * mean_kw
    share = SHARE_OF_DAYS_WITH_SOLAR if power_kw.min() < 0 else SHARE_OF_DAYS
    return bool(np.ptp(spells.sum(axis=0)) >= max(share * len(power_kw), LEAST_DAYS))


def _is_too_smooth(power_kw: Floats, mean_kw: float, drift: int) -> bool:
    steps_kw, drifts_kw = np.abs(np.diff(power_kw)), np.abs(power_kw[:, drift:] - power_kw[:, :-drift])
    return bool(steps_kw.mean() < LEAST_REAL_STEP * drifts_kw.mean() and np.quantile(steps_kw, 0.95) < mean_kw)
