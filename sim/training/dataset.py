"""Load series and tariffs, with the features that the controller would have at each interval.

Those features depend on no battery and no decision, so they are worked out once and serve every rollout.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from models.arrays import Floats, Number
from models.days import DAY_S, HOUR_S
from models.load_features import LoadFeatures
from models.prior import WH
from models.public_features import day_table
from sim.training.augmentation import Augmentation

CURRICULUM_STRIDE = 7
"""So that even a small pool has groups of several kinds."""


class TrainingSeries(NamedTuple):
    """Arrays of (steps, series, ...)."""

    load_kwh: Number
    load_context: Number
    expected: Number
    public_context: Number
    calendar: Number
    truth: Number


class Truth(NamedTuple):
    """The household's own load, taken apart for the adversary. The unit is the surprise's deviation."""

    surprise: Number
    routine: Number
    spread: Number
    """Of the surprise at this time of day."""
    solar: Number
    unit_kwh: Number


class Group(NamedTuple):
    series: TrainingSeries
    interval_h: float

    @property
    def size(self) -> int:
        return int(self.series.load_kwh.shape[1])


def series_of(
    load_kwh: Floats, solar_kwh: Floats, prices: Floats, feed_in: Floats, per_day: int, steps: slice
) -> TrainingSeries:
    """Those steps of (series, intervals) that begin at midnight. The prices run on for a day and an interval more."""
    features, contexts, expected = LoadFeatures(len(load_kwh), per_day), [], []
    for step, now_kwh in enumerate(load_kwh.T[: steps.stop]):
        slot = np.full(len(now_kwh), step)
        if step >= steps.start:
            outlook = features.outlook(slot, now_kwh)
            contexts.append(outlook.context.astype(np.float16))
            expected.append(np.column_stack(outlook.expected).astype(np.float32))
        features.observe(slot, now_kwh)
    two_days = (sliding_window_view(each, 2 * per_day + 1, axis=1)[:, ::per_day] for each in (prices, feed_in))
    tables = zip(*(day_table(*home) for home in zip(*two_days, strict=True)), strict=True)
    public, calendar = (np.stack([np.vstack(days)[steps] for days in table], axis=1) for table in tables)
    return TrainingSeries(
        load_kwh.T[steps].astype(np.float32),
        np.array(contexts),
        np.array(expected),
        public.astype(np.float16),
        calendar.astype(np.float32),
        _truth(load_kwh, solar_kwh, per_day)[steps].astype(np.float32),
    )


def _truth(load_kwh: Floats, solar_kwh: Floats, per_day: int) -> Floats:
    days_kwh = (load_kwh + solar_kwh).reshape(len(load_kwh), -1, per_day)
    days_kwh = days_kwh - uniform_filter1d(days_kwh.mean(axis=2), 7, axis=1)[..., None]
    routine_kwh = days_kwh.mean(axis=1, keepdims=True)
    surprise_kwh = days_kwh - routine_kwh
    unit_kwh = surprise_kwh.std(axis=(1, 2), keepdims=True) + WH
    parts_kwh = surprise_kwh, routine_kwh, surprise_kwh.std(axis=1, keepdims=True), solar_kwh.reshape(days_kwh.shape)
    fields = np.broadcast_arrays(*(part / unit_kwh for part in parts_kwh), unit_kwh)
    return np.reshape(fields, (len(fields), *load_kwh.shape)).T


def groups(augmentation: Augmentation) -> Iterator[Group]:
    recipe = augmentation.recipe
    for index in range(recipe.groups):
        minutes, lead_days = recipe.curriculum[index * CURRICULUM_STRIDE % len(recipe.curriculum)]
        per_day = DAY_S // (minutes * 60)
        first = lead_days * per_day + int(augmentation.rng.integers(per_day))
        days = -(-(first + recipe.steps) // per_day)
        homes = [augmentation.draw(days, minutes * 60) for _ in range(recipe.series_in_group)]
        load_kwh, solar_kwh, prices, feed_in = map(np.array, zip(*homes, strict=True))
        series = series_of(load_kwh, solar_kwh, prices, feed_in, per_day, slice(first, first + recipe.steps))
        yield Group(series, minutes * 60 / HOUR_S)
