"""Load series with the outlook that the controller would have at each interval.

An outlook does not depend on the battery or on any decision, so it is worked out once and serves every lesson.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.days import DAY_S, HOUR_S
from models.habits import Habits, Outlook
from models.steering import Array
from sim.training.variety import Variety

CURRICULUM_STRIDE = 7
"""So that even a small pool has groups of several kinds."""


class Series(NamedTuple):
    """Arrays of (steps, series, ...)."""

    load_kwh: Array
    outlook: Outlook


class Group(NamedTuple):
    series: Series
    interval_h: float

    @property
    def size(self) -> int:
        return int(self.series.load_kwh.shape[1])


def series_of(load_kwh: Floats, per_day: int, lead: int = 0) -> Series:
    """Run `Habits` over (steps, series) of load, and keep what follows the first `lead` steps."""
    habits = Habits(load_kwh.shape[1], per_day)
    outlooks = []
    for step, now_kwh in enumerate(load_kwh):
        slot = np.full(len(now_kwh), step)
        if step >= lead:
            outlooks.append(habits.outlook(slot, now_kwh))
        habits.observe(slot, now_kwh)
    scale_kwh, context, usual_kwh, ahead_kwh, ahead_intervals = zip(*outlooks, strict=True)
    fields: list[Array] = [
        np.array(scale_kwh, np.float32),
        np.array(context, np.float16),
        np.array(usual_kwh, np.float32),
        np.array(ahead_kwh, np.float32),
        np.array(ahead_intervals, np.float16).repeat(load_kwh.shape[1], axis=1),
    ]
    return Series(load_kwh[lead:].astype(np.float32), Outlook(*fields))


def groups(variety: Variety) -> Iterator[Group]:
    recipe = variety.recipe
    for index in range(recipe.groups):
        minutes, lead_days = recipe.curriculum[index * CURRICULUM_STRIDE % len(recipe.curriculum)]
        per_day = DAY_S // (minutes * 60)
        lead = lead_days * per_day
        days = -(-(lead + recipe.steps) // per_day)
        loads_kwh = [variety.draw(days, minutes * 60)[: lead + recipe.steps] for _ in range(recipe.series_in_group)]
        yield Group(series_of(np.column_stack(loads_kwh), per_day, lead), minutes * 60 / HOUR_S)
