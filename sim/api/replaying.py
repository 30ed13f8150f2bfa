"""A replay from its options to its outputs, for `sim replay` and `sim.api.replay`.

Polars is imported only where a table is made, so that the command starts quickly.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from controller.errors import InputError
from models.days import DAY_S
from sim.choosing.tradeoff import ATTACKED_HOMES, BillCollector, Prices
from sim.output import check_output, replacing
from sim.recordings.recording import Dataset
from sim.replay.checkpoints import discard_checkpoints
from sim.replay.fleet import Failure, Fleet, replay_all
from sim.replay.options import fleet_from, inputs_of
from sim.replay.policies import references_for
from sim.replay.scores import NothingToScoreError, Score, score
from sim.replay.setup import Setup, parameter_text
from sim.replay.trace import Trace
from sim.report.replay import ReplayReport, notebook_html
from sim.report.summary import PolicyResult, Summary
from sim.synthetic import demo_home

if TYPE_CHECKING:
    import polars as pl

Listener = Callable[[Trace, Score | None], None]

MODBUS_DEMO_DAYS = 1


@dataclass(frozen=True, repr=False)
class ReplayResult:
    """It prints as `sim replay` does, and draws itself in a notebook."""

    summary: Summary
    traces: Sequence[Trace]
    """By policy, and then by home."""
    args: argparse.Namespace

    @property
    def dataset(self) -> Dataset:
        return self.summary.dataset

    @property
    def setups(self) -> list[Setup]:
        return [result.setup for result in self.summary.results]

    @cached_property
    def scores(self) -> pl.DataFrame:
        """A row for each policy and home, with a column for each parameter that was set."""
        import polars as pl

        rows = [
            asdict(each) | _parameter_cells(result.setup) for result in self.summary.results for each in result.scores
        ]
        optional = dict.fromkeys(("yearly_bill", "bits_a_day"), pl.Float64)
        return pl.DataFrame(rows, schema_overrides=optional, infer_schema_length=None)

    @cached_property
    def trace(self) -> pl.DataFrame:
        """What `--out` writes: a row for each policy, home and meter interval."""
        import polars as pl

        from sim.replay.trace_file import trace_table

        return pl.concat(map(trace_table, self.traces))

    def __repr__(self) -> str:
        return self.summary.as_text()

    def _repr_html_(self) -> str:
        return notebook_html(self.summary, self.traces)


class EmulatedDevices(NamedTuple):
    """See `setup.DeviceLoop`."""

    meter: str
    battery: str

    def simulate(self, runs: Any, setup: Setup, on_rows: Callable[[int], object]) -> Sequence[Any]:
        from sim.loop.replay import simulate  # It loads the whole service.

        return simulate(runs, setup, on_rows, meter=self.meter, battery=self.battery)


def check_outputs(args: argparse.Namespace) -> None:
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report need different names")
    for output in filter(None, [args.out, args.report]):
        check_output(output, inputs_of(args))


def run_replay(
    dataset: Dataset, setups: Sequence[Setup], args: argparse.Namespace, *, keep_traces: bool = False
) -> ReplayResult:
    """Traces stream through to the outputs. Without `keep_traces`, a fleet needs memory only for its scores."""
    check_outputs(args)
    if args.loop == "modbus":
        setups = [replace(each, devices=EmulatedDevices(args.meter_profile, args.battery_profile)) for each in setups]
        if dataset.synthetic:
            dataset = replace(dataset, homes=[demo_home(args.seed, MODBUS_DEMO_DAYS, step_s=60)])
    _check_warmup(dataset, args.warmup_days)
    checkpoints = args.resume or (args.out and args.out.with_name(args.out.name + ".resume"))
    fleet = replace(fleet_from(args), checkpoints=checkpoints)

    report = ReplayReport(dataset, setups, args.aggregate_only)
    bills = BillCollector(dataset.homes, Prices.of(setups[0], args.feed_in), keeps_traces=bool(args.report))
    # A fleet's cost at guessed prices is not worth its time, unless a report is to show it.
    is_priced = bool(args.report or setups[0].settings.tariff) or len(dataset.homes) <= ATTACKED_HOMES
    reporting: list[Listener] = [bills.add] * is_priced
    if args.report:
        reporting.append(report.add)
    traces: list[Trace] = []
    with ExitStack() as stack:
        listeners = [*reporting]
        if keep_traces:
            listeners.append(lambda trace, _: traces.append(trace))
        if args.out:
            from sim.replay.trace_file import TraceWriter

            writer = TraceWriter(stack.enter_context(replacing(args.out)), with_policy=len(setups) > 1)
            listeners.append(lambda trace, _: writer.add(trace))
        results = _run_policies(dataset, setups, fleet, listeners)
    references = _run_policies(dataset, references_for(setups, dataset.homes), fleet, reporting)
    tradeoff = bills.tradeoff(setups) if is_priced else None
    if args.report:
        report.write(args.report, tradeoff)
    if checkpoints:
        discard_checkpoints(checkpoints)
    return ReplayResult(Summary(dataset, tradeoff, results, references), traces, args)


def _run_policies(
    dataset: Dataset, setups: Sequence[Setup], fleet: Fleet, listeners: Sequence[Listener]
) -> list[PolicyResult]:
    """A home that fails is named, and the run goes on. A policy under which all fail ends it."""
    results = {setup.name: PolicyResult(setup) for setup in setups}
    for name, traces in groupby(replay_all(dataset.homes, setups, fleet), key=lambda pair: pair[0].name):
        result, failures = results[name], []
        for setup, trace in traces:
            if isinstance(trace, Failure):
                failures.append(trace)
                continue
            scored = None
            try:
                result.scores.append(scored := score(trace, setup))
            except NothingToScoreError as error:
                failures.append(Failure(trace.meter_id, str(error), is_input=True))
            for listener in listeners:
                listener(trace, scored)
        if not result.scores:
            raise min(failures, key=lambda failure: failure.is_input).error(name)
        for failure in failures:
            result.failures[failure.meter_id] = failure.cause
            print(f"sim: {failure.text(name)}", file=sys.stderr)
    return list(results.values())


def _check_warmup(dataset: Dataset, warmup_days: float) -> None:
    longest_days = max(home.end_s - home.start_s for home in dataset.homes) / DAY_S
    if warmup_days >= longest_days:
        raise InputError(f"--warmup-days {warmup_days:g} leaves nothing to score in {longest_days:.3g} days of data")


def _parameter_cells(setup: Setup) -> dict[str, Any]:
    """A parameter that has a score's name gets a prefix."""
    return {
        "param_" * (name in Score.__dataclass_fields__) + name: (
            value if isinstance(value, float | int | None) else parameter_text(value)
        )
        for name, value in setup.parameters.items()
    }
