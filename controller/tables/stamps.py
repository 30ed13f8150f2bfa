"""Which columns tell a row's time, what they say, and whether that is the start or the end of its interval."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from controller.errors import InputError
from controller.tables.clock import (
    CLOCK_PART,
    DATE_PART,
    EPOCH,
    OFFSET,
    clock_of,
    day_of,
    is_date,
    offset_of,
    range_of,
    unix_times,
)
from controller.tables.header import COUNTED_TIME, TIME_CONCEPTS, NoTimesError
from controller.tables.numbers import parse_numbers
from controller.tables.table import AmbiguousError, Table, shown
from controller.tables.words import UNKNOWN, concepts
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S

FIRST_YEAR, LAST_YEAR = 1970, 2099
LAST_TIME_S = (EPOCH.replace(year=LAST_YEAR + 1) - EPOCH).days * DAY_S
SPREADSHEET_DAY_OF_1970 = 25569
SLOTS_A_DAY = (24, 48, 96, 144, 288)


@dataclass(frozen=True)
class TimeColumns:
    date: tuple[str, ...]
    """One column, which may hold the time of day too; or a year, a month and a day."""
    clock: tuple[str, ...] = ()
    """A time of day or an interval's number; or an hour and a minute."""

    @property
    def names(self) -> tuple[str, ...]:
        return *self.date, *self.clock

    @property
    def edge(self) -> str | None:
        """`start` or `end`, if the name says which."""
        says = concepts(self.clock[0] if self.clock else self.date[0]) & {"start", "end"}
        return min(says) if len(says) == 1 else None


