"""A table taken apart into columns of numbers by time: one for each home, kind of row and measured quantity."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from controller.errors import InputError
from controller.tables.clock import SKIPPED, clock_of, in_file_order
from controller.tables.header import NoTimesError, has_time, under_header
from controller.tables.numbers import is_numeric, parse_numbers
from controller.tables.stamps import SLOTS_A_DAY, Stamps, parse_stamps, range_of, time_columns
from controller.tables.table import AmbiguousError, shown
from controller.tables.words import UNKNOWN, VOCABULARY, concepts, language_of, words
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.cells import PolarsTable
from sim.recordings.dataset import duration_text
from sim.recordings.layouts import PLAIN, UNIT_SCALES, Layout, layout_of, meaning_of
from sim.recordings.limits import MAX_LABELS, MAX_METERS
from sim.recordings.roles import DIRECTIONS, Role, choice_in, role_of
from sim.recordings.series import Job, Kind, Series, at_lines, grouped, joined
from sim.recordings.spreadsheet import meter_id_in

SECTION, ROW = "section ", "row "  # A file's own names are trimmed, so they cannot collide with these.
CLOCK, VALUE = "time of day", "values"
UNITS = frozenset(UNIT_SCALES)
QUANTITIES = DIRECTIONS | {"value", "energy", "power", "register", "total", "part"}
KEYS = frozenset({"point", "meter", "home", "id"})


@dataclass(frozen=True, kw_only=True)
class Column(Series):
    """A series that still has the file's own numbers, and the role that its words suggest."""

    says: frozenset[str]
    layout: Layout
    utc_offset_s: int | None
    """Of the home's clock, if it is known."""
    ends_s: Ints | None
    """When a register was read, where rows give a start and an end."""


def tables_under_headers(cells: PolarsTable) -> list[PolarsTable]:
    """Tables may stand side by side, each with its own times."""
    table = under_header(cells)
    starts = [
        0,
        *(
            index
            for index, name in enumerate(table.names)
            if re.fullmatch(rf"{re.escape(table.names[0])} \(\d+\)", name)
        ),
    ]
    if len(starts) == 1 or "time" not in concepts(table.names[0]) or table.names[starts[1] - 1] == table.names[0]:
        return [table]
    parts = (cells.names[first:last] for first, last in pairwise([*starts, None]))
    return [under_header(cells.renamed({name: name for name in part}).without_empty_rows()) for part in parts]


