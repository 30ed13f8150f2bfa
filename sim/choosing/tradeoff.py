"""Options side by side, by what they leak and what they cost at the user's prices, and the rule that picks one."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

import numpy as np

from controller.core.tariff import Tariff
from controller.errors import InputError
from models.arrays import Floats
from sim.audit.findings import Audit, answers
from sim.recordings.recording import Recording
from sim.replay.fleet import replay
from sim.replay.scores import NothingToScoreError, Score, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace

GUESSED_PRICE, GUESSED_FEED_IN = 0.30, 0.08
"""Per kWh. Were exports to earn nothing, every battery in a solar home would seem to pay."""

SAVINGS_KEPT = 0.9
LEAST_SAVINGS = 0.02
"""As a share of the bill. A battery that saves less has no savings worth keeping."""
USUAL_POLICIES = ("price-led", "self-consumption")
"""What a battery does without Loadveil."""
ATTACKED_HOMES = 4
"""Outside `sim audit`, the attacks run on this many homes, the first."""


@dataclass(frozen=True)
class Prices:
    setup: Setup
    """With `tariff` in its settings, and no emulated devices."""
    tariff: Tariff
    are_guessed: bool

    @classmethod
    def of(cls, setup: Setup, feed_in: float | None = None) -> Self:
        """`feed_in` is for a setup that has no tariff."""
        guess = Tariff(periods=((0, GUESSED_PRICE),), feed_in=GUESSED_FEED_IN if feed_in is None else feed_in)
        tariff = setup.settings.tariff or guess
        priced = replace(setup, settings=replace(setup.settings, tariff=tariff), devices=None)
        return cls(priced, tariff, tariff is guess)

    def yearly_bill(self, trace: Trace) -> float:
        return score(trace, self.setup).yearly_bill or 0.0

    def money(self, amount: float) -> str:
        return f"{amount:z,.0f} {self.setup.currency}".strip()

    def describe(self, trace: Trace) -> str:
        """The prices that this home met."""
        bought = self.tariff.mean_price(trace.time_s, trace.local_s, trace.interval_s)
        text = f"{_span(bought)} {self.setup.currency}".strip() + " a kWh"
        if np.any(trace.load_kwh < 0):
            sold = self.tariff.mean_feed_in(trace.time_s, trace.interval_s)
            text += f", and {_span(sold) if sold.any() else 'nothing'} for exports"
        if self.are_guessed:
            return f"The prices are guesses: {text}. Give your own with --tariff and --feed-in."
        return f"Your prices: {text}."


def _span(prices: Floats) -> str:
    return " to ".join(dict.fromkeys(f"{price:.3g}" for price in (prices.min(), prices.max())))


@dataclass(frozen=True, eq=False)
class Option:
    """One way to run the battery. Over several homes the bill is a mean and the leak a median."""

    setup: Setup
    yearly_bill: float
    leak: float | None = None
    """The share of out-of-the-ordinary use that an attacker rebuilds. None if that was not tested."""
    audit: Audit | None = None

    @property
    def policy(self) -> str:
        return self.setup.name


@dataclass(frozen=True)
class Reference:
    """What options are measured against."""

    prices: Prices
    price_text: str
    days: float
    no_battery: Option
    idle_bill: float
    """With a battery that stands idle, as one does that has neither solar nor cheap hours to store."""

    def with_leak(self, leak: float | None) -> Self:
        return replace(self, no_battery=replace(self.no_battery, leak=leak))


@dataclass(frozen=True)
class Tradeoff:
    basis: Reference
    options: Sequence[Option]
    references: Sequence[Option] = ()
    """Shown beside the options, and never chosen."""
    budget: float | None = None

    @property
    def usual_bill(self) -> float:
        """That of the same battery without Loadveil, run in the cheapest of the usual ways."""
        usual = [each for each in (*self.options, *self.references) if each.policy in USUAL_POLICIES]
        return min([self.basis.idle_bill, *(each.yearly_bill for each in usual)])

    @property
    def savings(self) -> float | None:
        """What that battery saves in a year, if anything to speak of."""
        bill = self.basis.no_battery.yearly_bill
        return bill - self.usual_bill if bill - self.usual_bill > LEAST_SAVINGS * abs(bill) else None

    @property
    def most_cost(self) -> float:
        if self.budget is not None:
            return self.budget
        return math.inf if self.savings is None else (1 - SAVINGS_KEPT) * self.savings

    def cost(self, option: Option) -> float:
        """What its privacy costs in a year."""
        return option.yearly_bill - self.usual_bill

    def savings_kept(self, option: Option) -> float | None:
        return None if self.savings is None else 1 - self.cost(option) / self.savings

    def is_affordable(self, option: Option) -> bool:
        return self.cost(option) <= self.most_cost

    @property
    def recommended(self) -> Option:
        """The most private that is affordable, or else the cheapest. With no leak to go by, the first."""
        options = [each for each in self.options if each.policy != "none"] or self.options
        if all(each.leak is None for each in options):
            return options[0]
        if affordable := [each for each in options if self.is_affordable(each) and each.leak is not None]:
            is_fair = all(each.audit for each in affordable)
            return min(
                affordable, key=lambda each: (is_fair and _shown(each), round(each.leak or 0, 3), self.cost(each))
            )
        return min(options, key=self.cost)

    def with_audit(self, audit: Audit) -> Self:
        """Of the recommended option."""
        chosen = self.recommended
        return replace(self, options=[replace(each, audit=audit) if each is chosen else each for each in self.options])

    def figures(self, option: Option) -> dict[str, Any]:
        return {
            "policy": option.policy,
            "leak": option.leak,
            "yearly_bill": option.yearly_bill,
            "yearly_cost": self.cost(option),
            "savings_kept": self.savings_kept(option),
            "answers": option.audit and [each.summary() for each in answers(option.audit)],
        }

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "currency": self.basis.prices.setup.currency or None,
            "prices_guessed": self.basis.prices.are_guessed,
            "yearly_bill_without_battery": self.basis.no_battery.yearly_bill,
            "yearly_bill_without_loadveil": self.usual_bill,
            "recommended": self.figures(self.recommended),
            "options": [self.figures(each) for each in self.options],
        }


def _shown(option: Option) -> int:
    """How many of the household's questions an attacker can answer."""
    return sum(each.verdict.shows for each in answers(option.audit)) if option.audit else 0


