"""From a file's cells to its homes' series: tables, their columns by home, and a reading of those."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from controller.errors import InputError
from controller.tables.header import NoTimesError
from controller.tables.table import AmbiguousError, listed
from controller.tables.words import UNKNOWN, concepts
from sim.recordings.cells import PolarsTable
from sim.recordings.series import DIRECTIONS, QUANTITIES, UNITS, ReadContext, Role, Series, grouped, joined
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.tabular.columns import Column, TableParts, parts_of
from sim.recordings.tabular.evidence import HOME_KW, SUSPECT_RISES, Daylight, Trend, mean, same, take_turns
from sim.recordings.tabular.quantities import INFLOWS, OUTFLOWS, Use
from sim.recordings.tabular.reading import reading_of
from sim.recordings.tabular.shapes import tables_of
from sim.recordings.tabular.units import in_kwh

FEW_COLUMNS = 8
"""Up to so many could be one home's."""
AMOUNTS = QUANTITIES - {"solar", "mains", "part", "circuit"}
"""Words that no home has in its name."""


def read_tables(sheets: Sequence[PolarsTable], default_meter_id: str, context: ReadContext) -> list[Series]:
    """One file's sheets. The notes say which columns were used, as what, and which were left out."""
    parts = _parts(sheets, default_meter_id, context)
    columns = _each_once([column for each in parts for column in each.columns])
    left_out, series = [name for each in parts for name in each.left_out], []
    could_be_homes = {column.meter_id for column in columns} == {default_meter_id} and not context.options.columns
    is_wide = could_be_homes and (context.options.wide or _are_homes(columns))
    if is_wide:
        context.notes.append(f"Used {parts[0].keys}; as homes {listed([column.name for column in columns])}.")
        columns = [_as_home(column) for column in columns]
    homes = grouped(
        (column for column in columns if context.wants(column.meter_id)), key=lambda column: column.meter_id
    )
    # Homes with the same columns share one reading. Of only two meters, one may be the other's feed-in.
    for alike in grouped(
        homes, key=lambda home: (len(homes) == 2 and home[0].meter_id, *((each.name, each.says) for each in home))
    ):
        try:
            reading = _reading_of_typical(alike, ["load"] if is_wide else context.options.columns, context)
        except AmbiguousError as error:
            if could_be_homes and len(alike[0]) > 1 and len({column.says & DIRECTIONS for column in columns}) == 1:
                raise AmbiguousError(error.question, {**error.readings, "--wide": "each column is a home"}) from None
            raise
        context.units += [use.unit for use in reading if use.in_load]
        context.notes += [f"Used {parts[0].keys}; {', '.join(map(str, reading))}."] if reading and not is_wide else []
        left_out += [column.name for column in alike[0] if all(use.column.name != column.name for use in reading)]
        series += [each for home in alike for each in _series(home, reading)]
    context.notes += [f"Left out {listed(list(dict.fromkeys(left_out)))}."] if left_out else []
    if series and not any(each.role in INFLOWS for each in series):
        context.notes.append("The file has nothing that the home takes in, so the load is negative.")
    return _with_feed_in_meter_joined(series, context)


def _parts(sheets: Sequence[PolarsTable], default_meter_id: str, context: ReadContext) -> list[TableParts]:
    """Cover sheets are passed over, and so are sums by day or month beside finer readings."""
    parts, errors, waiting = [], [], [(sheet, True) for sheet in sheets]
    while waiting:
        table, is_sheet = waiting.pop(0)
        try:
            if is_sheet:
                waiting += [(each, False) for each in tables_of(table)]
            else:
                parts.append(parts_of(table, default_meter_id, context))
        except NoTimesError as error:
            errors.append(error)
    if not parts:
        raise errors[-1] if errors else NoTimesError(f"{default_meter_id}: the file is empty.")
    context.notes += [f"Passed over {error}" for error in errors]
    return parts


def _each_once(columns: Sequence[Column]) -> list[Column]:
    """Rows that say the same and do not share their times are one column, as are day and night tariffs."""
    found, seen = [], Counter[tuple[str, str]]()
    for alike in grouped(
        columns,
        key=lambda each: (
            each.meter_id,
            each.role,
            each.says - {"part", "time", "day"},
            not each.says & DIRECTIONS and each.name,
        ),
    ):
        if alike[0].times_s is not alike[-1].times_s and not alike[0].logged_on_change:
            read_at_s = np.concatenate([each.read_at_s for each in alike])
            if len(np.unique(read_at_s)) > 0.98 * len(read_at_s):
                alike = [
                    replace(joined(alike), name=" + ".join(sorted({each.name for each in alike})), read_at_s=read_at_s)
                ]
        for column in (each for each in alike if not np.isnan(each.values).all()):
            seen[key := (column.meter_id, column.name)] += 1
            found.append(column if seen[key] == 1 else replace(column, name=f"{column.name} ({seen[key]})"))
    return found


