"""From recordings and traces to what the attacks are given."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np

from controller.core.battery import Batteries
from controller.core.policy import Homes
from controller.core.smooth.public import PriorModel, Timetable, setting_of
from controller.errors import InputError
from models.arrays import Floats, math_for
from models.days import DAY_S, HOUR_S
from models.networks import PRIOR, shipped_networks
from sim.audit.auditor import Target, spread_evenly
from sim.audit.readings import SOLAR, Readings
from sim.audit.routine import ShadowHomes
from sim.audit.weeks import LARGEST_POOL
from sim.recordings.recording import Dataset, Recording
from sim.replay.fleet import Failure, Fleet, replay, replay_all
from sim.replay.policies import DRAWING_POLICIES, references_for
from sim.replay.scores import YEAR_DAYS, NothingToScoreError, Score, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace
from sim.synthetic import synthetic_home, with_solar

SHADOW_WARMUP_DAYS = 7
GRID_COLUMN = "grid_kwh"

Listener = Callable[[Trace, Score], None]
SHADOW_HOMES, SHADOW_DAYS = 36, 42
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


def with_references(setups: Sequence[Setup], homes: Sequence[Recording]) -> list[Setup]:
    """Every audit has a column for no battery already."""
    references = references_for(setups, homes) if setups else []
    return [*setups, *(setup for setup in references if setup.name != "none")]


def protected(homes: Sequence[Recording], setup: Setup, fleet: Fleet) -> tuple[Target, list[Score]]:
    ((_, target, scores),) = protected_by_each(homes, [setup], fleet)
    return target, scores


def protected_by_each(
    homes: Sequence[Recording],
    setups: Sequence[Setup],
    fleet: Fleet,
    listeners: Sequence[Listener] = (),
    traces: Sequence[Trace] = (),
) -> Iterator[tuple[Setup, Target, list[Score]]]:
    """A policy that has `traces` already is not replayed."""
    done = {trace.policy for trace in traces}
    fresh = replay_all(homes, [setup for setup in setups if setup.name not in done], fleet)
    for setup in setups:
        if setup.name in done:
            own: Iterable[Trace | Failure] = (trace for trace in traces if trace.policy == setup.name)
        else:
            own = (trace for _, trace in islice(fresh, len(homes)))
        readings, scores = _readings(homes, own, setup, listeners)
        shadow_homes = shadow_homes_for(homes, readings[0].interval_s, setup, fleet)
        yield setup, Target(with_innovations(readings, setup), shadow_homes), scores


def shadow_homes_for(homes: Sequence[Recording], interval_s: int, setup: Setup, fleet: Fleet) -> ShadowHomes:
    """Synthetic homes under the same policy, which train an attacker where too few recorded ones are given."""
    warmup_days = min(setup.warmup_days, SHADOW_WARMUP_DAYS)
    alike = replace(setup, interval_minutes=interval_s // 60, warmup_days=warmup_days, devices=None)

    @cache
    def shadow_homes() -> list[Readings]:
        others = _synthetic_neighbours(homes, interval_s)
        return _readings(others, replay(others, alike, fleet), alike)[0]

    return shadow_homes


def _readings(
    homes: Sequence[Recording], traces: Iterable[Trace | Failure], setup: Setup, listeners: Sequence[Listener] = ()
) -> tuple[list[Readings], list[Score]]:
    """Of the homes that have readings after the warm-up."""
    readings, scores, by_id = [], [], {home.meter_id: home for home in homes}
    for trace in traces:
        if isinstance(trace, Failure):
            raise trace.error(setup.name)
        with suppress(NothingToScoreError):
            if home := by_id.get(trace.meter_id):
                scores.append(score(trace, setup))
                readings.append(Readings.of(trace, home, setup.warmup_days))
                for listener in listeners:
                    listener(trace, scores[-1])
    _check_some_left(len(homes) - len(scores), len(homes), setup.warmup_days)
    return readings, scores


def recorded_policies(home: Recording) -> dict[str, str]:
    """The policies of a trace that `sim replay --out` wrote, and the channel with each one's readings."""
    columns = [name for name in home.channels_kwh if name.rpartition("/")[2] == GRID_COLUMN]
    return {column.rpartition("/")[0] or "the trace": column for column in columns}


