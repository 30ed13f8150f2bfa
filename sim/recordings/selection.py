"""Which meters the user asked for."""

from pathlib import Path

from controller.errors import InputError
from sim.recordings.formats.header import TOP_ROWS
from sim.recordings.formats.layout import column
from sim.recordings.formats.vocabulary import METER, is_exactly
from sim.recordings.options import ReadOptions
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.table import read_table

RESIDENTIAL_CODE = "1"  # In CER's allocation table, 2 is a small business and 3 is other.


def wanted_meters(options: ReadOptions) -> frozenset[str] | None:
    """`None` stands for all."""
    if options.meters_from is None:
        return frozenset(options.meters) or None
    return frozenset([*options.meters, *_listed_in(options.meters_from)])


def _listed_in(path: Path) -> list[str]:
    table = read_table(path)
    top = table.cells.head(TOP_ROWS).rows()
    header = next((row for row, cells in enumerate(top) if any(is_exactly(cell, METER) for cell in cells)), None)
    if header is None:
        listed = [cell for row in table.cells.iter_rows() for cell in row]
    else:
        table = table.with_header(header)
        ids, code = table.cells[column(table, METER) or ""], column(table, "code")
        listed = (ids.filter(table.cells[code].str.strip_suffix(".0") == RESIDENTIAL_CODE) if code else ids).to_list()
    if not any(listed):
        raise InputError(f"{path}: it lists no meters.")
    return [meter_id_in(each) for each in listed if each]
