"""One `sim replay` from its arguments to its outputs. Traces stream through; only scores are kept."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from controller.errors import InputError, RunError
from models.days import DAY_S
from sim.choosing.prices import Prices
from sim.choosing.tally import ATTACKED_HOMES, BillCollector
from sim.output import check_output, replacing
from sim.recordings.dataset import Dataset
from sim.recordings.options import dataset_from
from sim.recordings.recording import Recording
from sim.replay.checkpoints import discard_checkpoints
from sim.replay.fleet import Fleet, replay
from sim.replay.options import fleet_from, inputs_of, setups_from
from sim.replay.policies import references_for
from sim.replay.scores import NothingToScoreError, Score, score
from sim.replay.setup import Setup
from sim.replay.summary import PolicyResult, Summary
from sim.replay.trace import Trace
from sim.replay.trace_file import TraceWriter
from sim.report.replay import ReplayReport
from sim.synthetic import demo_home

Listener = Callable[[Trace, Score | None], None]

MODBUS_DEMO_DAYS = 1


def run_replay(args: argparse.Namespace) -> None:
    devices = (args.meter_profile, args.battery_profile) if args.loop == "modbus" else None
    setups = [replace(setup, devices=devices) for setup in setups_from(args)]
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report need different names")
    for output in filter(None, [args.out, args.report]):
        check_output(output, inputs_of(args))
    dataset = dataset_from(args)
    if devices and dataset.synthetic:
        dataset = replace(dataset, homes=[demo_home(args.seed, MODBUS_DEMO_DAYS, step_s=60)])
    _check_warmup(dataset, args.warmup_days)
    checkpoints = args.resume or (args.out and args.out.with_name(args.out.name + ".resume"))
    fleet = replace(fleet_from(args), checkpoints=checkpoints)

    report = ReplayReport(dataset, setups, args.aggregate_only)
    tally = BillCollector(dataset.homes, Prices.of(setups[0], args.feed_in), keeps_traces=bool(args.report))
    # A fleet's cost at guessed prices is not worth its time, unless a report is to show it.
    is_priced = bool(args.report or setups[0].settings.tariff) or len(dataset.homes) <= ATTACKED_HOMES
    reporting: list[Listener] = [tally.add] * is_priced
    if args.report:
        reporting.append(report.add)
    with ExitStack() as stack:
        listeners = [*reporting]
        if args.out:
            writer = TraceWriter(stack.enter_context(replacing(args.out)), with_policy=len(setups) > 1)
            listeners.append(lambda trace, _: writer.add(trace))
        results = [_run_policy(dataset, setup, fleet, listeners) for setup in setups]
    references = [_run_policy(dataset, setup, fleet, reporting) for setup in references_for(setups, dataset.homes)]
    tradeoff = tally.tradeoff(setups) if is_priced else None
    if args.report:
        report.write(args.report, tradeoff)
    if checkpoints:
        discard_checkpoints(checkpoints)

    summary = Summary(dataset, tradeoff, results, references)
    print(json.dumps(summary.as_json(), indent=2) if args.json else summary.as_text())


def _run_policy(dataset: Dataset, setup: Setup, fleet: Fleet, listeners: Sequence[Listener]) -> PolicyResult:
    result, crashed = PolicyResult(setup), []

    def on_failure(home: Recording, cause: str) -> None:
        result.failures[home.meter_id] = cause
        crashed.append(home)

    for trace in replay(dataset.homes, setup, replace(fleet, on_failure=on_failure)):
        try:
            result.scores.append(scored := score(trace, setup))
        except NothingToScoreError as error:
            result.failures[trace.meter_id], scored = str(error), None
        for listener in listeners:
            listener(trace, scored)

    complaints = [
        f"home {meter_id} has no score under {result.name}: {why}" for meter_id, why in result.failures.items()
    ]
    if not result.scores:
        raise (RunError if crashed else InputError)(complaints[0])
    for complaint in complaints:
        print(f"sim: {complaint}", file=sys.stderr)
    return result


def _check_warmup(dataset: Dataset, warmup_days: float) -> None:
    longest_days = max(home.end_s - home.start_s for home in dataset.homes) / DAY_S
    if warmup_days >= longest_days:
        raise InputError(f"--warmup-days {warmup_days:g} leaves nothing to score in {longest_days:.3g} days of data")
