"""The pipeline for tables: cells, a table under its header, its columns by home, a reading of them, and series."""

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
from controller.tables.words import UNKNOWN
from sim.recordings.cells import PolarsTable
from sim.recordings.columns import QUANTITIES, UNITS, Column, columns_of, joined_by_turns, tables_under_headers
from sim.recordings.evidence import HOME_KW, SUSPECT_RISES, Daylight, Trend, same, take_turns
from sim.recordings.layouts import PLAIN
from sim.recordings.reading import Use, reading_of
from sim.recordings.roles import DIRECTIONS, SIGNS, Role
from sim.recordings.series import Job, Series, grouped
from sim.recordings.spreadsheet import meter_id_in

FEW_COLUMNS = 8
"""Up to so many could be one home's."""


def read_tables(sheets: Sequence[PolarsTable], default_meter_id: str, job: Job) -> list[Series]:
    """One file's sheets."""
    columns, keys, left_out = _all_columns(sheets, default_meter_id, job)
    if not columns:
        return []
    could_be_homes = {column.meter_id for column in columns} == {default_meter_id} and not job.options.columns
    if could_be_homes and (job.options.wide or _are_homes(columns)):
        job.notes.append(f"Used {keys}; as homes {listed([column.name for column in columns])}.")
        homes = [[_as_home(column)] for column in columns if job.wants(meter_id_in(column.name))]
        series = [each for alike in grouped_alike(homes) for each in _read_alike(alike, job)[1]]
    else:
        homes = grouped([column for column in columns if job.wants(column.meter_id)], key=lambda each: each.meter_id)
        series = []
        for alike in grouped_alike(homes):
            try:
                reading, found = _read_alike(alike, job)
            except AmbiguousError as error:
                if (
                    could_be_homes
                    and len(columns) > 1
                    and len({frozenset(each.says & DIRECTIONS) for each in columns}) == 1
                ):
                    raise AmbiguousError(
                        error.question, {**error.readings, "--wide": "each column is a home"}
                    ) from None
                raise
            job.notes.append(f"Used {keys}; {', '.join(map(str, reading))}.")
            left_out += [column.name for column in alike[0] if column.name not in {use.column.name for use in reading}]
            series += found
    job.notes += [f"Left out {listed(list(dict.fromkeys(left_out)))}."] if left_out else []
    series = _with_feed_in_meter_joined(series, job)
    if not any(SIGNS[each.role] > 0 for each in series if each.in_load) and series:
        job.notes.append("The file has nothing that the home takes in, so the load is negative.")
    return series


def _all_columns(sheets: Sequence[PolarsTable], default_meter_id: str, job: Job) -> tuple[list[Column], str, list[str]]:
    """Cover sheets are passed over, and so are sums by day or month beside finer readings."""
    tables, found, errors = [], [], []
    for sheet in sheets:
        try:
            tables += tables_under_headers(sheet)
        except NoTimesError as error:
            errors.append(error)
    for table in tables:
        try:
            found.append(columns_of(table, default_meter_id, job))
        except NoTimesError as error:
            errors.append(error)
    if not found:
        raise errors[-1] if errors else NoTimesError(f"{default_meter_id}: the file is empty.")
    job.notes += [f"Passed over {error}" for error in errors]
    job.formats += [each[3] for each in found]
    columns = [
        each
        for each in joined_by_turns([column for each in found for column in each[0]])
        if not np.isnan(each.values).all()
    ]
    seen = Counter[tuple[str, str]]()
    for index, column in enumerate(columns):
        seen[key := (column.meter_id, column.name)] += 1
        columns[index] = column if seen[key] == 1 else replace(column, name=f"{column.name} ({seen[key]})")
    return columns, found[0][1], [name for each in found for name in each[2]]


