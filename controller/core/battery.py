"""What a battery can do, and what doing it does to its charge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from models import losses
from models.arrays import Floats, clamp


@dataclass(frozen=True)
class BatterySpec:
    """One battery. Stored energy counts from the bottom of its charge window."""

    capacity_kwh: float = 5.0
    """The energy within the charge window."""
    charge_kw: float = 2.5
    discharge_kw: float = 2.5
    efficiency: float = 0.9
    """Round trip. Each direction loses the square root."""
    reserve_kwh: float = 0.0
    """The bottom part of the window, kept for power cuts."""
    headroom_kwh: float = 0.0
    """The energy between the top of the window and 100%, used only to balance the cells."""

    @property
    def one_way_efficiency(self) -> float:
        return float(losses.one_way(self.efficiency))

    @property
    def start_kwh(self) -> float:
        """Where a simulation starts: half full."""
        return max(self.capacity_kwh / 2, self.reserve_kwh)


@dataclass(frozen=True)
class Batteries:
    """The batteries of a batch of homes."""

    specs: tuple[BatterySpec, ...]
    capacity_kwh: Floats
    charge_kw: Floats
    discharge_kw: Floats
    one_way_efficiency: Floats
    reserve_kwh: Floats
    headroom_kwh: Floats

    @classmethod
    def of(cls, specs: Sequence[BatterySpec]) -> Self:
        rows = [
            (s.capacity_kwh, s.charge_kw, s.discharge_kw, s.one_way_efficiency, s.reserve_kwh, s.headroom_kwh)
            for s in specs
        ]
        return cls(tuple(specs), *np.array(rows, dtype=float).T.copy())

    def __len__(self) -> int:
        return len(self.capacity_kwh)

    def stored_change_kwh(self, ac_kwh: Floats) -> Floats:
        """How the charge moves when `ac_kwh` flows in at the terminals."""
        change_kwh: Floats = losses.stored_change(ac_kwh, self.one_way_efficiency)
        return change_kwh

    def intake_kwh(self, room_kwh: Floats) -> Floats:
        """The AC energy that fills `room_kwh` of storage."""
        return np.maximum(room_kwh, 0.0) / self.one_way_efficiency

    def yield_kwh(self, stored_kwh: Floats) -> Floats:
        """The AC energy that `stored_kwh` gives."""
        return np.maximum(stored_kwh, 0.0) * self.one_way_efficiency

    def reach_kwh(
        self, stored_kwh: Floats, load_kwh: Floats, hours: float, power_kw: tuple[Floats, Floats] | None = None
    ) -> tuple[Floats, Floats]:
        """The lowest and highest grid energy over `hours` of even load, with no battery export.

        `power_kw` is the most that it can take and give, if that is not its ratings.
        """
        in_kw, out_kw = power_kw or (self.charge_kw, self.discharge_kw)
        most_out = np.minimum(self.yield_kwh(stored_kwh - self.reserve_kwh), out_kw * hours)
        most_in = np.minimum(self.intake_kwh(self.capacity_kwh - stored_kwh), in_kw * hours)
        return load_kwh - clamp(load_kwh, 0.0, most_out), load_kwh + most_in
