"""The one pipeline for tables: a layout and its cells in, series out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from controller.errors import InputError
from models.arrays import Floats, Ints
from sim.recordings.formats.flows import flows_of
from sim.recordings.formats.general import general_layout
from sim.recordings.formats.header import TOP_ROWS, check_overflow, data_rows, under_header, with_units
from sim.recordings.formats.known import KNOWN_LAYOUTS
from sim.recordings.formats.layout import Flow, Layout, column
from sim.recordings.formats.reshape import MIN_CLOCK_COLUMNS, clock_columns, one_row_a_reading
from sim.recordings.formats.units import Unscaled, in_kwh_or_kw
from sim.recordings.formats.vocabulary import unit_in
from sim.recordings.limits import MAX_METERS
from sim.recordings.numbers import parse_number_columns, shown
from sim.recordings.options import ReadOptions
from sim.recordings.series import Job, Kind, Role, Series, at_lines
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.stamps import parse_stamps
from sim.recordings.table import Table
from sim.recordings.wall_clock import SKIPPED, instants_of

METER_COLUMN, ROW_COLUMN = " meter", " row"  # A file's own names are trimmed, so they cannot collide with these.


def read_tabular(table: Table, default_meter_id: str, job: Job) -> list[Series]:
    table, layout = _recognise(table)
    layout = _overridden(layout, job.options)
    job.formats.append(layout.name)
    if layout.stamps_at_end:
        job.notes.append("Stamps mark the end of each interval.")
    time = [_needed(table, pattern) for pattern in layout.time]
    table = data_rows(table, time[0])
    check_overflow(table)
    table = _with_meter_ids(table, layout, default_meter_id, job)
    if not len(table):
        return []
    flows = flows_of(table, layout, [*time, column(table, layout.meter), METER_COLUMN], job)
    return in_kwh_or_kw(list(_series(table, layout, time, flows, job)), layout, job) if flows else []


def _overridden(layout: Layout, options: ReadOptions) -> Layout:
    return replace(
        layout,
        timezone=options.timezone or layout.timezone,
        stamps_at_end=options.stamps == "end" if options.stamps else layout.stamps_at_end,
        cumulative=layout.cumulative if options.cumulative is None else options.cumulative,
    )


def _recognise(table: Table) -> tuple[Table, Layout]:
    top = table.cells.head(TOP_ROWS).rows()
    for row, cells in enumerate(top):
        header = [cell for cell in cells if cell and not cell[0].isdigit()]
        for layout in (layout for layout in KNOWN_LAYOUTS if layout.fits(header)):
            named = with_units(table.with_header(row))
            return layout.prepare(named) if layout.prepare else named, layout
    named = under_header(table)
    if len(clock_columns(named)) >= MIN_CLOCK_COLUMNS:
        named = one_row_a_reading(named)
    return named, general_layout(named)


def _needed(table: Table, pattern: str) -> str:
    if name := column(table, pattern):
        return name
    raise InputError(f"{table.source}: the column {pattern!r} is missing.")


def _with_meter_ids(table: Table, layout: Layout, default_meter_id: str, job: Job) -> Table:
    """Add each row's home, and keep the homes that are wanted."""
    name = column(table, layout.meter)
    if name is None or table.cells[name].null_count() == len(table):
        meter_ids = pl.repeat(default_meter_id, len(table), eager=True)
    elif table.cells[name].null_count():
        raise table.error(table.cells[name].is_null().arg_true()[0], f"{shown(name)} is empty.")
    else:
        spellings = table.cells[name].unique()
        if len(spellings) > MAX_METERS:
            raise InputError(f"{table.source}: {shown(name)} names over {MAX_METERS:,} meters, which is the limit.")
        mended = {each: meter_id_in(each) for each in spellings if meter_id_in(each) != each}
        meter_ids = table.cells[name].replace(mended) if mended else table.cells[name]
    table = replace(table, cells=table.cells.with_columns(meter_ids.alias(METER_COLUMN)))
    if job.wanted_meters is None or layout.homes_in_columns:
        return table
    return table.where(meter_ids.is_in(job.wanted_meters).to_numpy())


