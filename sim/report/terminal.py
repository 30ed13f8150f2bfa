"""The answers that every command prints first: what can still be seen, and what it costs."""

import textwrap
from collections.abc import Callable, Sequence

from sim.audit.findings import NEVER_HIDDEN, Audit, answers, headline
from sim.choosing.tradeoff import Option, Tradeoff
from sim.report import wording

WIDTH = 110
NOT_ATTACKED = "This run did not test what the meter still gives away. Add --report FILE, or use `sim audit`."


def tradeoff_text(tradeoff: Tradeoff) -> str:
    has_choice = len(tradeoff.options) > 1
    if has_choice and tradeoff.recommended.audit:
        table = options_table(tradeoff, lambda option: option.policy)
        choice = wrapped(f"{wording.choice_headline(tradeoff)}. {wording.choice_reason(tradeoff)}")
        return "\n\n".join([choice, table, verdict_text(tradeoff)])
    return verdict_text(tradeoff, named=has_choice)


def verdict_text(tradeoff: Tradeoff, *, named: bool = False) -> str:
    """On the recommended option."""
    option = tradeoff.recommended
    cost = f"{wording.cost_headline(tradeoff)}{f' with {option.policy}' * named}. {wording.cost_detail(tradeoff)}"
    if option.audit is None:
        return wrapped(cost, NOT_ATTACKED)
    caution = f"{wording.few_days(tradeoff.basis.days)} {NEVER_HIDDEN}".strip()
    return f"{answers_text(option.audit)}\n{wrapped(caution)}\n\n{wrapped(cost)}"


def answers_text(audit: Audit) -> str:
    lines = [
        wrapped(f"{each.question.subject:<24}  {each.verdict}{'. ' * bool(each.why_open)}{each.why_open}", indent=28)
        for each in answers(audit)
    ]
    return "\n".join([wrapped(headline(audit)), f"What the utility can tell with {audit.policy}:", *lines])


def options_table(tradeoff: Tradeoff, name: Callable[[Option], str]) -> str:
    rows, money = [["", "leak", "privacy costs", "bill a year", ""]], tradeoff.basis.prices.money
    for each in wording.rows_of(tradeoff):
        is_bare, mark = (
            each.policy == "none",
            "<- recommended" * (each is tradeoff.recommended and each.leak is not None),
        )
        label, cost = ("no battery", "") if is_bare else (name(each), money(tradeoff.cost(each)))
        rows.append([label, wording.percent(each.leak), cost, money(each.yearly_bill), mark])
    return f"{columns(rows)}\n{wrapped(wording.LEAK_EXPLAINED)}"


def columns(rows: Sequence[Sequence[str]]) -> str:
    """The first to the left, and the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("   ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows)


def wrapped(*paragraphs: str, indent: int = 0) -> str:
    """With `indent`, as an item of a list whose later lines start there."""
    wrapper = textwrap.TextWrapper(WIDTH, "  " * bool(indent), " " * indent, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, paragraphs))
