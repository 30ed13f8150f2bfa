"""Experts that try the next reading against possible futures of this one home.

If the reading `y` were held, each future would take the battery past empty or full by some time `h` steps ahead,
unless `y` lies within bounds that follow from its summed load. The smoothest way to make up an excess `e` per step is
a ramp, whose roughness is `e² (h + 1)² / (1² + ... + h²)`. A future costs what its tightest bound on each side does,
and the curve is the mean over futures, taken around the last reading.
"""

from abc import abstractmethod

import numpy as np

from controller.core.experts.base import Curve, Expert
from models.arrays import Floats, Ints
from models.habits import Outlook
from models.steering import Position

LOOK_AHEAD_H = np.array([0.5, 1, 2, 3, 5, 8, 12, 18])
PAST_DAYS = 14
CAUTION = 1.0
DEPARTURE_FADES_H = 1.0


class ScenarioExpert(Expert):
    def __init__(self, per_day: int) -> None:
        self._steps = np.unique(np.ceil(LOOK_AHEAD_H * per_day / 24).astype(int))
        h = self._steps[:, None, None, None]
        self._span = h + 1.0
        self._root_stiffness = np.sqrt(6 * (h + 1) / (h * (2 * h + 1)))

    @abstractmethod
    def _sums_ahead(self, slot: Ints, load_kwh: Floats, outlook: Outlook) -> Floats:
        """The load after this interval, summed up to each of `_steps`: (steps, homes, futures)."""

    def future(self, slot: Ints, at: Position, outlook: Outlook) -> Curve:
        sums_kwh = self._sums_ahead(slot, at.load[0], outlook)[:, None]
        left_kwh = (at.stored - at.load)[..., None] + self._span * at.last_reading[..., None] - sums_kwh
        per_step = self._root_stiffness / self._span
        shortfalls = np.array([-left_kwh, left_kwh - at.capacity[..., None]]) * per_step
        worst = shortfalls.max(axis=1, keepdims=True)
        root_stiffness = ((shortfalls == worst) * self._root_stiffness).max(axis=1) * (worst[:, 0] > 0)
        pulls = root_stiffness * worst[:, 0]
        futures = sums_kwh.shape[-1] / CAUTION
        stiffness = (root_stiffness[0] ** 2 + root_stiffness[1] ** 2).sum(axis=-1) / futures + 1e-9
        return Curve(stiffness, at.last_reading + (pulls[0] - pulls[1]).sum(axis=-1) / (futures * stiffness))


class PastDaysExpert(ScenarioExpert):
    """The futures are what followed this time of day on each of the last two weeks' days."""

    def __init__(self, homes: int, per_day: int) -> None:
        super().__init__(per_day)
        self._per_day = per_day
        self._homes = np.arange(homes)
        self._loads_kwh = np.full((homes, per_day, PAST_DAYS), np.nan)
        fade = np.exp(-24 / per_day / DEPARTURE_FADES_H)
        self._departure_sums = (fade * (1 - fade**self._steps) / (1 - fade))[:, None, None]

    def observe(self, slot: Ints, load_kwh: Floats) -> None:
        days = self._loads_kwh[self._homes, slot % self._per_day]
        newer = np.concatenate([load_kwh[:, None], days[:, :-1]], axis=1)
        newer = np.where(np.isnan(newer), load_kwh[:, None], newer)
        self._loads_kwh[self._homes, slot % self._per_day] = np.where(np.isnan(newer[:, :1]), days, newer)

    def _sums_ahead(self, slot: Ints, load_kwh: Floats, outlook: Outlook) -> Floats:
        slots = (slot + np.arange(self._steps[-1] + 1)[:, None]) % self._per_day
        days = self._loads_kwh[self._homes, slots]
        days = np.where(np.isnan(days), outlook.usual_kwh[:, None], days)
        sums: Floats = days[1:].cumsum(axis=0)[self._steps - 1] + self._departure_sums * (load_kwh[:, None] - days[0])
        return sums
