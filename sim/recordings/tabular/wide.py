"""Whether a table's columns are separate homes. That takes names of places, and numbers that do not contradict them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from controller.tables.words import UNKNOWN, concepts
from sim.recordings.roles import QUANTITIES, UNITS
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.tabular.columns import Column
from sim.recordings.tabular.evidence import HOME_KW, SUSPECT_RISES, Daylight, Trend, same, take_turns

FEW_COLUMNS = 8
"""Up to so many could be one home's."""
AMOUNTS = QUANTITIES - {"solar", "mains", "part", "circuit"}
"""Words that no home has in its name."""


def are_homes(columns: Sequence[Column]) -> bool:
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


def as_home(column: Column) -> Column:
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
