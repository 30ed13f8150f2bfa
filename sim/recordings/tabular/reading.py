"""The reading of one home's columns: which of them make up its load, and as what. Doubt ends in a question.

The load is import - export - charge + discharge, or else consumption - solar. Words propose each column's role, and
the numbers must agree.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from controller.errors import InputError
from controller.tables.table import listed, shown
from controller.tables.words import words
from models.arrays import Floats
from models.days import HOUR_S
from sim.recordings.homes import on_one_grid
from sim.recordings.series import BATTERY_ROLES, QUANTITIES, SIGNS, UNITS, QuantityKind, ReadContext, Role, choice_in
from sim.recordings.tabular.columns import Column
from sim.recordings.tabular.evidence import Daylight, mean, same, stays_below, take_turns
from sim.recordings.tabular.quantities import INFLOWS, OUTFLOWS, Use, load, quantities_of, question, recast, total
from sim.recordings.tabular.units import in_kwh, units_of

BALANCE_TOLERANCE = 0.2
"""An inverter's flows add up only this well, for its losses and its sampling."""

Uses = list[Use]


def reading_of(columns: Sequence[Column], choices: Sequence[str], context: ReadContext) -> Uses:
    """`choices` are as for `--column`. Nothing, if the home has no rows on the chosen days."""
    columns = [replace(each, role=Role.SOC) if _is_level(each) else each for each in columns]
    soc = [replace(each, kind=QuantityKind.POWER, role=Role.CHANNEL) for each in columns if each.role is Role.SOC][:1]
    chosen = _chosen(columns, choices)
    kept = _as_chosen(columns, chosen) if chosen else _candidates(columns)
    if all(column.role is Role.CHANNEL for column in kept):
        names = listed([column.name for column in columns])
        raise InputError(f"{columns[0].place(0)}: none of {names} is a home's load. Name it with --column.")
    units = units_of(kept, context.options)
    scaled = [in_kwh(column, unit) for column, unit in zip(kept, units, strict=True)]
    grid, energies_kwh = on_one_grid(scaled + soc, context.options)
    if not grid.rows:
        return []
    uses = [
        Use(each, unit, each.role, kwh * (HOUR_S / grid.step_s))
        for each, unit, kwh in zip(scaled, units, energies_kwh, strict=False)
    ]
    if chosen:
        signs = [(use, chosen[use.column.name][1]) for use in uses if use.column.name in chosen]
        flows = [
            use.negated() if sign < 0 else use if sign or use.role in INFLOWS else use.counting_up()
            for use, sign in signs
        ]
    else:
        daylight = Daylight(grid.start_s + grid.step_s * np.arange(grid.rows), columns[0].utc_offset_s)
        flows = _flows(quantities_of(uses, daylight), daylight, energies_kwh[-1] if soc else None)
    if soc and not any(use.role in (*BATTERY_ROLES, Role.CONSUMPTION) for use in flows):
        context.notes.append("The file shows a battery and not its power, so the load includes the battery.")
    load_kw, used = load(use for use in flows if use.in_load), {use.column.name for use in flows}
    others = [use for use in uses if use.column.name not in used and use.column.says & UNITS]
    channels = [
        use for use in others if use.role is Role.CHANNEL or (use.role is Role.UNNAMED and not same(load_kw, use.kw))
    ]
    return flows + [replace(use, role=Role.CHANNEL, in_load=False) for use in channels]


def _is_level(column: Column) -> bool:
    """A battery's flow has both signs."""
    return column.role is Role.BATTERY and bool(np.nanmin(column.values) >= 0 < np.nanmax(column.values))


def _chosen(columns: Sequence[Column], options: Sequence[str]) -> dict[str, tuple[Role, int]]:
    """The role and sign of each column that `--column` names. A sign of zero leaves it to the numbers."""
    chosen = {}
    for name, role, sign in map(choice_in, options):
        found = [each for each in columns if each.name == name] or [
            each for each in columns if words(each.name) == words(name)
        ]
        found = found or [
            each for each in columns if words(name) in map(words, each.name.replace(" + ", "/").split("/"))
        ]
        if not found:
            raise InputError(
                f"{columns[0].place(0)}: no column {name!r}. There are {listed([each.name for each in columns])}."
            )
        for each in found:
            keeps_role = len(options) > 1 and each.role in (*OUTFLOWS, *BATTERY_ROLES)
            chosen[each.name] = (role, sign) if role else (each.role if keeps_role else Role.IMPORT, 0)
    return chosen


