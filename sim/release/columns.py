"""Any user's table as named columns, with or without a header, and a changed copy of it written back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from controller.errors import InputError
from controller.tables.header import with_names
from controller.tables.numbers import MISSING, NUMBER, parse_numbers
from controller.tables.table import shown
from controller.tables.words import words
from models.arrays import Bools, Floats
from sim.output import replacing
from sim.recordings.cells import PolarsTable, read_table
from sim.recordings.spreadsheet import FORMULA_STARTS, as_text

STARTS_WITH_NUMBER = r"^[-+−€$£]?\s?[.,]?\d"
DATE_OR_CLOCK = r"\d{1,4}[-/]\w{1,3}[-/]\d|^\d{1,4}\.\s?\d{1,2}\.\s?\d|\d:\d\d|^\d{1,2}\.? \p{L}{3,}\.?,? \d"
IDENTIFIER_NAME = re.compile(r"(?i:(.*[^a-z])?id|mpan|mprn|nmi|.*serial( number)?)|.*[a-zL]I[dD]")
TOTAL = re.compile(r"(grand )?(total|totals|totaal|sum|summe|gesamt)")
HEAD_ROWS = 200
TIME_NAME = re.compile(r"(unix |epoch )?(time|timestamp)( utc| s)?|date|datetime|epoch|unix|year|month|interval")


@dataclass(frozen=True)
class Columns:
    table: PolarsTable
    """Without a header, the columns are `column1`, `column2`..."""
    has_header: bool
    decimal: str | None = None

    @property
    def names(self) -> list[str]:
        return self.table.cells.columns

    def find(self, wanted: str) -> str:
        """The column with that name, in any case, or at that position counted from 1."""
        alike = [name for name in self.names if words(name) == words(wanted)]
        if wanted in self.names or len(alike) == 1:
            return wanted if wanted in self.names else alike[0]
        if wanted.isdecimal() and 1 <= int(wanted[:9]) <= len(self.names):
            return self.names[int(wanted) - 1]
        known = ", ".join(map(shown, self.names[:30])) if self.has_header else "it has no header"
        raise InputError(
            f"{self.table.source} has no column {shown(wanted)} ({known}). "
            f"Give a name, or a position from 1 to {len(self.names)}."
        )

    def share_matching(self, name: str, pattern: str) -> float:
        """Of the column's cells that hold a value."""
        return _share_matching(self.table.cells[name], pattern)

    def is_dates(self, name: str) -> bool:
        return self.share_matching(name, DATE_OR_CLOCK) > 0.5

    def is_numbers(self, name: str) -> bool:
        """Digits with a leading zero, as in a postcode, are text."""
        is_code = self.share_matching(name, r"^0\d+$") > 0
        return self.share_matching(name, NUMBER) > 0.5 and not (is_code or self.is_dates(name))

    def numbers(self, names: Sequence[str]) -> Floats:
        """A row for each column, with NaN for a missing value."""
        return parse_numbers(self.table, names, self.decimal) if names else np.empty((0, len(self.table)))


def read_columns(path: Path, header: bool | None = None, decimal: str | None = None) -> Columns:
    """Without titles, units and totals. `header` settles whether the first row holds names, where that is unclear."""
    table = read_table(path)
    table = table.take(slice(_first_table_row(table.cells.head(HEAD_ROWS)), None))
    if header is None:
        header = _starts_with_header(table)
    table = table.renamed({column.name: column.name for column in table.cells if column.null_count() < len(column)})
    if header:
        if any(re.fullmatch(r"\^.*\$", name or "") for name in table.cells.row(0)):  # Polars takes it for a pattern.
            raise table.error(0, "a column's name may not both start with ^ and end with $.")
        table = _without_units(with_names(table, table.cells.row(0)).take(slice(1, None)))
    table = _without_footer(table)
    if not len(table):
        raise InputError(f"{path} has a header but no rows.")
    return Columns(table, header, decimal)


