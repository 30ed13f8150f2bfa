"""Homes' recordings as a labelled table: a row for each complete day, and a column for each time of day."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from controller.errors import InputError
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings import Recording
from sim.release.labelled import LabelledTable, labelled_table
from sim.replay.timeline import utc_offsets_s

LABEL = "day_type"
FINEST_STEP_S = 900
KWH_DECIMALS = 3
UNIX_DAY_ZERO_WEEKDAY = 3


def daily_profiles(homes: Sequence[Recording]) -> LabelledTable:
    """In kWh, labelled `weekday` or `weekend`. It names no meter and no date."""
    step_s = max(FINEST_STEP_S, *(home.step_s for home in homes))
    if DAY_S % step_s or any(step_s % home.step_s for home in homes):
        raise InputError(f"daily profiles need readings that add up to steps of {step_s // 60} minutes.")
    days, profiles = map(np.concatenate, zip(*(_complete_days(home, step_s) for home in homes), strict=True))
    is_weekend = (days + UNIX_DAY_ZERO_WEEKDAY) % 7 >= 5
    label = pl.Series(LABEL, np.where(is_weekend, "weekend", "weekday"))
    times = [f"{second // HOUR_S:02}:{second // 60 % 60:02}" for second in range(0, DAY_S, step_s)]
    return labelled_table([LABEL, *times], label, dict(zip(times, profiles.round(KWH_DECIMALS).T, strict=True)))


def _complete_days(home: Recording, step_s: int) -> tuple[Ints, Floats]:
    """The days on the home's clock that have no gap and no clock change, and their profiles."""
    offsets_s = utc_offsets_s(home.timezone, home.start_s, home.step_s, len(home.load_kwh))
    slots = ((home.times_s + offsets_s) // step_s).astype(np.int64)
    per_day = DAY_S // step_s
    days = np.arange(slots.min() // per_day, slots.max() // per_day + 1)
    slots -= days[0] * per_day
    rows = np.bincount(slots, minlength=len(days) * per_day).reshape(-1, per_day)
    profiles = np.bincount(slots, home.load_kwh, len(days) * per_day).reshape(-1, per_day)
    complete = np.all((rows == step_s // home.step_s) & ~np.isnan(profiles), axis=1)
    return days[complete], profiles[complete].astype(np.float64)
