"""How fast `sim replay` is as a whole process, from reading its file to printing its summary."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl

from controller.errors import RunError
from models.arrays import Floats


@dataclass(frozen=True)
class FleetTiming:
    homes: int
    days: float
    minutes: int
    """Between rows."""
    jobs: int
    seconds: float
    per_second: float
    peak_mib: float
    """Of the largest process."""


def time_replay(loads_kwh: Sequence[Floats], jobs: int = 1, minutes: int = 30) -> FleetTiming:
    """Replay loads of equal length from a wide CSV file, with default options."""
    rows = len(loads_kwh[0])
    times = np.datetime64("2024-01-01", "ms") + np.arange(rows) * np.timedelta64(minutes, "m")
    with TemporaryDirectory() as folder:
        path = Path(folder, "homes.csv")
        table = pl.DataFrame({"time": times, **{str(1000 + home): kwh for home, kwh in enumerate(loads_kwh)}})
        table.write_csv(path, float_precision=4, datetime_format="%Y-%m-%dT%H:%M:%SZ")
        command = [sys.executable, "-m", "sim", "replay", str(path), "--jobs", str(jobs)]
        began = perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - began
    if status:
        raise RunError("sim replay failed on the benchmark's homes")
    return FleetTiming(
        len(loads_kwh),
        rows * minutes / (24 * 60),
        minutes,
        jobs,
        seconds,
        len(loads_kwh) * rows / seconds,
        usage.ru_maxrss / 1024,
    )
