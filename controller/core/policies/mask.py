"""`smooth` plus a secret decoy, so that one week of readings is hard to link to the next.

The decoy's size follows only the home's mean load and its battery. The meter gives the first away in any case; a size
that followed the home's habits would be a fingerprint of its own.
"""

from dataclasses import replace

import numpy as np

from controller.core.policies.decoy import Decoy
from controller.core.policies.smooth import Smooth
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats, clamp, known_or

MEMORY_DAYS = 2
SHOWN_AS_LOAD = 0.5
"""The smoother is told of this share of the decoy. Told of all, it learns the week's shape and undoes part of it;
told of none, it runs into the battery's limits."""

# Loads and sizes are in batteries a day: usable capacities in 24 hours.
LIGHT_HOME_SIZE = 1.04
OUTGROWN_LOAD = 5.85
"""Past this the battery cannot flatten the routine, and does better to swing from full to empty at secret times."""
LARGEST_SIZE = 25.0


class Mask(Policy):
    def __init__(self, homes: Homes) -> None:
        self._smooth = Smooth(homes)
        self._decoy = Decoy(homes)
        self._strength = homes.settings.decoy_strength
        self._memory = MEMORY_DAYS * homes.settings.per_day
        self._battery_a_day_kwh = (homes.batteries.capacity_kwh - homes.batteries.reserve_kwh) / homes.settings.per_day
        self._mean_kwh, self._seen, self._size_kwh, self._last_decoy_kwh = np.zeros((4, len(homes.batteries)))

    def decide(self, now: Situation) -> Floats:
        decoy_kwh = self._size_kwh * self._decoy.at(now.slot)
        unmasked = replace(
            now,
            load_kwh=now.load_kwh - SHOWN_AS_LOAD * decoy_kwh,
            last_grid_kwh=now.last_grid_kwh - self._last_decoy_kwh,
            lowest_kwh=now.lowest_kwh - decoy_kwh,
            highest_kwh=now.highest_kwh - decoy_kwh,
        )
        return self._smooth.decide(unmasked) + decoy_kwh

    def observe(self, past: Interval) -> None:
        decoy_kwh = self._size_kwh * self._decoy.at(past.slot)
        load_kwh = past.load_kwh - SHOWN_AS_LOAD * decoy_kwh
        self._smooth.observe(replace(past, load_kwh=load_kwh, grid_kwh=past.grid_kwh - decoy_kwh))
        known = ~np.isnan(past.load_kwh)
        self._last_decoy_kwh = np.where(known, decoy_kwh, self._last_decoy_kwh)
        self._seen += known
        self._mean_kwh += known_or(np.abs(past.load_kwh) - self._mean_kwh, 0.0) / clamp(self._seen, 1, self._memory)
        self._size_kwh = self._strength * _size(self._mean_kwh / self._battery_a_day_kwh) * self._battery_a_day_kwh

    def weights(self) -> dict[str, Floats]:
        return self._smooth.weights()


def _size(load: Floats) -> Floats:
    size = load * (LIGHT_HOME_SIZE / (1 + load) + (load / OUTGROWN_LOAD) ** 3)
    return size / np.hypot(1, size / LARGEST_SIZE)
