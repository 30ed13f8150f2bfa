"""Splits many homes into batches, and runs them here, on several processes or on a Dask cluster."""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from controller.core.battery import BatterySpec
from controller.errors import InputError, RunError
from sim.recordings.recording import Recording
from sim.replay.checkpoints import Checkpoints
from sim.replay.engine import Outcome, Run, simulate
from sim.replay.policies import check_policy, decides_in_batches
from sim.replay.setup import Setup
from sim.replay.trace import Trace, trace_of

LARGEST_BATCH = 512
MOST_ROWS_IN_BATCH = 6_000_000
ONE_BY_ONE_BATCH = 8
"""For policies that decide home by home: a larger batch would only put off the checkpoint."""


@dataclass(frozen=True)
class Fleet:
    """Where and how the work runs. None of it changes a result."""

    jobs: int = 1
    scheduler: str | None = None
    progress: bool = False
    checkpoints: Path | None = None
    """A folder that keeps finished homes, so that an interrupted run resumes."""
    on_failure: Callable[[Recording, str], object] | None = None
    """Hears of each home that fails, and lets the run go on. Without it, a failure raises."""


def replay(
    homes: Sequence[Recording],
    setup: Setup,
    fleet: Fleet = Fleet(),
    batteries: Sequence[BatterySpec] | None = None,
) -> Iterator[Trace]:
    """Each home's trace, in order. `batteries` gives each home its own in place of `setup.battery`."""
    check_policy(setup)
    runs = [Run(*pair) for pair in zip(homes, batteries or [setup.battery] * len(homes), strict=True)]
    for run in runs:
        setup.check(run.home)
    checkpoints = Checkpoints(fleet.checkpoints, setup)
    finished = [checkpoints.has(run) for run in runs]
    with _progress_bar(runs, setup, fleet) as bar, _workers(fleet) as (executor, workers):
        to_do = [run for run, done in zip(runs, finished, strict=True) if not done]
        bar.update(_rows(runs) - _rows(to_do))
        batches = list(_batches(to_do, setup, workers))
        fresh = _outcomes(
            batches, setup, executor if len(batches) > 1 or fleet.scheduler else None, workers, bar.update
        )
        for run, done in zip(runs, finished, strict=True):
            outcome = checkpoints.load(run) if done else next(fresh)
            if isinstance(outcome, str):
                _report(run.home, outcome, fleet)
                continue
            if not done and len(batches) > 1:
                checkpoints.save(run, outcome)
            yield trace_of(run, setup, outcome)


def _batches(runs: list[Run], setup: Setup, workers: int) -> Iterator[list[Run]]:
    """Equal batches of neighbours with the same step, as many as keep every worker busy."""
    for _, group in groupby(runs, key=lambda run: run.home.step_s):
        alike = list(group)
        fits = max(MOST_ROWS_IN_BATCH // max(len(run.home.load_kwh) for run in alike), 1)
        size = min(fits, LARGEST_BATCH if decides_in_batches(setup) else ONE_BY_ONE_BATCH)
        count = min(-(-len(alike) // (size * workers)) * workers, len(alike))
        yield from (alike[len(alike) * i // count : len(alike) * (i + 1) // count] for i in range(count))


def _outcomes(
    batches: list[list[Run]], setup: Setup, executor: Executor | None, workers: int, on_rows: Callable[[int], object]
) -> Iterator[Outcome | str]:
    if executor is None:
        for batch in batches:
            yield from _simulate_or_explain(batch, setup, on_rows)
        return
    waiting = deque(batches)
    running: deque[tuple[list[Run], Future[list[Outcome | str]]]] = deque()
    while waiting or running:
        while waiting and len(running) <= workers:  # results wait in memory, so run only a little ahead
            batch = waiting.popleft()
            running.append((batch, executor.submit(_simulate_or_explain, batch, setup)))
        batch, future = running.popleft()
        yield from future.result()
        on_rows(_rows(batch))


def _simulate_or_explain(
    runs: list[Run], setup: Setup, on_rows: Callable[[int], object] = lambda _: None
) -> list[Outcome | str]:
    """Each home's outcome, or why it has none. A failed batch is halved until the bad homes stand alone."""
    try:
        if setup.devices is None:
            return list(simulate(runs, setup, on_rows))
        from sim.loop import replay as through_modbus

        return list(through_modbus.simulate(runs, setup, on_rows, meter=setup.devices[0], battery=setup.devices[1]))
    except InputError:
        raise
    except Exception as error:
        if len(runs) == 1:
            return [f"{type(error).__name__}: {error}"]
    half = len(runs) // 2
    return _simulate_or_explain(runs[:half], setup) + _simulate_or_explain(runs[half:], setup)


def _report(home: Recording, cause: str, fleet: Fleet) -> None:
    if fleet.on_failure is None:
        raise RunError(f"home {home.meter_id} failed: {cause}")
    fleet.on_failure(home, cause)


@contextmanager
def _workers(fleet: Fleet) -> Iterator[tuple[Executor | None, int]]:
    if fleet.scheduler:
        from distributed import Client

        with Client(fleet.scheduler, timeout=10) as client:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)
    elif fleet.jobs > 1:
        pool = ProcessPoolExecutor(fleet.jobs, multiprocessing.get_context("spawn"))  # a fork would hang in Polars
        try:
            yield pool, fleet.jobs
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield None, 1


def _progress_bar(runs: list[Run], setup: Setup, fleet: Fleet) -> "tqdm[NoReturn]":
    return tqdm(
        total=_rows(runs),
        desc=setup.settings.policy,
        unit=" rows",
        unit_scale=True,
        leave=False,
        disable=not fleet.progress,
        delay=0.5 if sys.stderr.isatty() else 5,
        mininterval=0.2 if sys.stderr.isatty() else 10,
    )


def _rows(runs: list[Run]) -> int:
    return sum(len(run.home.load_kwh) for run in runs)
