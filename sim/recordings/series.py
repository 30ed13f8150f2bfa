"""One quantity of one meter as a file gives it: what every format is read into, before any grid."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from controller.errors import InputError
from models.arrays import Floats, Ints
from sim.recordings.read_options import ReadOptions
from sim.recordings.roles import Role

Item = TypeVar("Item")
AnySeries = TypeVar("AnySeries", bound="Series")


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
