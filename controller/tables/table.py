"""A table of text cells whose rows remember their lines, and the errors that point at them."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from controller.errors import InputError
from models.arrays import Bools, Floats, Ints

SEPARATORS = "\t;|,"  # The comma comes last, since beside any other it is a decimal mark.
PADDING = " \t\n\0\xa0\ufeff"
SAMPLE_CHARS = 2**16
SAMPLE_LINES = 60
SAMPLE_ROWS = 100
SPACED_NUMBERS = re.compile(r"\s*\d+(\.\d+)?([ \t]+-?[\d.]+(,\d+)?)+\s*")
MAX_TEXT_CELLS = 20_000_000


class AmbiguousError(InputError):
    """A file that can be read in several ways. `readings` has each one under the option that chooses it."""

    def __init__(self, question: str, readings: Mapping[str, str]) -> None:
        self.question, self.readings = question, readings
        lines = (f"\n  {option}: {reading}" for option, reading in readings.items())
        flags = " or ".join(dict.fromkeys(option.split()[0] for option in readings))
        super().__init__(f"{question} Settle it with {flags}:{''.join(lines)}")


@dataclass(frozen=True, kw_only=True)
class Table(ABC):
    """Cells are trimmed, an empty one is `None`, and no row is wholly empty. Names start as `column1`, `column2`..."""

    source: str
    lines: Ints
    titles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The cells above the header and the units below it, by their column, and all of them under ""."""

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}")

    def where(self, keep: Bools) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def spread(self, count: int = SAMPLE_ROWS) -> Self:
        """The first rows, and as many from all over."""
        if len(self) <= 2 * count:
            return self
        return self.take(np.union1d(np.arange(count), np.random.default_rng(0).integers(len(self), size=count)))

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def texts(self, name: str) -> list[str | None]: ...

    @abstractmethod
    def take(self, rows: Ints | slice) -> Self: ...

    @abstractmethod
    def renamed(self, names: Mapping[str, str]) -> Self:
        """Only those columns, under their new names."""

    @abstractmethod
    def matches(self, name: str, pattern: str) -> Bools: ...

    @abstractmethod
    def distinct(self, name: str, part: str | slice = slice(None)) -> tuple[list[str], Ints]:
        """Each spelling once, and each row's place among them. `part` is a pattern with a group, or a slice."""

    @abstractmethod
    def floats(self, name: str, comma: bool = False) -> Floats:
        """NaN for an empty cell, and infinity for one that is more than digits around that decimal mark."""


@dataclass(frozen=True, kw_only=True)
class TextTable(Table):
    """For the gateway's small files."""

    columns: Mapping[str, list[str | None]]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def texts(self, name: str) -> list[str | None]:
        return self.columns[name]

    def take(self, rows: Ints | slice) -> Self:
        kept = np.arange(len(self))[rows].tolist()
        columns = {name: [cells[row] for row in kept] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, columns={new: self.columns[old] for old, new in names.items()})

    def matches(self, name: str, pattern: str) -> Bools:
        search = re.compile(pattern).search
        return np.array([bool(cell and search(cell)) for cell in self.columns[name]], dtype=np.bool_)

    def distinct(self, name: str, part: str | slice = slice(None)) -> tuple[list[str], Ints]:
        cells, seen = (cell or "" for cell in self.columns[name]), dict[str, int]()
        parts = (cell[part] if isinstance(part, slice) else "".join(re.findall(part, cell)) for cell in cells)
        places = np.array([seen.setdefault(each, len(seen)) for each in parts], dtype=np.int64)
        return list(seen), places

    def floats(self, name: str, comma: bool = False) -> Floats:
        is_plain = re.compile(r"-?\d+(,\d*)?" if comma else r"-?\d+(\.\d*)?").fullmatch
        cells = (cell or "" for cell in self.columns[name])
        return np.array(
            [float(cell.replace(",", ".") if is_plain(cell) else "inf" if cell else "nan") for cell in cells]
        )


def text_table(source: str, text: str) -> TextTable:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    reader = csv.reader(io.StringIO(text), delimiter=separator_of(source, text), skipinitialspace=True)
    try:
        rows = [(reader.line_num, row) for row in reader if "".join(row).strip(PADDING)]
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}") from None
    width = max((len(row) for _, row in rows), default=0)
    if width * len(rows) > MAX_TEXT_CELLS:
        raise InputError(f"{source}: over the limit of {MAX_TEXT_CELLS:,} cells.")
    columns = {
        f"column{index + 1}": [row[index].strip(PADDING) or None if index < len(row) else None for _, row in rows]
        for index in range(width)
    }
    return TextTable(source=source, lines=np.array([line for line, _ in rows], dtype=np.int64), columns=columns)


def separator_of(source: str, text: str) -> str:
    """The last lines of the sample count the most, since titles come first."""
    if text[:SAMPLE_CHARS].count("\0") > min(len(text), SAMPLE_CHARS) / 4:
        raise InputError(f"{source}: not UTF-8 text. If it is UTF-16, save it again as 'CSV UTF-8'.")
    sample = re.sub(r'"[^"\n]*"', "x", text[:SAMPLE_CHARS]).split("\n")
    lines = [line for line in sample if line.strip()][:SAMPLE_LINES]
    body = lines[-SAMPLE_LINES // 2 :]
    if sum(bool(SPACED_NUMBERS.fullmatch(line)) for line in body) > len(body) / 2:
        return " "
    lines_with = {each: sum(each in line for line in body) for each in SEPARATORS if not _is_within_cells(each, lines)}
    most = max(lines_with.values())
    return next(each for each, count in lines_with.items() if count >= 0.8 * most) if most else ","


def _is_within_cells(mark: str, lines: list[str]) -> bool:
    """It first shows in a row of readings, below a line that commas split just as well."""
    first = next((row for row, line in enumerate(lines) if mark in line), 0)
    if mark == "," or first == 0 or not re.search(r"\d:\d\d", lines[first]):
        return False
    return lines[first - 1].count(",") == lines[first].count(",") > 0


def shown(cell: str | None) -> str:
    """A cell as a message quotes it."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...") if cell else "an empty cell"


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(shown, names[:12])) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
