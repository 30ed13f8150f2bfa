"""Which of a table's columns hold readings, and so need noise."""

import re
from collections.abc import Sequence

from controller.errors import InputError
from controller.tables.words import words
from models.arrays import Floats
from sim.release.columns import IDENTIFIER_NAME, STARTS_WITH_NUMBER, Columns

TIME_NAME = re.compile(r"(unix |epoch )?(time|timestamp)( utc| s)?|date|datetime|epoch|unix|year|month|interval")


def readings_in(columns: Columns, chosen: Sequence[str]) -> tuple[list[str], Floats]:
    """The names of the `chosen` columns, or else of all that hold readings, and a row of values for each."""
    names = list(dict.fromkeys(map(columns.find, chosen))) or _reading_columns(columns)
    try:
        return names, columns.numbers(names)
    except InputError as error:
        raise InputError(f"{error} If that column holds no readings, name those that do with --column.") from None


def _reading_columns(columns: Columns) -> list[str]:
    """Every column with any number in it, unless it is plainly a time or an identifier.

    A column passed over is published as it is, so a doubtful one counts as readings.
    """
    found = [
        name
        for name in columns.names
        if not (IDENTIFIER_NAME.fullmatch(name) or TIME_NAME.fullmatch(words(name)))
        and columns.share_matching(name, STARTS_WITH_NUMBER) > 0
        and not columns.is_dates(name)
    ]
    if not found:
        raise InputError(f"{columns.table.source} has no column of readings. Name one with --column.")
    return found
