"""One `sim audit` from its arguments to its outputs."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np

from controller.errors import InputError
from sim.audit.auditor import Auditor, Target, spread_evenly
from sim.audit.crowd import neighbours
from sim.audit.findings import Audit
from sim.audit.options import AttackOptions
from sim.audit.readings import SOLAR, Readings
from sim.audit.text import as_text
from sim.audit.weeks import LARGEST_POOL
from sim.output import check_output
from sim.recordings.dataset import Dataset
from sim.recordings.options import dataset_from
from sim.recordings.recording import Recording
from sim.replay.fleet import Fleet, replay
from sim.replay.options import fleet_from, inputs_of, setups_from
from sim.replay.policies import references_for
from sim.replay.scores import YEAR_DAYS, NothingToScoreError, Score, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace
from sim.report.replay import ReplayReport
from sim.synthetic import with_solar

JSON_VERSION = 1
MOST_TRAINING_HOMES = 300
CROWD_WARMUP_DAYS = 7
GRID_COLUMN = "grid_kwh"


@dataclass(frozen=True)
class Cost:
    """What a policy achieves and costs in the median home."""

    roughness_ratio: float
    cycles_a_year: float
    losses_kwh_a_year: float
    yearly_bill: float | None = None

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Cost":
        rows = [(s.roughness_ratio, s.cycles * YEAR_DAYS / s.days, s.losses_kwh * YEAR_DAYS / s.days) for s in scores]
        roughness_ratio, cycles, losses_kwh = np.median(rows, axis=0).tolist()
        bills = [each.yearly_bill for each in scores if each.yearly_bill is not None]
        return cls(roughness_ratio, cycles, losses_kwh, float(np.median(bills)) if bills else None)


def run_audit(args: argparse.Namespace) -> None:
    setups = setups_from(args)
    if args.report:
        check_output(args.report, inputs_of(args))
    dataset = prepared(dataset_from(args), args)
    recorded = _recorded_policies(dataset.homes[0])
    if recorded and not args.policy:
        setups = []
    auditor, report = Auditor(AttackOptions.of(args)), ReplayReport(dataset, setups, args.aggregate_only)

    results: list[tuple[Audit, Cost | None]] = [
        (auditor.audit(policy, Target(_recorded(dataset.homes, column, args.warmup_days))), None)
        for policy, column in recorded.items()
    ]
    for setup in with_references(setups, dataset.homes):
        target, scores = protected(dataset.homes, setup, fleet_from(args), report.add if args.report else None)
        results.append((auditor.audit(setup.settings.policy, target), Cost.of(scores)))

    if args.report:
        report.write(args.report, [audit for audit, _ in results])
    print((_as_json if args.json else _as_text)(dataset, setups, results))


def prepared(dataset: Dataset, args: argparse.Namespace) -> Dataset:
    """No more homes than the attacks can use, with solar if it was asked for."""
    homes, notes = spread_evenly(dataset.homes, (args.pool or LARGEST_POOL) + MOST_TRAINING_HOMES), list(dataset.notes)
    if len(homes) < len(dataset.homes):
        notes.append(f"These are {len(homes)} of the {len(dataset.homes):,} homes read, spread evenly.")
    if args.solar_kwp:
        if _recorded_policies(homes[0]):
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


def protected(
    homes: Sequence[Recording], setup: Setup, fleet: Fleet, listener: Callable[[Trace, Score], None] | None = None
) -> tuple[Target, list[Score]]:
    """Replay the homes, and keep those that have readings after the warm-up."""
    readings, scores = [], []
    for home, trace in zip(homes, replay(homes, setup, fleet), strict=True):
        with suppress(NothingToScoreError):
            scores.append(score(trace, setup))
            readings.append(Readings.of(trace, home, setup.warmup_days))
            if listener:
                listener(trace, scores[-1])
    _check_some_left(len(homes) - len(scores), len(homes), setup.warmup_days)

    @cache
    def crowd() -> Sequence[Readings]:
        interval_s, warmup_days = readings[0].interval_s, min(setup.warmup_days, CROWD_WARMUP_DAYS)
        alike = replace(setup, interval_minutes=interval_s // 60, warmup_days=warmup_days)
        return protected(neighbours(homes, interval_s), alike, fleet)[0].homes

    return Target(readings, crowd), scores


def _recorded_policies(home: Recording) -> dict[str, str]:
    """The policies of a trace that `sim replay --out` wrote, and the channel with each one's readings."""
    columns = [name for name in home.channels_kwh if name.rpartition("/")[2] == GRID_COLUMN]
    return {column.rpartition("/")[0] or "the trace": column for column in columns}


def _recorded(homes: Sequence[Recording], column: str, warmup_days: float) -> list[Readings]:
    if not all(column in home.channels_kwh for home in homes):
        raise InputError(f"only some of the homes have {column}: audit each trace, and other recordings, on their own")
    for home in homes:
        Setup(interval_minutes=home.step_s // 60).settings_for(home)
    readings = [Readings.recorded(home, home.channels_kwh[column], warmup_days) for home in homes]
    kept = [home for home in readings if home.days]
    _check_some_left(len(homes) - len(kept), len(homes), warmup_days)
    return kept


def _check_some_left(left_out: int, homes: int, warmup_days: float) -> None:
    if left_out == homes:
        raise InputError(f"no home has two readings in a row after --warmup-days {warmup_days:g}")
    if left_out:
        print(f"sim: left out {left_out} of {homes} homes, which have no readings after the warm-up", file=sys.stderr)


def _as_json(dataset: Dataset, setups: Sequence[Setup], results: Sequence[tuple[Audit, Cost | None]]) -> str:
    summary = {
        "version": JSON_VERSION,
        "input": dataset.summary(),
        "battery": asdict(setups[0].battery) if setups else None,
        "audits": [{**audit.summary(), "cost": cost and asdict(cost)} for audit, cost in results],
    }
    return json.dumps(summary, indent=2)


def _as_text(dataset: Dataset, setups: Sequence[Setup], results: Sequence[tuple[Audit, Cost | None]]) -> str:
    parts = [dataset.describe(), battery_text(setups[0]) if setups else "A trace made earlier, audited as it stands."]
    for audit, cost in results:
        parts += ["", as_text(audit)]
        if cost:
            parts.append(
                f"Roughness {cost.roughness_ratio:.3g} of no battery, for {cost.cycles_a_year:.0f} cycles and "
                f"{cost.losses_kwh_a_year:.0f} kWh of losses a year{'' if audit.homes == 1 else ' (medians)'}."
            )
    return "\n".join(parts)


def battery_text(setup: Setup) -> str:
    battery = setup.battery
    return (
        f"Battery {battery.capacity_kwh:g} kWh / {battery.discharge_kw:g} kW, {battery.efficiency:.0%} round trip; "
        f"{setup.warmup_days:g} warm-up days; readings in whole Wh."
    )
