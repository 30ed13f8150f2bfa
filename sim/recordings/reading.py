"""The reading of one home's columns: which of them make up its load, and as what. Doubt ends in a question.

The load is import - export - charge + discharge, or else consumption - solar. Words propose each column's role, and
the numbers must agree.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from controller.errors import InputError
from controller.tables.table import AmbiguousError, listed, shown
from controller.tables.words import UNKNOWN, words
from models.arrays import Floats
from models.days import DAY_S
from sim.recordings.columns import UNITS, Column
from sim.recordings.evidence import Daylight, in_kwh, measured, same, take_turns
from sim.recordings.homes import on_one_grid
from sim.recordings.read_options import ReadOptions
from sim.recordings.roles import BATTERY_ROLES, DIRECTIONS, SIGNS, Role, choice_in
from sim.recordings.series import Job, Kind

BALANCE_TOLERANCE = 0.2
"""An inverter's flows add up only this well, for its losses and its sampling."""
MOST_COMPARED = 12


@dataclass(frozen=True, eq=False)
class Use:
    """One column in one role."""

    column: Column
    """In kWh or kW."""
    unit: str
    role: Role
    kwh: Floats
    """On the grid that all of the home's columns share."""
    sign: int = 1
    in_load: bool = True

    def negated(self) -> "Use":
        return replace(self, sign=-self.sign, kwh=-self.kwh)

    def series(self, column: Column) -> Column:
        """From the file's column, or from the same one of another home."""
        scaled = in_kwh(column, self.unit)
        return replace(scaled, role=self.role, in_load=self.in_load, values=self.sign * scaled.values)

    def __str__(self) -> str:
        role = {Role.NET: "import less export", Role.BATTERY: "charge less discharge", Role.CHANNEL: "a channel"}
        text = f"{shown(self.column.name)} ({self.unit}{', negated' * (self.sign < 0)}) as {role.get(self.role, self.role.value)}"
        return text if self.in_load or self.role is Role.CHANNEL else f"{text} beside the load"


def reading_of(columns: Sequence[Column], job: Job) -> list[Use]:
    columns = _chosen(columns, job.options) if job.options.columns else _candidates(columns)
    charge = [column for column in columns if column.role is Role.SOC]
    scaled = measured([column for column in columns if column.role is not Role.SOC], job.options)
    if not any(column.role is not Role.CHANNEL for column, _ in scaled):
        raise InputError(
            f"{columns[0].place(0)}: none of {listed([each.name for each in columns])} is a home's load. Name one with --column."
        )
    grid, energies_kwh = on_one_grid(
        [column for column, _ in scaled] + [replace(each, kind=Kind.POWER, role=Role.CHANNEL) for each in charge[:1]],
        job.options,
    )
    if not grid.rows:
        return []
    uses = [Use(column, unit, column.role, kwh) for (column, unit), kwh in zip(scaled, energies_kwh, strict=False)]
    daylight = Daylight(grid.start_s + grid.step_s * np.arange(grid.rows), columns[0].utc_offset_s)
    home = _Home(uses, daylight, energies_kwh[-1] if charge else None, grid.rows * grid.step_s / DAY_S)
    flows = home.as_chosen(job.options) if job.options.columns else home.flows()
    is_rebuilt = any(use.role in BATTERY_ROLES or (use.role is Role.CONSUMPTION and use.in_load) for use in flows)
    if charge and not is_rebuilt:
        job.notes.append("The file shows a battery and not its power, so the load includes the battery.")
    used = {id(use.column) for use in flows}
    others = [use for use in uses if id(use.column) not in used and use.role in (Role.CHANNEL, Role.UNNAMED)]
    load_kwh = _load([use for use in flows if use.in_load])
    return flows + [
        replace(use, role=Role.CHANNEL, in_load=False)
        for use in others
        if use.role is Role.CHANNEL or not same(load_kwh, use.kwh)
    ]


def _candidates(columns: Sequence[Column]) -> list[Column]:
    """A column that has neither a unit nor a direction counts only if no other has."""
    if not any(column.role is Role.DISCHARGE for column in columns):  # Then a charge is a fee, or a car's.
        columns = [
            replace(each, role=Role.CHANNEL) if each.role is Role.CHARGE and "battery" not in each.says else each
            for each in columns
        ]
    flows = [each for each in columns if each.role in SIGNS or (each.role is Role.UNNAMED and each.says & UNITS)]
    has_inflow = any(SIGNS.get(each.role, 1) > 0 for each in flows)
    is_all_bare = not any(each.says & UNITS for each in flows)
    named = [
        each
        for each in columns
        if each.role is Role.UNNAMED
        and each.says & {"value", "energy", "power", "delivered", "part", "register", "total"}
    ]
    bare = (
        [
            each
            for each in named
            if is_all_bare and "power" not in each.says and any(other.role is Role.CONSUMPTION for other in flows)
        ]
        if has_inflow
        else named or [each for each in columns if each.role is Role.UNNAMED]
    )
    keep = {id(each) for each in (*flows, *bare)}
    return [
        each
        for each in columns
        if id(each) in keep or each.role is Role.SOC or (each.role is Role.CHANNEL and each.says & UNITS)
    ] or list(columns)


