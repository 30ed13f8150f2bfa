"""From recordings and traces to what the attacks are given."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from controller.errors import InputError
from sim.audit.auditor import Target
from sim.audit.crowd import neighbours
from sim.audit.innovation import with_innovations
from sim.audit.readings import Readings
from sim.audit.routine import Crowd
from sim.recordings.recording import Recording
from sim.replay.fleet import Fleet, replay
from sim.replay.scores import NothingToScoreError, Score, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace

CROWD_WARMUP_DAYS = 7
GRID_COLUMN = "grid_kwh"

Listener = Callable[[Trace, Score], None]


def protected(
    homes: Sequence[Recording], setup: Setup, fleet: Fleet, listeners: Sequence[Listener] = ()
) -> tuple[Target, list[Score]]:
    readings, scores = _replayed(homes, setup, fleet, listeners)
    return Target(with_innovations(readings, setup), crowd_like(homes, readings[0].interval_s, setup, fleet)), scores


def crowd_like(homes: Sequence[Recording], interval_s: int, setup: Setup, fleet: Fleet) -> Crowd:
    alike = replace(setup, interval_minutes=interval_s // 60, warmup_days=min(setup.warmup_days, CROWD_WARMUP_DAYS))
    return cache(lambda: _replayed(neighbours(homes, interval_s), alike, fleet)[0])


def _replayed(
    homes: Sequence[Recording], setup: Setup, fleet: Fleet, listeners: Sequence[Listener] = ()
) -> tuple[list[Readings], list[Score]]:
    """Of the homes that have readings after the warm-up."""
    readings, scores = [], []
    for home, trace in zip(homes, replay(homes, setup, fleet), strict=True):
        with suppress(NothingToScoreError):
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
