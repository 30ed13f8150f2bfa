"""`smooth` plus a secret decoy, so that one week of readings is hard to link to the next."""

from dataclasses import replace

import numpy as np

from controller.core.policies.decoy import Decoy
from controller.core.policies.decoy_size import DecoySize
from controller.core.policies.smooth import Smooth
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats

SHOWN_AS_LOAD = 0.5
"""The smoother is told of this share of the decoy. Told of all, it learns the week's shape and undoes part of it;
told of none, it runs into the battery's limits."""


class Mask(Policy):
    def __init__(self, homes: Homes) -> None:
        self._smooth = Smooth(homes)
        self._decoy = Decoy(homes)
        self._size = DecoySize(homes)
        self._last_decoy_kwh = np.zeros(len(homes.batteries))

    def decide(self, now: Situation) -> Floats:
        decoy_kwh = self._size.kwh * self._decoy.at(now.slot)
        unmasked = replace(
            now,
            load_kwh=now.load_kwh - SHOWN_AS_LOAD * decoy_kwh,
            last_grid_kwh=now.last_grid_kwh - self._last_decoy_kwh,
            lowest_kwh=now.lowest_kwh - decoy_kwh,
            highest_kwh=now.highest_kwh - decoy_kwh,
        )
        return self._smooth.decide(unmasked) + decoy_kwh

    def observe(self, past: Interval) -> None:
        decoy_kwh = self._size.kwh * self._decoy.at(past.slot)
        load_kwh = past.load_kwh - SHOWN_AS_LOAD * decoy_kwh
        self._smooth.observe(replace(past, load_kwh=load_kwh, grid_kwh=past.grid_kwh - decoy_kwh))
        self._last_decoy_kwh = np.where(np.isnan(past.load_kwh), self._last_decoy_kwh, decoy_kwh)
        self._size.observe(past)

    def weights(self) -> dict[str, Floats]:
        return self._smooth.weights()
