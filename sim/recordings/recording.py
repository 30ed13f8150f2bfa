"""One home's load on a regular time grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from models.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Recording:
    """Row `i` covers `step_s` seconds from `start_s + i * step_s` (Unix time). NaN is a gap."""

    meter_id: str
    start_s: int
    step_s: int
    load_kwh: Floats
    """Net of solar, so it may be negative."""
    timezone: str = "UTC"
    """The zone whose clock the household lives by. Used for daily patterns only."""
    channels_kwh: Mapping[str, Floats] = field(default_factory=dict)
    """Sub-meters on the same grid, by name: appliances, and `solar` for generation (positive)."""
    occupied: Bools | None = None
    """Whether anyone is at home in each row. Only a synthetic home knows."""

    @property
    def end_s(self) -> int:
        return self.start_s + len(self.load_kwh) * self.step_s

    @property
    def times_s(self) -> Ints:
        """The start of each row."""
        return np.arange(self.start_s, self.end_s, self.step_s, dtype=np.int64)

    def part(self, first: int, end: int) -> Self:
        """The rows from `first` up to `end`."""
        return replace(
            self,
            start_s=self.start_s + first * self.step_s,
            load_kwh=self.load_kwh[first:end],
            channels_kwh={name: kwh[first:end] for name, kwh in self.channels_kwh.items()},
            occupied=None if self.occupied is None else self.occupied[first:end],
        )
