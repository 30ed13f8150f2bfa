"""Options side by side, by what they leak and what they cost, and the rule that picks one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sim.audit.answers import answers
from sim.audit.findings import Audit
from sim.choosing.prices import Prices
from sim.replay.setup import Setup

SAVINGS_KEPT = 0.9
LEAST_SAVINGS = 0.02
"""As a share of the bill. A battery that saves less has no savings worth keeping."""
USUAL_POLICIES = ("price-led", "self-consumption")
"""What a battery does without Loadveil."""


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
