"""The series of one meter, put on one grid and added up into a recording."""

import math
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from models.arrays import Floats
from models.days import DAY_S, HOUR_S
from sim.recordings.limits import MAX_HOME_INTERVALS, MAX_POWER_KW, MAX_SILENCE_YEARS, MAX_STEP_S
from sim.recordings.options import ReadOptions
from sim.recordings.recording import Recording, duration_text, utc_text
from sim.recordings.resampling import (
    Intervals,
    Samples,
    TimeGrid,
    intervals_of,
    is_regular,
    samples_of,
    spread_out,
    without_jitter,
)
from sim.recordings.series import BATTERY_ROLES, SIGNS, QuantityKind, ReadContext, Role, Series, grouped, joined

YEAR_S = 365.25 * DAY_S
ALWAYS_ALLOWED_INTERVALS = 1_000_000
MAX_INTERVALS_A_READING = 1000

Track = tuple[Series, Intervals | Samples]


def assemble(parts: Sequence[Series], context: ReadContext) -> Recording | None:
    """`None` if the meter has no reading on the chosen days."""
    every_series = [joined(group) for group in grouped(parts, key=lambda series: series.name)]
    tracks = [_track(series, context) for series in every_series if not np.isnan(series.values).all()]
    flows = [track for track in tracks if track[0].in_load]
    if not flows:
        return None
    leading = [track for track in flows if SIGNS[track[0].role] > 0 and track[0].role not in BATTERY_ROLES] or flows
    grid = _grid(leading, flows, context.options)
    energies = [(each, _flow(each, energy, grid, context)) for each, energy in tracks if each.role is not Role.CHANNEL]
    terms = [(series, SIGNS[series.role] * _with_blanks_as_zero(series, kwh, energies)) for series, kwh in energies]
    load_kwh = np.sum([kwh for series, kwh in terms if series.in_load], axis=0)
    if len(energies) > 1:  # Zeros that were filled in are no reading on their own.
        is_read = [~np.isnan(energy.on(grid)) for _, energy in leading]
        is_read += [np.abs(kwh) > 0 for series, kwh in energies if series.in_load]
        load_kwh[~np.any(is_read, axis=0)] = np.nan
    if np.isnan(load_kwh).all():
        return None
    channels_kwh = {series.name: _channel(energy, grid) for series, energy in tracks if series.role is Role.CHANNEL}
    for name, roles in (("solar", [Role.SOLAR]), ("battery_kwh", BATTERY_ROLES)):
        if np.nan_to_num(total_kwh := np.sum([kwh for series, kwh in terms if series.role in roles], axis=0)).any():
            channels_kwh[name] = 0.0 - total_kwh
    return Recording(parts[0].meter_id, grid.start_s, grid.step_s, load_kwh, parts[0].timezone, channels_kwh)


def on_one_grid(every_series: Sequence[Series], options: ReadOptions) -> tuple[TimeGrid, list[Floats]]:
    """Several series' energies on a common grid, so that they can be compared."""
    tracks = [_track(series, ReadContext(options)) for series in every_series]
    flows = [track for track in tracks if track[0].role is not Role.CHANNEL]
    grid = _grid(flows, flows, options)
    return grid, [_channel(energy, grid) for _, energy in tracks]


def _flow(series: Series, energy: Intervals | Samples, grid: TimeGrid, context: ReadContext) -> Floats:
    energy_kwh = _channel(energy, grid)
    _check_size(series, energy_kwh, grid)
    _zero_outside(energy_kwh, series.name, energy.span_s, grid, context)
    return energy_kwh


def _with_blanks_as_zero(series: Series, kwh: Floats, flows: Sequence[tuple[Series, Floats]]) -> Floats:
    """A gap in a flow is a gap in the load, unless the file writes no zeros, or only the tariff that applies."""
    if len(flows) == 1 or np.isnan(kwh).mean() < 0.1:
        return kwh
    takes_turns = any(
        other.role is series.role and other is not series and np.isnan(kwh * other_kwh).mean() > 0.9
        for other, other_kwh in flows
    )
    omits_zeros = series.role is not Role.CONSUMPTION and series.values.all()
    return np.nan_to_num(kwh) if takes_turns or omits_zeros else kwh


def _channel(energy: Intervals | Samples, grid: TimeGrid) -> Floats:
    if isinstance(energy, Intervals) and grid.step_s % energy.step_s:
        return spread_out(energy).on(grid)
    return energy.on(grid)


