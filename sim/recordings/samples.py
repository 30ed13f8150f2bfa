"""Readings taken at a logger's own moments, of power or of a register: integrate them and read off a grid."""

from dataclasses import dataclass

import numpy as np

from models.arrays import Bools, Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.dataset import duration_text
from sim.recordings.intervals import USUAL_STEPS_S, Intervals, TimeGrid
from sim.recordings.limits import MAX_STEP_S
from sim.recordings.series import QuantityKind, ReadContext, Series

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
    # What ends a standstill was used in the step before it was logged.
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
