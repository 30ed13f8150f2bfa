"""Lays a recording out on whole meter intervals."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from models.arrays import Floats
from sim.recordings.recording import Recording

OFFSET_GRAIN_S = 900
"""Every zone's offset, and so every clock change, falls on a quarter hour."""


@dataclass(frozen=True)
class Timeline:
    home: Recording
    interval_s: int
    start_s: int
    intervals: int

    @classmethod
    def of(cls, home: Recording, interval_s: int) -> Self:
        """Intervals follow the home's clock as nearly as its rows allow."""
        local_s = home.start_s + int(utc_offsets_s(home.timezone, home.start_s, home.step_s, 1)[0])
        lead_rows = local_s % interval_s // home.step_s
        intervals = -(-(lead_rows + len(home.load_kwh)) * home.step_s // interval_s)
        return cls(home, interval_s, home.start_s - lead_rows * home.step_s, intervals)

    @property
    def rows_per_interval(self) -> int:
        return self.interval_s // self.home.step_s

    @property
    def rows(self) -> int:
        return self.intervals * self.rows_per_interval

    def padded(self, values: Floats) -> Floats:
        """A series of the recording's, with gaps added to fill the first and last interval."""
        lead_rows = (self.home.start_s - self.start_s) // self.home.step_s
        return np.pad(values, (lead_rows, self.rows - lead_rows - len(values)), constant_values=np.nan)

    def clock_offsets_s(self, intervals: int) -> Floats:
        """The clock's offset in each interval, less any amount by which the rows straddle the clock's intervals."""
        offsets_s = utc_offsets_s(self.home.timezone, self.start_s, self.interval_s, intervals)
        return offsets_s - (self.start_s + offsets_s) % self.interval_s


@lru_cache(maxsize=16)
def utc_offsets_s(timezone: str, start_s: int, step_s: int, count: int) -> Floats:
    """The zone's clock minus UTC at `count` instants."""
    zone = ZoneInfo(timezone)
    quarters, index = np.unique((start_s + step_s * np.arange(count)) // OFFSET_GRAIN_S, return_inverse=True)
    offsets = [datetime.fromtimestamp(quarter * OFFSET_GRAIN_S, zone).utcoffset() for quarter in quarters.tolist()]
    offsets_s: Floats = (np.array(offsets, dtype="timedelta64[s]") / np.timedelta64(1, "s"))[index]
    offsets_s.flags.writeable = False
    return offsets_s
