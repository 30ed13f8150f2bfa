"""Text cells to times: dates and clocks in their usual spellings, Unix time, and spreadsheet serial numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import polars as pl

from models.arrays import Bools, Floats, Ints
from models.days import DAY_S
from sim.recordings.limits import FIRST_YEAR, LAST_YEAR
from sim.recordings.numbers import parse_numbers, shown
from sim.recordings.table import Table

UNIX_DAY_ZERO = date(1970, 1, 1)
SPREADSHEET_DAY_OF_1970 = 25569
SPREADSHEET_DAYS = (30_000, 80_000)
UNIX_TIMES_S = (1e8, 1e10)

WEEKDAY = r"(?i:(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )"
DATE = re.compile(WEEKDAY + r"?(\d{1,4}[-/. ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+\d{1,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})")
CLOCK = re.compile(
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d([.,]\d+)?))?\s*((?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>(z|utc|gmt)?\s*((?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?)",
    re.IGNORECASE,
)
RANGE_END = re.compile(r" (-|–|to) .*")
UNMISTAKABLE_DATES = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
DATES_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}


@dataclass(frozen=True)
class Stamps:
    seconds: Ints
    """Since 1970: Unix time where `is_absolute`, and on an unnamed wall clock elsewhere."""
    is_absolute: Bools


def parse_stamps(
    table: Table, columns: Sequence[str], date_order: str | None = None, usual_order: str | None = None
) -> Stamps:
    """`columns` is one column, or a date and a time.

    `usual_order` settles 01/02/2024, unless the other order brings the dates closer together.
    """
    text = table.cells[columns[0]]
    if text.null_count():
        raise table.error(text.is_null().arg_true()[0], f"{shown(columns[0])} is empty.")
    firsts = text.arg_unique().to_numpy().astype(np.int64)
    if len(columns) > 1 or 2 * len(firsts) > len(text):
        return _parse(table, columns, date_order, usual_order)
    # The homes of a long table share their times, and each time is parsed once.
    places = _places(text, text.gather(firsts))
    distinct = _parse(table.take(firsts), columns, date_order, usual_order)
    return Stamps(distinct.seconds[places], distinct.is_absolute[places])


def _parse(table: Table, columns: Sequence[str], date_order: str | None, usual_order: str | None) -> Stamps:
    text = table.cells[columns[0]]
    if re.fullmatch(r"[\d.,]+([eE]\+?\d+)?", text[0]) and not re.match(r"(19|20)\d{6}$|\d+\.\d+\.", text[0]):
        seconds, is_absolute = _from_numbers(table, columns[0])
        clocks = pl.repeat("0:00", len(table), eager=True)
    else:
        dates = text.str.replace(r"[T_,\s]*\d{1,2}:\d\d.*$", "")
        seconds, is_absolute = _days(table, dates, date_order, usual_order).astype(np.float64) * DAY_S, False
        clocks = text.str.extract(r"(\d{1,2}:\d\d.*)$").fill_null("0:00")
    if len(columns) == 2:
        clocks = table.cells[columns[1]].str.replace(r"^[^:]+[ T](\d{1,2}:)", "$1").fill_null("")
        clocks = clocks.str.replace(r"^(\d{1,2}:\d\d)-(\d{1,2}:\d\d)$", "$1 - $2")  # A range, not an offset.
    clock_s, has_offset = _clocks(table, clocks)
    seconds = seconds + clock_s
    first_s, last_s = ((date(year, 1, 1) - UNIX_DAY_ZERO).days * DAY_S for year in (FIRST_YEAR, LAST_YEAR + 1))
    if (outside := ~((seconds >= first_s) & (seconds < last_s))).any():
        row = int(outside.argmax())
        raise table.error(row, f"{shown(text[row])} is not a time in the years {FIRST_YEAR} to {LAST_YEAR}.")
    return Stamps(np.round(seconds).astype(np.int64), has_offset | is_absolute)


def _from_numbers(table: Table, column: str) -> tuple[Floats, bool]:
    text = table.cells[column]
    for digits, pattern in ((12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if len(text[0]) == digits and text[0].isdigit():
            return text.str.to_datetime(pattern, strict=False).dt.epoch("s").cast(pl.Float64).to_numpy(), False
    numbers = parse_numbers(table, column)
    if SPREADSHEET_DAYS[0] < numbers[0] < SPREADSHEET_DAYS[1]:
        return (numbers - SPREADSHEET_DAY_OF_1970) * DAY_S, False
    for ticks_a_second in (1, 1e3, 1e6, 1e9):
        if UNIX_TIMES_S[0] < numbers[0] / ticks_a_second < UNIX_TIMES_S[1]:
            return numbers / ticks_a_second, True
    raise table.error(0, f"{shown(text[0])} in {shown(column)} is not a date and time, such as 2024-01-31 18:30.")


def _distinct(text: pl.Series) -> tuple[list[str], Ints]:
    """Each spelling once, in order of appearance, and each row's place among them. Few spellings fill a long file."""
    spellings = text.unique(maintain_order=True)
    return spellings.to_list(), _places(text, spellings)


