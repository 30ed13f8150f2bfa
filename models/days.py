"""Units of time, and the calendar. Light to import."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from models.arrays import Ints

MINUTE_S = 60
HOUR_S = 3_600
DAY_S = 86_400
FIRST_MONDAY = 4
"""In days since 1970."""

Day = TypeVar("Day", int, "Ints")


def weekday(day: Day) -> Day:
    """0 for Monday, given days since 1970."""
    return (day - FIRST_MONDAY) % 7