def columns_of(table: PolarsTable, default_meter_id: str, job: Job) -> tuple[list[Column], str, list[str], str]:
    """The columns of numbers, a line on what tells their rows apart, and the names of the columns that are left out."""
    layout, language = layout_of(table.names), language_of(table.names)
    chosen = {words(choice_in(option)[0]) for option in job.options.columns}
    table = _one_row_a_reading(table)
    ways = time_columns(table)
    table = _data_rows(table, ways[0].date[0])
    sample, timing = table.spread(), {name for way in ways for name in way.names}
    says = {name: meaning_of(name, layout.columns) for name in table.names if name not in {*timing, SECTION}}
    meter = _meter_column(table, says)
    says = {name: each for name, each in says.items() if name != meter and table.cells[name].null_count() < len(table)}
    numeric = [name for name in says if _holds_amounts(sample.texts(name), says[name])]
    numeric = [name for name in numeric if role_of(says[name]) is not Role.OTHER or words(name) in chosen]
    if not numeric:
        raise table.error(0, "no column holds electricity readings. A plain table has a header such as time,kwh.")
    if not meter and ways[0].names == ("time",) and not any(says[name] & (DIRECTIONS | UNITS) for name in numeric):
        layout = layout if layout.header else PLAIN
    if meter and job.wanted_meters is not None:
        table = table.where(_meter_ids(table, meter).is_in(job.wanted_meters).to_numpy())
    if not len(table):
        return [], "", [], layout.name
    usual_order = layout.date_order or (None if language == "english" else "dmy")
    stamps = parse_stamps(table, ways, job.options.date_order, usual_order)
    table, stamps = _without_day_totals(table, stamps)
    if len(times_s := np.unique(stamps.wall_s[:5000])) > 1 and np.diff(times_s).min() > 3 * HOUR_S:
        apart = duration_text(int(np.diff(times_s).min()))
        raise NoTimesError(f"{table.place(0)}: readings are {apart} apart. Hourly or finer ones are needed.")
    labels = _label_columns(table, meter, [name for name in says if name not in numeric], layout, stamps)
    if labels:  # What they say is not said of a number such as the site's.
        numeric = [name for name in numeric if says[name] & (QUANTITIES | UNITS)] or numeric
    table, cell_units = _without_cell_units(table, numeric)
    values = parse_numbers(table, numeric, job.options.decimal)
    if SECTION in table.names and _repeats(table, [meter, *labels], stamps):
        table, labels = _with_named_sections(table, values), [*labels, SECTION]

    options = job.options
    timezone = options.home_clock(layout.timezone or VOCABULARY["clocks"].get(language, "UTC"))
    stamp_zone = layout.stamp_zone or options.timezone or layout.timezone or timezone
    at_end = (options.stamps or stamps.edge or layout.stamps or _edge_by_days(table, stamps, timezone)) == "end"
    early_s, late_s = stamps.unix_times(ZoneInfo(stamp_zone), at_end)
    utc_offset_s = _utc_offset_s(stamps, int(late_s.max()), timezone, is_utc=layout is PLAIN or stamp_zone != timezone)
    columns, titles = [], {name: list(_titles(table, name)) for name in numeric}
    for meter_id, label, rows in _row_groups(table, meter, labels):
        label_says = frozenset().union(*(meaning_of(cell, layout.labels) for cell in label))
        if role_of(label_says) is Role.OTHER and chosen.isdisjoint(map(words, [*label, " ".join(label)])):
            continue
        label = [cell for cell in label if concepts(cell) - UNITS or not concepts(cell)]
        rows = _existing(table, rows, early_s, values, stamp_zone)
        times_s, place = in_file_order(early_s[rows], late_s[rows]), at_lines(table.source, table.lines[rows])
        for name, readings in zip(numeric, values[:, rows], strict=True):
            own = (
                says[name] - {"consumption"} if label_says & DIRECTIONS else says[name]
            )  # Any flow may be called usage.
            each_says = _together(cell_units.get(name, frozenset()), own, label_says, *titles[name])
            is_load = role_of(each_says) is Role.CONSUMPTION
            columns.append(
                Column(
                    meter_id or default_meter_id,
                    "/".join(filter(None, [" ".join(label), name if len(numeric) > 1 or not any(label) else ""])),
                    role_of(each_says),
                    Kind.ENERGY,
                    timezone,
                    times_s,
                    np.where(readings == 0, np.nan, readings) if layout.zero_is_gap and is_load else readings,
                    place,
                    stamps_at_end=at_end,
                    logged_on_change=layout.on_change,
                    says=each_says,
                    layout=layout,
                    utc_offset_s=utc_offset_s,
                    ends_s=None
                    if stamps.length_s is None
                    else times_s + (np.nan_to_num(stamps.length_s[rows]).astype(np.int64) + 59) // 60 * 60,
                )
            )
    keys = [f"{' and '.join(map(shown, ways[0].names))} as each interval's {'end' if at_end else 'start'}"]
    keys += [f"{shown(meter)} as the home"] if meter else []
    keys += [f"{shown(name.strip())} as the kind of row" for name in labels]
    used = {*ways[0].names, meter, *labels, *numeric, SECTION}
    unused = [name for name in table.names if name not in used and table.cells[name].null_count() < len(table)]
    unused += [
        cell for name in labels for cell in table.cells[name].unique().sort() if role_of(concepts(cell)) is Role.OTHER
    ]
    return columns, ", ".join(keys), unused, layout.name


