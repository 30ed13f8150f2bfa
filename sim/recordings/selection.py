"""Which meters the user asked for."""

from pathlib import Path

from controller.errors import InputError
from controller.tables.header import with_names
from controller.tables.table import SAMPLE_ROWS
from controller.tables.words import words
from sim.recordings.cells import read_table
from sim.recordings.read_options import ReadOptions
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.tabular.keys import is_meter_name

RESIDENTIAL_CODE = "1"  # In CER's allocation table, 2 is a small business and 3 is other.


def wanted_meters(options: ReadOptions) -> frozenset[str] | None:
    """`None` stands for all."""
    if options.meters_from is None:
        return frozenset(options.meters) or None
    return frozenset([*options.meters, *_listed_in(options.meters_from)])


def _listed_in(path: Path) -> list[str]:
    table = read_table(path)
    top = table.cells.head(SAMPLE_ROWS).rows()
    header = next((row for row, cells in enumerate(top) if any(map(is_meter_name, cells))), None)
    if header is None:
        listed = [cell for row in table.cells.iter_rows() for cell in row]
    else:
        table = with_names(table, top[header]).take(slice(header + 1, None))
        ids = table.cells[next(filter(is_meter_name, table.names))]
        code = next((name for name in table.names if words(name) == "code"), None)
        listed = (ids.filter(table.cells[code].str.strip_suffix(".0") == RESIDENTIAL_CODE) if code else ids).to_list()
    if not any(listed):
        raise InputError(f"{path}: it lists no meters.")
    return [meter_id_in(each) for each in listed if each]
