"""Any delimited text or workbook as a table of text cells, whose rows remember their lines."""

import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from controller.errors import InputError
from models.arrays import Bools, Ints
from sim.recordings.files import Source, reading, sources_in
from sim.recordings.limits import MAX_CELLS, MAX_COLUMNS

SEPARATORS = "\t;|,"  # The comma comes last, since beside any other it is a decimal mark.
PADDING = " \t\0\xa0\ufeff"
SAMPLE_CHARS = 2**16
SAMPLE_LINES = 60
SPACED_NUMBERS = re.compile(r"\s*[\d.]+([ \t]+-?[\d.]+(,\d+)?)+\s*")


@dataclass(frozen=True)
class Table:
    source: str
    """The file's name, for messages."""
    cells: pl.DataFrame
    """Trimmed text, or null for an empty cell. No row is wholly empty."""
    lines: Ints
    separator: str = ","

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.source}, line {self.lines[row]}: {cause}")

    def where(self, keep: Bools) -> "Table":
        return self if keep.all() else replace(self, cells=self.cells.filter(keep), lines=self.lines[keep])

    def take(self, rows: Ints) -> "Table":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def rows_from(self, row: int) -> "Table":
        return replace(self, cells=self.cells.slice(row), lines=self.lines[row:])

    def with_header(self, row: int) -> "Table":
        """The rows below `row`, in columns that it names. Columns with neither a name nor a value are dropped."""
        below, seen, columns = self.rows_from(row + 1), Counter[str](), []
        for name, column in zip(self.cells.row(row), below.cells, strict=True):
            if name or column.null_count() < len(column):
                seen[name := name or column.name] += 1
                columns.append(column.alias(name if seen[name] == 1 else f"{name} ({seen[name]})"))
        return replace(below, cells=pl.DataFrame(columns))


def read_table(path: str | Path) -> Table:
    """One file's cells, header included, in columns `column1`, `column2`... Of a workbook, the largest sheet."""
    sources = sources_in(Path(path))
    if len(sources) != 1:
        raise InputError(f"{path}: holds {len(sources)} tables, and one is needed.")
    table = max(tables_in(sources[0]), key=len, default=None)
    if not table:
        raise InputError(f"{path}: the file is empty.")
    return table


def tables_in(source: Source) -> list[Table]:
    return list(_sheets(source)) if source.is_workbook else [split_cells(str(source.path), source.text())]


@lru_cache(maxsize=MAX_COLUMNS)
def words(name: str | None) -> str:
    """A name without case, accents or punctuation: `ÉnergieActive_(kWh)` is `energie active kwh`."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", name or "") if not unicodedata.combining(each))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z]|kW)", " ", letters).casefold()
    return re.sub(r"\bk (?=wh?\b)", "k", " ".join(re.findall(r"[^\W_]+", spaced)))


def split_cells(source: str, text: str, separator: str | None = None, first_line: int = 1) -> Table:
    if text[:SAMPLE_CHARS].count("\0") > min(len(text), SAMPLE_CHARS) / 4:
        raise InputError(f"{source}: not UTF-8 text. If it is UTF-16, save it again as 'CSV UTF-8'.")
    separator = separator or separator_of(text)
    height = text.count("\n") + 1
    _check_shape(source, height, 1)
    if separator == " ":
        text = _lines(text).str.strip_chars().str.replace_all(r"\s+", " ").str.join("\n").item()
    # The sample nearly always holds the widest line, which saves a pass over the rest.
    cells = _cells(source, text, separator, height, widest_in=text[:SAMPLE_CHARS])
    cells = _cells(source, text, separator, height, widest_in=text) if cells is None else cells
    if cells is None:
        unpaired = (_lines(text).str.count_matches('"', literal=True) % 2).arg_max() or 0
        raise InputError(f"{source}, line {first_line + unpaired}: a quotation mark is out of place.")
    line_numbers = np.arange(first_line, first_line + cells.height)
    if '"' in text:
        breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        line_numbers += (breaks.cum_sum() - breaks).to_numpy()
        if f'{separator} "' in text:  # After a space, the parser takes quotation marks for text.
            cells = cells.select(pl.all().str.replace(r'^\s+"(.*)"\s*$', "$1"))
    is_padded = any(mark in text for mark in f'{PADDING}"' if mark != separator)
    return _without_empty_rows(Table(source, _trimmed(cells) if is_padded else cells, line_numbers, separator))


def _lines(text: str) -> pl.Series:
    return pl.Series([text]).str.split("\n").explode()


def _cells(source: str, text: str, separator: str, height: int, widest_in: str) -> pl.DataFrame | None:
    width = int(_lines(widest_in).str.count_matches(separator, literal=True).to_numpy().max()) + 1
    _check_shape(source, height, width)
    schema = {f"column{number}": pl.String for number in range(1, width + 1)}
    try:  # A first line of full width lets every other line be shorter.
        return pl.read_csv(f"{separator.join(schema)}\n{text}".encode(), separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None


def separator_of(text: str) -> str:
    """The last lines of the sample count the most, since titles come first."""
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


def _sheets(source: Source) -> Iterator[Table]:
    import fastexcel

    _check_sheet_extents(source)
    try:
        workbook = fastexcel.read_excel(source.in_memory().getvalue())
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            if sheet.width:
                sheet.columns = [f"column{number}" for number in range(1, sheet.width + 1)]
                # A cell that holds only a time of day comes with the workbook's day zero.
                cells = sheet.select(pl.all().cast(pl.String).str.replace(r"^1899-12-3[01] ", ""))
                lines = 1 + np.arange(sheet.height)
                yield _without_empty_rows(Table(f"{source.path}, sheet {name}", _trimmed(cells), lines))
    except fastexcel.FastExcelError as error:
        raise InputError(f"{source.path}: not a readable workbook: {str(error).splitlines()[0]}") from None


def _check_sheet_extents(source: Source) -> None:
    """The workbook library allocates the whole rectangle up to the last cell, however empty it is."""
    if not zipfile.is_zipfile(workbook := source.in_memory()):
        return
    with reading(source.path), zipfile.ZipFile(workbook) as archive:
        for xml in (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/")):
            filled = re.findall(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', xml)
            if filled:
                letters = max({letters for letters, _ in filled}, key=lambda letters: (len(letters), letters))
                width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
                _check_shape(str(source.path), max(int(row) for _, row in filled), width)


def _check_shape(source: str, height: int, width: int) -> None:
    if width > MAX_COLUMNS or height * width > MAX_CELLS:
        raise InputError(
            f"{source}: {height:,} rows by {width:,} columns is over the limit of {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. Split it."
        )


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    trimmed = cells.select(pl.all().str.strip_chars(f"{PADDING}\n"))
    return trimmed.select(pl.when(pl.all() != "").then(pl.all()).name.keep())


def _without_empty_rows(table: Table) -> Table:
    return table.where(table.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy())
