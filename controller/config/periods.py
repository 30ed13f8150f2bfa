"""Prices by the time of day and the weekday, as the config and `sim --tariff` write them. Light to import."""

import re
from collections.abc import Iterable

from models.days import DAY_S, FIRST_MONDAY, HOUR_S, MINUTE_S

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
START = re.compile(r"(?:(?P<days>[A-Za-z][A-Za-z, -]*) )?(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::00)?")


def split_periods(text: str) -> list[tuple[str, str]]:
    """The starts and prices in `00:00=0.12,07:00=0.32`. A comma may also stand between weekdays."""
    parts = [part.rpartition("=") for part in re.split(r"(?<=[\d.]) *,", text)]
    return [(start.strip() or "00:00", price) for start, _, price in parts]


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


def start_text(start_s: int) -> str:
    """One of the starts that `parse_periods` gave, as it is written."""
    day, clock_s = divmod(start_s, DAY_S)
    weekday = f"{WEEKDAYS[day - FIRST_MONDAY][:3].title()} " if day else ""
    return f"{weekday}{clock_s // HOUR_S:02}:{clock_s % HOUR_S // MINUTE_S:02}"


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
