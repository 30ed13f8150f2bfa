"""An audit for a person to read."""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from sim.audit.findings import FAILED, MADE_VISIBLE, NEVER_VISIBLE, VERDICTS, VISIBLE, Audit, Finding

WORST_FIRST = (MADE_VISIBLE, VISIBLE, *(words for _, words in reversed(VERDICTS)), NEVER_VISIBLE, FAILED)
MEANINGS = {
    "edge_recall": "when big loads switch on and off",
    "faint_copy": "whether the load is rising or falling",
    "load": "how much the home uses at each time",
    "load_with_weather": "the same, to someone who knows the weather",
    "surprise": "when the home does something out of the ordinary",
    "routine": "the daily routine",
    "appliance": "when the appliances run",
    "occupancy": "whether anyone is at home",
    "export_register": "when a big load ran, from the export register",
    "linked": "which home this is, from one week of readings",
    "linked_": "which home this is, to the strongest attacker",
}
"""By the key of a finding, or by what a family's keys start with."""
FAMILIES = ("appliance", "occupancy", "linked_")
NEVER_HIDDEN = (
    "No battery hides weekly totals, long absences, loads above its rating or the first seconds of a step. "
    "A stronger attacker than these may see more."
)


def as_text(audit: Audit) -> str:
    lines = [*_table(audit), "", *_plain_words(audit)] if audit.findings else []
    lines += [f"Not tried: {skipped.topic}: {skipped.reason}." for skipped in audit.skipped]
    return "\n".join([*lines, *textwrap.wrap(NEVER_HIDDEN, 110)])


def _table(audit: Audit) -> Iterator[str]:
    width = max((len(finding.title) for finding in audit.findings), default=0)
    column = max(len(audit.policy), 7)
    yield f"  {'':{width}}  {'':5}  {'no battery':>10}  {audit.policy:>{column}}  {'floor':>6}"
    for (topic, basis), findings in groupby(audit.findings, key=lambda finding: (finding.topic, finding.basis)):
        yield f"{topic} ({basis})"
        for each in findings:
            before, after, floor = map(each.shown, (each.before, each.after, each.floor))
            unit = "" if each.unit == "share" else each.unit
            yield f"  {each.title:{width}}  {unit:5}  {before:>10}  {after:>{column}}  {floor:>6}  {each.verdict}"


def _plain_words(audit: Audit) -> Iterator[str]:
    """Each thing that a household may want to keep to itself, judged by the attack that does best on it."""
    yield f"With {audit.policy}:"
    for subject, meaning in MEANINGS.items():
        verdicts = [finding.verdict for finding in audit.findings if _subject(finding) == subject]
        if verdicts:
            yield f"  {meaning}: {min(verdicts, key=WORST_FIRST.index)}"


def _subject(finding: Finding) -> str:
    if finding.key == "linked_by_totals":  # no policy changes it, so it would always be the worst
        return finding.key
    return next((family for family in FAMILIES if finding.key.startswith(family)), finding.key)