def _as_chosen(columns: Sequence[Column], chosen: dict[str, tuple[Role, int]]) -> list[Column]:
    kept = (each for each in columns if each.name in chosen or (each.says & UNITS and each.role is not Role.SOC))
    return [replace(each, role=chosen[each.name][0] if each.name in chosen else Role.CHANNEL) for each in kept]


def _candidates(columns: Sequence[Column]) -> list[Column]:
    """A column that has neither a unit nor a direction counts only if no other has one."""
    if not any(column.role is Role.DISCHARGE for column in columns):  # Then a charge is a fee, or a car's.
        columns = [
            replace(each, role=Role.CHANNEL) if each.role is Role.CHARGE and "battery" not in each.says else each
            for each in columns
        ]
    unnamed = [each for each in columns if each.role is Role.UNNAMED and not each.says & UNITS]
    flows = [
        each
        for each in columns
        if each.role in SIGNS or (each.role is Role.UNNAMED and each.says & (UNITS | {"delivered"}))
    ]
    inflows = [each for each in flows if each.role in (*INFLOWS, Role.UNNAMED)]
    if any("share" not in each.says for each in inflows):
        flows = [each for each in flows if "share" not in each.says]
    amounts = [each for each in unnamed if each.says & QUANTITIES and "delivered" not in each.says]
    if not inflows:
        flows += amounts or unnamed
    elif not any(each.says & UNITS for each in flows):
        flows += [each for each in amounts if "power" not in each.says]
    has_energy = {each.role for each in flows if "power" not in each.says}
    flows = [each for each in flows if each.says & UNITS or "power" not in each.says or each.role not in has_energy]
    return flows + [each for each in columns if each.role is Role.CHANNEL and each.says & UNITS]


def _flows(found: dict[Role, Uses], daylight: Daylight, soc: Floats | None) -> Uses:
    """The load by the grid's side or by the house's, and the solar and battery beside it."""
    battery = found[Role.CHARGE] + found[Role.DISCHARGE]
    battery = battery if found[Role.CHARGE] and found[Role.DISCHARGE] else found[Role.BATTERY] or battery
    grid, house, solar = _sides(found, bool(battery))
    if not (grid or house):
        if not solar:
            raise question("no column is a home's load.", [recast([use], Role.IMPORT) for use in battery])
        return _checked(solar, daylight)
    (grid, battery), *rivals = _likeliest_signs(grid, house, solar, battery, daylight, soc)
    by_grid, by_house = grid + battery, house + solar
    has_outflow = any(use.role is Role.EXPORT for use in grid) or bool((load(grid) < 0).any())
    if house and (solar or not grid):
        size_kw = mean(total(house)) + mean(total(solar))
        if has_outflow and mean(np.abs(load(by_grid) - load(by_house))) > BALANCE_TOLERANCE * size_kw:
            raise question("the flows do not add up. Which make the load?", [by_grid, by_house])
        if battery or soc is not None or not has_outflow:
            is_sure = all(other is battery for _, other in rivals)
            return _checked(by_house, daylight) + [replace(use, in_load=False) for use in battery if is_sure]
    elif rivals := [each + other for each, other in rivals if other is not battery and total(other).any()]:  # type: ignore[misc]
        raise question("which way do the signs run?", [by_grid, *rivals])
    elif grid[0].role is Role.NET and grid[0].sign < 0 and not (solar or battery):
        raise question("it is negative at night. Which way do its signs run?", [grid, [use.negated() for use in grid]])
    elif house and not has_outflow and not same(load(house), load(by_grid), BALANCE_TOLERANCE):
        raise question("which of these is the home's load?", [by_grid, house])
    elif total(solar).any() and not has_outflow and grid[0].role is Role.IMPORT:
        raise question("is all of the solar fed in?", [by_grid + solar, by_grid])
    return _checked(by_grid, daylight) + [replace(use, in_load=False) for use in solar]