def recorded(homes: Sequence[Recording], column: str, warmup_days: float) -> list[Readings]:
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


def _synthetic_neighbours(homes: Sequence[Recording], step_s: int) -> list[Recording]:
    """Each has the dates, the size and the solar of one of `homes`. Their days are moved about, for variety."""
    rng, made = np.random.default_rng(0), []
    for index in range(SHADOW_HOMES):
        like = homes[index % len(homes)]
        rows = min(like.end_s - like.start_s, SHADOW_DAYS * DAY_S) // step_s
        solar_kwh = like.channels_kwh.get("solar", np.zeros(1))
        peak_solar_kw = max(np.nanmax(solar_kwh), -np.nanmin(like.load_kwh)) * HOUR_S / like.step_s
        mean_kwh = np.nanmean(np.maximum(like.load_kwh + solar_kwh, 0.0)) * step_s / like.step_s
        load_kwh = synthetic_home(index, SHADOW_DAYS, step_s).load_kwh
        hours_off = rng.uniform(-12, 12) if index % 3 == 0 else rng.normal(0, 1.5)
        load_kwh = np.roll(load_kwh, round((hours_off * HOUR_S - like.start_s % DAY_S) / step_s))[:rows]
        load_kwh *= rng.lognormal(0, 0.2) * mean_kwh / load_kwh.mean()
        neighbour = Recording(f"synthetic neighbour {index}", like.start_s, step_s, load_kwh, like.timezone)
        made.append(with_solar(neighbour, peak_solar_kw, index) if peak_solar_kw > 0 else neighbour)
    return made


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


def battery_text(setup: Setup) -> str:
    battery = setup.battery
    return (
        f"Battery {battery.capacity_kwh:g} kWh / {battery.discharge_kw:g} kW, {battery.efficiency:.0%} round trip; "
        f"{setup.warmup_days:g} warm-up days; readings in whole Wh."
    )


def with_innovations(homes: Sequence[Readings], setup: Setup) -> list[Readings]:
    """The same readings with their `innovation`, if `setup`'s policy has a prior.

    The prior is public, and shows the attacker which part of each reading the policy chose.
    """
    result = list(homes)
    if setup.settings.policy in DRAWING_POLICIES:
        for interval_s in {home.interval_s for home in homes}:
            rows = [row for row, home in enumerate(homes) if home.interval_s == interval_s]
            for row, innovation in zip(rows, _innovations([homes[row] for row in rows], setup), strict=True):
                result[row] = replace(homes[row], innovation=innovation[: len(homes[row].meter_kwh)])
    return result


def _innovations(homes: Sequence[Readings], setup: Setup) -> Floats:
    """(homes, intervals of the longest)"""
    settings, xp = replace(setup.settings, interval_s=homes[0].interval_s), math_for(len(homes))
    setting = setting_of(Homes(Batteries.of([setup.battery] * len(homes)), settings, keys=()), xp)
    timetable, model = Timetable(len(homes), settings, xp), PriorModel(shipped_networks()[PRIOR], setting, xp)

    longest = max(len(home.meter_kwh) for home in homes)
    meter_kwh = np.full((longest, len(homes)), np.nan)
    slots = np.empty(meter_kwh.shape, dtype=np.int64)
    for column, home in enumerate(homes):
        meter_kwh[: len(home.meter_kwh), column] = home.meter_kwh
        slots[:, column] = (home.local_s // home.interval_s).take(np.arange(longest), mode="clip")
    start_s, innovations = np.array([home.start_s for home in homes], dtype=float), np.empty_like(meter_kwh)
    for step, (slot, reading_kwh) in enumerate(zip(slots, meter_kwh, strict=True)):
        moment = timetable.at(start_s + step * settings.interval_s, slot)
        prior = model.forecast(moment).prior
        innovations[step] = (reading_kwh - prior.centre) / prior.width
        model.observe(moment, xp.number(reading_kwh))
    return innovations.T
