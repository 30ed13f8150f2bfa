"""The Irish CER smart metering trial's raw text: `meter DDDSS kWh`, in any order over any number of files.

DDD counts days from 1 on 2009-01-01, and SS half-hours from 1 at midnight in Dublin. The whole trial has 158 million
rows, so files are read in blocks and each reading is kept in 16 bytes until its home is asked for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, partial
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from controller.tables.numbers import parse_numbers
from controller.tables.table import shown
from models.arrays import Floats, Ints
from sim.recordings.cells import PolarsTable, split_cells
from sim.recordings.files import Source
from sim.recordings.series import QuantityKind, ReadContext, Role, Series, at_lines, joined

TIMEZONE = "Europe/Dublin"
DAY_ZERO = datetime(2008, 12, 31, tzinfo=ZoneInfo(TIMEZONE))
LAST_DAY = 999
SLOT_S = 1800
TITLE_ROWS = 10
COLUMNS = {"meter": pl.UInt32, "code": pl.UInt32, "kwh": pl.Float64}
IS_VALID = (pl.col("meter") < 10**6) & pl.col("code").is_between(100, 100 * LAST_DAY + 99)


@dataclass(frozen=True)
class Piece:
    """One meter's rows from one block of a file."""

    source: str
    codes: NDArray[np.uint32]
    energy_kwh: Floats
    lines: NDArray[np.uint32]


def is_cer(sample: str, separator: str) -> bool:
    lines = [line for line in sample.replace(separator, " ").replace('"', "").split("\n", 20)[:20] if line.strip()]
    matches = sum(bool(re.fullmatch(r"\s*\d{1,6}\s+\d{3,5}\s+\S+\s*", line)) for line in lines)
    return matches > 0 and 2 * matches >= len(lines)


def read_cer(sources: Sequence[tuple[Source, str]], context: ReadContext) -> Iterator[partial[list[Series]]]:
    """For files with their separators, one call for each meter, which gives its series or raises for a bad slot."""
    context.formats.append("CER trial text")
    context.units.append("kWh")
    pieces: dict[int, list[Piece]] = {}
    for source, separator in sources:
        for block in _blocks(source, separator, context):
            for meter, piece in _pieces(source, block, context):
                pieces.setdefault(meter, []).append(piece)
    for meter in sorted(pieces):
        yield partial(_series, str(meter), pieces.pop(meter), context)


def _blocks(source: Source, separator: str, context: ReadContext) -> Iterator[pl.DataFrame]:
    """The file in frames of `COLUMNS` and `line`."""
    first_line = 1
    for block in source.blocks():
        rows = _parse_clean(block, separator, first_line)
        if rows is None:
            yield _parse_untidy(split_cells(str(source.path), block, separator, first_line), first_line == 1, context)
            first_line += block.count("\n")
        else:
            yield rows
            first_line += rows.height


def _parse_clean(block: str, separator: str, first_line: int) -> pl.DataFrame | None:
    """Typed parsing is four times as fast as going through text cells, but cannot say what is wrong."""
    try:
        rows = pl.read_csv(block.encode(), has_header=False, separator=separator, schema=COLUMNS, quote_char=None)
    except pl.exceptions.PolarsError:
        return None
    is_clean = rows.select((IS_VALID & pl.col("kwh").is_finite()).all(ignore_nulls=False)).item()
    return rows.with_row_index("line", first_line) if is_clean else None


def _parse_untidy(table: PolarsTable, may_have_title: bool, context: ReadContext) -> pl.DataFrame:
    if may_have_title:
        is_title = ~table.cells[:TITLE_ROWS, 0].str.contains(r"^\d").fill_null(False)
        table = table.take(slice(int(is_title.cum_prod().sum()), None))
    text = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)
    cells = table.cells.select(text.str.extract_groups(r"^(?<meter>\d+) (?<code>\d+) (?<kwh>\S+)$").struct.unnest())
    rows = cells.select(pl.col("meter", "code").cast(pl.UInt32, strict=False))
    if (is_bad := ~rows.select(IS_VALID).to_series().fill_null(False)).any():
        row = is_bad.arg_true()[0]
        line = shown(table.cells.select(text)[row, 0])
        raise table.error(row, f"{line} is not a meter number, a day-and-slot code and kWh, as in '1392 19503 0.14'.")
    (energy_kwh,) = parse_numbers(replace(table, cells=cells), ["kwh"], context.options.decimal)
    return rows.with_columns(kwh=energy_kwh, line=table.lines.astype(np.uint32))


def _pieces(source: Source, block: pl.DataFrame, context: ReadContext) -> Iterator[tuple[int, Piece]]:
    meters, codes, energy_kwh, lines = (block[name].to_numpy() for name in (*COLUMNS, "line"))
    order = np.argsort(meters, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(meters[order])) + 1):
        if len(rows) and context.wants(str(meter := int(meters[rows[0]]))):
            yield meter, Piece(str(source.path), codes[rows], energy_kwh[rows], lines[rows])


def _series(meter_id: str, pieces: Sequence[Piece], context: ReadContext) -> list[Series]:
    timezone = context.options.home_clock(TIMEZONE)
    coded = joined(
        [
            Series(
                meter_id,
                "load",
                Role.IMPORT,
                QuantityKind.ENERGY,
                timezone,
                piece.codes.astype(np.int64),
                piece.energy_kwh,
                at_lines(piece.source, piece.lines),
            )
            for piece in pieces
        ]
    )
    day, slot = np.divmod(coded.times_s, 100)
    day_slots = np.diff(_midnights_s())[day] // SLOT_S
    if (is_bad := (slot < 1) | (slot > np.maximum(day_slots, 48))).any():
        row = int(is_bad.argmax())
        raise coded.error(row, f"day {day[row]} has no half-hour {slot[row]}.")
    index = slot - 1
    for short_day in np.unique(day[day_slots < 48]):
        index[day == short_day] = _on_short_day(slot[day == short_day], context)
    series = replace(coded, times_s=_midnights_s()[day] + index * SLOT_S, durations_s=np.full(len(day), SLOT_S))
    return [series if (index >= 0).all() else series.take(np.flatnonzero(index >= 0))]


def _on_short_day(slots: Ints, context: ReadContext) -> Ints:
    """Each slot's place among the 46 of the day on which the clocks go forward, or -1 if it has none."""
    if slots.max() <= 46 and np.isin(slots, (2, 3)).any():  # Numbered 1 to 46.
        return slots - 1
    if not np.isin(slots, (2, 3)).any():  # The trial's own numbering: 1, 4, 5, ... 48.
        return np.where(slots == 1, 0, slots - 3)
    if (is_skipped := np.isin(slots, (3, 4))).any():  # Numbered by the wall clock.
        context.notes.append("Readings for the hour that the clocks skipped in spring were left out.")
    return np.where(is_skipped, -1, np.where(slots <= 2, slots - 1, slots - 3))


@cache
def _midnights_s() -> Ints:
    return np.array([int((DAY_ZERO + timedelta(days=day)).timestamp()) for day in range(LAST_DAY + 2)])
