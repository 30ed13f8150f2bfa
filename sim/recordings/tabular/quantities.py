"""For each role, the one quantity that a home's columns give: a whole, or the parts that add up to it."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from controller.tables.table import AmbiguousError, listed, shown
from controller.tables.words import UNKNOWN, words
from models.arrays import Floats
from sim.recordings.series import DIRECTIONS, SIGNS, QuantityKind, Role
from sim.recordings.tabular.columns import Column
from sim.recordings.tabular.evidence import Daylight, mean, same, stays_below, take_turns

MOST_COMPARED = 12
INFLOWS = (Role.IMPORT, Role.NET, Role.CONSUMPTION)
OUTFLOWS = (Role.EXPORT, Role.SOLAR)
ROLE_TEXTS = {Role.NET: "import less export", Role.BATTERY: "charge less discharge", Role.CHANNEL: "a channel"}


@dataclass(frozen=True, eq=False)
class Use:
    """One column in one role."""

    column: Column
    unit: str
    role: Role
    kw: Floats
    """On a grid that all of the home's columns share."""
    sign: int = 1
    in_load: bool = True

    def negated(self) -> "Use":
        return replace(self, sign=-self.sign, kw=-self.kw)

    def counting_up(self) -> "Use":
        """Some files write a flow with a minus sign."""
        return self.negated() if np.nansum(self.kw.clip(min=0)) < 0.02 * -np.nansum(self.kw.clip(max=0)) else self

    def __str__(self) -> str:
        role = ROLE_TEXTS.get(self.role, self.role.value + " beside the load" * (not self.in_load))
        return f"{shown(self.column.name)} ({self.unit}{', negated' * (self.sign < 0)}) as {role}"


def load(uses: Iterable[Use]) -> Floats:
    return np.asarray(sum(SIGNS[use.role] * use.kw for use in uses), dtype=np.float64)


def total(uses: Iterable[Use]) -> Floats:
    return np.asarray(sum(np.nan_to_num(use.kw) for use in uses), dtype=np.float64)


def recast(uses: Iterable[Use], role: Role) -> list[Use]:
    return [replace(use, role=role) for use in uses]


def question(text: str, readings: list[list[Use]]) -> AmbiguousError:
    """Each reading is a way to make up the load."""

    def option(use: Use) -> str:
        return "--column " + shlex.quote(f"{use.column.name}={'-' * (use.sign < 0)}{use.role.value}")

    options = {" ".join(map(option, uses)): f"{24 * mean(load(uses)):,.4g} kWh a day" for uses in readings}
    return AmbiguousError(f"{readings[0][0].column.place(0)}: {text}", options)


def quantities_of(uses: list[Use], daylight: Daylight) -> dict[Role, list[Use]]:
    placed = [
        replace(use, role=_role_by_numbers(use, uses, daylight)) if use.role is Role.UNNAMED else use for use in uses
    ]
    by_role = {role: [use for use in placed if use.role is role] for role in SIGNS}
    by_role |= {role: [use.counting_up() for use in by_role[role]] for role in (*OUTFLOWS, Role.CHARGE, Role.DISCHARGE)}
    ways = {role: _ways_to_make_one(each, bool(by_role[Role.EXPORT])) for role, each in by_role.items()}
    for role in (role for role in ways if len(ways[role]) > 1):
        partners = (
            OUTFLOWS[: 1 + (role is Role.CONSUMPTION)]
            if role in INFLOWS
            else INFLOWS[:: 1 if role is Role.EXPORT else -1]
        )
        beside = next((ways[each][0] for each in partners if by_role[each] and role is not Role.NET), [])
        what = "the home's load" if role in INFLOWS else f"its {role.value}"
        raise question(
            f"which of {listed([use.column.name for use in by_role[role]])} is {what}? NAME=export takes one off.",
            [way + beside for way in ways[role]],
        )
    return {role: each[0] for role, each in ways.items()}


