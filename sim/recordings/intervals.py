"""Readings that each cover a whole interval: find their lengths, and add them up on a grid."""

from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Floats, Ints
from models.days import HOUR_S
from sim.recordings.dataset import duration_text, utc_text
from sim.recordings.limits import MAX_STEP_S
from sim.recordings.series import QuantityKind, Series

USUAL_STEPS_S = np.array([1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600])
JITTER = 0.05
"""A logger's stamps may miss their grid by this share of a step."""
STEADY_RUN = 12
"""So many equal spacings in a row are an interval length, where fewer are gaps."""


@dataclass(frozen=True)
class TimeGrid:
    start_s: int
    step_s: int
    rows: int


@dataclass(frozen=True)
class Intervals:
    starts_s: Ints
    durations_s: Ints
    energy_kwh: Floats
    step_s: int
    """The finest grid that all of them fit into."""
    phase_s: int
    """Where that grid lies: its lines are this long after multiples of the step."""

    @property
    def span_s(self) -> tuple[int, int]:
        return int(self.starts_s[0]), int(self.starts_s[-1] + self.durations_s[-1])

    def on(self, grid: TimeGrid) -> Floats:
        """A row that the readings do not fill is a gap."""
        is_own_grid = grid == TimeGrid(int(self.starts_s[0]), self.step_s, len(self.starts_s))
        if is_own_grid and _is_unbroken(self.starts_s, self.durations_s, self.step_s):
            return self.energy_kwh.copy()
        row, offset_s = np.divmod(self.starts_s - grid.start_s, grid.step_s)
        fits = (row >= 0) & (row < grid.rows) & (offset_s + self.durations_s <= grid.step_s)
        filled_s = np.bincount(row[fits], self.durations_s[fits], grid.rows)
        return np.where(filled_s == grid.step_s, np.bincount(row[fits], self.energy_kwh[fits], grid.rows), np.nan)


def without_jitter(series: Series) -> Series:
    """Move stamps that all lie close to a usual grid onto it."""
    spacings_s = np.diff(series.times_s)
    if not len(spacings_s) or (spacings_s.min() == spacings_s.max() and not series.times_s[0] % 60):
        return series
    step_s = int(USUAL_STEPS_S[np.abs(USUAL_STEPS_S - np.median(spacings_s)).argmin()])
    snapped_s = (series.times_s + step_s // 2) // step_s * step_s
    is_close = (np.abs(snapped_s - series.times_s) <= JITTER * step_s).all() and np.diff(snapped_s).all()
    return replace(series, times_s=snapped_s) if is_close else series


def intervals_of(series: Series) -> Intervals:
    """Raises if a reading lies off the grid of the others."""
    durations_s = _durations_s(series) if series.durations_s is None else series.durations_s
    starts_s = series.times_s - durations_s if series.stamps_at_end else series.times_s
    longest = int(durations_s.argmax())
    step_s = int(durations_s[longest])
    if step_s > MAX_STEP_S:
        raise series.error(
            longest,
            f"readings are {duration_text(step_s)} apart. Hourly or finer ones are needed to show a home's day.",
        )
    energy_kwh = series.values * (durations_s / HOUR_S) if series.kind is QuantityKind.POWER else series.values
    if _is_unbroken(starts_s, durations_s, step_s):
        return Intervals(starts_s, durations_s, energy_kwh, step_s, int(starts_s[0]) % step_s)
    phase_s = _commonest(starts_s[durations_s == step_s] % step_s)
    fits = ((starts_s - phase_s) % durations_s == 0) & (step_s % durations_s == 0)
    if (off_grid := ~fits & ~np.isnan(series.values)).any():
        row = int(off_grid.argmax())
        cause = f"{utc_text(int(series.times_s[row]))} is off the {duration_text(step_s)} grid of the other readings."
        raise series.error(row, cause)
    return Intervals(starts_s[fits], durations_s[fits], energy_kwh[fits], step_s, phase_s)


def is_regular(series: Series) -> bool:
    """Whether power readings are the means of fixed intervals, as opposed to a logger's samples."""
    spacings_s = np.diff(series.times_s)
    if series.logged_on_change or not len(spacings_s):
        return not series.logged_on_change
    step_s = _commonest(spacings_s)
    if step_s < 60 and (spacings_s != step_s).mean() > 0.01:
        return False
    return bool(np.gcd.reduce(spacings_s) >= min(step_s, 60) and (spacings_s == step_s).mean() > 0.3)


def _durations_s(series: Series) -> Ints:
    """A meter may change its interval part way, so each row takes that of the steady run that it is in or follows."""
    if len(series.times_s) < 2:
        raise series.error(0, "one reading alone does not tell the length of its interval.")
    spacings_s = np.diff(series.times_s)
    if spacings_s.min() == spacings_s.max():
        return np.full(len(series.times_s), spacings_s[0])
    run_starts = np.flatnonzero(np.diff(spacings_s, prepend=0))
    run_lengths = np.diff(run_starts, append=len(spacings_s))
    steady = run_starts[(run_lengths >= STEADY_RUN) & (spacings_s[run_starts] <= MAX_STEP_S)]
    if len(np.unique(spacings_s[steady])) < 2:
        return np.full(len(series.times_s), spacings_s[steady[0]] if len(steady) else _commonest(spacings_s))
    spacing_of_row = np.arange(len(series.times_s)) - series.stamps_at_end
    return spacings_s[steady[np.maximum(np.searchsorted(steady, spacing_of_row, side="right") - 1, 0)]]


def _is_unbroken(starts_s: Ints, durations_s: Ints, step_s: int) -> bool:
    return bool((durations_s == step_s).all() and (np.diff(starts_s) == step_s).all())


def _commonest(values: Ints) -> int:
    if values.min() == values.max():
        return int(values[0])
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
