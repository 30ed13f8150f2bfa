"""Cuts many homes' readings into the same weeks, for the attacks that link one week to another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.arrays import Bools, Floats, Ints, known_or
from models.days import DAY_S, HOUR_S, weekday
from sim.audit.findings import UnsupportedError
from sim.audit.readings import Readings

LEAST_HOMES = 8
MOST_WEEKS = 8
LEAST_COVERAGE = 0.9
LARGEST_POOL = 180
"""Buchmann's, so that rates compare."""
LEAST_TRAINING_HOMES = 50
FINEST_STEP_S = 1800
FOLDS = 3


@dataclass(frozen=True)
class Days:
    """Consecutive days without gaps, as (homes, days, steps). The last `pool` homes are the ones to be linked."""

    kwh: Floats
    first_weekday: int
    pool: int
    names: Sequence[str] = ()
    """Of the pool's homes."""

    @property
    def weeks(self) -> int:
        return len(self.kwh[0]) // 7

    @property
    def in_pool(self) -> Bools:
        return np.arange(len(self.kwh)) >= len(self.kwh) - self.pool

    def hourly(self) -> Self:
        homes, days, _ = self.kwh.shape
        return replace(self, kwh=self.kwh.reshape(homes, days, 24, -1).sum(axis=3))

    def by_week(self, skipped_days: int = 0) -> Floats:
        """(homes, weeks, 7, steps)."""
        weeks = (self.kwh.shape[1] - skipped_days) // 7
        return self.kwh[:, skipped_days : skipped_days + 7 * weeks].reshape(len(self.kwh), weeks, 7, -1)

    def weekend(self, skipped_days: int = 0) -> Bools:
        """Which days of each of those weeks are Saturday and Sunday."""
        return (self.first_weekday + skipped_days + np.arange(7)) % 7 >= 5


def pool_size(homes: int, asked: int | None) -> int:
    """How many homes are attacked: by default the last 180, or all if that leaves too few to train on."""
    pool = asked or (LARGEST_POOL if homes >= LARGEST_POOL + LEAST_TRAINING_HOMES else homes)
    if pool != homes and pool + LEAST_HOMES > homes:
        raise UnsupportedError(
            f"{homes} homes have enough weeks, so the pool must be all or leave {LEAST_HOMES} for training"
        )
    return pool


def splits(homes: int, asked: int | None) -> list[tuple[Ints, Ints]]:
    """The homes that train an attacker and those that it attacks. If all are in the pool, they take turns."""
    index, pool = np.arange(homes), pool_size(homes, asked)
    attacked = [index % FOLDS == fold for fold in range(FOLDS)] if pool == homes else [index >= homes - pool]
    return [(index[~each], index[each]) for each in attacked]


def common_days(homes: Sequence[Readings], pool: int | None) -> tuple[Days, Days]:
    """The load and the readings over the run of weeks that gives the most pairs of weeks to link."""
    first_day, weeks, covering = _best_run([home for home in homes if home.days >= 14 * LEAST_COVERAGE])
    pool = pool_size(len(covering), pool)
    step_s = FINEST_STEP_S if all(FINEST_STEP_S % home.interval_s == 0 for home in covering) else HOUR_S
    load_kwh = np.array([_on_grid(home, home.load_kwh, first_day, weeks, step_s) for home in covering])
    meter_kwh = np.array([_on_grid(home, home.meter_kwh, first_day, weeks, step_s) for home in covering])
    load = Days(load_kwh, weekday(first_day), pool, [home.meter_id for home in covering[-pool:]])
    return load, replace(load, kwh=meter_kwh)


def _best_run(homes: Sequence[Readings]) -> tuple[int, int, list[Readings]]:
    """Its first day, its number of weeks, and the homes that cover every one."""
    too_few = UnsupportedError(f"needs {LEAST_HOMES} homes with the same two weeks of readings after the warm-up")
    if len(homes) < LEAST_HOMES:
        raise too_few
    starts = np.array([-(-home.local_s[0] // DAY_S) for home in homes])
    origin = int(starts.min() + (np.sort(starts)[len(starts) // 2] - starts.min()) % 7)
    span = max(int(home.local_s[-1]) // DAY_S - origin for home in homes) // 7 + 1
    covered = np.array([_weekly_coverage(home, origin, span) >= LEAST_COVERAGE for home in homes])
    runs = [
        (first, weeks, np.flatnonzero(covered[:, first : first + weeks].all(axis=1)))
        for weeks in range(2, MOST_WEEKS + 1)
        for first in range(span - weeks + 1)
    ]
    runs = [run for run in runs if len(run[2]) >= LEAST_HOMES]
    if not runs:
        raise too_few
    first, weeks, rows = max(runs, key=lambda run: (run[1] - 1) * len(run[2]) ** 2)
    return origin + 7 * first, weeks, [homes[row] for row in rows.tolist()]


def _weekly_coverage(home: Readings, origin: int, weeks: int) -> Floats:
    week: Ints = (home.local_s[np.isfinite(home.meter_kwh)] // DAY_S - origin) // 7
    return np.bincount(week[week >= 0], minlength=weeks) / (7 * home.per_day)


def _on_grid(home: Readings, kwh: Floats, first_day: int, weeks: int, step_s: int) -> Floats:
    """(days, steps) on the home's clock. A gap is filled with that week's mean for the time of day."""
    shape = (weeks, 7, DAY_S // step_s)
    cells = int(np.prod(shape))
    cell = (home.local_s - first_day * DAY_S) // step_s
    used = (cell >= 0) & (cell < cells) & np.isfinite(kwh)
    sums, counts = (np.bincount(cell[used], weights, cells).reshape(shape) for weights in (kwh[used], None))
    with np.errstate(invalid="ignore"):
        usual = known_or(sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True), kwh[used].mean())
        return known_or(sums / counts, usual).reshape(7 * weeks, -1) * (step_s / home.interval_s)


def ranks_of(similarity: Floats, own: Ints) -> Ints:
    """Each row's rank of its `own` column, from 1. A tie counts against the attacker."""
    ranks: Ints = (similarity >= similarity[np.arange(len(own)), own, None]).sum(axis=1)
    return ranks