def _places(text: pl.Series, spellings: pl.Series) -> Ints:
    return text.cast(pl.Enum(spellings)).to_physical().to_numpy().astype(np.int64)


def _days(table: Table, dates: pl.Series, date_order: str | None, usual_order: str | None) -> Ints:
    spellings, places = _distinct(dates)
    readings = {
        order: _days_until_failure(spellings, order) for order in ([date_order] if date_order else DATES_BY_ORDER)
    }
    complete = {order: days for order, days in readings.items() if len(days) == len(spellings)}
    if not complete:
        failed = max(len(days) for days in readings.values())
        row = int((places == failed).argmax())
        raise table.error(row, f"{shown(spellings[failed])} is not a date, such as 2024-01-31.")
    if len(complete) == 1 or complete["dmy"] == complete["mdy"]:
        return np.array(next(iter(complete.values())))[places]

    usual_order = "dmy" if "." in spellings[0] else usual_order
    spans = {order: max(days) - min(days) for order, days in complete.items()}
    if usual_order and spans[usual_order] == min(spans.values()):
        return np.array(complete[usual_order])[places]
    doubtful = int(np.argmax(np.array(complete["dmy"]) != complete["mdy"]))
    raise table.error(
        int((places == doubtful).argmax()),
        f"{shown(spellings[doubtful])} could have the day or the month first. "
        "Pass --date-order dmy or --date-order mdy.",
    )


def _days_until_failure(spellings: list[str], order: str) -> list[int]:
    days = []
    for spelling in spellings:
        parts = re.findall(r"[^\W_]+", re.sub(f"^{WEEKDAY}", "", spelling))
        day = _day(" ".join(parts), (*UNMISTAKABLE_DATES, *DATES_BY_ORDER[order]))
        if day is None:
            break
        days.append(day)
    return days


def _day(text: str, patterns: Sequence[str]) -> int | None:
    for pattern in patterns:
        try:
            return (datetime.strptime(text, pattern).date() - UNIX_DAY_ZERO).days
        except ValueError:
            continue
    return None


def _clocks(table: Table, clocks: pl.Series) -> tuple[Floats, Bools]:
    """Seconds after the date's midnight, less any offset from UTC, and whether there was one."""
    spellings, places = _distinct(clocks)
    seconds, has_offset = np.empty(len(spellings)), np.empty(len(spellings), dtype=np.bool_)
    for place, spelling in enumerate(spellings):
        clock = CLOCK.fullmatch(RANGE_END.sub("", spelling))
        if not clock or (int(clock["hour"]), int(clock["minute"])) > ((12, 59) if clock["half"] else (24, 0)):
            row = int((places == place).argmax())
            raise table.error(row, f"{shown(spelling)} is not a time of day, such as 18:30 or 18:30:00+01:00.")
        seconds[place], has_offset[place] = _utc_clock_s(clock), bool(clock["zone"])
    return seconds[places], has_offset[places]


def _utc_clock_s(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    offset_min = (int(clock["hours"] or 0) * 60 + int(clock["minutes"] or 0)) * (-1 if clock["sign"] == "-" else 1)
    return (hour * 60 + int(clock["minute"]) - offset_min) * 60 + float((clock["second"] or "0").replace(",", "."))
