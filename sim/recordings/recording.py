"""What the reader gives: each home's load on a regular time grid, and what was understood of the files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from models.arrays import Bools, Floats, Ints
from sim.recordings.options import ReadOptions

TRACE_CHANNELS = ("grid_kwh", "battery_kwh", "stored_kwh")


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

    @property
    def sub_meters_kwh(self) -> dict[str, Floats]:
        """The channels that were measured in the home. A trace that is read back also has its battery's."""
        return {name: kwh for name, kwh in self.channels_kwh.items() if not name.endswith(TRACE_CHANNELS)}

    def part(self, first: int, end: int) -> Self:
        """The rows from `first` up to `end`."""
        return replace(
            self,
            start_s=self.start_s + first * self.step_s,
            load_kwh=self.load_kwh[first:end],
            channels_kwh={name: kwh[first:end] for name, kwh in self.channels_kwh.items()},
            occupied=None if self.occupied is None else self.occupied[first:end],
        )


@dataclass(frozen=True, repr=False)
class Dataset:
    homes: list[Recording]
    format: str
    unit: str = "kWh"
    notes: tuple[str, ...] = ()
    """What the reader did that the user may want to check."""
    synthetic: bool = False
    warnings: tuple[str, ...] = ()
    """Why results from these homes may mislead."""
    files: tuple[Path, ...] = ()
    options: ReadOptions = ReadOptions()  # noqa: RUF009 - frozen
    """What was read, and how."""

    def summary(self) -> dict[str, Any]:
        """What was understood, ready for JSON."""
        gaps = sum(int(np.isnan(home.load_kwh).sum()) for home in self.homes)
        return {
            "format": self.format,
            "synthetic": self.synthetic,
            "unit": self.unit,
            "homes": len(self.homes),
            "interval_s": sorted({home.step_s for home in self.homes}),
            "start": utc_text(min(home.start_s for home in self.homes)),
            "end": utc_text(max(home.end_s for home in self.homes)),
            "timezones": sorted({home.timezone for home in self.homes}),
            "readings": sum(len(home.load_kwh) for home in self.homes) - gaps,
            "gaps": gaps,
            "total_kwh": round(sum(float(np.nansum(home.load_kwh)) for home in self.homes), 6),
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }

    def describe(self) -> str:
        """What was understood, in a few lines for a person."""
        facts = self.summary()
        homes = "1 home" if facts["homes"] == 1 else f"{facts['homes']:,} homes"
        intervals = " or ".join(duration_text(step_s) for step_s in facts["interval_s"])
        gap_share = facts["gaps"] / (facts["gaps"] + facts["readings"])
        gaps = f"{facts['gaps']:,} missing ({gap_share:.1%})" if facts["gaps"] else "no gaps"
        lines = [
            f"{self.format}: {homes}, {self.unit} every {intervals}, clock {', '.join(facts['timezones'])}",
            f"{facts['start']} to {facts['end']}: {facts['readings']:,} readings, {gaps}, "
            f"{facts['total_kwh']:,.3f} kWh",
        ]
        return "\n".join([*lines, *self.notes, *(f"Warning: {each}" for each in self.warnings)])

    def __repr__(self) -> str:
        return self.describe()


def utc_text(unix_s: int) -> str:
    return datetime.fromtimestamp(unix_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration_text(seconds: int) -> str:
    return f"{seconds // 60} min" if seconds % 60 == 0 else f"{seconds} s"
