"""Text cells to numbers, with either decimal mark."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from models.arrays import Floats
from sim.recordings.table import Table

MISSING = r"(?i)^(|-+|\?|\.|n/?a|nan|null|none|missing|unknown|unavailable|#[a-z/0]+[!?]?)$"
NUMBER = r"^[-+−]?[\d.,][\d.,'\s]*([eE][-+]?\d+)?$"


def parse_numbers(table: Table, column: str, decimal: str | None = None) -> Floats:
    """One column. An empty cell, or a word such as `n/a`, is NaN. `decimal` is `point` or `comma`, if known."""
    values: Floats = parse_number_columns(table, [column], decimal)[0]
    return values


def parse_number_columns(table: Table, columns: Sequence[str], decimal: str | None = None) -> Floats:
    """One row for each of `columns`, which share a decimal mark."""
    text = pl.concat([table.cells[column] for column in columns])
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count() or decimal == "comma" or _may_hide_thousands(values):
        text = text.str.normalize("NFKC").str.replace("−", "-").str.replace_all(r"(\d)['\s](\d{3})", "$1$2")
        text = text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")  # An accountant's negatives.
        text = text.set(text.str.contains(MISSING).fill_null(False), None)
        values = _with_decimal_point(text, decimal or _decimal_mark(table, text)).cast(pl.Float64, strict=False)
    bad = (values.is_null() & text.is_not_null()) | values.is_infinite()
    if bad.any():
        column, row = divmod(bad.arg_true()[0], len(table))
        raise table.error(
            row, f"{shown(table.cells[row, columns[column]])} in {shown(columns[column])} is not a number."
        )
    return np.array(values.to_numpy()).reshape(len(columns), len(table))


def is_numeric(column: pl.Series) -> bool:
    """Whether most of the first values are numbers. A column without values counts as numeric."""
    sample = column.drop_nulls().head(200)
    sample = sample.filter(~sample.str.contains(MISSING))
    return bool(2 * sample.str.contains(NUMBER).sum() >= len(sample))


def shown(cell: str | None) -> str:
    """A cell as a message quotes it."""
    return "an empty cell" if cell is None else repr(cell if len(cell) <= 60 else cell[:57] + "...")


def _may_hide_thousands(values: pl.Series) -> bool:
    """As in 980, 1.020, 995: whole hundreds beside fractions that all lie between 1 and 100."""
    size = np.abs(values.to_numpy())
    if not (size >= 100).any():
        return False
    fractions = size[size > np.floor(size)]
    return bool(len(fractions) and fractions.min() > 1 and fractions.max() < 100)


def _decimal_mark(table: Table, text: pl.Series) -> str:
    """A mark is decimal if it stands anywhere that a thousands mark cannot."""
    marked = text.str.contains(r"^[-+]?[\d.,]*[.,][\d.,]*([eE][-+]?\d+)?$").fill_null(False)
    doubtful = text.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$").fill_null(False)
    telling = text.filter(marked & ~doubtful)
    if len(telling):
        commas = telling.str.contains(r"^[^,]*,[^,.]*$|^[^,]*\.\d{3}\.\d{3}$").sum()
        return "comma" if commas > len(telling) / 2 else "point"
    has_hundreds = text.str.contains(r"^-?\d{3}$").any()
    if text.filter(doubtful).str.contains(",").any() or (doubtful.any() and has_hundreds):
        cell = doubtful.arg_true()[0]
        raise table.error(
            cell % len(table),
            f"{shown(text[cell])} could have a decimal mark or a thousands mark. "
            "Pass --decimal point or --decimal comma.",
        )
    return "point"


def _with_decimal_point(text: pl.Series, decimal: str) -> pl.Series:
    """A misplaced thousands mark is left to fail as a number."""
    if decimal == "comma":
        text = text.str.replace_many([",", "."], [".", ","])
    grouped = text.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$").fill_null(False)
    return text.str.replace_all(",", "", literal=True).zip_with(grouped, text)