def _reading_of_typical(homes: list[list[Column]], choices: Sequence[str], context: ReadContext) -> list[Use]:
    """How to read the columns, judged on the median home or, if its meter is faulty, on the next larger."""
    *first, last = sorted(homes, key=lambda home: mean(np.abs(home[0].values)))[len(homes) // 2 :][:2]
    for home in first:
        with suppress(InputError):
            if reading := reading_of(home, choices, context):
                return reading
    return reading_of(last, choices, context)


def _series(home: list[Column], reading: list[Use]) -> list[Series]:
    """A whole flow is named after its role, so that a meter's files join however their columns are named."""
    by_name, roles, series = (
        {column.name: column for column in home},
        Counter(use.role for use in reading),
        list[Series](),
    )
    for use in reading:
        column = in_kwh(by_name[use.column.name], use.unit)
        is_whole = use.role is not Role.CHANNEL and roles[use.role] == 1
        name = ("import" if use.role in INFLOWS else use.role.value) if is_whole else column.name
        series.append(replace(column, name=name, role=use.role, in_load=use.in_load, values=use.sign * column.values))
    return series


def _with_feed_in_meter_joined(series: list[Series], context: ReadContext) -> list[Series]:
    """Some grids give a home's feed-in a meter number of its own."""
    takes, gives = ({each.meter_id for each in series if each.role in roles} for roles in (INFLOWS, OUTFLOWS))
    if len(takes) != 1 or len(gives) != 1 or takes == gives:
        return series
    context.notes.append(f"Meter {min(gives)} only feeds in, and was taken off meter {min(takes)}.")
    return [replace(each, meter_id=min(takes)) for each in series]


def _are_homes(columns: Sequence[Column]) -> bool:
    """Whether the columns are separate homes: their names must say so, and their numbers not contradict it."""
    is_many, are_called_homes = len(columns) > FEW_COLUMNS, len(columns) > 1 and all(map(_is_called_home, columns))
    digits = min(len(re.findall(r"\d", each.name)) * ("part" not in each.says) for each in columns)
    are_numbered = len(columns) > 1 and digits > 0 and len({each.says for each in columns}) == 1
    has_ids = are_numbered and (is_many or digits > 2) and not columns[0].name.startswith("field ")
    if not (columns[0].layout.is_plain or are_called_homes or has_ids):
        return False
    others = [each for each in columns if not (are_numbered or _is_name(each))]
    if is_many:
        return len(others) < len(columns) / 5
    if len(others) >= len(columns) / 2 or any(each.says & AMOUNTS for each in others):
        return False
    return are_called_homes or not _behave_as_one_home(columns)


def _as_home(column: Column) -> Column:
    return replace(
        column, meter_id=meter_id_in(column.name), name="load", says=column.says & UNITS or frozenset({"kWh"})
    )


def _is_called_home(column: Column) -> bool:
    return bool(column.says & {"home", "meter"} and (re.search(r"\d", column.name) or not column.says & AMOUNTS))


def _is_name(column: Column) -> bool:
    is_wordless = concepts(column.name) <= {"filler", "id"}
    return _is_called_home(column) or is_wordless or (UNKNOWN in column.says and not column.says & AMOUNTS)


def _behave_as_one_home(columns: Sequence[Column]) -> bool:
    """One is generation, a register among intervals or the sum of the others; or two take turns."""
    values, trends = [each.values for each in columns], [Trend(each) for each in columns]
    if len({len(each) for each in values}) > 1:
        return True
    kinds = {(each.keeps_rising and each.rises >= SUSPECT_RISES, each.mean_kw("kWh") > HOME_KW[1]) for each in trends}
    has_solar = any(map(Daylight(columns[0].times_s, columns[0].utc_offset_s).is_solar, values))
    has_sum = len(values) > 2 and any(same(2 * each, np.sum(values, axis=0), 0.001) for each in values)
    has_turns = any(take_turns(one, other) for one, other in combinations(values, 2))
    return len(kinds) > 1 or has_solar or (len(values[0]) > SUSPECT_RISES and (has_sum or has_turns))