def write_columns(path: Path, cells: pl.DataFrame, has_header: bool) -> None:
    """As plain CSV, gzipped if the name says so. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = pl.DataFrame([_formulas_escaped(column).alias(as_text(column.name)) for column in cells])
    with replacing(path) as file:
        safe.write_csv(file, include_header=has_header)


def _formulas_escaped(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    starts = column.str.strip_chars_start("'").str.head(1).is_in(FORMULA_STARTS)
    risky = column.filter(starts & ~column.str.contains(f"{NUMBER}|^[-+]+$")).unique()
    return column.replace({cell: as_text(cell) for cell in risky}) if len(risky) else column


def _first_table_row(head: pl.DataFrame) -> int:
    """Above the first row of data stands the header, if any row there is about as wide; narrower ones are titles."""
    filled = head.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    usual = np.median(filled[len(filled) // 2 :])
    is_wide = filled >= min(usual, max(2, usual / 2))
    is_data = is_wide & ~_has_words_among_numbers(head)
    if not is_data.any():
        return int(is_wide.argmax())
    first_data = int(is_data.argmax())
    widest = int(filled[:first_data].argmax()) if first_data else 0
    return widest if filled[widest] >= max(usual - 1, min(usual, 2)) else first_data


def _starts_with_header(table: PolarsTable) -> bool:
    """Names stand above numbers or dates, or do not come again in their columns."""
    head = table.cells.head(HEAD_ROWS)
    if _has_words_among_numbers(head)[0]:
        return True
    texts = [column for column in table.cells if column[0] and not _holds_figures(column.head(HEAD_ROWS))]
    recurring = sum((column == column[0]).sum() > 1 for column in texts)
    if recurring >= len(texts) / 2:
        return False
    if recurring or any(map(_holds_figures, head)):
        raise table.error(0, "this could be a header or a record. Pass --header or --no-header.")
    return True


def _without_units(table: PolarsTable) -> PolarsTable:
    """A row of units has no digit where the other rows have figures, and shares no text with them."""
    head = table.cells.head(HEAD_ROWS)
    units = [column[0] for column in head if column[0] and _holds_figures(column.slice(1))]
    has_unit = any(not re.search(MISSING, unit) for unit in units)
    has_figure = any(re.search(STARTS_WITH_NUMBER, unit) for unit in units)
    shares_text = any(column[0] and (column == column[0]).sum() > 1 for column in head)
    return table.take(slice(1, None)) if has_unit and not (has_figure or shares_text) else table


def _without_footer(table: PolarsTable) -> PolarsTable:
    """A last row that calls itself a total, or is a lone remark under three columns or more."""
    if len(table) < 2:
        return table
    first, *others = filter(None, table.cells.row(-1))
    is_total = TOTAL.fullmatch(words(first)) and (table.cells.to_series() == first).sum() <= 1
    is_remark = not others and table.cells.width > 2 and not re.search(STARTS_WITH_NUMBER, first)
    return table.where(np.arange(len(table)) < len(table) - 1) if is_total or is_remark else table


def _has_words_among_numbers(head: pl.DataFrame) -> Bools:
    """For each row: whether it has a word in a column of numbers or dates."""
    has_word = np.zeros(len(head), dtype=np.bool_)
    for column in filter(_holds_figures, head):
        is_word = ~column.str.contains(f"{MISSING}|{DATE_OR_CLOCK}|{STARTS_WITH_NUMBER}")
        has_word |= is_word.fill_null(False).to_numpy()
    return has_word


def _holds_figures(column: pl.Series) -> bool:
    return _share_matching(column, f"{STARTS_WITH_NUMBER}|{DATE_OR_CLOCK}") >= 0.5


def _share_matching(column: pl.Series, pattern: str) -> float:
    values = column.drop_nulls()
    values = values.filter(~values.str.contains(MISSING))
    return float(values.str.contains(pattern).sum()) / max(len(values), 1)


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
