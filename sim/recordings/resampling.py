"""Puts a series on a regular grid.

Readings that each cover a whole interval are added up. Samples of power or of a register, taken at a logger's own
moments, are integrated and read off at the grid's edges.
"""

from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Bools, Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.limits import MAX_STEP_S
from sim.recordings.recording import duration_text, utc_text
from sim.recordings.series import QuantityKind, ReadContext, Series

USUAL_STEPS_S = np.array([1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600])
JITTER = 0.05
"""A logger's stamps may miss their grid by this share of a step."""
STEADY_RUN = 12
"""So many equal spacings in a row are an interval length, where fewer are gaps."""

SLACK = 1.15
"""Samples this much further apart than a step still count as one a step."""
POWER_HELD_S = 120
POWER_HELD_ON_CHANGE_S = 6 * HOUR_S
REGISTER_STILL_S = 7 * DAY_S
"""A tariff's register stands still over a long weekend."""
MIN_COVER = 0.9
"""A grid row that is known for less of its length is a gap."""
ROUNDING_KWH = 0.011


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


@dataclass(frozen=True)
class Samples:
    times_s: Ints
    energy_kwh: Floats
    """Between each time and the next, spread evenly."""
    step_s: int
    phase_s: int = 0

    @property
    def span_s(self) -> tuple[int, int]:
        return int(self.times_s[0]), int(self.times_s[-1])

    def on(self, grid: TimeGrid) -> Floats:
        edges_s = grid.start_s + grid.step_s * np.arange(grid.rows + 1)

        def per_row(amounts: Floats | Ints) -> Floats:
            so_far: Floats = np.interp(edges_s, self.times_s, np.cumulative_sum(amounts, include_initial=True))
            return np.diff(so_far)

        known_s = per_row(np.diff(self.times_s) * ~np.isnan(self.energy_kwh))
        return np.where(known_s >= MIN_COVER * grid.step_s, per_row(np.nan_to_num(self.energy_kwh)).round(10), np.nan)


def samples_of(series: Series, context: ReadContext) -> Samples:
    if (~np.isnan(series.values)).sum() < 2:
        raise series.error(0, "one reading alone does not tell how much energy was used.")
    step_s = _step_s(series)
    return _register(series, step_s, context) if series.kind is QuantityKind.REGISTER else _held_power(series, step_s)


def spread_out(intervals: Intervals) -> Samples:
    """For a grid finer than the intervals."""
    times_s = np.union1d(intervals.starts_s, intervals.starts_s + intervals.durations_s)
    energy_kwh = np.full(len(times_s) - 1, np.nan)
    energy_kwh[np.searchsorted(times_s, intervals.starts_s)] = intervals.energy_kwh
    return Samples(times_s, energy_kwh, intervals.step_s)


def _step_s(series: Series) -> int:
    """The finest usual step that has a sample in it for most of the time, silences aside."""
    spacings_s = np.sort(np.diff(series.times_s))
    active_s = spacings_s[spacings_s <= SLACK * MAX_STEP_S]
    if 2 * len(active_s) < len(spacings_s):
        apart = duration_text(int(np.median(spacings_s)))
        raise series.error(1, f"readings are {apart} apart. Hourly or finer ones are needed to show a home's day.")
    active_s = active_s[active_s <= 30 * np.median(active_s)] if not series.logged_on_change else active_s
    typical_s = active_s[np.searchsorted(active_s.cumsum(), 0.75 * active_s.sum())]
    return int(USUAL_STEPS_S[np.searchsorted(SLACK * USUAL_STEPS_S, typical_s)])


def _held_power(series: Series, step_s: int) -> Samples:
    """Each sample holds until the next, unless that is long in coming."""
    times_s = np.append(series.times_s, series.times_s[-1] + step_s)
    spacings_s = np.diff(times_s)
    longest_s = POWER_HELD_ON_CHANGE_S if series.logged_on_change else max(POWER_HELD_S, 2 * step_s)
    return Samples(times_s, np.where(spacings_s <= longest_s, series.values * spacings_s / HOUR_S, np.nan), step_s)


def _register(series: Series, step_s: int, context: ReadContext) -> Samples:
    rows = np.flatnonzero(~np.isnan(series.values) & ~_is_dropout(series.values))
    times_s, readings_kwh = series.times_s[rows], series.values[rows]
    spacings_s, rises_kwh = np.diff(times_s), np.diff(readings_kwh)
    is_prompt = spacings_s <= 1.5 * step_s
    believable_kwh = np.max(rises_kwh / np.maximum(spacings_s / step_s, 0.2), where=is_prompt, initial=0.0)

    if (was_reset := rises_kwh < -ROUNDING_KWH).any():
        context.notes.append("A register was reset or replaced; its count starts again there.")
        since_reset_kwh = np.where(readings_kwh[1:] <= believable_kwh, readings_kwh[1:], np.nan)
        rises_kwh = np.where(was_reset, since_reset_kwh, rises_kwh)

    was_online = np.diff(rows) == 1
    stood_still = ~is_prompt & was_online & (spacings_s <= REGISTER_STILL_S) & (rises_kwh <= believable_kwh)
    stood_still &= series.logged_on_change
    rises_kwh = np.where(is_prompt | stood_still, rises_kwh, np.nan)
    # After a register has stood still, its rise is put into the last step before the new sample.
    still = np.flatnonzero(stood_still)
    return Samples(np.insert(times_s, still + 1, times_s[still + 1] - step_s), np.insert(rises_kwh, still, 0.0), step_s)


def _is_dropout(readings_kwh: Floats) -> Bools:
    """A zero from a logger that lost the meter, after which the count goes on from where it was."""
    counting = np.flatnonzero(readings_kwh > 0)
    if not len(counting):
        return np.zeros(len(readings_kwh), dtype=np.bool_)
    following = np.searchsorted(counting, np.arange(len(readings_kwh)))
    before, after = (
        readings_kwh[counting[np.clip(index, 0, len(counting) - 1)]] for index in (following - 1, following)
    )
    dropout: Bools = (readings_kwh == 0) & (after >= before) & (after > 10)
    return dropout