def _chosen(columns: Sequence[Column], options: ReadOptions) -> list[Column]:
    """The columns that `--column` names, in their roles, and the others that have a unit as channels."""
    roles = {}
    for choice in options.columns:
        name, role, _ = choice_in(choice)
        found = [each for each in columns if each.name == name] or [
            each for each in columns if words(each.name) == words(name)
        ]
        found = found or [each for each in columns if words(name) in map(words, re.split(r"/| \+ ", each.name))]
        if not found:
            raise InputError(
                f"{columns[0].place(0)}: no column {name!r}. There are {listed([each.name for each in columns])}."
            )
        for each in found:
            is_outflow = len(options.columns) > 1 and each.role in (Role.EXPORT, Role.SOLAR, *BATTERY_ROLES)
            roles[id(each)] = role or (each.role if is_outflow else Role.IMPORT)
    kept = [each for each in columns if id(each) in roles or (each.says & UNITS and each.role is not Role.SOC)]
    return [replace(each, role=roles.get(id(each), Role.CHANNEL)) for each in kept]


def _load(uses: Iterable[Use]) -> Floats:
    return np.asarray(sum(SIGNS[use.role] * use.kwh for use in uses), dtype=np.float64)


def _total(uses: Iterable[Use]) -> Floats:
    return np.asarray(sum(np.nan_to_num(use.kwh) for use in uses), dtype=np.float64)


def _mean(kwh: Floats) -> float:
    return float(np.nansum(kwh) / max(np.isfinite(kwh).sum(), 1))


def _as(role: Role, uses: Iterable[Use]) -> list[Use]:
    return [replace(use, role=role) for use in uses]


def _counting_up(use: Use) -> Use:
    """Some files write a flow with a minus sign."""
    return use.negated() if np.nansum(use.kwh.clip(min=0)) < 0.02 * -np.nansum(use.kwh.clip(max=0)) else use


