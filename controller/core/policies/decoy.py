"""The decoy: a made-up routine for each calendar week, known only to whoever holds the key.

It has three parts, each of a size that is drawn anew every week:
- a daily shape that repeats all week, so that averaging the days does not remove it;
- an irregular drift, so that subtracting the daily shape does not either;
- a faint hiss, which covers the smoother's own small steps.
"""

import numpy as np
from numpy.typing import NDArray

from controller.core.dice import Schedule, uniforms
from controller.core.policy import Homes
from models.arrays import Floats, Ints
from models.days import FIRST_MONDAY

WAVES_A_WEEK = np.arange(1, 12 * 7)
"""All that an hourly meter resolves."""
WAVES_A_DAY = WAVES_A_WEEK / 7
IS_DAILY = WAVES_A_WEEK % 7 == 0
SHAPE_SPECTRUM = IS_DAILY / WAVES_A_DAY**2
"""Slow waves, since those are what the smoother leaves of a real routine."""
DRIFT_SPECTRUM = ~IS_DAILY * np.minimum(WAVES_A_DAY, WAVES_A_DAY**-1.5)
BALANCE_A_DAY = 1.4
"""Slower waves cost mostly stored energy, and faster ones mostly roughness."""
WAVE_COSTS = (WAVES_A_DAY / BALANCE_A_DAY) ** 2 + (BALANCE_A_DAY / WAVES_A_DAY) ** 2

DRIFT_SHARE = 0.25
HISS_SHARE = 0.03
# Deviations of logarithms: of each week's sizes, and of its spectra at the knots.
OVERALL_SPREAD, DRIFT_SPREAD, HISS_SPREAD, COLOUR_SPREAD = 0.4, 0.55, 0.6, 1.6
KNOTS_A_DAY = np.array([0.3, 1, 2, 4, 8, 16])

Complexes = NDArray[np.complex128]


class Decoy:
    """Free of units, of order 1, and zero on average."""

    def __init__(self, homes: Homes) -> None:
        self._per_day = homes.settings.per_day
        self._schedule = Schedule(homes, 7 * self._per_day, self._week)

    def at(self, slot: Ints) -> Floats:
        return self._schedule.at(slot - FIRST_MONDAY * self._per_day)

    def _week(self, key: int, week: int) -> Floats:
        slots = 7 * self._per_day
        overall, drift, hiss = np.exp(
            _normals(key, "sizes", week, 3).real * (OVERALL_SPREAD, DRIFT_SPREAD, HISS_SPREAD)
        )
        waves = _waves(key, "shape", week, SHAPE_SPECTRUM) + DRIFT_SHARE * drift * _waves(
            key, "drift", week, DRIFT_SPECTRUM
        )
        routine = np.fft.irfft(np.append(0, waves), slots, norm="forward")
        decoy: Floats = overall * routine + HISS_SHARE * hiss * _normals(key, "hiss", week, slots).real
        return decoy


def _waves(key: int, purpose: str, week: int, spectrum: Floats) -> Complexes:
    """Random amplitudes and phases under a randomly coloured `spectrum`, scaled to a cost of 1."""
    knots = COLOUR_SPREAD * _normals(key, f"{purpose} colour", week, len(KNOTS_A_DAY)).real
    colour = np.exp(np.interp(np.log(WAVES_A_DAY), np.log(KNOTS_A_DAY), knots))
    waves = spectrum * colour * _normals(key, purpose, week, len(spectrum))
    scaled: Complexes = waves / np.sqrt(np.abs(waves) ** 2 @ WAVE_COSTS)
    return scaled


def _normals(key: int, purpose: str, week: int, count: int) -> Complexes:
    """Both parts are standard normal (Box and Muller)."""
    size, turn = uniforms(key, f"decoy {purpose}", week, 2 * count).reshape(2, count)
    normals: Complexes = np.sqrt(-2 * np.log(size)) * np.exp(2j * np.pi * turn)
    return normals
