"""A table taken apart into columns of numbers by time: one for each home, kind of row and measured quantity."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from controller.tables.clock import SKIPPED, in_file_order
from controller.tables.header import NoTimesError
from controller.tables.numbers import is_numeric, parse_numbers
from controller.tables.stamps import Stamps, TimeColumns, parse_stamps, time_columns
from controller.tables.table import AmbiguousError, shown
from controller.tables.words import VOCABULARY, concepts, language_of, words
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.cells import PolarsTable
from sim.recordings.options import ReadOptions
from sim.recordings.recording import duration_text
from sim.recordings.series import (
    DIRECTIONS,
    QUANTITIES,
    UNITS,
    QuantityKind,
    ReadContext,
    Role,
    Series,
    at_lines,
    choice_in,
    role_of,
)
from sim.recordings.tabular.keys import (
    label_columns,
    meter_column,
    names_a_flow,
    row_groups,
    with_meter_ids,
    with_named_sections,
)
from sim.recordings.tabular.layouts import PLAIN, Layout, layout_of, meaning_of
from sim.recordings.tabular.shapes import SECTION, data_rows


@dataclass(frozen=True)
class RowTimes:
    """When each row's interval was: on which clock its stamp is, and which end of the interval it marks."""

    wall_s: Ints
    early_s: Ints
    late_s: Ints
    """The two Unix times that each stamp may mean. They differ only in a repeated hour."""
    at_end: bool
    to_end_s: Ints
    """From each stamp to its interval's end, where the stamps are said to be starts, and zero otherwise."""
    stamp_zone: str
    timezone: str
    """The home's."""
    utc_offset_s: int | None
    """Of the home's clock, if that is known."""


def timing_of(
    table: PolarsTable, ways: list[TimeColumns], layout: Layout, options: ReadOptions
) -> tuple[PolarsTable, RowTimes]:
    """The table loses the rows that add up a day."""
    language = language_of(table.names)
    stamps = parse_stamps(
        table, ways, options.date_order, layout.date_order or (None if language == "english" else "dmy")
    )
    if stamps.length_s is not None and (stamps.length_s <= HOUR_S).mean() >= 0.5:
        rows = np.flatnonzero(~(stamps.length_s >= DAY_S - HOUR_S))
        table, stamps = table.take(rows), stamps.take(rows)
    spacings_s = np.diff(np.unique(stamps.wall_s[:100_000])).astype(np.int64)
    if len(spacings_s) and spacings_s.min() > 3 * HOUR_S:
        apart = duration_text(int(spacings_s.min()))
        raise NoTimesError(f"{table.place(0)}: readings are {apart} apart. Hourly or finer ones are needed.")
    step_s = int(np.median(spacings_s)) if len(spacings_s) else 0

    named_zone = stamps.zone.key if isinstance(stamps.zone, ZoneInfo) else None
    timezone = options.home_clock(named_zone or layout.timezone or VOCABULARY["clocks"].get(language, "UTC"))
    stamp_zone = layout.stamp_zone or options.timezone or layout.timezone or timezone
    edge = options.stamps or stamps.edge or layout.stamps or _edge_by_days(table.source, stamps, step_s, timezone)
    lengths_s = np.full(len(table), step_s) if stamps.length_s is None else np.nan_to_num(stamps.length_s, nan=step_s)
    lengths_s = (lengths_s - 1) % HOUR_S // 60 * 60 + 60  # Without a clock change, and with 14:59 as 15:00.
    if timezone != "UTC":
        utc_offset_s: int | None = _utc_offset_s(int(stamps.wall_s[0]), timezone)
    elif np.isnan(stamps.offset_s[0]):
        utc_offset_s = None if stamps.zone or layout.timezone or layout.stamp_zone else 0
    else:
        utc_offset_s = int(stamps.offset_s[0]) or None
    return table, RowTimes(
        stamps.wall_s,
        *stamps.unix_times(ZoneInfo(stamp_zone), edge == "end"),
        at_end=edge == "end",
        to_end_s=lengths_s.astype(np.int64) * (stamps.edge == edge == "start"),
        stamp_zone=stamp_zone,
        timezone=timezone,
        utc_offset_s=utc_offset_s,
    )


