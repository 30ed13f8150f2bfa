"""Any delimited text or workbook as a table of text cells, held by Polars."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from controller.errors import InputError
from controller.tables.table import PADDING, SAMPLE_CHARS, Table, separator_of
from models.arrays import Bools, Floats, Ints
from sim.recordings.files import Source, reading, sources_in
from sim.recordings.limits import MAX_CELLS, MAX_COLUMNS


@dataclass(frozen=True, kw_only=True)
class PolarsTable(Table):
    cells: pl.DataFrame

    @property
    def names(self) -> list[str]:
        return self.cells.columns

    def texts(self, name: str) -> list[str | None]:
        return self.cells[name].to_list()

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, cells=pl.DataFrame([self.cells[old].alias(new) for old, new in names.items()]))

    def matches(self, name: str, pattern: str) -> Bools:
        return self.cells[name].str.contains(pattern).fill_null(False).to_numpy()

    def distinct(self, name: str, part: str | slice = slice(None)) -> tuple[list[str], Ints]:
        text = self.cells[name].str
        cells = (text.slice(part.start or 0, part.stop) if isinstance(part, slice) else text.extract(part)).fill_null(
            ""
        )
        spellings = cells.unique(maintain_order=True)
        return spellings.to_list(), cells.cast(pl.Enum(spellings)).to_physical().to_numpy().astype(np.int64)

    def floats(self, name: str, comma: bool = False) -> Floats:
        text = self.cells[name].str.replace_many([",", "."], [".", ","]) if comma else self.cells[name]
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count():
            values = values.set(values.is_null() & text.is_not_null(), np.inf)
        return values.to_numpy()

    def without_empty_rows(self) -> Self:
        return self.where(self.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy())


def read_table(path: str | Path) -> PolarsTable:
    """One file's cells, header included, in columns `column1`, `column2`... Of a workbook, the largest sheet."""
    sources = sources_in(Path(path))
    if len(sources) != 1:
        raise InputError(f"{path}: holds {len(sources)} tables, and one is needed.")
    table = max(tables_in(sources[0]), key=len, default=None)
    if not table:
        raise InputError(f"{path}: the file is empty.")
    return table


def tables_in(source: Source) -> list[PolarsTable]:
    return list(_sheets(source)) if source.is_workbook else [split_cells(str(source.path), source.text())]


def split_cells(source: str, text: str, separator: str | None = None, first_line: int = 1) -> PolarsTable:
    separator = separator or separator_of(source, text)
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
    is_padded = any(mark in text for mark in f'{PADDING}"' if mark not in (separator, "\n"))
    return PolarsTable(
        source=source, cells=_trimmed(cells) if is_padded else cells, lines=line_numbers
    ).without_empty_rows()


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


def _sheets(source: Source) -> Iterator[PolarsTable]:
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
                table = PolarsTable(
                    source=f"{source.path}, sheet {name}", cells=_trimmed(cells), lines=lines, titles={"": [name]}
                )
                yield table.without_empty_rows()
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
    trimmed = cells.select(pl.all().str.strip_chars(PADDING))
    return trimmed.select(pl.when(pl.all() != "").then(pl.all()).name.keep())