def _role_by_numbers(use: Use, uses: list[Use], daylight: Daylight) -> Role:
    """For a column whose words give none: by its shape, and by what the other columns are."""
    roles = {each.role for each in uses}
    inflows = [each for each in uses if each.role in INFLOWS]
    others = inflows or [each for each in uses if each.role is Role.UNNAMED and each is not use]
    lacks_outflow = roles.isdisjoint(OUTFLOWS)
    if "delivered" in use.column.says and (Role.IMPORT in roles) != (Role.EXPORT in roles):
        return Role.EXPORT if Role.IMPORT in roles else Role.IMPORT
    if (
        lacks_outflow
        and daylight.is_solar(use.kw)
        and "part" not in use.column.says
        and not (others and stays_below(use.kw, total(others)))
    ):
        return Role.SOLAR
    if roles & {Role.IMPORT, Role.NET}:
        return inflows[0].role if lacks_outflow and take_turns(use.kw, total(inflows)) else Role.UNNAMED
    return Role.CONSUMPTION


def _ways_to_make_one(uses: list[Use], has_export: bool) -> list[list[Use]]:
    """Several, if the columns leave it open."""
    uses = _best(uses) if len(uses) > 1 else uses
    if len(uses) < 2:
        return [uses]
    registers = [use for use in uses if use.column.kind is QuantityKind.REGISTER]
    if 0 < len(registers) < len(uses):  # A column that is another's running sum is the same quantity.
        by_interval, by_register = (
            _ways_to_make_one(each, has_export) for each in ([use for use in uses if use not in registers], registers)
        )
        agree = any(same(load(by_interval[0]), np.roll(load(by_register[0]), rows), 0.1) for rows in (0, 1, -1))
        return by_interval if agree else by_interval + by_register
    each_or_all = [*([use] for use in uses[:MOST_COMPARED]), uses]
    if _are_numbered(uses):  # Numbered loads could be homes or circuits, unless they are phases.
        are_phases = has_export or (len(uses) == 3 and uses[0].column.kind is QuantityKind.POWER)
        return [uses] if are_phases or uses[0].role is not Role.CONSUMPTION else each_or_all
    parts = [use for use in uses if "part" in use.column.says and "total" not in use.column.says]
    for whole in (use for use in uses[:MOST_COMPARED] if use not in parts):
        rest = [use for use in uses if use in parts or not same(whole.kw, use.kw)]
        if not total(rest).any() or same(whole.kw, total(rest)):
            return [[whole]]
    flowing = [use for use in uses[:MOST_COMPARED] if total([use]).any()]
    are_one_way = all(use.column.says & DIRECTIONS and use.role not in (Role.NET, Role.BATTERY) for use in uses)
    are_turns = are_one_way and all(take_turns(one.kw, other.kw) for one, other in combinations(flowing, 2))
    return [uses] if len(parts) == len(uses) or are_turns else each_or_all


def _best(uses: list[Use]) -> list[Use]:
    """Without those that are circuits of the others, or say the same less well."""
    plain_kw = total(use for use in uses if UNKNOWN not in use.column.says and "part" not in use.column.says)
    fullest = max(uses, key=lambda use: np.isfinite(use.kw).sum())

    def is_circuit(use: Use) -> bool:
        return (
            UNKNOWN in use.column.says
            and bool(plain_kw.any())
            and stays_below(use.kw, plain_kw)
            and not same(use.kw, plain_kw)
        )

    def is_sum_of_rows(use: Use) -> bool:
        is_sparse = np.isfinite(use.kw).sum() <= np.isfinite(fullest.kw).sum() / 2
        return bool(is_sparse and np.isclose(np.nansum(use.kw), np.nansum(fullest.kw), rtol=0.02))

    flaws: list[Callable[[Use], object]] = [
        is_circuit,
        is_sum_of_rows,
        lambda use: use.column.kind is QuantityKind.POWER,
        lambda use: use.column.kind is QuantityKind.REGISTER and "start" in use.column.says,
    ]
    for has_flaw in flaws:
        uses = [use for use in uses if not has_flaw(use)] or uses
    return uses


def _are_numbered(uses: list[Use]) -> bool:
    """As phases, tariffs or strings of panels are. Inverters may even share one name, which then gets a number."""
    names = [words(use.column.name) for use in uses]
    stems = {re.sub(r"\b[abc]\b|[\d ]", "", name) for name in names}
    if re.search(r" \(\d+\)$", uses[-1].column.name):
        return len(stems) == 1 and uses[0].role is Role.SOLAR
    return len(stems) == 1 and all(re.search(r"\b[abc]\b|\d", name) for name in names)
