"""Leak and yearly cost by battery size, and the size that is enough."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from sim.choosing.attacks import Attacker
from sim.choosing.chunks import by_battery, coarsened, in_own_rows, usual_traces
from sim.choosing.tradeoff import ATTACKED_HOMES, Option, Prices, Reference, Tradeoff, basis_for
from sim.recordings.recording import Recording
from sim.replay.fleet import Fleet
from sim.replay.scores import Score, geometric_mean, mean_bits, score
from sim.replay.trace import Trace

LEAST_HIDDEN = 0.02
NEARLY_BEST = 0.9
LONGEST_STEP_S = 180
"""Finer rows are added up to this. A kettle still fills one, so the power rating still counts."""


@dataclass(frozen=True)
class HardwareCost:
    """What a battery costs installed, in the tariff's currency."""

    fixed: float
    per_kwh: float
    per_kw: float
    life_years: float
    is_guessed: bool = False

    def yearly(self, capacity_kwh: float, power_kw: float) -> float:
        return (self.fixed + self.per_kwh * capacity_kwh + self.per_kw * power_kw) / self.life_years


@dataclass(frozen=True)
class Size:
    """One battery's result. Over several homes the ratio is a geometric mean, the leak a median, and the rest means."""

    capacity_kwh: float
    power_kw: float
    leak: float | None
    hidden: float | None
    """By how much the leak is below that with no battery."""
    roughness_ratio: float
    share_at_limit: float
    yearly_hardware: float
    yearly_bill_change: float
    """Against no battery: losses, less what stored solar or cheap hours save."""
    bits_a_day: float | None = None

    @property
    def name(self) -> str:
        return f"{self.capacity_kwh:g} kWh and {self.power_kw:g} kW"

    @property
    def yearly_cost(self) -> float:
        return self.yearly_hardware + self.yearly_bill_change

    def summary(self) -> dict[str, float | None]:
        return {**asdict(self), "yearly_cost": self.yearly_cost}


@dataclass(frozen=True)
class Sizing:
    basis: Reference
    hardware: HardwareCost
    homes: int
    sizes: list[Size]
    tradeoff: Tradeoff | None = None
    """The recommended battery with Loadveil and without."""

    @property
    def powers_kw(self) -> list[float]:
        return sorted({size.power_kw for size in self.sizes})

    @property
    def guesses(self) -> str:
        """What was guessed, or nothing."""
        guessed = {"electricity": self.basis.prices.are_guessed, "battery": self.hardware.is_guessed}
        names = " and ".join(name for name, is_guessed in guessed.items() if is_guessed)
        return f"at guessed {names} prices" if names else ""

    @cached_property
    def best_buys(self) -> list[Size]:
        """The sizes that hide more than every cheaper one, cheapest first."""
        front, most = [], LEAST_HIDDEN
        for size in sorted(self.sizes, key=lambda size: (size.yearly_cost, size.leak)):
            if size.hidden and size.hidden > most:
                front.append(size)
                most = size.hidden
        return front

    @cached_property
    def recommended(self) -> Size | None:
        """The cheapest that hides nearly as much as the best."""
        hidden = [size.hidden or 0.0 for size in self.best_buys]
        return next(
            (size for size, each in zip(self.best_buys, hidden, strict=True) if each >= NEARLY_BEST * hidden[-1]), None
        )

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "policy": self.basis.prices.setup.name,
            "seed": self.basis.prices.setup.seed,
            "homes": self.homes,
            "days": self.basis.days,
            "hardware": asdict(self.hardware),
            "prices_guessed": self.basis.prices.are_guessed,
            "sizes": [size.summary() for size in self.sizes],
            "recommended": self.recommended and self.recommended.summary(),
            "tradeoff": self.tradeoff and self.tradeoff.summary(),
        }


def sweep(
    homes: Sequence[Recording],
    prices: Prices,
    sizes: Sequence[tuple[float, float]],
    hardware: HardwareCost,
    fleet: Fleet = Fleet(),  # noqa: B008 - frozen
) -> Sizing:
    """Replay every home with every (capacity in kWh, power in kW), all as one batch."""
    setup, originals = prices.setup, homes
    basis, homes = basis_for([coarsened(home, setup, LONGEST_STEP_S) for home in originals], prices)
    batteries = [replace(setup.battery, capacity_kwh=kwh, charge_kw=kw, discharge_kw=kw) for kwh, kw in sizes]
    scores: list[Score] = []
    first_traces: list[Trace] = []
    for trace in by_battery(homes, setup, batteries, fleet):
        scores.append(score(trace, setup))
        if len(first_traces) < ATTACKED_HOMES * len(sizes):
            first_traces.append(trace)

    attacker = Attacker(homes, setup, ranks_only=True)
    basis = basis.with_leak(attacker.leak(None, first_traces[:: len(sizes)]))
    leaks = [attacker.leak(setup, first_traces[index :: len(sizes)]) for index in range(len(sizes))]
    results = [
        _size(*size, scores[index :: len(sizes)], leak, hardware, basis)
        for index, (size, leak) in enumerate(zip(sizes, leaks, strict=True))
    ]
    sizing = Sizing(basis, hardware, len(homes), results)
    if (size := sizing.recommended) is None:
        return sizing
    index = results.index(size)
    setup = replace(setup, battery=batteries[index])
    audit = Attacker(originals, setup).audit(setup, in_own_rows(originals, setup, first_traces[index :: len(sizes)]))
    chosen = Option(setup, basis.no_battery.yearly_bill + size.yearly_bill_change, size.leak, audit)
    usual = [Option(each, fmean(map(prices.yearly_bill, traces))) for each, traces in usual_traces(homes, setup)]
    return replace(sizing, tradeoff=Tradeoff(basis, [chosen], usual))


def _size(
    capacity_kwh: float,
    power_kw: float,
    scores: Sequence[Score],
    leak: float | None,
    hardware: HardwareCost,
    basis: Reference,
) -> Size:
    bare = basis.no_battery
    return Size(
        capacity_kwh=capacity_kwh,
        power_kw=power_kw,
        leak=leak,
        hidden=None if leak is None or bare.leak is None else bare.leak - leak,
        roughness_ratio=geometric_mean([each.roughness_ratio for each in scores]),
        share_at_limit=fmean(each.share_at_limit for each in scores),
        yearly_hardware=hardware.yearly(capacity_kwh, power_kw),
        yearly_bill_change=fmean(each.yearly_bill or 0.0 for each in scores) - bare.yearly_bill,
        bits_a_day=mean_bits(scores),
    )
