"""From paths to a dataset: recognise each file, read its series, and assemble the homes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath

from controller.errors import InputError
from controller.tables.header import NoTimesError, with_names
from controller.tables.table import SAMPLE_CHARS, SAMPLE_ROWS, separator_of
from controller.tables.words import words
from sim.recordings.battery_detection import battery_warnings
from sim.recordings.cells import read_table, tables_in
from sim.recordings.files import Source, sources_in
from sim.recordings.formats.cer import is_cer, read_cer
from sim.recordings.formats.channels import LABELS_FILE, into_homes, is_channel, read_channel
from sim.recordings.formats.green_button import read_green_button
from sim.recordings.formats.nem12 import is_nem12, read_nem12
from sim.recordings.homes import assemble
from sim.recordings.limits import MAX_INTERVALS
from sim.recordings.options import ReadOptions
from sim.recordings.recording import Dataset, Recording
from sim.recordings.series import ReadContext, Series, grouped
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.tabular.keys import is_meter_name
from sim.recordings.tabular.pipeline import read_tables

BAD_HOMES_TOLERATED = 0.01
"""A large trial always has a few faulty meters. Beyond this share, the fault is the file's."""
RESIDENTIAL_CODE = "1"  # In CER's allocation table, 2 is a small business and 3 is other.


@dataclass
class Found:
    series: list[Series] = field(default_factory=list)
    channels: dict[PurePath, Series] = field(default_factory=dict)
    cer_files: list[tuple[Source, str]] = field(default_factory=list)


def read_dataset(paths: Sequence[Path], options: ReadOptions) -> Dataset:
    context = ReadContext(options, wanted_meters(options))
    sources = list({source.path: source for path in paths for source in sources_in(path)}.values())
    homes = _assemble_all(_meters(sources, context), context)
    if not context.formats:
        raise InputError(f"{_listed(paths)}: no meter data found. {' '.join(context.notes[:3])}".strip())
    if absent := [each for each in options.meters if each not in {home.meter_id for home in homes}]:
        raise InputError(f"{_listed(paths)}: no readings of meter {absent[0]!r}{_on_chosen_days(options)}.")
    if not homes:
        of_listed = f" of the meters in {options.meters_from}" if options.meters_from else ""
        raise InputError(f"{_listed(paths)}: no readings{of_listed}{_on_chosen_days(options)}.")
    formats, units, notes = (tuple(dict.fromkeys(each)) for each in (context.formats, context.units, context.notes))
    return Dataset(
        homes,
        " and ".join(formats),
        " and ".join(units),
        notes,
        warnings=tuple(battery_warnings(homes)),
        files=tuple(paths),
        options=options,
    )


def _meters(sources: Sequence[Source], context: ReadContext) -> Iterator[Callable[[], list[Series]]]:
    """One call for each meter, which gives its series."""
    found, stems = Found(), Counter(source.stem for source in sources)
    for source in sources:
        if source.path.name == LABELS_FILE:
            continue
        meter_id = source.stem if stems[source.stem] == 1 else f"{source.path.parent.name}/{source.stem}".lstrip("/")
        try:
            _read_source(source, meter_id, found, context)
        except NoTimesError as error:
            if source.is_named:
                raise
            context.notes.append(f"Passed over {error}")
    every_series = found.series + into_homes(found.channels, sources, context)
    yield from (partial(list, parts) for parts in grouped(every_series, key=lambda series: series.meter_id))
    if found.cer_files:
        yield from read_cer(found.cer_files, context)


def _read_source(source: Source, meter_id: str, found: Found, context: ReadContext) -> None:
    if not source.is_workbook:
        sample = next(source.blocks(SAMPLE_CHARS), "")
        if sample.lstrip().startswith("<"):
            found.series += read_green_button(source, context)
            return
        separator = separator_of(str(source.path), sample)
        if is_cer(sample, separator):
            found.cer_files.append((source, separator))
            return
    tables = tables_in(source)
    if tables and is_nem12(tables[0]):
        found.series += read_nem12(tables[0], context)
    elif tables and is_channel(tables[0]):
        found.channels[source.path] = read_channel(source, tables[0], context)
    else:
        found.series += read_tables(tables, meter_id, context)


def _assemble_all(meters: Iterable[Callable[[], list[Series]]], context: ReadContext) -> list[Recording]:
    homes, errors, empty, intervals = [], [], 0, 0
    for series_of_meter in meters:
        try:
            home = assemble(series_of_meter(), context)
        except InputError as error:
            errors.append(str(error))
            continue
        if home is None:
            empty += 1
            continue
        homes.append(home)
        intervals += len(home.load_kwh)
        if intervals > MAX_INTERVALS:
            raise InputError(f"over the limit of {MAX_INTERVALS:,} intervals in all. Choose fewer homes or days.")
    if len(errors) > BAD_HOMES_TOLERATED * (len(homes) + len(errors)):
        raise InputError(errors[0])
    context.notes += [f"Left out a home: {error}" for error in errors]
    if empty:
        context.notes.append(f"Homes left out for having no readings{_on_chosen_days(context.options)}: {empty:,}.")
    return homes


def _on_chosen_days(options: ReadOptions) -> str:
    return " between --from and --to" if options.start or options.end else ""


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(str(path) for path in paths[:3]) + (", ..." if len(paths) > 3 else "")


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
