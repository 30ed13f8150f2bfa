"""One quantity of one meter as a file gives it, and its role in the home. Every format is read into these."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from controller.errors import InputError
from controller.tables.words import UNIT_SCALES
from models.arrays import Floats, Ints
from sim.recordings.options import ReadOptions

Item = TypeVar("Item")
AnySeries = TypeVar("AnySeries", bound="Series")


class Role(Enum):
    IMPORT = "import"
    EXPORT = "export"
    NET = "net"
    """Import less export, or the other way round."""
    CONSUMPTION = "consumption"
    """All that the house uses, wherever it comes from."""
    SOLAR = "solar"
    CHARGE = "charge"
    DISCHARGE = "discharge"
    BATTERY = "battery"
    """Charge less discharge, or the other way round."""
    SOC = "state of charge"
    UNNAMED = "unnamed"
    """An amount of electricity with no word on its direction."""
    CHANNEL = "channel"
    """Kept by name, with no effect on the load."""
    OTHER = "other"


SIGNS = {
    **dict.fromkeys([Role.IMPORT, Role.NET, Role.CONSUMPTION, Role.DISCHARGE], 1),
    **dict.fromkeys([Role.EXPORT, Role.SOLAR, Role.CHARGE, Role.BATTERY], -1),
}
"""In the load, which is import - export - charge + discharge, or else consumption - solar."""

BATTERY_ROLES = (Role.CHARGE, Role.DISCHARGE, Role.BATTERY)


# Groups of the concepts in `words.toml`.
UNITS = frozenset(UNIT_SCALES)
DIRECTIONS = frozenset({"import", "export", "delivered", "consumption", "solar", "self_use", "grid", "net", "circuit"})
DIRECTIONS |= {"mains", "battery", "charge", "discharge", "soc"}
QUANTITIES = DIRECTIONS | {"value", "energy", "power", "register", "total", "part"}

RULES = (
    ("soc", Role.SOC),
    ("battery percent", Role.SOC),
    *((concept, Role.OTHER) for concept in ("other", "price", "percent", "extreme", "self_use")),
    ("circuit", Role.CHANNEL),
    ("battery grid", Role.OTHER),  # Only a share of either flow.
    ("battery solar", Role.OTHER),
    ("charge discharge", Role.BATTERY),
    ("discharge", Role.DISCHARGE),
    ("charge", Role.CHARGE),
    *((f"battery {concept}", Role.DISCHARGE) for concept in ("start", "import")),
    ("battery end", Role.CHARGE),
    ("battery", Role.BATTERY),
    ("import export", Role.NET),
    ("net import", Role.NET),
    ("export", Role.EXPORT),
    ("import", Role.IMPORT),
    *((f"{grid} start", Role.IMPORT) for grid in ("grid", "net")),
    *((f"{grid} {concept}", Role.EXPORT) for grid in ("grid", "net") for concept in ("end", "solar")),
    ("grid consumption", Role.IMPORT),
    ("net", Role.NET),
    ("grid", Role.NET),
    ("solar consumption", Role.OTHER),
    ("solar", Role.SOLAR),
    ("consumption", Role.CONSUMPTION),
    ("mains", Role.NET),
)
"""The first rule whose concepts are all in a name gives its role. `start` and `end` are also `from` and `to`."""


def role_of(says: frozenset[str]) -> Role:
    if says & {"status", "year", "month"} and not says & (DIRECTIONS | {"kWh", "Wh"}):
        return Role.OTHER
    return next((role for concepts, role in RULES if says.issuperset(concepts.split())), Role.UNNAMED)


def choice_in(option: str) -> tuple[str, Role | None, int]:
    """The name, role and sign in `--column NAME`, `NAME=export` or `NAME=-solar`."""
    name, _, role = option.rpartition("=")
    roles = {each.value: each for each in SIGNS}
    if name and role.removeprefix("-") in roles:
        return name, roles[role.removeprefix("-")], -1 if role.startswith("-") else 1
    return option, None, 1


class QuantityKind(Enum):
    ENERGY = auto()
    """kWh in each interval."""
    POWER = auto()
    """kW."""
    REGISTER = auto()
    """kWh since some earlier moment."""


@dataclass(frozen=True)
class Series:
    meter_id: str
    name: str
    role: Role
    kind: QuantityKind
    timezone: str
    times_s: Ints
    values: Floats
    place: Callable[[int], str]
    """Where in the files a row came from."""
    durations_s: Ints | None = None
    """The length of each row's interval, if the format states it."""
    stamps_at_end: bool = False
    logged_on_change: bool = False
    """A silence means that the value stood still."""
    in_load: bool = True
    """Solar and battery flows are also kept where the load is made of others."""

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}")

    def take(self, rows: Ints) -> "Series":
        return replace(
            self,
            times_s=self.times_s[rows],
            values=self.values[rows],
            durations_s=None if self.durations_s is None else self.durations_s[rows],
            place=lambda row: self.place(int(rows[row])),
        )


@dataclass
class ReadContext:
    """What the user asked of the reader, and what it has understood so far."""

    options: ReadOptions
    wanted_meters: frozenset[str] | None = None
    formats: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def wants(self, meter_id: str) -> bool:
        return self.wanted_meters is None or meter_id in self.wanted_meters


def at_lines(source: str, lines: NDArray[np.integer]) -> Callable[[int], str]:
    return lambda row: f"{source}, line {lines[row]}"


def joined(parts: Sequence[AnySeries]) -> AnySeries:
    """Pieces of one series, such as monthly files, end to end."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts:
        if _convention(part) != _convention(first):
            raise part.error(0, f"this meter is also at {first.place(0)}, in another layout or unit. Read them apart.")
    starts = np.cumsum([0, *(len(part.values) for part in parts)])

    def place(row: int) -> str:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[index].place(row - starts[index])

    durations = [part.durations_s for part in parts if part.durations_s is not None]
    return replace(
        first,
        times_s=np.concatenate([part.times_s for part in parts]),
        values=np.concatenate([part.values for part in parts]),
        durations_s=np.concatenate(durations) if durations else None,
        place=place,
    )


def grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups: dict[object, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _convention(series: Series) -> tuple[object, ...]:
    return series.role, series.kind, series.stamps_at_end, series.durations_s is None