class BillCollector:
    """It keeps every bill. With `keeps_traces` it also keeps the first homes' traces, and attacks them."""

    def __init__(self, homes: Sequence[Recording], prices: Prices, *, keeps_traces: bool = False) -> None:
        self._homes, self._prices, self._keeps_traces = homes, prices, keeps_traces
        self._bills: dict[str, dict[str, float]] = {}
        self._traces: dict[str, list[Trace]] = {}

    def add(self, trace: Trace, scored: Score | None) -> None:
        if scored is None:
            return
        bill = self._prices.yearly_bill(trace) if scored.yearly_bill is None else scored.yearly_bill
        self._bills.setdefault(trace.policy, {})[trace.meter_id] = bill
        if self._keeps_traces and len(kept := self._traces.setdefault(trace.policy, [])) < ATTACKED_HOMES:
            kept.append(trace)

    def tradeoff(self, setups: Sequence[Setup], audits: Sequence[Audit] = ()) -> Tradeoff:
        """`setups` are the options, and any other policy that was seen is a reference."""
        basis, _ = basis_for([home for home in self._homes if self._has_every_bill(home)] or self._homes, self._prices)
        if self._keeps_traces:
            return self._attacked(setups, basis)
        surprises = {each.policy: found for each in audits for found in each.findings if found.key == "surprise"}
        leaks = {policy: max(found.after, 0.0) for policy, found in surprises.items()}
        basis = basis.with_leak(next((found.before for found in surprises.values()), None))
        return self._side_by_side(setups, basis, leaks, audits)

    def _attacked(self, setups: Sequence[Setup], basis: Reference) -> Tradeoff:
        from sim.choosing.attacks import Attacker  # Most replays attack nothing, and need no learners.

        attacker = Attacker(self._homes, setups[0])
        leaks = {name: attacker.leak(_named(name, setups), traces) for name, traces in self._traces.items()}
        basis = basis.with_leak(attacker.leak(None, self._traces[setups[0].name]))
        tradeoff = self._side_by_side(setups, basis, leaks)
        chosen = tradeoff.recommended
        return tradeoff.with_audit(attacker.audit(chosen.setup, self._traces[chosen.policy]))

    def _side_by_side(
        self, setups: Sequence[Setup], basis: Reference, leaks: Mapping[str, float | None], audits: Sequence[Audit] = ()
    ) -> Tradeoff:
        def option(policy: str) -> Option:
            bills = self._bills[policy]
            common = [bills[home.meter_id] for home in self._homes if self._has_every_bill(home)]
            audit = next((each for each in audits if each.policy == policy), None)
            return Option(_named(policy, setups), fmean(common or bills.values()), leaks.get(policy), audit)

        asked = [setup.name for setup in setups]
        others = [policy for policy in self._bills if policy not in (*asked, "none")]
        return Tradeoff(basis, list(map(option, asked)), list(map(option, others)))

    def _has_every_bill(self, home: Recording) -> bool:
        """Bills compare only over the same homes."""
        return all(home.meter_id in bills for bills in self._bills.values())


def _named(name: str, setups: Sequence[Setup]) -> Setup:
    """One of `setups`, or a reference policy with the same battery."""
    return next((setup for setup in setups if setup.name == name), None) or setups[0].with_policy(name)


def basis_for(homes: Sequence[Recording], prices: Prices) -> tuple[Reference, list[Recording]]:
    """The bills with no battery and with an idle one, and the homes that have enough readings for a bill."""
    setup, kept, figures, price_text = prices.setup.with_policy("none"), [], [], ""
    for home, trace in zip(homes, replay(homes, setup), strict=True):
        with suppress(NothingToScoreError):
            bare = score(trace, setup)
            figures.append((bare.days, bare.yearly_bill or 0.0, prices.yearly_bill(replace(trace, policy="idle"))))
            kept.append(home)
            price_text = price_text or prices.describe(trace)
    if not kept:
        raise InputError("no home has two consecutive readings after the warm-up")
    days, bare_bill, idle_bill = map(fmean, zip(*figures, strict=True))
    return Reference(prices, price_text, days, Option(setup, bare_bill), idle_bill), kept