def _series(table: Table, layout: Layout, time: Sequence[str], flows: dict[str, Flow], job: Job) -> Iterator[Unscaled]:
    label, unit_column = column(table, layout.label), column(table, layout.unit_column)
    if label:
        table = table.where(table.cells[label].is_in(flows).to_numpy())
    value_columns = [_needed(table, layout.value or "")] if label else list(flows)
    table, cell_units = _without_cell_units(table, value_columns)
    values = parse_number_columns(table, value_columns, job.options.decimal)
    stamps = parse_stamps(table, time, job.options.date_order, layout.date_order)
    instants = instants_of(stamps, layout.stamp_zone or layout.timezone, layout.stamps_at_end)

    for meter_id, row_label, rows in _row_groups(table, label):
        rows = _existing(table, rows, instants.early_s, values, layout.timezone)
        if not len(rows):
            continue
        times_s, place = instants.of_series(rows), at_lines(table.source, table.lines[rows])
        row_unit = _unit_of_rows(table, rows, unit_column) if unit_column else None
        for value_column, readings in zip(value_columns, values[:, rows], strict=True):
            heading = row_label or value_column
            flow = flows[heading]
            if layout.zero_is_gap and flow.role is Role.IMPORT:
                readings[readings == 0] = np.nan
            series = Series(
                meter_id=meter_id_in(heading) if layout.homes_in_columns else meter_id,
                name="load" if layout.homes_in_columns else flow.name or heading,
                role=flow.role,
                kind=Kind.ENERGY,
                timezone=layout.timezone,
                times_s=times_s,
                values=readings,
                place=place,
                stamps_at_end=layout.stamps_at_end,
                logged_on_change=layout.logged_on_change,
            )
            unit = row_unit or cell_units.get(value_column) or unit_in(row_label) or unit_in(value_column) or flow.unit
            yield Unscaled(series, heading, unit)


def _row_groups(table: Table, label: str | None) -> Iterator[tuple[str, str | None, Ints]]:
    """The rows of each home and label."""
    keys = [METER_COLUMN, label] if label else [METER_COLUMN]
    groups = table.cells.select(keys).with_row_index(ROW_COLUMN).group_by(keys, maintain_order=True).all()
    for key, rows in zip(groups.select(keys).iter_rows(), groups[ROW_COLUMN], strict=True):
        yield key[0], key[1] if label else None, rows.to_numpy().astype(np.int64)


def _existing(table: Table, rows: Ints, times_s: Ints, values: Floats, timezone: str) -> Ints:
    """Exports pad the hour that the clocks skip with blanks or zeros. A real reading there means another clock."""
    is_skipped = times_s[rows] == SKIPPED
    for row in rows[is_skipped]:
        if np.nan_to_num(values[:, row]).any():
            raise table.error(
                row, f"the clocks in {timezone} skipped this time. Name the stamps' zone, such as UTC, with --timezone."
            )
    return np.compress(~is_skipped, rows)


def _without_cell_units(table: Table, columns: Sequence[str]) -> tuple[Table, dict[str, str | None]]:
    """Take the unit off cells such as `0.4 kWh`, where a column's first cell has one."""
    firsts = {name: table.cells[name].drop_nulls().first() for name in columns}
    suffixes = {name: str(first).lstrip("+-0123456789., \xa0") for name, first in firsts.items()}
    suffixes = {name: suffix for name, suffix in suffixes.items() if suffix.isalpha() and unit_in(suffix)}
    cells = table.cells.with_columns(
        table.cells[name].str.strip_suffix(suffix).str.strip_chars() for name, suffix in suffixes.items()
    )
    return replace(table, cells=cells), {name: unit_in(suffix) for name, suffix in suffixes.items()}


def _unit_of_rows(table: Table, rows: Ints, unit_column: str) -> str | None:
    cells = table.cells[unit_column].gather(rows)
    units = {spelling: unit_in(spelling) for spelling in cells.drop_nulls().unique(maintain_order=True)}
    first = next(iter(units.values()), None)
    for spelling, unit in units.items():
        if unit is None or unit != first:
            cause = "differs from the unit above" if unit else "is not one of the units kWh, Wh, kW and W"
            raise table.error(rows[cells.eq(spelling).arg_true()[0]], f"{shown(spelling)} {cause}.")
    return first
