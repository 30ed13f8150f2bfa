"""Events for a technician: since when, and in words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo

from controller.errors import InputError
from controller.service.events import Event

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
DAYS_BACK = {"today": 0, "yesterday": 1}


def parse_since(text: str, now: datetime) -> float:
    """Unix time. A time without an offset is on `now`'s clock, and one without a date is the latest such time."""
    word = " ".join(text.lower().split())
    with suppress(ValueError, OverflowError):
        if span := re.fullmatch(r"-?(\d+(?:\.\d+)?) ?([a-z]+)(?: ago)?", word):
            unit = UNITS.get(span[2][0], "")
            if unit.startswith(span[2]):
                return now.timestamp() - timedelta(**{unit: float(span[1])}).total_seconds()
        if word in DAYS_BACK:
            return datetime.combine(now.date() - timedelta(DAYS_BACK[word]), time(), now.tzinfo).timestamp()
        if clock := re.fullmatch(r"(\d?\d):(\d\d)(?::(\d\d))?", word):
            today = datetime.combine(now.date(), time(int(clock[1]), int(clock[2]), int(clock[3] or 0)), now.tzinfo)
            return (today if today <= now else today - timedelta(1)).timestamp()
        given = datetime.fromisoformat(word.upper())
        return given.replace(tzinfo=given.tzinfo or now.tzinfo).timestamp()
    raise InputError(f"--since {text!r} is not understood: write it like 12h, yesterday, 03:00 or 2027-01-31T03:00")


def as_lines(events: Sequence[Event], zone: tzinfo, *, is_running: bool) -> Iterator[str]:
    for event in events:
        start = datetime.fromtimestamp(event.time_s, zone)
        message = " ".join(event.message.split())
        yield f"{start:%Y-%m-%d %H:%M:%S %Z}  {event.cause:<17} {message}{_ending(event, start, is_running)}"


def _ending(event: Event, start: datetime, is_running: bool) -> str:
    if event.end_s is None:
        return " (its end is unknown)" if event.fault and not is_running else " (until now)"
    if event.end_s == event.time_s:
        return ""
    end = datetime.fromtimestamp(event.end_s, start.tzinfo)
    until = f"{end:%H:%M:%S}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M:%S}"
    return f" (for {timedelta(seconds=round(event.end_s - event.time_s))}, until {until})"
