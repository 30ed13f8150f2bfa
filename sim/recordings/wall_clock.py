"""Wall-clock stamps to Unix time, through the hour that a clock change skips or repeats."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from models.arrays import Ints
from models.days import DAY_S
from sim.recordings.stamps import Stamps

SKIPPED = np.iinfo(np.int64).min
"""Stands for a time that the zone's clock never showed."""


@dataclass(frozen=True)
class Instants:
    """The two Unix times that each stamp may mean. They differ only in a repeated hour."""

    early_s: Ints
    late_s: Ints

    def of_series(self, rows: Ints) -> Ints:
        """The times of one series, whose order in the file tells the two passes through a repeated hour apart."""
        times_s, late_s = self.early_s[rows], self.late_s[rows]
        repeated = np.flatnonzero(times_s != late_s)
        if len(repeated) and np.sign(np.diff(times_s)).sum() < 0:
            repeated = repeated[::-1]
        nights = times_s[repeated] // DAY_S if len(repeated) else repeated
        for night in np.unique(nights):
            hour = repeated[nights == night]
            second_pass = hour[_second_pass(times_s[hour])]
            times_s[second_pass] = late_s[second_pass]
        return times_s


def instants_of(stamps: Stamps, timezone: str, at_end: bool = False) -> Instants:
    if timezone == "UTC" or stamps.is_absolute.all():
        return Instants(stamps.seconds, stamps.seconds)
    early_s, late_s = (_unix_s(stamps.seconds, timezone, latest) for latest in (False, True))
    if at_end:  # An interval may be said to end at the very moment from which the clock jumps.
        skipped = np.flatnonzero(early_s == SKIPPED)
        just_before_s = _unix_s(stamps.seconds[skipped] - 1, timezone, latest=False)
        early_s[skipped] = late_s[skipped] = np.where(just_before_s == SKIPPED, SKIPPED, just_before_s + 1)
    return Instants(*(np.where(stamps.is_absolute, stamps.seconds, each_s) for each_s in (early_s, late_s)))


def _unix_s(wall_s: Ints, timezone: str, latest: bool) -> Ints:
    wall = pl.Series(wall_s * 1000).cast(pl.Datetime("ms"))
    zoned = wall.dt.replace_time_zone(timezone, ambiguous="latest" if latest else "earliest", non_existent="null")
    return np.array(zoned.dt.epoch("s").fill_null(SKIPPED).to_numpy())


def _second_pass(times_s: Ints) -> Ints:
    """Where stamps come in pairs, each one's later showings; otherwise all from where the clock steps back."""
    _, place, counts = np.unique(times_s, return_inverse=True, return_counts=True)
    if (counts > 1).mean() >= 0.5:
        showing = np.array([np.sum(place[:row] == place[row]) for row in range(len(times_s))])
        return np.flatnonzero(2 * showing >= counts[place])
    return np.flatnonzero(np.maximum.accumulate(np.append(False, np.diff(times_s) < 0)))
