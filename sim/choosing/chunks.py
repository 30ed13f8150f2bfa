"""Replays one long recording quickly: as chunks side by side in one batch and, to rank options, in coarser rows.

A step costs a batch little more than it costs one row. Each chunk starts early, so that the policy has learnt the home
and the charge has settled when its own part begins. The bill then comes close to that of one unbroken run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from controller.core.battery import BatterySpec
from models.days import DAY_S
from sim.choosing.tradeoff import USUAL_POLICIES
from sim.recordings.recording import Recording
from sim.replay.engine import WEIGHT, Outcome, Run, simulate
from sim.replay.fleet import Fleet, replay
from sim.replay.policies import decides_in_batches
from sim.replay.setup import Setup, batched
from sim.replay.timeline import Timeline
from sim.replay.trace import Trace, trace_of

CHUNK_DAYS, BURN_IN_DAYS = 28, 14
FINE_CHUNK_DAYS = 7
"""For one setting on rows finer than the meter's, where the number of steps is nearly all of the cost."""
QUICK_LEARNERS = ("smooth", "mask", *USUAL_POLICIES)
MOST_HOMES_IN_CHUNKS = 4
"""More make a batch of their own."""


def usual_traces(homes: Sequence[Recording], setup: Setup) -> Iterator[tuple[Setup, Iterator[Trace]]]:
    """What the same battery does without Loadveil."""
    for usual in map(setup.with_policy, USUAL_POLICIES):
        yield usual, by_battery(homes, usual, [setup.battery], Fleet())


def coarsened(home: Recording, setup: Setup, longest_step_s: int = DAY_S) -> Recording:
    """In the longest rows, up to that limit, that make up the meter's interval. One with a gap in it is a gap."""
    interval_s = setup.settings_for(home).interval_s
    steps_s = range(home.step_s, min(longest_step_s, interval_s) + 1, home.step_s)
    step_s = max((each for each in steps_s if interval_s % each == 0), default=home.step_s)
    if step_s == home.step_s:
        return home
    timeline = Timeline.of(home, step_s)
    load_kwh, *channels_kwh = (
        timeline.padded(kwh).reshape(timeline.intervals, -1).sum(axis=1)
        for kwh in (home.load_kwh, *home.channels_kwh.values())
    )
    channels = dict(zip(home.channels_kwh, channels_kwh, strict=True))
    return Recording(home.meter_id, timeline.start_s, step_s, load_kwh, home.timezone, channels)


def in_own_rows(homes: Sequence[Recording], setup: Setup, traces: Sequence[Trace]) -> list[Trace]:
    """The same traces, replayed again if they were made from coarser rows than their homes have."""
    by_id = {home.meter_id: home for home in homes}
    homes = [by_id[trace.meter_id] for trace in traces]
    if all(trace.rows.step_s == home.step_s for trace, home in zip(traces, homes, strict=True)):
        return list(traces)
    if _suits_chunks(homes, setup):
        return [trace for home in homes for trace in in_chunks(home, [setup], FINE_CHUNK_DAYS)]
    return list(replay(homes, setup))


def by_battery(
    homes: Sequence[Recording], setup: Setup, batteries: Sequence[BatterySpec], fleet: Fleet
) -> Iterator[Trace]:
    """Each home's trace with each battery."""
    if not _suits_chunks(homes, setup):
        return replay([home for home in homes for _ in batteries], setup, fleet, [*batteries] * len(homes))
    setups = [replace(setup, battery=battery) for battery in batteries]
    return (trace for home in homes for trace in in_chunks(home, setups))


def _suits_chunks(homes: Sequence[Recording], setup: Setup) -> bool:
    is_known = setup.settings.policy in QUICK_LEARNERS and decides_in_batches(setup)
    return is_known and len(homes) <= MOST_HOMES_IN_CHUNKS


def in_chunks(home: Recording, setups: Sequence[Setup], chunk_days: int = CHUNK_DAYS) -> list[Trace]:
    """A trace for each setup. They differ only in their battery and parameters, and the last one's policy runs."""
    chunk_rows, burn_in_rows = (days * DAY_S // home.step_s for days in (chunk_days, BURN_IN_DAYS))
    firsts = range(0, max(len(home.load_kwh) - burn_in_rows, 1), chunk_rows)
    chunks = [home.part(first, first + burn_in_rows + chunk_rows) for first in firsts]
    interval_s = setups[-1].settings_for(home).interval_s
    runs = [Run(chunk, each.battery) for chunk in chunks for each in setups]
    outcomes = simulate(runs, batched([*setups] * len(chunks)))
    whole, parts = Timeline.of(home, interval_s), [Timeline.of(chunk, interval_s) for chunk in chunks]
    return [
        trace_of(Run(home, each.battery), each, _joined(whole, parts, outcomes[index :: len(setups)]))
        for index, each in enumerate(setups)
    ]


def _joined(whole: Timeline, parts: Sequence[Timeline], outcomes: Sequence[Outcome]) -> Outcome:
    """Each chunk takes over where the one before it ends. A series has a value for each row or for each interval."""
    joined = {name: values for name, values in outcomes[0].items() if not name.startswith(WEIGHT)}
    for part, outcome in zip(parts[1:], outcomes[1:], strict=True):
        for name, so_far in joined.items():
            per_interval = len(outcome[name]) // part.intervals
            first = (part.start_s - whole.start_s) // whole.interval_s * per_interval
            taken_over = len(so_far) - per_interval  # The last interval of a chunk may be incomplete.
            joined[name] = np.append(so_far[:taken_over], outcome[name][taken_over - first :])
    return joined