def _are_homes(columns: Sequence[Column]) -> bool:
    """Their names must be those of places and not of quantities, and a few must not behave as one home's columns."""
    is_home = [
        bool(each.says & {"home", "meter"} and (re.search(r"\d", each.name) or not each.says & QUANTITIES))
        for each in columns
    ]
    is_name = [
        home or (not each.says & QUANTITIES and bool(UNKNOWN in each.says or not each.says & UNITS))
        for each, home in zip(columns, is_home, strict=True)
    ]
    is_numbered = all(re.search(r"\d", each.name) for each in columns)
    if not (columns[0].layout is PLAIN or (len(columns) > 1 and (all(is_home) or is_numbered))) or columns[
        0
    ].name.startswith("field "):
        return False
    if len(columns) > FEW_COLUMNS:
        return bool(np.mean(is_name) > 0.8)
    if (
        not all(is_name)
        or len({each.says & DIRECTIONS for each in columns}) > 1
        or any(len(each.values) != len(columns[0].values) for each in columns)
    ):
        return False
    trends, daylight = [Trend(each) for each in columns], Daylight(columns[0].times_s, columns[0].utc_offset_s)
    kinds = {
        (
            trend.keeps_rising and trend.rises >= SUSPECT_RISES,
            trend.mean_kw("kWh") > HOME_KW[1],
            bool(daylight.is_solar(each.values)),
        )
        for each, trend in zip(columns, trends, strict=True)
    }
    total = np.sum([each.values for each in columns], axis=0)
    has_sum = len(columns) > 2 and any(same(2 * each.values, total, 0.001) for each in columns)
    has_turns = len(total) > SUSPECT_RISES and any(
        take_turns(one.values, other.values) for one, other in combinations(columns, 2)
    )
    return all(is_home) or not (len(kinds) > 1 or has_sum or has_turns)


def _as_home(column: Column) -> Column:
    says = (column.says & UNITS or {"kWh"}) if column.layout is PLAIN or column.says & UNITS else set()
    return replace(
        column, meter_id=meter_id_in(column.name), name="load", role=Role.NET, says=frozenset({"net", "import", *says})
    )


def grouped_alike(homes: list[list[Column]]) -> list[list[list[Column]]]:
    """Homes with the same columns share one reading. Of only two meters, one may be the other's feed-in."""
    groups: dict[object, list[list[Column]]] = {}
    for home in homes:
        is_apart = len(homes) == 2 and home[0].role is Role.UNNAMED
        groups.setdefault((is_apart and home[0].meter_id, *((each.name, each.says) for each in home)), []).append(home)
    return list(groups.values())


def _read_alike(homes: list[list[Column]], job: Job) -> tuple[list[Use], list[Series]]:
    """The reading is that of the home of middling size or, if its meter is faulty, of the next."""
    by_size = sorted(homes, key=lambda home: float(np.nanmean(np.abs(home[0].values))))
    reading = None
    for home in by_size[len(homes) // 2 :][:2][:-1]:
        with suppress(InputError):
            reading = reading_of(home, job)
    reading = reading or reading_of(by_size[min(len(homes) // 2 + 1, len(homes) - 1)], job)
    job.units += [use.unit for use in reading if use.in_load]
    series: list[Series] = []
    for by_name in ({column.name: column for column in home} for home in homes):
        for use in reading:
            is_whole = use.role is not Role.CHANNEL and sum(other.role is use.role for other in reading) == 1
            name = (
                ("import" if use.role in (Role.NET, Role.CONSUMPTION) else use.role.value)
                if is_whole
                else use.column.name
            )
            series.append(replace(use.series(by_name[use.column.name]), name=name))
    return reading, series


def _with_feed_in_meter_joined(series: list[Series], job: Job) -> list[Series]:
    """Some grids give a home's feed-in a meter number of its own."""
    meters = grouped(series, key=lambda each: each.meter_id)
    feeds = [meter for meter in meters if all(each.role in (Role.EXPORT, Role.SOLAR) for each in meter)]
    if (
        len(meters) != 2
        or len(feeds) != 1
        or any(each.role in (Role.EXPORT, Role.SOLAR) for each in meters[meters[0] is feeds[0]])
    ):
        return series
    home_id = meters[meters[0] is feeds[0]][0].meter_id
    job.notes.append(f"Meter {feeds[0][0].meter_id} only feeds in, and was taken off meter {home_id}.")
    return [replace(each, meter_id=home_id) for each in series]
