"""Privacy and yearly cost by battery size, and the size at which more stops paying."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from controller.core.tariff import Tariff
from controller.errors import InputError
from sim.recordings.recording import Recording
from sim.replay.fleet import Fleet, replay
from sim.replay.scores import NothingToScoreError, Score, geometric_mean, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace

FLAT_PRICE = 0.30
"""Per kWh, where the user gives no tariff."""
LEAST_HIDDEN = 0.02


@dataclass(frozen=True)
class Hardware:
    """What a battery costs installed, in the tariff's currency."""

    fixed: float
    per_kwh: float
    per_kw: float
    life_years: float

    def yearly(self, capacity_kwh: float, power_kw: float) -> float:
        return (self.fixed + self.per_kwh * capacity_kwh + self.per_kw * power_kw) / self.life_years


@dataclass(frozen=True)
class Size:
    """One battery's result. Over several homes the ratio is a geometric mean, and the rest are means."""

    capacity_kwh: float
    power_kw: float
    roughness_ratio: float
    share_at_limit: float
    yearly_hardware: float
    yearly_bill_change: float
    """Against no battery: losses, less what stored solar or cheap hours save."""

    @property
    def jump_hidden(self) -> float:
        """The share by which the root-mean-square change between readings falls."""
        return float(1 - np.sqrt(self.roughness_ratio))

    @property
    def yearly_cost(self) -> float:
        return self.yearly_hardware + self.yearly_bill_change

    def summary(self) -> dict[str, float]:
        return {**asdict(self), "jump_hidden": self.jump_hidden, "yearly_cost": self.yearly_cost}


@dataclass(frozen=True)
class Sizing:
    setup: Setup
    hardware: Hardware
    homes: int
    days: float
    sizes: list[Size]

    @property
    def powers_kw(self) -> list[float]:
        return sorted({size.power_kw for size in self.sizes})

    @cached_property
    def best_buys(self) -> list[Size]:
        """The sizes that hide more than every cheaper one, cheapest first."""
        front: list[Size] = []
        for size in sorted(self.sizes, key=lambda size: (size.yearly_cost, -size.jump_hidden)):
            if size.jump_hidden > (front[-1].jump_hidden if front else LEAST_HIDDEN):
                front.append(size)
        return front

    @cached_property
    def recommended(self) -> Size | None:
        """The knee: the best buy furthest above the straight line from the cheapest to the dearest."""
        if len(self.best_buys) < 3:
            return next(iter(self.best_buys), None)
        cheapest, dearest = self.best_buys[0], self.best_buys[-1]
        slope = (dearest.jump_hidden - cheapest.jump_hidden) / (dearest.yearly_cost - cheapest.yearly_cost)
        return max(self.best_buys, key=lambda size: size.jump_hidden - slope * size.yearly_cost)

    def assumptions(self) -> str:
        hardware, tariff = self.hardware, self.setup.settings.tariff or Tariff()
        is_flat = len(tariff.periods) == 1 and not len(tariff.series.price)
        return (
            f"A battery is taken to cost {hardware.fixed:,g} plus {hardware.per_kwh:,g} per kWh and "
            f"{hardware.per_kw:,g} per kW, over {hardware.life_years:g} years with no interest. Electricity costs "
            f"{f'{tariff.periods[0][1]:g} per kWh' if is_flat else 'what your tariff says'} and exports earn "
            f"{'what it says' if len(tariff.feed_in_series.price) else f'{tariff.feed_in:g}'}. "
            f"Bills are scaled to a year from {self.days:,.0f} days."
        )

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "policy": self.setup.settings.policy,
            "seed": self.setup.seed,
            "homes": self.homes,
            "days": self.days,
            "hardware": asdict(self.hardware),
            "sizes": [size.summary() for size in self.sizes],
            "recommended": self.recommended and self.recommended.summary(),
        }


def sweep(
    homes: Sequence[Recording],
    setup: Setup,
    sizes: Sequence[tuple[float, float]],
    hardware: Hardware,
    fleet: Fleet = Fleet(),  # noqa: B008 - frozen
) -> Sizing:
    """Replay every home with every (capacity in kWh, power in kW), all as one batch. `setup` needs a tariff."""
    bare = list(_scorable(homes, replay(homes, setup.with_policy("none"), fleet), setup))
    if not bare:
        raise InputError("no home has two consecutive readings after the warm-up")
    batteries = [replace(setup.battery, capacity_kwh=kwh, charge_kw=kw, discharge_kw=kw) for kwh, kw in sizes]
    traces = replay([home for home, _ in bare for _ in sizes], setup, fleet, batteries * len(bare))
    scores = [score(trace, setup) for trace in traces]
    bare_bill = _mean_bill([each for _, each in bare])
    results = [_size(*size, scores[index :: len(sizes)], hardware, bare_bill) for index, size in enumerate(sizes)]
    return Sizing(setup, hardware, len(bare), float(np.mean([each.days for _, each in bare])), results)


def with_tariff(setup: Setup, feed_in: float | None) -> Setup:
    """The setup with a flat price, unless it has a tariff."""
    tariff = setup.settings.tariff or Tariff(periods=((0, FLAT_PRICE),), feed_in=feed_in or 0.0)
    return replace(setup, settings=replace(setup.settings, tariff=tariff))


def _scorable(homes: Sequence[Recording], traces: Iterator[Trace], setup: Setup) -> Iterator[tuple[Recording, Score]]:
    for home, trace in zip(homes, traces, strict=True):
        try:
            yield home, score(trace, setup)
        except NothingToScoreError:
            continue


def _size(capacity_kwh: float, power_kw: float, scores: Sequence[Score], hardware: Hardware, bare_bill: float) -> Size:
    return Size(
        capacity_kwh=capacity_kwh,
        power_kw=power_kw,
        roughness_ratio=geometric_mean([each.roughness_ratio for each in scores]),
        share_at_limit=float(np.mean([each.share_at_limit for each in scores])),
        yearly_hardware=hardware.yearly(capacity_kwh, power_kw),
        yearly_bill_change=_mean_bill(scores) - bare_bill,
    )


def _mean_bill(scores: Sequence[Score]) -> float:
    return float(np.mean([each.yearly_bill or 0.0 for each in scores]))
