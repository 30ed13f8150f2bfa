"""An audit's figures as a table for the terminal."""

from collections.abc import Iterator
from itertools import groupby

from sim.audit.findings import Audit


def as_text(audit: Audit) -> str:
    skipped = [f"Not tried: {each.topic}: {each.reason}." for each in audit.skipped]
    return "\n".join([*(_table(audit) if audit.findings else []), *skipped])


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
