"""Tries the sensible settings on a home, all in one batch, and recommends one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Any

from controller.config.periods import start_text
from controller.errors import InputError
from sim.audit.within_home import LEAST_DAYS
from sim.choosing.attacks import Attacker
from sim.choosing.chunks import coarsened, in_chunks, in_own_rows, usual_traces
from sim.choosing.tradeoff import ATTACKED_HOMES, Option, Prices, Tradeoff, basis_for
from sim.recordings.recording import Recording
from sim.replay.setup import TUNABLE, Setup
from sim.replay.trace import Trace

TRIED = {"cost_weight": (0.0, 0.25, 0.4, 0.5, 0.7), "veil_strength": (1.0,), "decoy_strength": (0.0, 1.0)}
"""A decoy of strength 0 is `smooth`, and any other is `mask`. A stronger veil trades money for privacy just as a
lower cost weight does, so one value of it is enough."""


@dataclass(frozen=True)
class Advice:
    tradeoff: Tradeoff
    traces: Sequence[Trace]
    """Of the recommended settings."""

    @property
    def flags(self) -> list[str]:
        """What makes `sim replay` run the recommendation, given the same files and options."""
        prices, named = self.tradeoff.basis.prices, tuning(self.tradeoff.recommended)
        if prices.are_guessed:
            named |= {"tariff": prices.tariff.periods[0][1], "feed_in": prices.tariff.feed_in}
        words = [word for name, value in named.items() for word in (f"--{name.replace('_', '-')}", f"{value:g}")]
        return ["--policy", self.tradeoff.recommended.policy, *words]

    def config(self, *, with_prices: bool) -> str:
        """The lines for a gateway's config. A cost weight can stand only beside prices."""
        prices, named = self.tradeoff.basis.prices, tuning(self.tradeoff.recommended)
        tariff, note = (_price_lines(prices), "") if with_prices else ([], "    # beside your prices")
        tariff += [f"cost_weight = {named.pop('cost_weight'):g}{note}"] if named else []
        privacy = [f'policy = "{self.tradeoff.recommended.policy}"', *(f"{k} = {v:g}" for k, v in named.items())]
        return "\n".join(["[privacy]", *privacy, *(["", "[tariff]", *tariff] if tariff else [])])

    def summary(self, *, with_prices: bool) -> dict[str, Any]:
        """Ready for JSON."""
        tradeoff = self.tradeoff
        chosen = tradeoff.figures(tradeoff.recommended) | tuning(tradeoff.recommended)
        return tradeoff.summary() | {
            "budget": tradeoff.budget,
            "recommended": chosen | {"flags": self.flags, "config": self.config(with_prices=with_prices)},
            "options": [tradeoff.figures(each) | tuning(each) for each in tradeoff.options],
        }


def advise(
    homes: Sequence[Recording], prices: Prices, tried: Mapping[str, Sequence[float]], budget: float | None
) -> Advice:
    """`tried` has the values of each setting in `TRIED`. A policy that does not hide is the last resort."""
    originals = homes[:ATTACKED_HOMES]
    basis, homes = basis_for([coarsened(home, prices.setup) for home in originals], prices)
    attacker = Attacker(homes, prices.setup, ranks_only=True)
    tuned = [_tuned(prices.setup, dict(zip(tried, values, strict=True))) for values in product(*tried.values())]
    by_setting = zip(*(in_chunks(home, tuned) for home in homes), strict=True)
    runs = [
        (setup, list(traces))
        for setup, traces in (*zip(tuned, by_setting, strict=True), *usual_traces(homes, prices.setup))
    ]

    if (bare_leak := attacker.leak(None, runs[0][1])) is None:
        raise InputError(
            f"advice needs {LEAST_DAYS} days of readings after the warm-up, and there are {basis.days:.2g}"
        )
    options = [
        Option(setup, fmean(map(prices.yearly_bill, traces)), attacker.leak(setup, traces)) for setup, traces in runs
    ]
    tradeoff = Tradeoff(basis.with_leak(bare_leak), options[: len(tuned)], options[len(tuned) :], budget)
    if not tradeoff.is_affordable(tradeoff.recommended):
        tradeoff = replace(tradeoff, options=options, references=())
    setup, traces = runs[options.index(tradeoff.recommended)]
    traces = in_own_rows(originals, setup, traces)
    return Advice(tradeoff.with_audit(Attacker(originals, setup).audit(setup, traces)), traces)


def tuning(option: Option) -> dict[str, float]:
    """Those of its settings that its policy heeds."""
    return {name: getattr(option.setup.settings, name) for name in TUNABLE.get(option.policy, ())}


def _tuned(setup: Setup, values: dict[str, Any]) -> Setup:
    return replace(setup, settings=replace(setup.settings, **values)).with_policy(
        "mask" if values["decoy_strength"] else "smooth"
    )


def _price_lines(prices: Prices) -> list[str]:
    periods, note = prices.tariff.periods, "    # a guess: write your own" * prices.are_guessed
    starts = ", ".join(f'"{start_text(start_s)}" = {price:g}' for start_s, price in periods)
    lines = [f"price = {periods[0][1]:g}" if len(periods) == 1 else f"periods = {{ {starts} }}"]
    return [line + note for line in [*lines, f"feed_in_price = {prices.tariff.feed_in:g}"]]
