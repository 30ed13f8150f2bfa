"""What `sim advise` prints, and its report."""

from pathlib import Path

from sim.choosing.advice import Advice, tuning
from sim.choosing.tradeoff import Option
from sim.recordings.recording import Dataset
from sim.replay.scores import score
from sim.report.replay import ReplayReport
from sim.report.terminal import options_table, verdict_text, wrapped
from sim.report.wording import choice_reason, percent


def advice_text(advice: Advice, *, with_prices: bool) -> str:
    config = "\n".join(f"    {line}".rstrip() for line in advice.config(with_prices=with_prices).splitlines())
    table = options_table(advice.tradeoff, _name)
    return "\n\n".join([verdict_text(advice.tradeoff), "Put this in the config:", config, table, wrapped(_why(advice))])


def write_advice_report(
    path: Path, dataset: Dataset, advice: Advice, *, with_prices: bool, aggregate_only: bool
) -> None:
    setup = advice.tradeoff.recommended.setup
    report = ReplayReport(dataset, [setup], aggregate_only)
    for trace in advice.traces:
        report.add(trace, score(trace, setup))
    config = advice.config(with_prices=with_prices)
    report.write(path, advice.tradeoff, template="advice.html", config=config, why=_why(advice), name_of=_name)


def _name(option: Option) -> str:
    return ", ".join(
        [option.policy, *(f"{name.replace('_', ' ')} {value:g}" for name, value in tuning(option).items())]
    )


def _why(advice: Advice) -> str:
    tradeoff, chosen = advice.tradeoff, advice.tradeoff.recommended
    best = min(tradeoff.options, key=lambda each: each.leak or 0.0)
    sentences = [f"Recommended: {_name(chosen)}.", choice_reason(tradeoff)]
    if not tradeoff.is_affordable(best):
        cost = tradeoff.basis.prices.money(tradeoff.cost(best))
        sentences.append(f"For {cost} a year the leak would be {percent(best.leak)}: --budget sets your own limit.")
    for usual in tradeoff.references:
        if (usual.leak or 0.0) <= (chosen.leak or 0.0) and tradeoff.is_affordable(usual):
            sentences.append(f"Here {usual.policy} leaks no more to this attacker, though it hides only by chance.")
    if chosen.policy != "mask":
        sentences.append("If you mind most about being recognised, use --policy mask: the leak does not measure that.")
    return " ".join(sentences)
