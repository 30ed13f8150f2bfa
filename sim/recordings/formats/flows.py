"""What each column or label of a table holds."""

from collections.abc import Sequence

from controller.errors import InputError
from sim.recordings.formats.general import reading_columns
from sim.recordings.formats.layout import Flow, Layout, column
from sim.recordings.formats.vocabulary import (
    NOT_ELECTRICITY,
    SOLAR,
    UNIT_UNSAID,
    chosen_roles,
    has,
    is_exactly,
    listed,
    names_a_quantity,
    roles_by_words,
    unit_in,
)
from sim.recordings.numbers import is_numeric, shown
from sim.recordings.series import Job, Role
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.table import Table

MAX_LABELS = 500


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
    if len(names) == 1 and not unit_in(names[0]) and not job.options.unit:
        job.notes.append(f"{shown(names[0])} was taken for a home's name, and its values for kWh. If not, pass --unit.")
    return {
        name: Flow(Role.IMPORT, None if has(name, UNIT_UNSAID) else "kWh")
        for name in names
        if job.wants(meter_id_in(name))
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
