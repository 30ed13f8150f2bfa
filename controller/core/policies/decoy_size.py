"""How large a home's decoy is.

A size that followed the home's habits would be a fingerprint of its own. So it follows only what the meter gives away
in any case: the mean load, and a daily routine that is too large for the battery to flatten.
"""

import numpy as np

from controller.core.policy import Homes, Interval
from controller.core.running_mean import RunningMean
from models.arrays import Floats

LOAD_MEMORY_DAYS = 2
ROUTINE_MEMORY_DAYS = 5

# Loads and sizes are in batteries a day: usable capacities in 24 hours.
LIGHT_HOME_SIZE = 1.2
"""As a share of the load."""
CROWDED_LOAD = 2.6
"""Here the home needs so much of the battery that the decoy's share has halved."""
OUTGROWN_LOAD = 6.2
"""Past this the battery cannot flatten the load, and does better to swing from full to empty at secret times."""
OUTGROWN_ROUTINE = 0.55
"""The same for the daily wave, such as that of night storage heaters, in the batteries that flattening it takes."""
LARGEST_SIZE = 40.0


class DecoySize:
    def __init__(self, homes: Homes) -> None:
        self._strength = homes.settings.decoy_strength
        self._per_day = homes.settings.per_day
        self._battery_a_day_kwh = (homes.batteries.capacity_kwh - homes.batteries.reserve_kwh) / self._per_day
        self._daily_wave = np.zeros(len(homes.batteries), dtype=complex)
        self._load = RunningMean(len(homes.batteries), LOAD_MEMORY_DAYS * self._per_day)
        self.kwh = np.zeros(len(homes.batteries))

    def observe(self, past: Interval) -> None:
        load, known = past.load_kwh / self._battery_a_day_kwh, ~np.isnan(past.load_kwh)
        self._load.observe(np.abs(load))
        wave = 2 * np.maximum(load, 0.0) * np.exp(2j * np.pi * (past.slot % self._per_day) / self._per_day)
        self._daily_wave += np.where(known, wave - self._daily_wave, 0.0) / (ROUTINE_MEMORY_DAYS * self._per_day)
        self.kwh = self._strength * _size(self._load.value, np.abs(self._daily_wave) / np.pi) * self._battery_a_day_kwh


def _size(load: Floats, routine: Floats) -> Floats:
    affordable = LIGHT_HOME_SIZE / (1 + (load / CROWDED_LOAD) ** 2)
    outgrown = (load / OUTGROWN_LOAD) ** 4 + np.maximum(routine / OUTGROWN_ROUTINE - 1, 0.0)
    size = load * (affordable + outgrown)
    return size / np.hypot(1, size / LARGEST_SIZE)
