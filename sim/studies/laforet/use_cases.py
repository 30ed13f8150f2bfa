"""The data of the three use cases, as tasks that can run in other processes."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from functools import partial
from operator import call
from pathlib import Path

import numpy as np

from controller.errors import InputError
from models.arrays import Floats
from models.days import DAY_S
from sim.recordings import Recording, read_recordings
from sim.release.columns import read_columns
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline
from sim.studies.frame import progress, public_file
from sim.studies.laforet.battery import battery_results
from sim.studies.laforet.bounded_steps import bounded_step_results
from sim.studies.laforet.distribution import distribution_results
from sim.studies.laforet.experiment import SplitStream, StreamResult

Task = Callable[[], list[StreamResult]]

BATTERY_DAYS = (84, 14, 56)
"""To fit, to weigh and to score. A shorter recording is split in the same proportions."""
DISTRIBUTION_DAYS = (28, 3, 7)
PEDOMETER_DAYS = (31, 7, 23)
PEDOMETER_START = date(2012, 10, 1)
PEDOMETER_PER_DAY = 288
FEWEST_DAYS = 11
SHORTEST_INTERVAL_S = 1800


def battery_tasks(files: Sequence[Path], data: Path, count: int) -> list[Task]:
    homes = read_recordings(files or [public_file(data, "homes/benchmark.csv.gz")]).homes[:count]
    return [
        partial(battery_results, _sample_of(home, max(home.step_s, SHORTEST_INTERVAL_S), BATTERY_DAYS))
        for home in homes
    ]


def distribution_task(data: Path, seed: int) -> Task:
    (home,) = read_recordings([public_file(data, "minute/benchmark.csv.gz")]).homes
    return partial(distribution_results, _sample_of(home, 900, DISTRIBUTION_DAYS), seed)


def pedometer_task(data: Path) -> Task:
    (steps,) = read_columns(public_file(data, "streams/pedometer.csv")).numbers(["steps"])
    first_slot = (PEDOMETER_START - date(1970, 1, 1)).days * PEDOMETER_PER_DAY
    return partial(bounded_step_results, _split("pedometer", steps, first_slot, PEDOMETER_PER_DAY, PEDOMETER_DAYS))


def run_tasks(tasks: Sequence[Task], jobs: int) -> list[StreamResult]:
    stream_results: list[StreamResult] = []
    # A fork would hang in Polars.
    pool = ProcessPoolExecutor(min(jobs, len(tasks)), multiprocessing.get_context("spawn"))
    try:
        with progress(len(tasks), "streams") as bar:
            for finished in (pool.map if min(jobs, len(tasks)) > 1 else map)(call, tasks):
                stream_results += finished
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    return stream_results


def _sample_of(home: Recording, interval_s: int, days: tuple[int, int, int]) -> SplitStream:
    Setup(interval_minutes=interval_s // 60).settings_for(home)  # refuses rows that do not add up to the interval
    timeline = Timeline.of(home, interval_s)
    load_kwh = timeline.padded(home.load_kwh).reshape(timeline.intervals, -1).sum(axis=1)
    first_slot = int(timeline.start_s + timeline.clock_offsets_s(1)[0]) // interval_s
    return _split(home.meter_id, load_kwh, first_slot, DAY_S // interval_s, days)


def _split(name: str, values: Floats, first_slot: int, per_day: int, days: tuple[int, int, int]) -> SplitStream:
    values = values[: sum(days) * per_day]
    t1, t2 = (len(values) * sum(days[:parts]) // sum(days) for parts in (1, 2))
    if min(np.count_nonzero(~np.isnan(part)) for part in np.split(values, [t1, t2])) < per_day:
        raise InputError(
            f"{name}: the study needs {FEWEST_DAYS} days, with a day of readings each to fit, to weigh and to score."
        )
    return SplitStream(name, values, first_slot, per_day, t1, t2)
