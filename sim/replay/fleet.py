"""Splits many homes into batches, and runs them here, on several processes or on a Dask cluster."""

import inspect
import multiprocessing
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, NoReturn

from tqdm import tqdm

from controller.core.battery import BatterySpec
from controller.core.policies.one_home import NoNumberError
from controller.errors import InputError, RunError
from sim.recordings.recording import Recording
from sim.replay.checkpoints import Checkpoints
from sim.replay.engine import Outcome, Run, simulate
from sim.replay.plugins import at_line, users_error
from sim.replay.policies import DRAWING_POLICIES, check_policy, decides_in_batches, own_policies
from sim.replay.setup import Setup, batched
from sim.replay.trace import Trace, trace_of

LARGEST_BATCH = 512
MOST_ROWS_IN_BATCH = 6_000_000
ONE_BY_ONE_BATCH = 8
"""For the slow policies, which decide home by home: a larger batch would only put off the checkpoint."""
SMALLEST_BATCH = 5
"""A home alone runs on floats, so fewer than this are quicker one after another. That holds for the default policy,
whose formulas take floats too."""


@dataclass(frozen=True)
class Fleet:
    """Where and how the work runs. None of it changes a result."""

    jobs: int = 1
    scheduler: str | None = None
    progress: bool = False
    checkpoints: Path | None = None
    """A folder that keeps finished homes, so that an interrupted run resumes."""


class Failure(NamedTuple):
    """Why a home has no trace."""

    meter_id: str
    cause: str
    is_input: bool = False
    """Whether the user has to correct it, as with an error in their own code."""

    def error(self, policy: str) -> Exception:
        return (InputError if self.is_input else RunError)(self.text(policy))

    def text(self, policy: str) -> str:
        return f"home {self.meter_id} has no score under {policy}: {self.cause}"


class Task(NamedTuple):
    """One row of a batch."""

    run: Run
    setup: Setup


def replay(
    homes: Sequence[Recording],
    setup: Setup,
    fleet: Fleet = Fleet(),
    batteries: Sequence[BatterySpec] | None = None,
) -> Iterator[Trace]:
    """Each home's trace, in order. `batteries` gives each home its own in place of `setup.battery`."""
    for _, trace in replay_all(homes, [setup], fleet, batteries):
        if isinstance(trace, Failure):
            raise trace.error(setup.name)
        yield trace


def replay_all(
    homes: Sequence[Recording],
    setups: Sequence[Setup],
    fleet: Fleet = Fleet(),
    batteries: Sequence[BatterySpec] | None = None,
) -> Iterator[tuple[Setup, Trace | Failure]]:
    """Each home under each setup in turn. Neighbouring setups that differ only in their parameters share batches."""
    for setup in setups:
        check_policy(setup)
    for _key, neighbours in groupby(setups, key=_batch_key):
        first, *_ = sweep = list(neighbours)
        for home in homes:
            first.check(home)
        runs = [Run(*pair) for pair in zip(homes, batteries or [first.battery] * len(homes), strict=True)]
        yield from _replay_sweep(runs, sweep, fleet)


def _batch_key(setup: Setup) -> object:
    """A gateway has one setting of each. At a cost weight of 1 another policy takes over."""
    return setup.name if setup.devices else (setup.settings.policy, setup.settings.cost_weight == 1)


def _replay_sweep(runs: list[Run], setups: list[Setup], fleet: Fleet) -> Iterator[tuple[Setup, Trace | Failure]]:
    tasks = [Task(run, setup) for setup in setups for run in runs]
    checkpoints = {setup.name: Checkpoints(fleet.checkpoints, setup) for setup in setups}
    finished = [checkpoints[setup.name].has(run) for run, setup in tasks]
    with _progress_bar(setups[0].settings.policy, tasks, fleet) as bar, _workers(fleet) as (executor, workers):
        to_do = [task for task, done in zip(tasks, finished, strict=True) if not done]
        bar.update(_rows(tasks) - _rows(to_do))
        batches = list(_batches(to_do, workers))
        fresh = _outcomes(batches, executor if len(batches) > 1 or fleet.scheduler else None, workers, bar.update)
        for (run, setup), done in zip(tasks, finished, strict=True):
            outcome = checkpoints[setup.name].load(run) if done else next(fresh)
            if isinstance(outcome, Failure):
                yield setup, outcome
                continue
            if not done and len(batches) > 1:
                checkpoints[setup.name].save(run, outcome)
            yield setup, trace_of(run, setup, outcome)


