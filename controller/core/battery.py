"""What a battery can do, and what doing it does to its charge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models import losses
from models.arrays import ARRAYS, Math, Number, math_for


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
    capacity_kwh: Number
    charge_kw: Number
    discharge_kw: Number
    one_way_efficiency: Number
    reserve_kwh: Number
    headroom_kwh: Number
    xp: Math = ARRAYS

    @classmethod
    def of(cls, specs: Sequence[BatterySpec]) -> Self:
        rows = [
            (s.capacity_kwh, s.charge_kw, s.discharge_kw, s.one_way_efficiency, s.reserve_kwh, s.headroom_kwh)
            for s in specs
        ]
        return cls(tuple(specs), *np.array(rows, dtype=float).T.copy())

    def as_numbers(self) -> Self:
        """The same batteries, with one home's values as floats. Its methods then take and give floats."""
        xp = math_for(len(self))
        arrays = {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, xp=xp, **{name: xp.number(values) for name, values in arrays.items()})

    def __len__(self) -> int:
        return len(self.specs)

    def stored_change_kwh(self, ac_kwh: Number) -> Number:
        """How the charge moves when `ac_kwh` flows in at the terminals."""
        return losses.stored_change(ac_kwh, self.one_way_efficiency, self.xp)

    def intake_kwh(self, room_kwh: Number) -> Number:
        """The AC energy that fills `room_kwh` of storage."""
        return self.xp.maximum(room_kwh, 0.0) / self.one_way_efficiency

    def yield_kwh(self, stored_kwh: Number) -> Number:
        """The AC energy that `stored_kwh` gives."""
        return self.xp.maximum(stored_kwh, 0.0) * self.one_way_efficiency

    def reach_kwh(
        self, stored_kwh: Number, load_kwh: Number, hours: float, power_kw: tuple[Number, Number] | None = None
    ) -> tuple[Number, Number]:
        """The lowest and highest grid energy over `hours` of even load, with no battery export.

        `power_kw` is the most that it can take and give, if that is not its ratings.
        """
        in_kw, out_kw = power_kw or (self.charge_kw, self.discharge_kw)
        most_out = self.xp.minimum(self.yield_kwh(stored_kwh - self.reserve_kwh), out_kw * hours)
        most_in = self.xp.minimum(self.intake_kwh(self.capacity_kwh - stored_kwh), in_kw * hours)
        return load_kwh - self.xp.clamp(load_kwh, 0.0, most_out), load_kwh + most_in
