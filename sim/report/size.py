"""What `sim size` prints, and its report."""

from pathlib import Path

from sim.audit.within_home import LEAST_DAYS
from sim.choosing.sizing import NEARLY_BEST, Sizing
from sim.recordings.recording import Dataset
from sim.report.page import write_page
from sim.report.terminal import columns, verdict_text, wrapped
from sim.report.wording import LEAK_EXPLAINED, bits_text, percent, roughness_text


def size_text(sizing: Sizing) -> str:
    rows = [["", "leak", "cost a year", "hardware", "bill", "bits a day", "roughness left", ""]]
    rows += [
        [
            size.name,
            percent(size.leak),
            *(f"{size.yearly_cost:z,.0f}", f"{size.yearly_hardware:,.0f}", f"{size.yearly_bill_change:+z,.0f}"),
            bits_text(size.bits_a_day),
            roughness_text(size.roughness_ratio),
            "<- recommended" * (size is sizing.recommended),
        ]
        for size in sizing.sizes
    ]
    verdict = [verdict_text(sizing.tradeoff)] if sizing.tradeoff else []
    advice = wrapped(f"{_headline(sizing)}. {_comparison(sizing)}")
    return "\n\n".join([advice, *verdict, columns(rows), wrapped(LEAK_EXPLAINED, _assumptions(sizing))])


def write_size_report(path: Path, dataset: Dataset, sizing: Sizing, aggregate_only: bool = False) -> None:
    write_page(
        path,
        "size.html",
        dataset,
        aggregate_only,
        sizing=sizing,
        tradeoff=sizing.tradeoff,
        setup=sizing.basis.prices.setup,
        days=sizing.basis.days,
        title=_headline(sizing),
        comparison=_comparison(sizing),
        assumptions=_assumptions(sizing),
    )


def _headline(sizing: Sizing) -> str:
    if sizing.recommended:
        return f"Choose about {sizing.recommended.name}"
    if sizing.basis.no_battery.leak is None:
        return f"No size can be recommended: measuring the leak takes {LEAST_DAYS} days of readings"
    return "No battery that was tried hides anything"


def _comparison(sizing: Sizing) -> str:
    """The recommendation beside its neighbours, in figures."""
    chosen, buys, money = sizing.recommended, sizing.best_buys, sizing.basis.prices.money
    if chosen is None:
        return "The costs below still hold."
    cost = f"{'costs' if chosen.yearly_cost >= 0 else 'saves'} {money(abs(chosen.yearly_cost))} a year"
    sentences = [
        f"It cuts the leak from {percent(sizing.basis.no_battery.leak)} to {percent(chosen.leak)}. Against having "
        f"no battery it {cost}, its price included{', ' * bool(sizing.guesses)}{sizing.guesses}."
    ]
    if len(sizing.sizes) > 1:
        sentences.append(
            f"It is the cheapest that hides at least {NEARLY_BEST:.0%} as much as the best that was tried."
        )
    by_cost = sorted(sizing.sizes, key=lambda size: size.yearly_cost)
    place = buys.index(chosen)
    cheaper, dearer = buys[:place] or by_cost[:1], buys[place + 1 :] or by_cost[-1:]
    for other in (size for size in (cheaper[-1], dearer[-1]) if size is not chosen):
        extra = other.yearly_cost - chosen.yearly_cost
        difference = f"{money(abs(extra))} a year {'more' if extra > 0 else 'less'}"
        sentences.append(f"{other.name} would leak {percent(other.leak)}, for {difference}.")
    return " ".join(sentences)


def _assumptions(sizing: Sizing) -> str:
    hardware = sizing.hardware
    return (
        f"A battery is {'guessed' if hardware.is_guessed else 'taken'} to cost {hardware.fixed:,g} plus "
        f"{hardware.per_kwh:,g} per kWh and {hardware.per_kw:,g} per kW, over {hardware.life_years:g} years with no "
        f"interest; --battery-per-kwh and the like take a quote. {sizing.basis.price_text}"
    )
