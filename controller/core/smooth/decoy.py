"""The decoy: a made-up routine for each calendar week, known only to whoever holds the key.

It is added to the reading. Its size follows from the readings alone, so it tells nothing of the load and costs no bits.
It has three parts, each of a size drawn every week:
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
from models.prior import MeterHistory, Prior
from models.public_features import Calendar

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
USUAL_WIDTH = 0.5
"""Against `smooth`'s draw, since the decoy needs most of the battery's slack. A narrow draw is slow to follow
prices, so a battery with money to save keeps the full width."""
# Deviations of logarithms: of each week's sizes, and of its spectra at the knots.
OVERALL_SPREAD, DRIFT_SPREAD, WIDTH_SPREAD, COLOUR_SPREAD = 0.4, 0.55, 0.5, 1.6
KNOTS_A_DAY = np.array([0.3, 1, 2, 4, 8, 16])

# Loads and sizes are in batteries a day: usable capacities in 24 hours.
LIGHT_HOME_SHARE = 1.05
"""The decoy's size as a share of the usual reading."""
HALVING_LOAD = 2.6
"""Here the home needs so much of the battery that the share has halved."""
OUTGROWN_LOAD, LARGEST_SIZE = 6.2, 40.0
"""Past this load the battery cannot flatten the meter, and hides more by swinging at secret times."""
LEAST_PRICE_GAP, LEAST_EXPORT_SHARE = 0.02, 0.01
"""From these on, the battery has money to save."""
SAVING_MULTIPLE = 3.0
"""The decoy then runs only in cheap hours, and is sized by at most this many expected readings. So a reading that is
held at zero stays there."""

Complexes = NDArray[np.complex128]


class Decoy:
    def __init__(self, homes: Homes) -> None:
        self._per_day, self._strength = homes.settings.per_day, homes.settings.decoy_strength
        self._battery_a_day_kwh = (homes.batteries.capacity_kwh - homes.batteries.reserve_kwh) / self._per_day
        self._routine = KeyedSeries(homes, 7 * self._per_day, self._week)
        self._log_width = KeyedSeries(homes, 1, _log_width)

    def routine(self, slot: Ints) -> Floats:
        """Free of units, and of order 1."""
        return self._routine.at(slot - FIRST_MONDAY * self._per_day)

    def at(self, slot: Ints, past: MeterHistory, prior: Prior, calendar: Calendar) -> tuple[Floats, Floats]:
        """The energy to add to the reading, and the factor on the draw's width.

        Nothing secret may enter here: the prior is shifted by the decoy, and the bound rests on that. `past` is of
        what the meter really read, since a reading less a large decoy would look like an export.
        """
        prices_differ = abs(calendar.buy - calendar.worth) > LEAST_PRICE_GAP
        has_savings = prices_differ | (past.exported > LEAST_EXPORT_SHARE * past.size)
        week = (slot // self._per_day - FIRST_MONDAY) // 7
        log_width = np.where(has_savings, 0.0, np.log(USUAL_WIDTH)) + self._log_width.at(week)
        size_kwh = self._size_kwh(past, prior, calendar, has_savings)
        return size_kwh * self.routine(slot), np.exp(np.minimum(self._strength, 1.0) * log_width)

    def _size_kwh(self, past: MeterHistory, prior: Prior, calendar: Calendar, has_savings: Number) -> Floats:
        usual_kwh, load = past.size, past.size / self._battery_a_day_kwh
        share = LIGHT_HOME_SHARE / (1 + (load / HALVING_LOAD) ** 2)
        swing = load * (load / OUTGROWN_LOAD) ** 4
        swing_kwh = swing / np.hypot(1, swing / LARGEST_SIZE) * self._battery_a_day_kwh
        is_cheap = calendar.buy - calendar.worth <= LEAST_PRICE_GAP
        saving_kwh = is_cheap * share * np.minimum(usual_kwh, SAVING_MULTIPLE * abs(prior.centre))
        size_kwh: Floats = self._strength * np.where(has_savings, saving_kwh, share * usual_kwh + swing_kwh)
        return size_kwh

    def _week(self, key: int, week: int) -> Floats:
        overall, drift = np.exp(_normals(key, "sizes", week, 2).real * (OVERALL_SPREAD, DRIFT_SPREAD))
        waves = _waves(key, "shape", week, SHAPE_SPECTRUM)
        waves += DRIFT_SHARE * drift * _waves(key, "drift", week, DRIFT_SPECTRUM)
        routine: Floats = overall * np.fft.irfft(np.append(0, waves), 7 * self._per_day, norm="forward")
        return routine


def _log_width(key: int, week: int) -> Floats:
    log_width: Floats = WIDTH_SPREAD * _normals(key, "width", week, 1).real
    return log_width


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