def _sides(found: dict[Role, Uses], has_battery: bool) -> tuple[Uses, Uses, Uses]:
    """The grid's flows, the house's and solar. A utility calls import consumption, and export generation."""
    imports, net, house, exports, solar = (found[role] for role in (*INFLOWS, *OUTFLOWS))
    if solar and not (imports or net) and total(house).min() < -0.05 * total(house).max() < 0:
        net, house = recast(house, Role.NET), []  # It is net of solar already.
    if (
        house
        and (solar or has_battery)
        and not (imports or net)
        and mean(1.0 * (house[0].kw == 0)) > 0.1
        and len(house) == 1
    ):
        imports, house = recast(house, Role.IMPORT), []  # A house's use is never zero this often; its import can be.
    if (
        solar
        and not (exports or net or (imports and house))
        and take_turns(total(imports + house), total(solar))
        and not (has_battery and "solar" in solar[0].column.says)
    ):
        exports, solar = recast(solar, Role.EXPORT), []
    if house and exports and not (imports or net):
        uses_what_it_keeps = solar and (has_battery or stays_below(total(solar), 1.02 * total(house + exports)))
        imports, house, exports = ([], house, []) if uses_what_it_keeps else (recast(house, Role.IMPORT), [], exports)
    if net and exports and not imports and not (total(net) < 0).any():
        imports, net = recast(net, Role.IMPORT), []
    both_ways = imports + exports
    if (
        net
        and imports
        and exports
        and not (
            same(load(net), load(both_ways)) and np.isfinite(load(net)).sum() >= np.isfinite(load(both_ways)).sum()
        )
    ):
        net = []
    return net or both_ways, house, solar


def _likeliest_signs(
    grid: Uses, house: Uses, solar: Uses, battery: Uses, daylight: Daylight, soc: Floats | None
) -> list[tuple[Uses, Uses]]:
    """The grid and battery flows under each choice of signs that the numbers allow, the usual one first."""
    grids, batteries = [grid], [battery]
    if any(use.role is Role.NET and not use.column.says & {"import", "consumption"} for use in grid):
        grids.append([use.negated() for use in grid])
    if any(use.role is Role.BATTERY for use in battery):
        batteries.append([use.negated() for use in battery])
        if soc is not None and (agreement := np.nansum(np.diff(soc) * (total(battery)[1:] + total(battery)[:-1]))):
            batteries = [batteries[int(agreement < 0)]]
    pairs = list(product(grids, batteries))
    if len(pairs) == 1:
        return pairs
    sun_is_known = bool(solar) | (daylight.is_night & daylight.is_local)

    def misfit_kw(grid: Uses, battery: Uses) -> float:
        if not grid:  # A battery is there to keep the grid's flow small.
            return mean(np.abs(load(house + solar) - load(battery)))
        house_kw = load(grid + battery) - load(solar)
        return mean(np.abs(house_kw - load(house) if house else house_kw.clip(max=0))[sun_is_known])

    misfits_kw = np.array([misfit_kw(*pair) for pair in pairs])
    fits = misfits_kw <= 1.5 * misfits_kw.min() + 0.02 * mean(np.abs(load(house or grid)))
    return [pair for pair, is_close in zip(pairs, fits, strict=True) if is_close]


def _checked(flows: Uses, daylight: Daylight) -> Uses:
    """Raises where the daily shape contradicts the words."""
    inflows, outflows = ([use for use in flows if use.role in roles] for roles in (INFLOWS, OUTFLOWS))
    taken_kw, given_kw = total(inflows), total(outflows)
    swapped = (
        recast(inflows, Role.EXPORT)
        + recast(outflows, Role.IMPORT)
        + [use for use in flows if use.role in BATTERY_ROLES]
    )
    name = shown((inflows or outflows)[0].column.name)
    if not inflows:
        if outflows[0].column.logged_on_change and not daylight.is_solar(given_kw):
            return swapped  # Its user named it.
        if daylight.is_solar(given_kw) is False:
            raise question(f"{name} flows at night, as a load does.", [swapped, flows])
    elif daylight.is_solar(taken_kw) and taken_kw.sum() > 0 and not (outflows and daylight.is_solar(given_kw)):
        raise question(f"{name} is zero each night and peaks at noon, as generation does.", [swapped, flows])
    elif inflows[0].role is not Role.NET and daylight.is_solar(taken_kw) is False:
        return [use.counting_up() if use in inflows else use for use in flows]
    return flows