def _in_order(series: Series, context: ReadContext) -> Series:
    """Oldest first, and each time once."""
    if not (np.diff(series.times_s) > 0).all():
        series = _without_repeats(series.take(np.lexsort((np.isnan(series.values), series.times_s))), context)
    spacings_s = np.diff(series.times_s)
    if len(spacings_s) and spacings_s.max() > MAX_SILENCE_YEARS * YEAR_S:
        before = int(spacings_s.argmax())
        stray = before + 1 if 2 * before >= len(spacings_s) - 1 else before
        raise series.error(
            stray,
            f"{utc_text(int(series.times_s[stray]))} is more than {MAX_SILENCE_YEARS} years from the other readings.",
        )
    return series


def _without_repeats(series: Series, context: ReadContext) -> Series:
    is_repeat = np.append(False, np.diff(series.times_s) == 0)
    differs = is_repeat & (np.abs(np.diff(series.values, prepend=np.nan)) > 1e-9)
    if differs.any() and not _may_sample_twice_a_second(series):
        row = int(differs.argmax())
        hint = " If the clocks went back then, name the zone with --timezone." if series.timezone == "UTC" else ""
        when = utc_text(int(series.times_s[row]))
        raise series.error(row, f"a different reading for {when} is at {series.place(row - 1)}.{hint}")
    if is_repeat.any() and series.role is not Role.CHANNEL:
        context.notes.append("Readings that repeat a time were counted once.")
    return series.take(np.flatnonzero(~is_repeat))


def _may_sample_twice_a_second(series: Series) -> bool:
    is_fast = series.times_s[-1] > series.times_s[0] and (np.diff(np.unique(series.times_s)) < 60).mean() > 0.5
    return series.logged_on_change or bool(is_fast and series.kind is not QuantityKind.ENERGY)


def _track(series: Series, context: ReadContext) -> Track:
    series = without_jitter(_in_order(series, context))
    if series.kind is QuantityKind.ENERGY or (series.kind is QuantityKind.POWER and is_regular(series)):
        intervals = intervals_of(series)
        if intervals.durations_s.min() < intervals.step_s:
            context.notes.append("The interval changes part way; the shorter ones were added up into the longest.")
        return series, intervals
    return series, samples_of(series, context)


def _grid(leading: Sequence[Track], flows: Sequence[Track], options: ReadOptions) -> TimeGrid:
    """It spans the `leading` tracks, within the chosen days, at a step that all `flows` can fill."""
    series = leading[0][0]
    step_s = math.lcm(*(energy.step_s for _, energy in flows))
    if step_s > MAX_STEP_S:
        raise series.error(0, "this meter's registers have intervals that do not fit into one hour together.")
    phase_s = max(flows, key=lambda track: track[1].step_s)[1].phase_s
    start_s, end_s = min(energy.span_s[0] for _, energy in leading), max(energy.span_s[1] for _, energy in leading)
    first, last = (start_s - phase_s) // step_s, -((phase_s - end_s) // step_s)
    if options.start:
        first = max(first, -((phase_s - _unix_s(options.start, series.timezone)) // step_s))
    if options.end:
        last = min(last, (_unix_s(options.end, series.timezone) - phase_s) // step_s)
    rows = max(last - first, 0)
    if rows > min(MAX_HOME_INTERVALS, ALWAYS_ALLOWED_INTERVALS + MAX_INTERVALS_A_READING * len(series.values)):
        raise series.error(
            len(series.values) - 1,
            f"{utc_text(start_s)} to {utc_text(end_s)} makes {rows:,} intervals of {duration_text(step_s)} from "
            f"{len(series.values):,} readings, which is over the limit. Choose days with --from and --to.",
        )
    return TimeGrid(first * step_s + phase_s, step_s, rows)


def _unix_s(instant: datetime, timezone: str) -> int:
    return int((instant if instant.tzinfo else instant.replace(tzinfo=ZoneInfo(timezone))).timestamp())


def _zero_outside(energy_kwh: Floats, name: str, span_s: tuple[int, int], grid: TimeGrid, context: ReadContext) -> None:
    """A register that starts late, as export does when panels are fitted, counted nothing until then."""
    first, last = (span_s[0] - grid.start_s) // grid.step_s, -((grid.start_s - span_s[1]) // grid.step_s)
    if first > 0 or last < grid.rows:
        context.notes.append(f"{name!r} covers only part of the period, and counts as zero before and after.")
        energy_kwh[: max(first, 0)] = energy_kwh[max(last, 0) :] = 0.0


def _check_size(series: Series, energy_kwh: Floats, grid: TimeGrid) -> None:
    too_large = np.abs(energy_kwh) > MAX_POWER_KW * grid.step_s / HOUR_S
    if too_large.any():
        time_s = grid.start_s + int(too_large.argmax()) * grid.step_s
        after_s = time_s + (series.stamps_at_end or series.kind is QuantityKind.REGISTER)
        row = min(int(np.searchsorted(series.times_s, after_s)), len(series.values) - 1)
        raise series.error(row, f"this reading means over {MAX_POWER_KW:,.0f} kW. Is --unit or --cumulative needed?")
