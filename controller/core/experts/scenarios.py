"""Experts that try the next reading against possible futures of this one home.

If the last reading were held, a future might take the battery past empty or full by an excess `e`, `h` steps ahead.
The smoothest way to make that up is a ramp, whose roughness is `e² / (1² + ... + h²)`, and each unit more on the
reading takes `h + 1` off the excess. A future costs what its worst excess on each side does, and the curve is the
mean of those parabolas over the futures.
"""

from abc import abstractmethod

import numpy as np

from controller.core.experts.base import Curve, Experts
from models.arrays import Floats, Ints
from models.habits import Outlook
from models.steering import Position

LOOK_AHEAD_H = np.array([0.5, 1, 2, 3, 5, 8, 12, 18])
PAST_DAYS = 14
DEPARTURE_FADES_H = 1.0
LEAST_STIFFNESS = 1e-9


class Scenarios(Experts):
    trust = 0.2

    def __init__(self, per_day: int) -> None:
        self._steps = h = np.unique(np.ceil(LOOK_AHEAD_H * per_day / 24).astype(int))
        self._span = (h + 1.0)[:, None, None, None, None]
        self._root_ramp = np.sqrt(h * (h + 1) * (2 * h + 1) / 6).reshape(self._span.shape)
        self._root_stiffness = self._span / self._root_ramp

    @abstractmethod
    def _sums_ahead(self, slot: Ints, load_kwh: Floats) -> Floats:
        """The load after this interval, summed up to each of `_steps`: (steps, experts, homes, futures).

        NaN where a future is not known that far.
        """

    def future(self, slot: Ints, at: Position, outlook: Outlook) -> Curve:
        sums_kwh = self._sums_ahead(slot, at.load[0, 0])[:, :, None]
        left_kwh = (at.stored - at.load)[..., None] + self._span * at.last_reading[..., None] - sums_kwh
        excesses = np.array([-left_kwh, left_kwh - at.capacity[..., None]]) / self._root_ramp
        worst = np.fmax.reduce(excesses, axis=1, initial=0.0)
        root_stiffness = np.maximum.reduce((excesses == worst[:, None]) * self._root_stiffness, axis=1)
        stiffness, pull = np.add.reduce(root_stiffness * np.array([root_stiffness, worst]), axis=-1)
        total = stiffness[0] + stiffness[1] + LEAST_STIFFNESS
        futures = np.maximum(np.add.reduce(sums_kwh[0] == sums_kwh[0], axis=-1), 1)
        return Curve(total / futures, at.last_reading + (pull[0] - pull[1]) / total)


class PastDays(Scenarios):
    """The futures are what followed this time of day on each of the last days, moved by how today departs from it."""

    names = ("past-days",)

    def __init__(self, homes: int, per_day: int) -> None:
        super().__init__(per_day)
        self._homes = np.arange(homes)
        self._per_day = per_day
        self._lags = np.append(self._steps, 0)
        self._kinds = np.arange(len(self._lags))[:, None]
        self._latest_kwh = np.full((self._steps[-1], homes), np.nan)
        # For each slot and day, the sum that followed up to each step, and last the slot's own load.
        self._sums_kwh = np.full((len(self._lags), homes, per_day, PAST_DAYS), np.nan)
        fade = np.exp(-24 / per_day / DEPARTURE_FADES_H)
        self._departure_sums = (fade * (1 - fade**self._steps) / (1 - fade))[:, None, None]

    def observe(self, slot: Ints, load_kwh: Floats) -> None:
        self._latest_kwh = np.concatenate([load_kwh[None], self._latest_kwh[:-1]])
        sums_kwh = self._latest_kwh.cumsum(axis=0).take(np.maximum(self._lags - 1, 0), axis=0)
        day, of_day = np.divmod(slot - self._lags[:, None], self._per_day)
        self._sums_kwh[self._kinds, self._homes, of_day, day % PAST_DAYS] = sums_kwh

    def _sums_ahead(self, slot: Ints, load_kwh: Floats) -> Floats:
        days_kwh = self._sums_kwh[:, self._homes, slot % self._per_day]
        sums_kwh: Floats = days_kwh[:-1] + self._departure_sums * (load_kwh[:, None] - days_kwh[-1])
        return sums_kwh[:, None]