@dataclass
class _Home:
    uses: list[Use]
    daylight: Daylight
    soc: Floats | None
    days: float

    def as_chosen(self, options: ReadOptions) -> list[Use]:
        stated = {words(name): sign for name, role, sign in map(choice_in, options.columns) if role}
        flows = []
        for use in (use for use in self.uses if use.role is not Role.CHANNEL):
            sign = stated.get(words(use.column.name))
            flows.append(use.negated() if sign == -1 else use if sign or SIGNS[use.role] > 0 else _counting_up(use))
        return flows

    def flows(self) -> list[Use]:
        by_role = {role: [use for use in self.uses if use.role is role] for role in Role}
        self._place_unnamed(by_role)
        one = {role: self._one_quantity(by_role[role], by_role) for role in SIGNS}
        for role in (Role.EXPORT, Role.SOLAR, Role.CHARGE, Role.DISCHARGE):
            one[role] = [_counting_up(use) for use in one[role]]
        imports, exports, net, house, solar = (
            one[role] for role in (Role.IMPORT, Role.EXPORT, Role.NET, Role.CONSUMPTION, Role.SOLAR)
        )
        battery = one[Role.CHARGE] + one[Role.DISCHARGE]
        battery = battery if len({use.role for use in battery}) == 2 else one[Role.BATTERY] or battery
        if house and not (
            imports or net
        ):  # A utility calls import consumption, and so may a meter that runs both ways.
            is_gross = (
                solar
                and np.nansum((_total(house) - _total(solar) + _total(exports)).clip(max=0))
                >= -0.05 * _total(house).sum()
            )
            if exports and not (is_gross or (solar and battery)):
                imports, house = _as(Role.IMPORT, house), []
            elif solar and not exports and take_turns(_total(house), _total(solar)):
                imports, exports, house, solar = _as(Role.IMPORT, house), _as(Role.EXPORT, solar), [], []
        grid = imports + exports if imports or not house else []
        if net and not (
            imports
            and exports
            and (not same(_load(net), _load(grid)) or np.isnan(_load(net)).sum() > np.isnan(_load(grid)).sum())
        ):
            is_one_way = exports and not imports and not (_total(net) < 0).any()
            grid = _as(Role.IMPORT, net) + exports if is_one_way else net
        return self._balanced(grid, house, solar, battery)

    def _place_unnamed(self, by_role: dict[Role, list[Use]]) -> None:
        """Give a role to the columns whose words have none, where their shape or the other columns tell it."""
        inflows = [use for role in (Role.IMPORT, Role.NET, Role.CONSUMPTION) for use in by_role[role]]
        for use in by_role[Role.UNNAMED]:
            others = inflows or [each for each in by_role[Role.UNNAMED] if each is not use]
            is_alone = not (by_role[Role.EXPORT] or by_role[Role.SOLAR])
            is_part = bool(others) and np.nansum((use.kwh - _total(others)).clip(min=0)) <= 0.01 * np.nansum(use.kwh)
            if "delivered" in use.column.says and (by_role[Role.IMPORT] or by_role[Role.EXPORT]):
                role = Role.IMPORT if not by_role[Role.IMPORT] else Role.EXPORT if is_alone else None
            elif is_alone and not is_part and self.daylight.is_solar(use.kwh):
                role = Role.SOLAR
            elif by_role[Role.IMPORT] or by_role[Role.NET]:
                role = Role.IMPORT if is_alone and take_turns(use.kwh, _total(inflows)) else None
            else:
                role = Role.CONSUMPTION
            if role:
                by_role[role].append(replace(use, role=role))

    def _one_quantity(self, uses: list[Use], by_role: dict[Role, list[Use]]) -> list[Use]:
        """Of several columns in one role: the whole, or the parts that add up to it."""
        if len(uses) < 2:
            return uses
        plain = [use for use in uses if UNKNOWN not in use.column.says]
        if plain:  # A column with other words that stays below a plain one is a circuit of it.
            uses = [
                use
                for use in uses
                if use in plain
                or same(_total(plain), use.kwh)
                or np.nansum((use.kwh - _total(plain)).clip(min=0)) > 0.01 * np.nansum(np.abs(use.kwh))
            ]
        fullest = max(np.isfinite(use.kwh).sum() for use in uses)
        for is_better in (
            lambda use: np.isfinite(use.kwh).sum() > fullest / 10 or "part" in use.column.says,
            lambda use: use.column.kind is not Kind.POWER,
            lambda use: "start" not in use.column.says,
        ):
            uses = [use for use in uses if is_better(use)] or uses
        counted = [use for use in uses if use.column.kind is Kind.REGISTER]
        if 0 < len(counted) < len(uses):
            both = [
                self._one_quantity(each, by_role) for each in ([use for use in uses if use not in counted], counted)
            ]
            totals_kwh = [_load(each) for each in both]
            if any(same(totals_kwh[0], np.roll(totals_kwh[1], rows), 0.1) for rows in (0, 1, -1)):
                return both[0]
            raise self._which(both, uses, by_role)
        parts = [use for use in uses if "part" in use.column.says and "total" not in use.column.says]
        if len(uses) <= MOST_COMPARED:
            for whole in sorted(uses, key=lambda use: use in parts):
                rest = [use for use in uses if use is not whole and (use in parts or not same(whole.kwh, use.kwh))]
                if whole not in parts and (not rest or same(whole.kwh, _total(rest)) or not _total(rest).any()):
                    return [whole]
            named = [use for use in uses if use.column.says & DIRECTIONS]
            if len(parts) == len(uses) or (
                len(named) == len(uses)
                and all(
                    take_turns(one.kwh, other.kwh) or not _total([one]).any() or not _total([other]).any()
                    for one, other in combinations(uses, 2)
                )
                and not any(self.daylight.is_solar(use.kwh) and SIGNS[use.role] > 0 for use in uses)
            ):
                return uses
        raise self._which([*([use] for use in uses[:MOST_COMPARED]), uses], uses, by_role)

    def _balanced(self, grid: list[Use], house: list[Use], solar: list[Use], battery: list[Use]) -> list[Use]:
        """The load by the grid's side or the house's, with the signs that make the flows add up."""

        def misfit(grid: list[Use], battery: list[Use]) -> float:
            if grid and house and (solar or battery):
                return float(_mean(np.abs(_load(grid + battery) - _load(house + solar))))
            if not grid:  # A battery is there to keep the grid's flow small.
                return float(_mean(np.abs(_load(house + solar) - _load(battery))))
            is_dark = bool(solar) | (self.daylight.is_night & (grid[0].column.utc_offset_s is not None))
            return float(
                np.nansum((_load(grid + battery) - _load(solar))[is_dark].clip(max=0)) / -max(is_dark.sum(), 1)
            )

        if not (grid or house):
            return self._checked(solar or battery[:0], [], battery)
        grids = (
            [grid, [use.negated() for use in grid]]
            if any(use.role is Role.NET and not use.column.says & {"import", "consumption"} for use in grid)
            else [grid]
        )
        batteries = (
            [battery, [use.negated() for use in battery]]
            if any(use.role is Role.BATTERY for use in battery)
            else [battery]
        )
        if (
            len(batteries) > 1
            and self.soc is not None
            and (agreement := np.nansum(np.gradient(self.soc) * _total(battery)))
        ):
            batteries = [batteries[int(agreement < 0)]]
        scale = float(_mean(np.abs(_load(house or grid))))
        ranked = (
            sorted(product(grids, batteries), key=lambda pair: misfit(*pair))
            if len(grids) + len(batteries) > 2
            else [(grid, batteries[0])]
        )
        close = [
            pair for pair in ranked if len(ranked) == 1 or misfit(*pair) <= 1.5 * misfit(*ranked[0]) + 0.02 * scale
        ]
        grid, battery = next((pair for pair in close if pair[0] is grid), close[0])
        is_unsure = any(other is not battery and _total(other).any() for _, other in close)
        if house and (solar or not grid):
            if (
                grid
                and misfit(grid, battery) > BALANCE_TOLERANCE * (scale + float(_mean(_total(solar))))
                and (battery or _load(grid).min() < 0 or len({use.role for use in grid}) > 1)
            ):
                raise self._ask("the flows do not add up. Which make the load?", [grid + battery, house + solar])
            if not battery and grid and (grid[0].role is Role.NET or grid[-1].role is Role.EXPORT) and self.soc is None:
                return self._checked(grid, solar, battery)
            return self._checked(house + solar, [] if is_unsure else battery, [])
        if is_unsure or (grid is not grids[0] and not (solar or battery)):
            raise self._ask(
                "which way do the signs run?", [each + other for each, other in (close if is_unsure else ranked)]
            )
        one_way = not (np.nan_to_num(_load(grid)) < 0).any()
        if house and one_way and not same(_load(house), _load(grid + battery), BALANCE_TOLERANCE):
            raise self._ask("which of these is the home's load?", [grid + battery, house])
        if one_way and _total(solar).any() and all(use.role is Role.IMPORT for use in grid):
            raise self._ask("is the solar all fed in?", [grid + battery + solar, grid + battery])
        return self._checked(grid + battery, solar, [])

    def _checked(self, load: list[Use], beside: list[Use], _: list[Use]) -> list[Use]:
        """Raises where the daily shape contradicts the words."""
        if not load:
            raise self._ask("no column is a home's load.", [_as(Role.IMPORT, [use]) for use in self.uses])
        inflows = [use for use in load if SIGNS[use.role] > 0 and use.role not in BATTERY_ROLES]
        outflows = [use for use in load if use.role in (Role.EXPORT, Role.SOLAR)]
        rest = [use for use in load if use.role in BATTERY_ROLES]
        taken_kwh, given_kwh = _total(inflows), _total(outflows)
        swapped = _as(Role.EXPORT, inflows) + _as(Role.IMPORT, outflows) + rest
        if (
            inflows
            and self.daylight.is_solar(taken_kwh)
            and taken_kwh.sum() > 0
            and not self.daylight.is_solar(given_kwh)
        ):
            raise self._ask(
                f"{shown(inflows[0].column.name)} is zero each night and peaks at noon, as generation does.",
                [swapped, load],
            )
        if not inflows and outflows[0].column.logged_on_change and not self.daylight.is_solar(given_kwh):
            load = swapped
        elif not inflows and self.daylight.is_solar(given_kwh) is False:
            raise self._ask(f"{shown(outflows[0].column.name)} flows at night, as a load does.", [swapped, load])
        if (
            inflows
            and (taken_kwh <= 0).all()
            and self.daylight.is_solar(taken_kwh) is False
            and not inflows[0].column.says & {"net"}
        ):
            load = [use.negated() if use in inflows else use for use in load]
        return load + [replace(use, in_load=False) for use in beside]

    def _which(self, choices: list[list[Use]], uses: list[Use], by_role: dict[Role, list[Use]]) -> AmbiguousError:
        partner = {
            Role.IMPORT: [Role.EXPORT],
            Role.CONSUMPTION: [Role.EXPORT, Role.SOLAR],
            Role.EXPORT: [Role.IMPORT, Role.CONSUMPTION],
            Role.SOLAR: [Role.CONSUMPTION],
        }
        beside = next((by_role[role] for role in partner.get(uses[0].role, []) if by_role[role]), [])
        what = "the home's load" if SIGNS[uses[0].role] > 0 else f"its {uses[0].role.value}"
        return self._ask(
            f"which of {listed([use.column.name for use in uses])} is {what}?", [each + beside for each in choices]
        )

    def _ask(self, question: str, readings: Iterable[list[Use]]) -> AmbiguousError:
        def option(use: Use) -> str:
            return "--column " + shlex.quote(f"{use.column.name}={'-' * (use.sign < 0)}{use.role.value}")

        return AmbiguousError(
            f"{self.uses[0].column.place(0)}: {question}",
            {
                " ".join(map(option, uses)): f"{np.nansum(_load(uses)) / (self.days or 1):,.4g} kWh a day"
                for uses in readings
            },
        )
