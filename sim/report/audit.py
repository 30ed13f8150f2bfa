"""The results of an audit: for a person, as JSON and as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import polars as pl

from sim.audit.findings import Audit, Verdict, answers
from sim.audit.targets import PolicyCost, battery_text
from sim.choosing.tradeoff import Tradeoff
from sim.recordings.recording import Dataset
from sim.replay.setup import Setup
from sim.report.terminal import answers_text, tradeoff_text
from sim.report.wording import roughness_text

JSON_VERSION = 1
COLUMNS = {
    **dict.fromkeys(("policy", "key", "verdict"), pl.String),
    **dict.fromkeys(("before", "after", "low", "high", "floor", "floor_before"), pl.Float64),
    **dict.fromkeys(("unit", "topic", "title", "basis"), pl.String),
}

Audited = tuple[Audit, PolicyCost | None]
"""A trace made earlier has no cost."""


@dataclass(frozen=True)
class AuditSummary:
    dataset: Dataset
    setups: Sequence[Setup]
    results: Sequence[Audited]
    tradeoff: Tradeoff | None

    def table(self) -> pl.DataFrame:
        """An attack that could not run has a row too, whose `basis` says what it needs."""
        rows: list[dict[str, Any]] = []
        for audit, _ in self.results:
            for each in audit.findings:
                low, high = each.interval or (None, None)
                rows.append(
                    vars(each) | {"policy": audit.policy, "verdict": str(each.verdict), "low": low, "high": high}
                )
            rows += [
                {"policy": audit.policy, "verdict": str(Verdict.NOT_TESTED), "topic": each.topic, "basis": each.reason}
                for each in audit.skipped
            ]
        return pl.DataFrame({name: [row.get(name) for row in rows] for name in COLUMNS}, schema=COLUMNS)

    def as_json(self) -> dict[str, Any]:
        return {
            "version": JSON_VERSION,
            "input": self.dataset.summary(),
            "battery": asdict(self.setups[0].battery) if self.setups else None,
            "tradeoff": self.tradeoff and self.tradeoff.summary(),
            "audits": [
                {
                    **audit.summary(),
                    "answers": [each.summary() for each in answers(audit)],
                    "cost": cost and asdict(cost),
                }
                for audit, cost in self.results
            ],
        }

    def as_text(self) -> str:
        setting = battery_text(self.setups[0]) if self.setups else "A trace made earlier, audited as it stands."
        parts = [f"{self.dataset.describe()}\n{setting}", tradeoff_text(self.tradeoff) if self.tradeoff else ""]
        for audit, cost in self.results:
            if not (self.tradeoff and audit is self.tradeoff.recommended.audit):
                parts.append(answers_text(audit))
            parts.append("\n".join(_figures(audit, cost)))
        return "\n\n".join(filter(None, parts))


def _figures(audit: Audit, cost: PolicyCost | None) -> Iterator[str]:
    if audit.findings:
        yield from _table(audit)
    yield from (f"Not tried: {each.topic}: {each.reason}." for each in audit.skipped)
    if cost:
        yield (
            f"Roughness left: {roughness_text(cost.roughness_ratio)}. {cost.cycles_a_year:.0f} cycles and "
            f"{cost.losses_kwh_a_year:.0f} kWh of losses a year{'' if audit.homes == 1 else ' (medians)'}."
        )
        if cost.bits_a_day is not None:
            yield f"Whatever the attack, the readings tell at most {cost.bits_a_day:.1f} bits a day of the load."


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
