"""An audit from its options to its outputs, for `sim audit` and `sim.api.audit`."""

import argparse
from collections.abc import Sequence

from sim.audit.auditor import Auditor, Target
from sim.audit.options import AttackOptions
from sim.audit.targets import PolicyCost, prepared, protected_by_each, recorded, recorded_policies, with_references
from sim.choosing.tradeoff import BillCollector, Prices
from sim.output import check_output
from sim.recordings.recording import Dataset
from sim.replay.options import fleet_from, inputs_of
from sim.replay.setup import Setup
from sim.replay.trace import Trace
from sim.report.audit import Audited, AuditSummary
from sim.report.replay import ReplayReport


def run_audit(
    dataset: Dataset, setups: Sequence[Setup], args: argparse.Namespace, traces: Sequence[Trace] = ()
) -> AuditSummary:
    """A policy that has `traces` is not replayed again."""
    if args.report:
        check_output(args.report, inputs_of(args))
    auditor, dataset = Auditor(AttackOptions.of(args)), prepared(dataset, args)
    columns = {} if traces else recorded_policies(dataset.homes[0])
    if columns and not args.policy:
        setups = []
    report = ReplayReport(dataset, setups, args.aggregate_only)

    results: list[Audited] = [
        (auditor.audit(policy, Target(recorded(dataset.homes, column, args.warmup_days))), None)
        for policy, column in columns.items()
    ]
    tradeoff = None
    if setups:
        bills = BillCollector(dataset.homes, Prices.of(setups[0], args.feed_in))
        listeners = [bills.add, report.add] if args.report else [bills.add]
        everything = with_references(setups, dataset.homes)
        for setup, target, scores in protected_by_each(dataset.homes, everything, fleet_from(args), listeners, traces):
            results.append((auditor.audit(setup.name, target), PolicyCost.of(scores)))
        tradeoff = bills.tradeoff(setups, [audit for audit, cost in results if cost])

    if args.report:
        report.write(args.report, tradeoff, [audit for audit, _ in results])
    return AuditSummary(dataset, setups, results, tradeoff)
