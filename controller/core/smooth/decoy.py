"""The decoy: a made-up routine for each calendar week, known only to whoever holds the key.

It multiplies the reading that the prior expects. It tells nothing of the load, so it costs no bits, and a reading of
zero stays zero, so it takes little of the battery's savings. It has three parts, each of a size drawn every week:
- a daily shape that repeats all week, so that averaging the days does not remove it;
- an irregular drift, so that subtracting the daily shape does not either;
- a wider or narrower draw, so that the size of the readings' steps is no fingerprint.
"""

import numpy as np
from numpy.typing import NDArray

from controller.core.keyed_random import KeyedSeries, uniforms
from controller.core.policy import Homes
from models.arrays import Floats, Ints, Number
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
# Deviations of logarithms: of each week's sizes, and of its spectra at the knots.
OVERALL_SPREAD, DRIFT_SPREAD, WIDTH_SPREAD, COLOUR_SPREAD = 0.4, 0.55, 0.25, 1.6
KNOTS_A_DAY = np.array([0.3, 1, 2, 4, 8, 16])

LIGHT_HOME_SIZE, HEAVY_HOME_SIZE = 0.7, 0.25
"""As shares of the reading. A heavy home needs most of the battery for its own load."""
HALFWAY_LOAD = 2.6
"""In batteries a day."""
LEAST_GAIN = 0.15

Complexes = NDArray[np.complex128]


class Decoy:
    def __init__(self, homes: Homes) -> None:
        self._per_day, self._strength = homes.settings.per_day, homes.settings.decoy_strength
        self._battery_a_day_kwh = (homes.batteries.capacity_kwh - homes.batteries.reserve_kwh) / self._per_day
        self._routine, self._width = (
            KeyedSeries(homes, 7 * self._per_day, self._week),
            KeyedSeries(homes, 1, _log_width),
        )

    def at(self, slot: Ints, usual_reading_kwh: Number) -> tuple[Floats, Floats]:
        """The factors on the reading and on the draw's width. Nothing secret but the key may set their size."""
        lightness = 1 / (1 + (usual_reading_kwh / self._battery_a_day_kwh / HALFWAY_LOAD) ** 2)
        size = self._strength * (HEAVY_HOME_SIZE + lightness * (LIGHT_HOME_SIZE - HEAVY_HOME_SIZE))
        since_monday = slot - FIRST_MONDAY * self._per_day
        gain = np.maximum(1 + size * self._routine.at(since_monday), LEAST_GAIN)
        return gain, np.exp(np.minimum(self._strength, 1.0) * self._width.at(since_monday // (7 * self._per_day)))

    def _week(self, key: int, week: int) -> Floats:
        """Free of units, of order 1, and zero on average."""
        overall, drift = np.exp(_normals(key, "sizes", week, 2).real * (OVERALL_SPREAD, DRIFT_SPREAD))
        waves = _waves(key, "shape", week, SHAPE_SPECTRUM)
        waves += DRIFT_SHARE * drift * _waves(key, "drift", week, DRIFT_SPECTRUM)
        routine: Floats = overall * np.fft.irfft(np.append(0, waves), 7 * self._per_day, norm="forward")
        return routine


def _log_width(key: int, week: int) -> Floats:
    return WIDTH_SPREAD * _normals(key, "width", week, 1).real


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