@dataclass(frozen=True)
class Stamps:
    wall_s: Ints
    """As written, in seconds since 1970."""
    offset_s: Floats
    """East of UTC, or NaN where the stamp does not say."""
    edge: str | None = None
    """`start` or `end`, where the name or the form shows it."""
    length_s: Floats | None = None
    """Where each row gives its interval's end too."""
    zone: tzinfo | None = None
    """Where the column's name gives it."""
    numbered_s: Ints | None = None
    """Where intervals are numbered through the day: how much of it lies before each."""

    def take(self, rows: Ints) -> "Stamps":
        arrays: dict[str, Any] = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays)

    def unix_times(self, zone: tzinfo, at_end: bool = False) -> tuple[Ints, Ints]:
        """As `clock.unix_times`. `zone` is for stamps that say nothing of theirs."""
        is_local = np.isnan(self.offset_s)
        stated_s = self.wall_s - np.nan_to_num(self.offset_s).astype(np.int64)
        if not is_local.any() or str(self.zone or zone) == "UTC":
            return stated_s, stated_s
        early_s, late_s = unix_times(self.wall_s, self.zone or zone, at_end)
        if self.numbered_s is not None:  # On the day of a clock change, the numbers may count its 23 or 25 hours.
            days_s, day = np.unique(self.wall_s - self.numbered_s, return_inverse=True)
            first_s, next_s = (unix_times(each, self.zone or zone)[0] for each in (days_s, days_s + DAY_S))
            np.maximum.at(last_s := np.zeros_like(days_s), day, self.numbered_s)
            is_counted = ((next_s - first_s - last_s - 1) // HOUR_S == 0)[day]
            early_s, late_s = (np.where(is_counted, first_s[day] + self.numbered_s, each) for each in (early_s, late_s))
        return np.where(is_local, early_s, stated_s), np.where(is_local, late_s, stated_s)


def time_columns(table: Table) -> list[TimeColumns]:
    """Every way to tell a row's time, the best first: the finest, the interval's start, one that names its offset."""
    sample = table.spread()
    cells = {name: [cell for cell in sample.texts(name) if cell] for name in table.names}
    named = [name for name in cells if concepts(name) & {*TIME_CONCEPTS, "slot"}]
    dates = [name for name in cells if _mostly(cells[name], is_date if name in named else _is_spelt_date)]
    dates += [name for name in named if name not in dates and _mostly(cells[name], COUNTED_TIME.fullmatch)]
    clocks = [name for name in cells if name not in dates and _is_clock(name, cells[name], name in named)]
    found = [TimeColumns((name,)) for name in dates]
    parts = {part: name for part in ("year", "month", "day", "minute") for name in named if concepts(name) & {part}}
    days: list[tuple[str, ...]] = [(name,) for name in dates]
    days = days or [tuple(parts[part] for part in ("year", "month", "day") if part in parts)]
    for clock in clocks if len(days[0]) in ({1} if dates else {3}) else ():
        edge, place = TimeColumns((clock,)).edge, table.names.index(clock)
        date = min(
            days, key=lambda day: (_is_revision(day), TimeColumns(day).edge != edge, table.names.index(day[0]) > place)
        )
        minute = [parts["minute"]] if "hour" in concepts(clock) and parts.get("minute", clock) != clock else []
        found.append(TimeColumns(date, (clock, *minute)))
    if not found:
        raise NoTimesError(f"{table.source}: no column holds dates and times, such as 2024-01-31T18:30.")
    variety = {each: len({*zip(*map(sample.texts, each.names), strict=True)}) for each in found}

    def rank(each: TimeColumns) -> tuple[bool, ...]:
        first = cells[each.names[-1]][0]
        is_absolute = re.search(r":.*(Z|[-+]\d\d:?\d\d)$|^1\d{9}", first) or _zone_in(each.names[-1])
        is_coarse = variety[each] < 0.8 * max(variety.values())
        has_clock = bool(re.search(r"[1-9]\d?:\d\d|:[1-9]|^\d{9}", " ".join(cells[each.date[0]])))
        return _is_revision(each.names), is_coarse, each.edge == "end", not is_absolute, bool(each.clock) == has_clock

    return sorted(found, key=rank)


def parse_stamps(table: Table, ways: list[TimeColumns], order: str | None = None, usual: str | None = None) -> Stamps:
    """By the first of `ways`. The `usual` date order settles 01/02/2024 where neither `order` nor the dates do."""
    stamps = _parse(table, ways[0], order, usual)
    ends = [each for each in ways[1:] if each.edge != "start" and bool(each.clock) == bool(ways[0].clock)]
    if ends and stamps.edge != "end" and stamps.length_s is None:
        with suppress(InputError):  # The ends only add to what the starts say.
            later = _parse(table, min(ends, key=lambda each: each.edge is None), order, usual)
            length_s = (later.wall_s - stamps.wall_s).astype(np.float64)
            is_same_clock = later.zone == stamps.zone and np.array_equal(later.offset_s[:1], stamps.offset_s[:1], True)
            step_s = np.median(np.diff(np.unique(stamps.wall_s), append=0))
            if later.edge == "end" or (is_same_clock and np.median(length_s) == step_s):
                return replace(stamps, edge="start", length_s=np.where(length_s < -HOUR_S, length_s + DAY_S, length_s))
    return stamps


def _parse(table: Table, time: TimeColumns, order: str | None, usual: str | None) -> Stamps:
    sample = table.spread(1000).texts(time.date[0])
    if len(table) < 10_000 or len(time.names) > 1 or len(set(sample)) > 0.97 * len(sample):
        return _parse_each(table, time, order, usual)
    # The homes of a long table share their times, and each is parsed once.
    _, places = table.distinct(time.date[0])
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
    return _parse_each(table.take(firsts), time, order, usual).take(places)


def _parse_each(table: Table, time: TimeColumns, order: str | None, usual: str | None) -> Stamps:
    name, zone = time.date[0], _zone_in(" ".join(time.names))
    first = table.take(slice(1)).texts(name)[0] or ""
    date_part, clock_part = _parts(table, name, first)
    if COUNTED_TIME.fullmatch(first) and not re.fullmatch(r"20[0-3]\d[01]\d[0-3]\d(\d\d){1,3}", first):
        wall_s, offset_s = _counted(table, name)
        if not time.clock:
            return Stamps(_in_years(table, name, wall_s), offset_s, time.edge, zone=zone)
    else:
        wall_s = _days(table, time.date, date_part, order, usual).astype(np.float64) * DAY_S
        offset_s = np.full(len(table), np.nan)
    spellings, places = table.distinct(time.clock[0]) if time.clock else table.distinct(name, clock_part)
    length_s = np.full(len(table), np.nan)
    if time.clock and all(re.fullmatch(r"\d{1,4}([.,]0)?", each) for each in spellings):
        clock_s, is_numbered = _numbered(table, time.clock)
        if is_numbered:
            times_s = _in_years(table, name, wall_s + clock_s)
            return Stamps(times_s, offset_s, "start", zone=zone, numbered_s=clock_s.astype(np.int64))
    else:
        clock_s, offset_s, length_s = _clocks(table, spellings, places, bool(time.clock))[:, places]
    times_s = _in_years(table, name, _past_midnight(wall_s // DAY_S * DAY_S + clock_s))
    if not np.isnan(length_s).all():
        return Stamps(times_s, offset_s, "start", length_s, zone)
    short_s = -times_s % 300  # 00:14:59 or 00:59 ends an interval.
    if len(times_s) > 2 and short_s[0] in (1, 60) and (short_s == short_s[0]).all():
        return Stamps(times_s + short_s, offset_s, "end", zone=zone)
    ends_day = clock_s.min() > 0 and clock_s.max() == DAY_S
    return Stamps(times_s, offset_s, time.edge or ("end" if ends_day else None), zone=zone)


def _parts(table: Table, name: str, first: str) -> tuple[str | slice, str | slice]:
    """Where a cell has its date and its time of day. Slices are much faster, if all cells have one shape."""
    date = re.match(r"[\d./-]{10}[T ]", first)
    is_uniform = date and table.matches(name, "^" + re.sub(r"\d", "[0-9]", date[0]) + r'\d[^"]*$').all()
    return (slice(10), slice(11, None)) if is_uniform else (DATE_PART, CLOCK_PART)


def _in_years(table: Table, name: str, wall_s: Floats) -> Ints:
    if (is_outside := ~((wall_s >= 0) & (wall_s < LAST_TIME_S))).any():
        row = int(is_outside.argmax())
        raise table.error(
            row, f"{shown(table.texts(name)[row])} is not a time in the years {FIRST_YEAR} to {LAST_YEAR}."
        )
    return wall_s.round().astype(np.int64)


def _counted(table: Table, name: str) -> tuple[Floats, Floats]:
    """Unix time in seconds down to nanoseconds, or a spreadsheet's days."""
    (numbers,) = parse_numbers(table, [name])
    if numbers[0] < 1e5:
        return (numbers - SPREADSHEET_DAY_OF_1970) * DAY_S, np.full(len(table), np.nan)
    return numbers / 1000 ** ((np.log10(numbers[0]) - 7) // 3), np.zeros(len(table))


def _days(table: Table, names: tuple[str, ...], part: str | slice, order: str | None, usual: str | None) -> Ints:
    if len(names) == 1:
        spellings, places = table.distinct(names[0], part)
    else:
        numbers, places = np.unique([1e4, 100, 1] @ parse_numbers(table, names), return_inverse=True)
        spellings = [f"{number:.0f}" for number in numbers]
    ends_with_day = len({text[-2:] for text in spellings[:3]}) == 3 and re.fullmatch(r"(\d\d\D){2}\d\d", spellings[0])
    orders = [order] if order else ["ymd"] if ends_with_day else ["dmy", "mdy"]
    readings = {each: [day_of(text, each) for text in spellings] for each in orders}
    whole = {each: np.array(days) for each, days in readings.items() if None not in days}
    if not whole:
        row = int((places == max(days.index(None) for days in readings.values())).argmax())
        raise table.error(row, f"{shown(table.texts(names[0])[row])} is not a date, such as 2024-01-31.")
    spans = {each: np.ptp(days) for each, days in whole.items()}
    closest = [each for each in whole if spans[each] == min(spans.values())]
    usual = "dmy" if "." in spellings[0] else usual
    if len(whole) == 1 or (whole["dmy"] == whole["mdy"]).all() or (len(closest) == 1 and spans[closest[0]] < 14):
        return np.asarray(np.take(whole[closest[0]], places), dtype=np.int64)
    if usual in closest:
        return np.asarray(np.take(whole[usual], places), dtype=np.int64)
    doubtful = int((whole["dmy"] != whole["mdy"]).argmax())
    place = table.place(int((places == doubtful).argmax()))
    raise AmbiguousError(
        f"{place}: {shown(spellings[doubtful])} could have the day or the month first.",
        {f"--date-order {each}": f"{EPOCH + timedelta(int(days[doubtful])):%d %B %Y}" for each, days in whole.items()},
    )


def _clocks(table: Table, spellings: list[str], places: Ints, is_own_column: bool) -> Floats:
    """For each spelling: seconds after midnight, the offset from UTC, and the length if it is a range."""
    found = []
    for place, spelling in enumerate(spellings):
        start, *end = range_of(spelling, is_own_column) if spelling or is_own_column else ["0"]
        if not (clock := clock_of(start)):
            cause = f"{shown(spelling)} is not a time of day, such as 18:30 or 18:30:00+01:00."
            raise table.error(int((places == place).argmax()), cause)
        until = clock_of(end[0]) if end else None
        found.append((*clock, (until[0] - clock[0]) % DAY_S or DAY_S if until else np.nan))
    return np.array(found).T


def _numbered(table: Table, names: tuple[str, ...]) -> tuple[Floats, bool]:
    """Hours and minutes, times such as 1830, or the day's intervals numbered from 0 or 1; and whether the last."""
    numbers, *minutes = parse_numbers(table, names)
    if minutes:
        return numbers * HOUR_S + minutes[0] * 60, False
    if numbers.max() > SLOTS_A_DAY[-1] * 25 / 24:
        return numbers // 100 * HOUR_S + numbers % 100 * 60, False
    slots = next(count for count in SLOTS_A_DAY if numbers.max() <= count * 25 / 24)
    if numbers.min() > 1 or (numbers.max() < slots * 23 / 24 - 1 and "hour" not in concepts(names[0])):
        raise table.error(0, f"{shown(names[0])} numbers intervals, and needs a whole day to show how.")
    return (numbers - numbers.min()) * (DAY_S // slots), True


def _past_midnight(wall_s: Floats) -> Floats:
    """Some files end a day with 00:00 under that day's date, right after 23:45."""
    is_midnight = wall_s % DAY_S == 0
    beside_s = np.abs(np.diff(wall_s))[(is_midnight[1:] | is_midnight[:-1]) & (np.diff(wall_s // DAY_S) == 0)]
    ends_day = (beside_s >= DAY_S - HOUR_S).sum() > ((beside_s > 0) & (beside_s <= HOUR_S)).sum()
    return wall_s + DAY_S * is_midnight if ends_day else wall_s


def _zone_in(name: str) -> tzinfo | None:
    """As in `Time (UTC)`, `MTU (CET/CEST)`, `Start GMT+1` and `Time (America/Denver)`."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        if key := re.search(r"[A-Z][a-z]+/[A-Z][a-z]\w+|(?<![A-Z])[CEW]ET(?![A-Z])", name):
            return ZoneInfo(key[0])
    found = re.search(rf"(?i)(?<![a-z])(?=utc|gmt|aest){OFFSET}", re.sub(r"(?<=[a-z])(?=UTC)", " ", name))
    return timezone(timedelta(seconds=offset_of(found))) if found and not np.isnan(offset_of(found)) else None


def _is_clock(name: str, cells: list[str], is_named: bool) -> bool:
    """Whether a column holds times of day. Bare numbers count only if its name is about time alone."""
    says = concepts(name)
    if cells and all(re.fullmatch(r"\d{1,4}([.,]0)?", cell) for cell in cells):
        speaks_of_time = says <= {*TIME_CONCEPTS, "slot", "id", "part", "filler", UNKNOWN}
        return speaks_of_time and bool(says & {"hour", "slot", "time"}) and len(set(cells)) > 2
    if says & {"status", "value", "kWh", "kW"} and not says & {"time", "hour"}:
        return False
    looks = re.compile(r"\d\d?([:.h]\d\d|-\d| ?[aApP][mM]| - )" if is_named else r"\d\d?:\d\d")
    return _mostly(cells, lambda cell: looks.match(cell) and clock_of(range_of(cell, True)[0]))


def _is_spelt_date(cell: str) -> bool:
    return is_date(cell) and not re.fullmatch(r"\d+([.,]\d+)?", cell)


def _is_revision(names: tuple[str, ...]) -> bool:
    return any("revision" in concepts(name) for name in names)


def _mostly(cells: list[str], test: Callable[[str], object]) -> bool:
    with_digits = [cell for cell in cells[:12] if re.search(r"\d", cell)]
    return 2 * sum(bool(test(cell)) for cell in with_digits) > len(with_digits)
