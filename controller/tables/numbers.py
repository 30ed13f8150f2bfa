"""Text cells to numbers, with either decimal mark."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from controller.tables.table import AmbiguousError, Table, shown
from models.arrays import Floats

MISSING = r"(?i)^(|[-–]+|\?|\.|n/?[ae]|nan|null|none|missing|unknown|unavailable|undefined|#[a-z/0]+[!?]?)$"
NUMBER = r"^[-+−]?[\d.,][\d.,'\s]*([eE][-+]?\d+)?$"
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WITH_POINT = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+|(?=\.\d))(\.\d*)?([eE][-+]?\d+)?")
SWAPPED_MARKS = str.maketrans(",.", ".,")
TELLING_CELLS = 200


def parse_numbers(table: Table, names: Sequence[str], decimal: str | None = None) -> Floats:
    """A row for each column. An empty cell or a word such as `n/a` is NaN. `decimal` is `point` or `comma`."""
    values = np.array([table.floats(name) for name in names]).reshape(len(names), len(table))
    if (decimal or _decimal_mark(table, names, values)) == "comma":
        values, decimal = np.array([table.floats(name, comma=True) for name in names]), "comma"
    for name, column in zip(names, values, strict=True):
        if len(odd := np.flatnonzero(np.isinf(column))):
            spellings, places = table.renamed({name: name}).take(odd).distinct(name)
            column[odd] = np.array([_number(spelling, decimal) for spelling in spellings])[places]
            if (is_bad := np.isinf(column[odd])).any():
                cell = spellings[places[is_bad.argmax()]]
                raise table.error(int(odd[is_bad.argmax()]), f"{shown(cell)} in {shown(name)} is not a number.")
    return values


def is_numeric(cells: Iterable[str | None]) -> bool:
    """Whether most are numbers. Cells without values count as numeric."""
    filled = [cell for cell in cells if cell and not re.match(MISSING, cell)]
    return 2 * sum(math.isfinite(min(_number(cell, "point"), _number(cell, "comma"))) for cell in filled) >= len(filled)


def _tidy(cell: str) -> str:
    cell = re.sub(r"(?<=\d)['\u2019\s](?=\d{3})", "", unicodedata.normalize("NFKC", cell).replace("−", "-"))
    return re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", cell)  # An accountant's negatives.


def _number(cell: str, decimal: str | None) -> float:
    """NaN for a missing value, and infinity for other text, such as a number with a misplaced thousands mark."""
    text = _tidy(cell).translate(SWAPPED_MARKS) if decimal == "comma" else _tidy(cell)
    if WITH_POINT.fullmatch(text):
        return float(text.replace(",", ""))
    return math.nan if re.match(MISSING, cell) else math.inf


def _decimal_mark(table: Table, names: Sequence[str], as_point: Floats) -> str:
    """A mark is decimal if it stands anywhere that a thousands mark cannot."""
    size = np.abs(as_point)
    if not np.isinf(size).any() and ((size > 0) & (size < 1)).any():
        return "point"
    marked = np.flatnonzero(np.isinf(size) | (size > np.floor(size)))
    columns, rows = np.divmod(marked[:: len(marked) // TELLING_CELLS + 1], len(table))
    sample = table.take(rows)
    cells = {
        _tidy(sample.texts(names[column])[index] or ""): int(rows[index])
        for index, column in enumerate(columns.tolist())
    }
    doubtful = [cell for cell in cells if EITHER_MARK.fullmatch(cell)]
    if telling := [cell for cell in cells if cell not in doubtful and re.match(NUMBER, cell) and {*cell} & {*".,"}]:
        commas = sum(math.isinf(_number(cell, "point")) for cell in telling)
        return "comma" if 2 * commas > len(telling) else "point"
    if doubtful and ("," in "".join(doubtful) or ((size >= 100) & (size < 1000) & (size == np.floor(size))).any()):
        raise AmbiguousError(
            f"{table.place(cells[doubtful[0]])}: {shown(doubtful[0])} could have a decimal mark or a thousands mark.",
            {f"--decimal {mark}": f"it is {_number(doubtful[0], mark):g}" for mark in ("point", "comma")},
        )
    return "point"