def _batches(tasks: list[Task], workers: int) -> Iterator[list[Task]]:
    """Equal batches of neighbours with the same step, as many as keep every worker busy."""
    for _, group in groupby(tasks, key=lambda task: task.run.home.step_s):
        alike = list(group)
        setup, fits = alike[0].setup, max(MOST_ROWS_IN_BATCH // max(_rows([task]) for task in alike), 1)
        size = min(fits, LARGEST_BATCH if setup.own_policy or decides_in_batches(setup) else ONE_BY_ONE_BATCH)
        if setup.settings.policy in DRAWING_POLICIES and len(alike) < SMALLEST_BATCH * workers:
            size = 1
        count = min(-(-len(alike) // (size * workers)) * workers, len(alike))
        yield from (alike[len(alike) * i // count : len(alike) * (i + 1) // count] for i in range(count))


def _outcomes(
    batches: list[list[Task]], executor: Executor | None, workers: int, on_rows: Callable[[int], object]
) -> Iterator[Outcome | Failure]:
    if executor is None:
        for batch in batches:
            yield from _simulate_or_explain(batch, on_rows)
        return
    waiting = deque(batches)
    running: deque[tuple[list[Task], Future[list[Outcome | Failure]]]] = deque()
    while waiting or running:
        while waiting and len(running) <= workers:  # results wait in memory, so run only a little ahead
            batch = waiting.popleft()
            setups = {name: setup.pickled() for name, setup in {each.name: each for _, each in batch}.items()}
            rows = [(run, setup.name) for run, setup in batch]
            running.append((batch, executor.submit(_simulate_on_worker, rows, setups)))
        batch, future = running.popleft()
        yield from future.result()
        on_rows(_rows(batch))


def _simulate_on_worker(rows: list[tuple[Run, str]], pickled: dict[str, bytes]) -> list[Outcome | Failure]:
    setups = {name: pickle.loads(setup) for name, setup in pickled.items()}
    return _simulate_or_explain([Task(run, setups[name]) for run, name in rows])


def _simulate_or_explain(
    tasks: list[Task], on_rows: Callable[[int], object] = lambda _: None
) -> list[Outcome | Failure]:
    """Each home's outcome, or why it has none. A failed batch is halved until the bad homes stand alone."""
    runs, setups = [run for run, _ in tasks], [setup for _, setup in tasks]
    setup = batched(setups)
    try:
        if setup.devices:
            return list(setup.devices.simulate(runs, setup, on_rows))
        return list(simulate(runs, setup, on_rows, partial(own_policies, setups) if setup.own_policy else None))
    except InputError:
        raise
    except NoNumberError as error:
        raise InputError(at_line(inspect.unwrap(error.policy.decide).__code__, str(error))) from None
    except Exception as error:
        if len(tasks) == 1:
            located = users_error(error)
            return [Failure(runs[0].home.meter_id, located or f"{type(error).__name__}: {error}", bool(located))]
    half = len(tasks) // 2
    return _simulate_or_explain(tasks[:half]) + _simulate_or_explain(tasks[half:])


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


def _progress_bar(policy: str, tasks: list[Task], fleet: Fleet) -> "tqdm[NoReturn]":
    return tqdm(
        total=_rows(tasks),
        desc=policy,
        unit=" rows",
        unit_scale=True,
        leave=False,
        disable=not fleet.progress,
        delay=0.5 if sys.stderr.isatty() else 5,
        mininterval=0.2 if sys.stderr.isatty() else 10,
    )


def _rows(tasks: list[Task]) -> int:
    return sum(len(run.home.load_kwh) for run, _ in tasks)
