"""One home as an attack meets it: what the meter shows, and the truth to score the attack against."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from models.arrays import Bools, Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.replay.timeline import Timeline, utc_offsets_s
from sim.replay.trace import Rows, Trace

RESOLUTION_KWH = 0.001
SOLAR = "solar"


def metered(kwh: Floats) -> Floats:
    """Energies as a meter reports them, in whole watt-hours."""
    return np.rint(kwh / RESOLUTION_KWH) * RESOLUTION_KWH


@dataclass(frozen=True)
class Readings:
    """One value for each meter interval after the warm-up. NaN is a gap."""

    interval_s: int
    local_s: Ints
    """Each interval's start on the home's clock."""
    load_kwh: Floats
    """Net of solar: what the meter would show without a battery."""
    meter_kwh: Floats
    """Imports less exports."""
    solar_kwh: Floats | None = None
    appliances_kwh: Mapping[str, Floats] = field(default_factory=dict)
    occupied: Bools | None = None
    rows: Rows | None = None
    """The same span at the recording's own step."""
    meter_id: str = ""
    innovation: Floats | None = None
    """How far each reading lies from what Loadveil's prior predicts, in the prior's widths."""
    start_s: int = 0
    """Of the first interval, as Unix time."""

    @classmethod
    def of(cls, trace: Trace, home: Recording, warmup_days: float) -> Self:
        timeline = Timeline.of(home, trace.interval_s)
        first = int(np.searchsorted(trace.time_s, trace.start_s + warmup_days * DAY_S))
        first_row = first * timeline.rows_per_interval

        def by_interval(values: Floats) -> Floats:
            return timeline.padded(values).reshape(timeline.intervals, -1)[first:]

        def shown(kwh: Floats) -> Floats:
            return metered(np.where(trace.complete, kwh, np.nan)[first:])

        channels_kwh = {name: by_interval(kwh).sum(axis=1) for name, kwh in home.sub_meters_kwh.items()}
        solar_kwh = channels_kwh.pop(SOLAR, None)
        return cls(
            interval_s=trace.interval_s,
            local_s=trace.local_s[first:].astype(np.int64),
            load_kwh=shown(trace.load_kwh),
            meter_kwh=shown(trace.grid_kwh),
            solar_kwh=None if solar_kwh is None else solar_kwh - trace.curtailed_kwh[first:],
            appliances_kwh=channels_kwh,
            occupied=None if home.occupied is None else by_interval(home.occupied.astype(float)).mean(axis=1) > 0.5,
            rows=Rows(home.step_s, trace.rows.load_kwh[first_row:], trace.rows.battery_kwh[first_row:]),
            meter_id=home.meter_id,
            start_s=trace.start_s + first * trace.interval_s,
        )

    @classmethod
    def recorded(cls, home: Recording, grid_kwh: Floats, warmup_days: float) -> Self:
        """From a trace made earlier, whose rows are meter intervals."""
        first = math.ceil(warmup_days * DAY_S / home.step_s)
        local_s = home.times_s + utc_offsets_s(home.timezone, home.start_s, home.step_s, len(grid_kwh))
        load_kwh, meter_kwh = metered(np.where(np.isnan(home.load_kwh + grid_kwh), np.nan, (home.load_kwh, grid_kwh)))
        return cls(
            home.step_s, local_s[first:].astype(np.int64), load_kwh[first:], meter_kwh[first:], meter_id=home.meter_id
        )

    def unprotected(self) -> Self:
        """The same home with its battery idle."""
        rows = self.rows and replace(self.rows, battery_kwh=np.zeros_like(self.rows.battery_kwh))
        return replace(self, meter_kwh=self.load_kwh, rows=rows, innovation=None)

    def mean_by(self, group: Ints, values: Floats) -> Floats:
        """For each interval, the mean of the known values in its group."""
        known = np.isfinite(values)
        sums, counts = (np.bincount(group[known], each, group.max() + 1) for each in (values[known], None))
        means: Floats = (sums / np.maximum(counts, 1))[group]
        return means

    @property
    def is_unprotected(self) -> bool:
        return np.array_equal(self.meter_kwh, self.load_kwh, equal_nan=True)

    @property
    def household_kwh(self) -> Floats:
        """What the home itself used: the secret. Net of solar only where the generation is unknown."""
        return self.load_kwh if self.solar_kwh is None else self.load_kwh + self.solar_kwh

    @property
    def interval_h(self) -> float:
        return self.interval_s / HOUR_S

    @property
    def per_day(self) -> int:
        return DAY_S // self.interval_s

    @property
    def hour(self) -> Floats:
        return self.local_s % DAY_S / HOUR_S

    @property
    def slot_of_day(self) -> Ints:
        return self.local_s % DAY_S // self.interval_s

    @property
    def days(self) -> float:
        """How much data there is."""
        return int(np.isfinite(self.meter_kwh).sum()) / self.per_day