def _one_row_a_reading(table: PolarsTable) -> PolarsTable:
    """From a row a day, with a column for each interval: named by its time or range, or numbered."""
    bare = {
        name: re.sub(r"(?i)^(h|hh|he|hour|hora|kwh|period|interval)[ _]?(?=\d)|\s*\(\d\)$|\W*k?wh\W*$", "", name)
        for name in table.names
    }
    clocks = {name: text for name, text in bare.items() if text.isdecimal() or clock_of(range_of(text, True)[0])}
    others = [name for name in table.names if name not in clocks]
    if not any(23 / 24 <= len(clocks) / count <= 26 / 24 for count in SLOTS_A_DAY) or {CLOCK, VALUE} & {*others}:
        return table
    if any(
        table.spread().matches(name, r"[1-9]\d?:\d\d|:[1-9]|^\d{9}$").sum() > 1 and words(name) == "time"
        for name in others
    ):
        return table
    unit = "".join({f" ({unit})" for name in clocks for unit in concepts(name) & UNITS})
    cells = table.cells.with_row_index(ROW).unpivot(
        list(clocks), index=[ROW, *others], variable_name=CLOCK, value_name=VALUE + unit
    )
    cells = cells.sort(ROW, maintain_order=True).with_columns(pl.col(CLOCK).replace_strict(clocks))
    return replace(table, cells=cells.drop(ROW), lines=table.lines[cells[ROW].to_numpy()])


def _data_rows(table: PolarsTable, time: str) -> PolarsTable:
    """Where text comes between them, each row gets the text above its section."""
    is_data = has_time(table, time)
    if np.count_nonzero(np.diff(is_data, prepend=False) & is_data) > 1:
        section = np.cumsum(np.diff(is_data, prepend=True) & ~is_data)
        banners = [f"{number}" for number in range(section[-1] + 1)]
        for number, cells in zip(section[~is_data], table.where(~is_data).cells.iter_rows(), strict=True):
            banners[number] += "\t" + "\t".join(filter(None, cells))
        table = replace(table, cells=table.cells.with_columns(pl.Series(SECTION, banners).gather(section)))
    return table.where(is_data)


def _with_named_sections(table: PolarsTable, values: Floats) -> PolarsTable:
    """Sections over the same times are told apart by their titles or, failing that, by their signs."""
    names = {}
    for _, (banner,), rows in _row_groups(table, None, [SECTION]):
        titles = [
            cell
            for cell in banner.split("\t")
            if _names_a_flow(cell) and concepts(cell) & DIRECTIONS != {"consumption"}
        ]
        has_positive, has_negative = (values[:, rows] > 0).any(), (values[:, rows] < 0).any()
        names[banner] = " ".join(titles) or (("net" if has_negative else "") if has_positive else "export")
    return replace(table, cells=table.cells.with_columns(pl.col(SECTION).replace_strict(names)))


def _without_day_totals(table: PolarsTable, stamps: Stamps) -> tuple[PolarsTable, Stamps]:
    if stamps.length_s is None or (stamps.length_s <= HOUR_S).mean() < 0.5:
        return table, stamps
    keep = ~(stamps.length_s >= DAY_S - HOUR_S)
    return table.where(keep), replace(
        stamps, wall_s=stamps.wall_s[keep], offset_s=stamps.offset_s[keep], length_s=stamps.length_s[keep]
    )