def _edge_by_days(source: str, stamps: Stamps, step_s: int, timezone: str) -> str:
    """Days that run from 00:15 to 24:00 are stamped at the end."""
    rows = [stamps.wall_s.argmin(), stamps.wall_s.argmax()]
    if not 300 <= step_s <= HOUR_S or np.ptp(stamps.wall_s) < DAY_S / 2:
        return "start"
    is_utc = (stamps.offset_s[rows] == 0).all() or str(stamps.zone) == "UTC"
    first_s, last_s = ((at_s + is_utc * _utc_offset_s(at_s, timezone)) % DAY_S for at_s in stamps.wall_s[rows].tolist())
    if first_s == 0 or last_s == DAY_S - step_s:
        return "start"
    if first_s == step_s and last_s == 0 and stamps.offset_s[rows[0]] != step_s:  # Or else they are days of UTC.
        return "end"
    if first_s == step_s or (is_utc and first_s % HOUR_S == step_s and last_s % HOUR_S == 0):
        starts = {"start": first_s, "end": first_s - step_s}
        raise AmbiguousError(
            f"{source}: do the stamps mark the start or the end of each interval?",
            {f"--stamps {edge}": f"the first begins at {timedelta(seconds=at_s)}" for edge, at_s in starts.items()},
        )
    return "start"


def _utc_offset_s(time_s: int, timezone: str) -> int:
    return int((datetime.fromtimestamp(time_s, ZoneInfo(timezone)).utcoffset() or timedelta()).total_seconds())


@dataclass(frozen=True, kw_only=True)
class Column(Series):
    """A series that still has the file's own numbers, and the role that its words suggest."""

    says: frozenset[str]
    """The concepts in its name, its rows' label and the titles."""
    layout: Layout
    utc_offset_s: int | None
    read_at_s: Ints
    """When each value was read, if the column is a register."""


@dataclass(frozen=True)
class TableParts:
    columns: list[Column]
    keys: str
    """Which columns gave each row's time, home and kind, for the user."""
    left_out: list[str]


def parts_of(table: PolarsTable, default_meter_id: str, context: ReadContext) -> TableParts:
    layout, ways = layout_of(table.names), time_columns(table)
    table, chosen = data_rows(table, ways[0]), {words(choice_in(option)[0]) for option in context.options.columns}
    filled = [name for name in table.names if table.cells[name].null_count() < len(table) and name != SECTION]
    others = [name for name in filled if not any(name in way.names for way in ways)]
    meter, sample = meter_column(table, others), table.spread(10)
    if layout is PLAIN:
        layout = _plain_or_not(ways[0].names)
    says = {name: meaning_of(name, layout.columns) for name in others if name != meter}
    numeric = [name for name in says if _holds_amounts(sample.texts(name), says[name])]
    amounts = [name for name in numeric if role_of(says[name]) is not Role.OTHER or words(name) in chosen]
    if not amounts:
        raise table.error(0, "no column holds electricity readings. A plain table has a header such as time,kwh.")
    if not (meter or layout.header or any(says[name] & (UNITS | {"import", "export"}) for name in amounts)):
        layout = _plain_or_not(ways[0].names)  # The wide form.
    if meter:
        table = with_meter_ids(table, meter)
        table = (
            table.where(table.cells[meter].is_in(context.wanted_meters).to_numpy()) if context.wanted_meters else table
        )
    if not len(table):
        context.formats.append(layout.name)
        return TableParts([], "", [])

    table, timing = timing_of(table, ways, layout, context.options)
    labels = label_columns(table, meter, [name for name in says if name not in numeric], layout, timing.wall_s)
    if labels:  # Row labels apply to measured columns, not to other numbers such as a site's id.
        amounts = [name for name in amounts if says[name] & (QUANTITIES | UNITS)] or amounts
    table, cell_units = _without_cell_units(table, amounts)
    values = parse_numbers(table, amounts, context.options.decimal)
    table = with_named_sections(table, values) if SECTION in labels else table
    columns, titles = [], {name: list(_titles(table, name)) for name in amounts}
    left_out = [name for name in filled if name not in {*ways[0].names, meter, *labels, *amounts}]
    for meter_id, cells, rows in row_groups(table, meter, labels):
        label_says = frozenset().union(*(meaning_of(cell, layout.labels) for cell in cells))
        label = " ".join(cell for cell in cells if cell and not (concepts(cell) and concepts(cell) <= UNITS))
        if role_of(label_says) is Role.OTHER and words(label) not in chosen:
            left_out.append(label)
            continue
        rows = _existing(table, rows, timing, values)
        times_s, place = (
            in_file_order(timing.early_s[rows], timing.late_s[rows]),
            at_lines(table.source, table.lines[rows]),
        )
        for name, readings in zip(amounts, values[:, rows], strict=True):
            own = (
                says[name] - {"consumption"} if label_says & DIRECTIONS else says[name]
            )  # Any flow may be called usage.
            column_says = _together(cell_units.get(name, frozenset()), own, label_says, *titles[name])
            if layout.zero_is_gap and "consumption" in column_says:
                readings[readings == 0] = np.nan
            heading = f"{label}/{name}" if label and len(amounts) > 1 else label or name.strip()
            column = Column(
                *(meter_id or default_meter_id, heading, role_of(column_says), QuantityKind.ENERGY, timing.timezone),
                *(times_s, readings, place),
                stamps_at_end=timing.at_end,
                logged_on_change=layout.on_change,
                says=column_says,
                layout=layout,
                utc_offset_s=timing.utc_offset_s,
                read_at_s=times_s + timing.to_end_s[rows] if timing.to_end_s[0] and "start" not in own else times_s,
            )
            columns += _in_each_role(column)
    context.formats.append(layout.name)
    keys = {
        " and ".join(
            shown(name.strip()) for name in ways[0].names
        ): f"each interval's {'end' if timing.at_end else 'start'}"
    }
    keys |= {
        shown(name.strip()): "the home" if name == meter else "the kind of row" for name in (meter, *labels) if name
    }
    return TableParts(columns, ", ".join(f"{names} as {key}" for names, key in keys.items()), left_out)


