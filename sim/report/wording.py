"""Figures in the words that a householder would use. The terminal and the pages share them."""

import re

from sim.audit.findings import FAIR_DAYS
from sim.choosing.tradeoff import SAVINGS_KEPT, Option, Tradeoff

FLAT_LOAD_RATIO = 100
"""A meter this many times as rough as the load means that the load hardly moves, and the ratio means nothing."""
LEAK_EXPLAINED = (
    "The leak is how much of your out-of-the-ordinary use an attacker rebuilds from the meter, knowing your habits."
)
BITS_EXPLAINED = (
    "The leak bound is the most that any attacker can learn of the load from the readings, on average. One bit answers "
    "one question of yes or no. A car that passes through is outside it."
)
POLICIES = {
    "smooth": "The default: weighs the leak against the bill",
    "mask": "Adds a decoy against being recognised, which the leak does not measure",
    "price-led": "Without Loadveil: uses the cheap hours",
    "self-consumption": "Without Loadveil: stores spare solar",
    "none": "No battery at all",
    "best-effort": "A rival: repeats the last reading",
    "nill": "A rival: holds a level until the battery is full or empty",
    "stepping": "A rival: moves only in large steps",
    "oracle": "For research: knows the future, so no gateway can run it",
    **dict.fromkeys(("paper", "aggregate", "single", "mdp"), "For research: aims at a smooth meter alone"),
}


def policy_text(policy: str) -> str:
    return POLICIES.get(re.split(r"[:(]", policy)[0], "Your own policy")


def percent(share: float | None) -> str:
    """Never rounded to nothing or to everything unless it is that."""
    if share is None:
        return "not tested"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 0.9995 else f"{share:z.0%}"


def bits_text(bits_a_day: float | None) -> str:
    return "no bound" if bits_a_day is None else f"{bits_a_day:.1f}"


def roughness_text(ratio: float) -> str:
    """Against no battery."""
    if ratio >= FLAT_LOAD_RATIO:
        return "more than the load, which is flat"
    return percent(ratio) if ratio < 2 else f"{ratio:.0f} times as much"


def cost_headline(tradeoff: Tradeoff) -> str:
    option, prices = tradeoff.recommended, tradeoff.basis.prices
    guessed = ", at guessed prices" * prices.are_guessed
    if option.policy == "none":
        return f"With no battery the bill is about {prices.money(option.yearly_bill)} a year{guessed}"
    cost = tradeoff.cost(option)
    return f"Privacy costs {f'about {prices.money(cost)} a year' if cost >= 0.5 else 'nothing'}{guessed}"


def cost_detail(tradeoff: Tradeoff) -> str:
    option, basis, money = tradeoff.recommended, tradeoff.basis, tradeoff.basis.prices.money
    bills = (
        f"The yearly bill is {money(option.yearly_bill)}, against {money(tradeoff.usual_bill)} for the same battery "
        f"without Loadveil, and {money(basis.no_battery.yearly_bill)} with no battery."
    )
    if (kept := tradeoff.savings_kept(option)) is None:
        savings = "At these prices the battery saves little or nothing by itself."
    else:
        savings = f"That keeps {percent(min(kept, 1)) if kept > 0 else 'none'} of the battery's savings."
    return basis.price_text if option.policy == "none" else f"{bills} {savings} {basis.price_text}"


def choice_reason(tradeoff: Tradeoff) -> str:
    """Why the recommended option was picked."""
    option = tradeoff.recommended
    if option.leak is None:
        return "The leak was not measured."
    if tradeoff.budget is not None:
        limit = f"costs at most {tradeoff.basis.prices.money(tradeoff.budget)} a year"
    elif tradeoff.savings is not None:
        limit = f"keeps {SAVINGS_KEPT:.0%} of the battery's savings"
    else:
        return "It is the most private of these."
    if tradeoff.is_affordable(option):
        return f"It is the most private of these that {limit}."
    return f"None of these {limit}; this one comes nearest."


def choice_headline(tradeoff: Tradeoff) -> str:
    chosen = tradeoff.recommended
    return "No recommendation" if chosen.leak is None else f"Recommended: {chosen.policy}"


def few_days(days: float) -> str:
    """A caution, or nothing."""
    return f"Only {days:.2g} days of readings count here. Two weeks or more give a fair picture." * (days < FAIR_DAYS)


def rows_of(tradeoff: Tradeoff) -> list[Option]:
    """Everything to be shown side by side, with no battery last."""
    return [each for each in (*tradeoff.options, *tradeoff.references) if each.policy != "none"] + [
        tradeoff.basis.no_battery
    ]