def _holds_amounts(cells: list[str | None], says: frozenset[str]) -> bool:
    if (
        says & {"label", "direction", "unit", "id", "point"}
        and not says & UNITS
        and not any("." in (cell or "") or "," in (cell or "") for cell in cells)
    ):
        return False
    filled = [re.sub(r"(?i)(?<=[\d\s])[km]?wh?$", "", cell).strip() for cell in cells[:: len(cells) // 20 + 1] if cell]
    return is_numeric(filled)


def is_meter_name(name: str | None) -> bool:
    says = concepts(name) - {"filler"}
    return words(name) == "id" or (says <= KEYS and bool(says - {"id"}) and not re.search(r"\d", name or ""))


def _meter_column(table: PolarsTable, says: dict[str, frozenset[str]]) -> str | None:
    """An `id` may only count the rows, and a wide table may have a home called `home`."""
    for name in sorted(filter(is_meter_name, says), key=lambda name: ("point" not in says[name], says[name] == {"id"})):
        cells = table.cells[name]
        is_key = cells.null_count() < len(cells) and (words(name) != "id" or cells.n_unique() < len(cells))
        if is_key and not cells.head(200).str.contains(r"^-?\d+[.,]\d*[1-9]\d*$").any():
            return name
    return None


def _meter_ids(table: PolarsTable, name: str) -> pl.Series:
    """A file of one meter may name it only once."""
    cells = table.cells[name]
    spellings = cells.drop_nulls().unique()
    if len(spellings) > MAX_METERS:
        raise InputError(f"{table.source}: {shown(name)} names over {MAX_METERS:,} meters, which is the limit.")
    if cells.null_count() and len(spellings) > 1:
        raise table.error(cells.is_null().arg_true()[0], f"{shown(name)} is empty.")
    mended = {each: meter_id_in(each) for each in spellings if meter_id_in(each) != each}
    cells = cells.fill_null(spellings[0])
    return cells.replace(mended) if mended else cells


def _label_columns(
    table: PolarsTable, meter: str | None, texts: list[str], layout: Layout, stamps: Stamps
) -> list[str]:
    """The columns that say what a row holds: by their words, or because rows of one time differ in them."""
    labels, silent = [], []
    for name in texts:
        says, spellings = meaning_of(name, layout.columns), table.cells[name].drop_nulls().unique()
        if len(spellings) > MAX_LABELS or (concepts(name) & {"status", "other"} and not says & {"unit", "direction"}):
            continue
        meanings = [meaning_of(each, layout.labels) for each in spellings]
        is_key = says & {"label", "direction", "unit"}
        if any(each & {*DIRECTIONS, *UNITS, "other"} and (is_key or UNKNOWN not in each) for each in meanings):
            labels.append(name)
        elif len(spellings) > 1 or layout.on_change:
            (labels if "direction" in says or layout.on_change else silent).append(name)
    while silent and (repeats := _repeats(table, [meter, *labels], stamps)):
        left = {name: _repeats(table, [meter, *labels, name], stamps) for name in silent}
        if left[best := min(left, key=left.__getitem__)] == repeats:
            break
        labels.append(silent.pop(silent.index(best)))
    return labels


def _repeats(table: PolarsTable, keys: Sequence[str | None], stamps: Stamps) -> int:
    """How many rows repeat a time under the same keys, beyond what clock changes explain."""
    count = len(table) - table.cells.select(*filter(None, keys), pl.Series(ROW, stamps.wall_s)).n_unique()
    return count if count > len(table) / 20 else 0


def _row_groups(table: PolarsTable, meter: str | None, labels: list[str]) -> Iterator[tuple[str, list[str], Ints]]:
    """The rows of each home and label."""
    ids = _meter_ids(table, meter) if meter else pl.repeat("", len(table), eager=True)
    keys = pl.DataFrame([ids.alias(""), *(table.cells[name].fill_null("") for name in labels)])
    groups = keys.with_row_index(ROW).group_by(keys.columns, maintain_order=True).all()
    for (meter_id, *label), rows in zip(groups.drop(ROW).iter_rows(), groups[ROW], strict=True):
        yield meter_id, label, rows.to_numpy().astype(np.int64)


def _without_cell_units(table: PolarsTable, names: Sequence[str]) -> tuple[PolarsTable, dict[str, frozenset[str]]]:
    """Take the unit off cells such as `0.4 kWh`, where a column's first cell has one."""
    firsts = {name: str(table.cells[name].first(ignore_nulls=True)).lstrip("+-0123456789., \xa0") for name in names}
    suffixes = {name: suffix for name, suffix in firsts.items() if suffix.isalpha() and concepts(suffix) & UNITS}
    bare = (pl.col(name).str.replace(rf"([\d.,])\s*{suffix}$", "$1") for name, suffix in suffixes.items())
    return replace(table, cells=table.cells.with_columns(bare)), {
        name: concepts(each) for name, each in suffixes.items()
    }


def _titles(table: PolarsTable, name: str) -> Iterator[frozenset[str]]:
    """What the cells above a column say of its unit and its flow, and then what all titles say."""
    every = [cell for cells in (*table.titles.values(), [table.sheet]) for cell in cells if cell][:100]
    for cells in (table.titles.get(name, ()), every):
        units = {unit for cell in cells for unit in concepts(cell) & UNITS}
        flows = {concepts(cell) & DIRECTIONS for cell in cells if _names_a_flow(cell)}
        yield frozenset(units if len(units) == 1 else ()).union(*flows if len(flows) == 1 else ())


def _names_a_flow(title: str) -> bool:
    """As `Feed-in (kWh)` does, and `Data export` or `Solar Street` do not."""
    return bool(concepts(title) & DIRECTIONS) and concepts(title) <= {
        *DIRECTIONS,
        *UNITS,
        "value",
        "energy",
        "power",
        "total",
        "register",
        "part",
    }


def _together(*sources: frozenset[str]) -> frozenset[str]:
    """The first source that names a unit gives the unit, and likewise for the flow."""
    says: frozenset[str] = frozenset()
    for source in sources:
        says |= source.difference(*(group for group in (UNITS, DIRECTIONS) if says & group))
    return says


def _edge_by_days(table: PolarsTable, stamps: Stamps, timezone: str) -> str:
    """Days that run from 00:15 to 24:00 are stamped at the end."""
    times_s = np.unique(stamps.wall_s)
    step_s = int(np.median(np.diff(times_s))) if len(times_s) > 1 else 0
    if not 300 <= step_s <= HOUR_S or times_s[-1] - times_s[0] < DAY_S / 2:
        return "start"
    offsets_s = stamps.offset_s[[stamps.wall_s.argmin(), stamps.wall_s.argmax()]]
    is_utc = (offsets_s == 0).all() or str(stamps.zone) == "UTC"
    first_s, last_s = (
        (each + (_utc_offset_s(stamps, each, timezone, True) or 0) * is_utc) % DAY_S
        for each in times_s[[0, -1]].tolist()
    )
    if first_s == 0 or last_s == DAY_S - step_s:
        return "start"
    if first_s == step_s and last_s == 0 and offsets_s[0] != step_s:
        return "end"
    ends_days_elsewhere = is_utc and step_s < HOUR_S and first_s % HOUR_S == step_s and last_s % HOUR_S == 0
    if first_s == step_s or ends_days_elsewhere:
        clock = "{:02}:{:02}".format
        raise AmbiguousError(
            f"{table.source}: do the stamps mark the start or the end of each interval?",
            {
                f"--stamps {edge}": f"the first begins at {clock(*divmod(at_s % DAY_S // 60, 60))}"
                for edge, at_s in (("start", first_s), ("end", first_s - step_s))
            },
        )
    return "start"


def _utc_offset_s(stamps: Stamps, time_s: int, timezone: str, is_utc: bool) -> int | None:
    if timezone != "UTC":
        return int(
            (datetime.fromtimestamp(max(time_s, 0), ZoneInfo(timezone)).utcoffset() or timedelta()).total_seconds()
        )
    if np.isnan(stamps.offset_s[0]):
        return None if is_utc or stamps.zone else 0
    return int(stamps.offset_s[0]) or None


def _existing(table: PolarsTable, rows: Ints, times_s: Ints, values: Floats, timezone: str) -> Ints:
    """Exports pad the hour that the clocks skip with blanks or zeros. A real reading there means another clock."""
    is_skipped = times_s[rows] == SKIPPED
    for row in rows[is_skipped]:
        if np.nan_to_num(values[:, row]).any():
            raise table.error(
                row,
                f"the clocks in {timezone} skipped this time. Name the stamps' zone, such as UTC or Etc/GMT-1, with --timezone.",
            )
    return np.compress(~is_skipped, rows)


def joined_by_turns(columns: Sequence[Column]) -> list[Column]:
    """Rows that say the same of one flow and never share a time are one column, as are day and night tariffs."""
    found = []
    for alike in grouped(
        columns,
        key=lambda each: (each.meter_id, each.says - {"part", "time", "day"} if each.says & DIRECTIONS else each.name),
    ):
        times_s = np.concatenate([each.times_s for each in alike])
        if len(alike) > 1 and not alike[0].logged_on_change and len(np.unique(times_s)) > 0.98 * len(times_s):
            alike = [replace(joined(alike), name=" + ".join(dict.fromkeys(each.name for each in alike)), ends_s=None)]
        found += alike
    return found
