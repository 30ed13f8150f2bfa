"""Several policies' audits side by side."""

from collections.abc import Sequence

from sim.audit.auditor import Auditor
from sim.audit.findings import Audit
from sim.audit.options import AttackOptions
from sim.audit.targets import PolicyCost, protected_by_each, with_references
from sim.recordings.recording import Recording
from sim.replay.fleet import Fleet
from sim.replay.setup import Setup

Row = dict[str, str | float]

NO_BATTERY = "no battery"
IDLE_COST = PolicyCost(roughness_ratio=1.0, cycles_a_year=0.0, losses_kwh_a_year=0.0)
COST_TITLES = {
    "roughness_ratio": "roughness against no battery",
    "cycles_a_year": "cycles a year",
    "losses_kwh_a_year": "losses in kWh a year",
}


def comparison(
    homes: Sequence[Recording], setups: Sequence[Setup], fleet: Fleet, options: AttackOptions
) -> tuple[list[Row], list[str]]:
    """A row for each attack and each cost, with a column for each policy; and what each topic rests on."""
    auditor, audits, costs = Auditor(options), [], {NO_BATTERY: IDLE_COST}
    for setup, target, scores in protected_by_each(homes, with_references(setups, homes), fleet):
        audits.append(auditor.audit(setup.name, target))
        costs[setup.name] = PolicyCost.of(scores)
    cost_rows: list[Row] = [
        {
            "topic": "Cost",
            "measure": title,
            **{policy: round(getattr(cost, name), 4) for policy, cost in costs.items()},
        }
        for name, title in COST_TITLES.items()
    ]
    return [*_attack_rows(audits), *cost_rows], _notes(audits[0])


def _attack_rows(audits: Sequence[Audit]) -> list[Row]:
    rows: dict[str, Row] = {}
    for audit in audits:
        for each in audit.findings:
            first: Row = {"topic": each.topic, "measure": f"{each.title} ({each.unit})"}
            first |= {"floor": round(each.floor_before, 3), NO_BATTERY: round(each.before, 3)}
            rows.setdefault(each.key, first)[audit.policy] = round(each.after, 3)
    return list(rows.values())


def _notes(audit: Audit) -> list[str]:
    bases = dict.fromkeys(f"{finding.topic}: {finding.basis}." for finding in audit.findings)
    skipped = [f"Not tried: {each.topic}: {each.reason}." for each in audit.skipped]
    return [*bases, "Cost: the median home. Floors are those without a battery.", *skipped]