def _plain_or_not(time: tuple[str, ...]) -> Layout:
    """Only a table that spells `time` as the plain forms do is taken at its word that stamps are starts."""
    if time == ("time",):
        return PLAIN
    return replace(PLAIN, stamps=None) if words(" ".join(time)) == "time" else Layout()


def _in_each_role(column: Column) -> list[Column]:
    """A flow from the grid to the battery, or back, counts for both."""
    for roles in ((Role.IMPORT, Role.CHARGE), (Role.EXPORT, Role.DISCHARGE)):
        if column.says >= {"part", *(role.value for role in roles)}:
            return [replace(column, role=role) for role in roles]
    return [column]


def _holds_amounts(cells: list[str | None], says: frozenset[str]) -> bool:
    """As opposed to text or codes."""
    filled = [re.sub(r"(?i)(?<=[\d\s])[km]?wh?$", "", cell).strip() for cell in cells if cell]
    is_code = (
        says & {"label", "direction", "unit", "id", "point"} and not says & UNITS and all(map(str.isdecimal, filled))
    )
    return not is_code and is_numeric(filled)


def _without_cell_units(table: PolarsTable, names: Sequence[str]) -> tuple[PolarsTable, dict[str, frozenset[str]]]:
    """Take the unit off cells such as `0.4 kWh`, where a column's first cell has one."""
    firsts = {name: str(table.cells[name].first(ignore_nulls=True)).lstrip("+-0123456789., \xa0") for name in names}
    units = {name: suffix for name, suffix in firsts.items() if suffix.isalpha() and concepts(suffix) & UNITS}
    bare = (pl.col(name).str.replace(rf"([\d.,])\s*{unit}$", "$1") for name, unit in units.items())
    return replace(table, cells=table.cells.with_columns(bare)), {name: concepts(unit) for name, unit in units.items()}


def _titles(table: PolarsTable, name: str) -> Iterator[frozenset[str]]:
    """What the cells above a column say of its unit and its flow, and then what all titles say, if they agree."""
    for cells in (table.titles.get(name, ()), table.titles.get("", ())):
        units = {unit for cell in cells for unit in concepts(cell) & UNITS}
        flows = {concepts(cell) & DIRECTIONS for cell in cells if names_a_flow(cell)}
        yield frozenset(units if len(units) == 1 else ()).union(*flows if len(flows) == 1 else ())


def _together(*sources: frozenset[str]) -> frozenset[str]:
    """The first source that names a unit gives the unit, and likewise for the flow."""
    says: frozenset[str] = frozenset()
    for source in sources:
        says |= source.difference(*(group for group in (UNITS, DIRECTIONS) if says & group))
    return says


def _existing(table: PolarsTable, rows: Ints, timing: RowTimes, values: Floats) -> Ints:
    """Exports pad the hour that the clocks skip with blanks or zeros. A real reading there means another clock."""
    is_skipped = timing.early_s[rows] == SKIPPED
    for row in rows[is_skipped]:
        if np.nan_to_num(values[:, row]).any():
            cause = f"the clocks in {timing.stamp_zone} skipped this time"
            raise table.error(row, f"{cause}. Name the stamps' zone, such as UTC or Etc/GMT-1, with --timezone.")
    return np.compress(~is_skipped, rows)
