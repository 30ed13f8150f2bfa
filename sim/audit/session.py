"""One `sim audit` from its arguments to its outputs."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from controller.errors import InputError
from sim.audit.answers import answers
from sim.audit.auditor import Auditor, Target, spread_evenly
from sim.audit.findings import Audit
from sim.audit.options import AttackOptions
from sim.audit.readings import SOLAR
from sim.audit.targets import protected, recorded, recorded_policies
from sim.audit.text import as_text
from sim.audit.weeks import LARGEST_POOL
from sim.choosing.prices import Prices
from sim.choosing.tally import BillCollector
from sim.choosing.tradeoff import Tradeoff
from sim.output import check_output
from sim.recordings.dataset import Dataset
from sim.recordings.options import dataset_from
from sim.recordings.recording import Recording
from sim.replay.options import fleet_from, inputs_of, setups_from
from sim.replay.policies import references_for
from sim.replay.scores import YEAR_DAYS, Score
from sim.replay.setup import Setup
from sim.report.replay import ReplayReport
from sim.report.terminal import answers_text, tradeoff_text
from sim.report.wording import roughness_text
from sim.synthetic import with_solar

JSON_VERSION = 1
MOST_TRAINING_HOMES = 300


@dataclass(frozen=True)
class PolicyCost:
    """What a policy achieves and costs in the median home."""

    roughness_ratio: float
    cycles_a_year: float
    losses_kwh_a_year: float
    yearly_bill: float | None = None
    bits_a_day: float | None = None
    """The policy's own bound on what it leaks, if it has one."""

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "PolicyCost":
        rows = [(s.roughness_ratio, s.cycles * YEAR_DAYS / s.days, s.losses_kwh * YEAR_DAYS / s.days) for s in scores]
        roughness_ratio, cycles, losses_kwh = np.median(rows, axis=0).tolist()
        bills = [each.yearly_bill for each in scores if each.yearly_bill is not None]
        bounds = [each.bits_a_day for each in scores if each.bits_a_day is not None]
        medians = (float(np.median(values)) if values else None for values in (bills, bounds))
        return cls(roughness_ratio, cycles, losses_kwh, *medians)


Audited = tuple[Audit, PolicyCost | None]


def run_audit(args: argparse.Namespace) -> None:
    setups = setups_from(args)
    if args.report:
        check_output(args.report, inputs_of(args))
    dataset = prepared(dataset_from(args), args)
    columns = recorded_policies(dataset.homes[0])
    if columns and not args.policy:
        setups = []
    auditor, report = Auditor(AttackOptions.of(args)), ReplayReport(dataset, setups, args.aggregate_only)

    results: list[Audited] = [
        (auditor.audit(policy, Target(recorded(dataset.homes, column, args.warmup_days))), None)
        for policy, column in columns.items()
    ]
    tradeoff = None
    if setups:
        tally = BillCollector(dataset.homes, Prices.of(setups[0], args.feed_in))
        listeners = [tally.add, report.add] if args.report else [tally.add]
        for setup in with_references(setups, dataset.homes):
            target, scores = protected(dataset.homes, setup, fleet_from(args), listeners)
            results.append((auditor.audit(setup.settings.policy, target), PolicyCost.of(scores)))
        tradeoff = tally.tradeoff(setups, [audit for audit, cost in results if cost])

    if args.report:
        report.write(args.report, tradeoff, [audit for audit, _ in results])
    print((_as_json if args.json else _as_text)(dataset, setups, results, tradeoff))


def prepared(dataset: Dataset, args: argparse.Namespace) -> Dataset:
    """No more homes than the attacks can use, with solar if it was asked for."""
    homes, notes = spread_evenly(dataset.homes, (args.pool or LARGEST_POOL) + MOST_TRAINING_HOMES), list(dataset.notes)
    if len(homes) < len(dataset.homes):
        notes.append(f"These are {len(homes)} of the {len(dataset.homes):,} homes read, spread evenly.")
    if args.solar_kwp:
        if recorded_policies(homes[0]):
            raise InputError("--solar-kwp cannot change a trace made earlier: give the recordings themselves")
        homes = [with_solar(home, args.solar_kwp, args.seed) for home in homes]
        notes.append(f"Synthetic solar of {args.solar_kwp:g} kWp was added to every home.")
    if any(SOLAR not in home.channels_kwh and np.any(home.load_kwh < 0) for home in homes):
        notes.append("A home exports and its generation is unknown, so the attacks are on its net load, sun included.")
    return replace(dataset, homes=homes, notes=tuple(notes))


def with_references(setups: Sequence[Setup], homes: Sequence[Recording]) -> list[Setup]:
    """Every audit has a column for no battery already."""
    references = references_for(setups, homes) if setups else []
    return [*setups, *(setup for setup in references if setup.settings.policy != "none")]


def _as_json(dataset: Dataset, setups: Sequence[Setup], results: Sequence[Audited], tradeoff: Tradeoff | None) -> str:
    summary = {
        "version": JSON_VERSION,
        "input": dataset.summary(),
        "battery": asdict(setups[0].battery) if setups else None,
        "tradeoff": tradeoff and tradeoff.summary(),
        "audits": [
            {**audit.summary(), "answers": [each.summary() for each in answers(audit)], "cost": cost and asdict(cost)}
            for audit, cost in results
        ],
    }
    return json.dumps(summary, indent=2)


def _as_text(dataset: Dataset, setups: Sequence[Setup], results: Sequence[Audited], tradeoff: Tradeoff | None) -> str:
    setting = battery_text(setups[0]) if setups else "A trace made earlier, audited as it stands."
    parts = [f"{dataset.describe()}\n{setting}", tradeoff_text(tradeoff) if tradeoff else ""]
    for audit, cost in results:
        if not (tradeoff and audit is tradeoff.recommended.audit):
            parts.append(answers_text(audit))
        parts.append(as_text(audit))
        if cost:
            parts[-1] += (
                f"\nRoughness left: {roughness_text(cost.roughness_ratio)}. {cost.cycles_a_year:.0f} cycles and "
                f"{cost.losses_kwh_a_year:.0f} kWh of losses a year{'' if audit.homes == 1 else ' (medians)'}."
            )
            if cost.bits_a_day is not None:
                parts[-1] += (
                    f"\nWhatever the attack, the readings tell at most {cost.bits_a_day:.1f} bits a day of the load."
                )
    return "\n\n".join(filter(None, parts))


def battery_text(setup: Setup) -> str:
    battery = setup.battery
    return (
        f"Battery {battery.capacity_kwh:g} kWh / {battery.discharge_kw:g} kW, {battery.efficiency:.0%} round trip; "
        f"{setup.warmup_days:g} warm-up days; readings in whole Wh."
    )
