"""Dates and times of day in their usual spellings, and wall clocks through the hour that they skip or repeat."""

import math
import re
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from controller.tables.words import VOCABULARY, words
from models.arrays import Ints
from models.days import DAY_S, HOUR_S

EPOCH = datetime(1970, 1, 1)
SKIPPED = np.iinfo(np.int64).min
"""Stands for a time that the zone's clock never showed."""

# Python and Polars both read these three patterns.
_DATE = r"(?:[^\W\d]+[.,]* ){0,2}(?:\d{1,4}(?:[-/. ]+(?:\d\d?|[^\W\d]+)[-/.,]* ?|(?:st|nd|rd|th)?,? )\d{1,4}\.?|\d{8})"
DATE_PART = rf"""^["'=]*({_DATE})"""
CLOCK_PART = rf"""^["'=]*{_DATE}(?:[-T_,:\s]|at|klo?\.?|um)*([^"]*)"""

OFFSET = r"(?P<zone>[a-z]{1,4})?\s*((?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?"
CLOCK = re.compile(
    r"(?P<hour>\d\d?)([:.h]?(?P<minute>[0-5]\d)([:.]?(?P<second>[0-5]\d([.,]\d+)?))?)?\s*"
    rf"((?P<half>[ap])\.? ?m\.?|uhr|h)?\s*\(?{OFFSET}\)?(\s*[\[(].*)?",
    re.IGNORECASE,
)
RANGE = re.compile(r"\s+(?:-|to|bis|tot)\s+|\s*[–~]\s*")
MONTHS = {start: int(month) for month, starts in VOCABULARY["months"].items() for start in starts.split()}


@lru_cache(maxsize=4096)
def day_of(text: str, order: str) -> int | None:
    """Days since 1970. `order`, such as `dmy`, counts only where the spelling leaves it open."""
    parts = re.findall(r"\d+|[^\W\d]+", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", words(text)))
    numbers = [part for part in parts if part.isdecimal()]
    months = [MONTHS[part[:size]] for part in parts for size in range(3, 7) if part[:size] in MONTHS]
    if len(numbers) == 2 and months:
        numbers, order = [numbers[0], str(months[-1]), numbers[1]], "dmy"
    if len(numbers) != 3:
        return None
    fields = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 70 else 1900
    try:
        return (date(year, int(fields["m"]), int(fields["d"])) - EPOCH.date()).days if year > 999 else None
    except ValueError:
        return None


def is_date(cell: str | None) -> bool:
    found = re.match(DATE_PART, cell or "")
    days = (day_of(found[1], order) for order in ("dmy", "mdy")) if found else ()
    return any(day is not None and 0 <= day < 50_000 for day in days)


def clock_of(text: str) -> tuple[float, float] | None:
    """Seconds after midnight, and the seconds east of UTC or NaN."""
    clock = CLOCK.fullmatch(text)
    if not clock or (int(clock["hour"]), int(clock["minute"] or 0)) > ((12, 59) if clock["half"] else (24, 0)):
        return None
    hour = int(clock["hour"]) % 12 + 12 * (clock["half"].lower() == "p") if clock["half"] else int(clock["hour"])
    offset_s = offset_of(clock)
    if clock["zone"] and math.isnan(offset_s):
        return None
    return hour * HOUR_S + int(clock["minute"] or 0) * 60 + float((clock["second"] or "0").replace(",", ".")), offset_s


def range_of(text: str, is_own_column: bool) -> list[str]:
    """The times of day in `18:00`, `18:00 - 31.01.2024 18:30` or `18-19`. After a date, `18:00-05:00` has an offset."""
    if text.replace(":", "").isdecimal():
        return [text]
    tight = re.fullmatch(r"(\d\d?(?:[:.]\d\d)?) ?- ?(\d\d?(?:[:.]\d\d)?)", text)
    if tight and not is_own_column:
        start, end = clock_of(tight[1]), clock_of(tight[2])
        tight = tight if start and end and 0 < (end[0] - start[0]) % DAY_S <= HOUR_S and ":" not in text else None
    ends = tight.groups() if tight else RANGE.split(text)[:2]
    return [dated[1] if is_date(end) and (dated := re.match(CLOCK_PART, end)) else end for end in ends]


def offset_of(found: re.Match[str]) -> float:
    """From a match of `OFFSET`."""
    if found["sign"]:
        return float(f"{found['sign']}{int(found['hours']) * HOUR_S + int(found['minutes'] or 0) * 60}")
    return float(VOCABULARY["zones"].get((found["zone"] or "").upper(), np.nan)) * HOUR_S


def unix_times(wall_s: Ints, zone: tzinfo, at_end: bool = False) -> tuple[Ints, Ints]:
    """The earliest and the latest moment at which the clock showed each time. They differ in a repeated hour."""

    def offset_s(time_s: int, fold: int = 0) -> int:
        return int(
            (zone.utcoffset((EPOCH + timedelta(seconds=time_s)).replace(fold=fold)) or timedelta()).total_seconds()
        )

    first_day = int(wall_s.min()) // DAY_S - 1
    day = wall_s // DAY_S - first_day
    by_day_s = np.array([offset_s((first_day + each) * DAY_S) for each in range(int(day.max()) + 3)])
    early_s = wall_s - by_day_s[day]
    late_s = early_s.copy()
    near_change = np.flatnonzero(by_day_s[day - 1] != by_day_s[day + 2])
    # An interval may be said to end at the very moment from which the clock jumps.
    minutes, place = np.unique((wall_s[near_change] - np.array([[0], [at_end]])) // 60, return_inverse=True)
    before_s, after_s = (np.array([offset_s(60 * minute, fold) for minute in minutes.tolist()]) for fold in (0, 1))
    exists = (before_s >= after_s)[place]
    for times_s, offsets_s in (
        (early_s, np.where(exists, before_s[place], -DAY_S).max(axis=0)),
        (late_s, np.where(exists, after_s[place], DAY_S).min(axis=0)),
    ):
        times_s[near_change] = np.where(exists.any(axis=0), wall_s[near_change] - offsets_s, SKIPPED)
    return early_s, late_s


def in_file_order(early_s: Ints, late_s: Ints) -> Ints:
    """One series' times. A repeated hour's stamp is the later one if it came before, or the clock has stepped back."""
    times_s, repeated = early_s.copy(), np.flatnonzero(early_s != late_s)
    for hour in np.split(repeated, np.flatnonzero(np.diff(repeated) > 1) + 1) if len(repeated) else ():
        is_newest_first = np.sign(np.diff(early_s[max(hour[0] - 2, 0) : hour[-1] + 3])).sum() < 0
        taken, latest_s, stepped_back = set(), SKIPPED, False
        for row in hour[::-1] if is_newest_first else hour:
            stepped_back, latest_s = stepped_back or early_s[row] < latest_s, early_s[row]
            if stepped_back or early_s[row] in taken:
                times_s[row] = late_s[row]
            taken.add(times_s[row])
    return times_s
