"""Prices by the time of day and the weekday, as the config and `sim --tariff` write them. Light to import."""

import re
from collections.abc import Iterable

from models.days import DAY_S, FIRST_MONDAY, HOUR_S, MINUTE_S

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
START = re.compile(r"(?:(?P<days>[A-Za-z][A-Za-z, -]*) )?(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::00)?")


def parse_periods(prices: Iterable[tuple[str, float]]) -> tuple[tuple[int, float], ...]:
    """`Tariff.periods`, from starts such as `07:00` or `Mon-Fri 07:00`. A `ValueError` says what is wrong."""
    periods: dict[int, float] = {}
    for start, price in prices:
        if not (parts := START.fullmatch(start.strip())):
            raise ValueError(f'{start!r} is not a time of day: write it like "07:00", or "Mon-Fri 07:00"')
        clock_s = int(parts["hour"]) * HOUR_S + int(parts["minute"]) * MINUTE_S
        for day in [FIRST_MONDAY + each for each in _weekdays(parts["days"])] if parts["days"] else [0]:
            if periods.setdefault(day * DAY_S + clock_s, price) != price:
                raise ValueError(f"{start!r} starts at the same time as another period")
    if min(periods) < DAY_S <= max(periods):
        raise ValueError('name the days of every period or of none: "Mon-Sun 00:00" is each midnight')
    return tuple(sorted(periods.items()))


def _weekdays(text: str) -> list[int]:
    """As in `Sat`, `Mon-Fri`, `Sun-Thu` and `Mon,Wed`, with 0 for Monday."""
    days: list[int] = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        start, end = _weekday(first), _weekday(last or first)
        days += [(start + step) % 7 for step in range((end - start) % 7 + 1)]
    return days


def _weekday(word: str) -> int:
    word = word.strip()
    for day, name in enumerate(WEEKDAYS):
        if len(word) >= 3 and name.startswith(word.lower()):
            return day
    raise ValueError(f"{word!r} is not a weekday: write Mon, Tue, Wed, Thu, Fri, Sat or Sun")
