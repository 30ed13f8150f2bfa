"""What each column or label of a table holds, and in which unit."""

from collections.abc import Sequence

import numpy as np

from controller.errors import InputError
from sim.recordings.formats.general import reading_columns
from sim.recordings.formats.layout import Flow, Layout, column
from sim.recordings.formats.vocabulary import (
    NOT_ELECTRICITY,
    SOLAR,
    TARIFF,
    chosen_roles,
    has,
    is_exactly,
    listed,
    names_a_quantity,
    roles_by_words,
    unit_in,
)
from sim.recordings.numbers import is_numeric, shown
from sim.recordings.series import UNIT_SCALES, Job, Kind, Role, Series, kind_of
from sim.recordings.spreadsheet import from_text
from sim.recordings.table import Table

MAX_LABELS = 500
IMPLAUSIBLE_KW = 50.0
"""No home averages this much."""


def flows_of(table: Table, layout: Layout, taken: Sequence[str | None], job: Job) -> dict[str, Flow]:
    """By column name or, if the layout has a label, by label. What is not named is left out."""
    label = column(table, layout.label)
    names = _labels(table, label) if label else [name for name in table.cells.columns if name not in taken]
    if layout.flows:
        flows = _declared(table, layout, names, label)
    elif layout.homes_in_columns:
        flows = _one_a_home(table, taken, job)
    else:
        flows = _by_words(table, taken, names if label else None, job)
    if job.options.columns:
        roles = chosen_roles(table.source, names, job.options.columns)
        others = {} if label or layout.homes_in_columns else flows
        units = {name: flow.unit for name, flow in flows.items()}
        return {name: Flow(roles.get(name, Role.CHANNEL), units.get(name)) for name in {**others, **roles}}
    return flows


def kind_and_unit(series: Series, name: str, stated_unit: str | None, layout: Layout, job: Job) -> tuple[Kind, str]:
    """`series` still has the file's own numbers."""
    is_flow = series.role is not Role.CHANNEL
    unit = (job.options.unit or stated_unit) if is_flow else (stated_unit or job.options.unit)
    cumulative = layout.cumulative if job.options.cumulative is None else job.options.cumulative
    if cumulative is None and kind_of(unit or "kWh") is Kind.ENERGY:
        cumulative = _is_register(series, name, unit, layout)
    if unit is None and cumulative and _register_kw(series) < IMPLAUSIBLE_KW:
        unit = "kWh"  # In Wh, the same count would be a home of under 50 W.
    if unit is None:
        raise series.error(0, f"{shown(name)} has no unit. Pass --unit kWh, Wh, kW or W.")
    kind = Kind.REGISTER if cumulative and kind_of(unit) is Kind.ENERGY else kind_of(unit)
    if is_flow:
        job.units.append(f"cumulative {unit}" if kind is Kind.REGISTER else unit)
    return kind, unit


def _labels(table: Table, label: str) -> list[str]:
    if table.cells[label].null_count():
        raise table.error(table.cells[label].is_null().arg_true()[0], f"{shown(label)} is empty.")
    labels = table.cells[label].unique(maintain_order=True)
    if len(labels) > MAX_LABELS:
        raise InputError(f"{table.source}: {shown(label)} has over {MAX_LABELS} different values, which is the limit.")
    return labels.to_list()


def _declared(table: Table, layout: Layout, names: Sequence[str], label: str | None) -> dict[str, Flow]:
    flows = {}
    for name in names:
        pattern = next((pattern for pattern in layout.flows if is_exactly(name, pattern)), None)
        if pattern is None and label:
            row = table.cells[label].eq(name).arg_true()[0]
            raise table.error(row, f"{shown(name)} is not a kind of interval reading that {layout.name} files hold.")
        flow = layout.flows.get(pattern or "")
        if flow and (flow.role is not Role.CHANNEL or is_numeric(table.cells[name])):
            flows[name] = flow
    if not flows:
        raise InputError(f"{table.source}: it holds no readings of active energy.")
    return flows


def _one_a_home(table: Table, taken: Sequence[str | None], job: Job) -> dict[str, Flow]:
    names = _some(table, reading_columns(table, taken))
    names = [name for name in names if unit_in(name)] or names
    if left_out := sorted({*table.cells.columns} - {*taken, *names}):
        job.notes.append(f"Not read as homes: {listed(left_out)}")
    return {
        name: Flow(Role.IMPORT, None if has(name, "power") else "kWh") for name in names if job.wants(from_text(name))
    }


def _by_words(table: Table, taken: Sequence[str | None], labels: list[str] | None, job: Job) -> dict[str, Flow]:
    if labels:
        names = _some(table, [name for name in labels if not has(name, f"{NOT_ELECTRICITY}|water")])
    else:
        names = _some(table, reading_columns(table, taken))
        if any(unit_in(name) for name in names):
            names = [name for name in names if unit_in(name) or names_a_quantity(name)]
    roles = {} if job.options.columns else roles_by_words(table.source, names)
    if len(roles) > 1 or (roles and (labels or len(names) > 1)):
        terms = (f"{'+' if role is Role.IMPORT else '-'} {shown(name)}" for name, role in roles.items())
        job.notes.append(f"The load is {' '.join(terms).removeprefix('+ ')}.")
    channels = [] if labels else [name for name in names if name not in roles and (unit_in(name) or job.options.unit)]
    return {name: Flow(role) for name, role in roles.items()} | {
        name: Flow(Role.CHANNEL, name="solar" if has(name, SOLAR) and Role.SOLAR not in roles.values() else None)
        for name in channels
    }


def _some(table: Table, names: list[str]) -> list[str]:
    if not names:
        raise table.error(0, "no column holds electricity readings. A plain table has a header such as time,kwh.")
    return names


def _is_register(series: Series, name: str, unit: str | None, layout: Layout) -> bool:
    """Whether values that could be each interval's energy are a running total. Raises if they could be either."""
    order = np.argsort(series.times_s, kind="stable")
    order = order[~np.isnan(series.values[order])]
    changes = np.diff(series.values[order])
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    if len(order) < 2 or falls > 1 + rises / 10 or (falls and rises < 3):
        return False
    if layout.flows or layout.logged_on_change:
        return bool(rises or unit)
    hours = np.median(np.diff(series.times_s[order])) / 3600
    if np.median(series.values[order]) * UNIT_SCALES[unit or "kWh"] > IMPLAUSIBLE_KW * hours:
        return unit is not None and (rises > 0 or series.role is not Role.IMPORT or has(name, TARIFF))
    is_plainly_interval = layout.homes_in_columns or is_exactly(name, "kwh")
    if rises >= 48 and (not is_plainly_interval or (falls == 0 and rises >= 500)):
        raise series.error(0, f"{shown(name)} keeps rising, as a register does. Pass --cumulative or --no-cumulative.")
    return False


def _register_kw(series: Series) -> float:
    """The typical power, if the register counts kWh."""
    order = np.argsort(series.times_s, kind="stable")
    rises, spacings_s = np.diff(series.values[order]), np.diff(series.times_s[order])
    rising = (rises > 0) & (spacings_s > 0)
    return float(np.median(rises[rising] / spacings_s[rising])) * 3600 if rising.any() else 0.0
