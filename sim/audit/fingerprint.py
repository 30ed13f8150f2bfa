"""Describes a week of readings by numbers that tend to stay the same from week to week.

Every function takes weeks as (..., 7, steps) and gives (..., features). Energies go through `asinh`, which is a
logarithm that allows zero and exports.
"""

import numpy as np

from models.arrays import Bools, Floats

LEVELS = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])
LAGS = (1, 2, 3, 4, 6, 8, 12, 24)
BAND_EDGES = [1, 3, 7, 14, 21, 28, 42, 56, 70]
"""In cycles a week."""
SMALL_KWH = 0.02
TINY_KWH = 0.002


def total(weeks: Floats) -> Floats:
    return _log(weeks.mean(axis=(-2, -1))[..., None])


def basic_profile(weeks: Floats) -> Floats:
    """What a simple attacker would use: the total, the mean day and the spread of the readings."""
    return np.concatenate([total(weeks), _log(weeks.mean(axis=-2)), _log(_quantiles(_flat(weeks), LEVELS))], axis=-1)


def routine(weeks: Floats, weekend: Bools) -> Floats:
    """What happens at each time of day."""
    logs, profile = _log(weeks, 0.05), weeks.mean(axis=-2)
    changes = _changes(weeks).reshape(weeks.shape)
    usual_change = np.median(np.abs(changes), axis=(-2, -1), keepdims=True) + TINY_KWH
    on_weekends = logs[..., weekend, :].mean(axis=-2) - logs[..., ~weekend, :].mean(axis=-2)
    by_time_of_day = [
        profile / (np.abs(profile).mean(axis=-1, keepdims=True) + SMALL_KWH),
        _standard(profile),
        *(summary(logs, axis=-2) for summary in (np.mean, np.median, np.min, np.max)),
        _log(weeks.std(axis=-2)),
        np.tanh(changes / usual_change).mean(axis=-2),
        _log(np.abs(changes), TINY_KWH).mean(axis=-2),
        on_weekends.reshape(*profile.shape[:-1], 8, -1).mean(axis=-1),
        logs.mean(axis=-1),
    ]
    return np.concatenate([_centred(values) for values in by_time_of_day], axis=-1)


def dynamics(weeks: Floats) -> Floats:
    """How high the readings are and how they move, whatever the time of day."""
    changes, irregular = _changes(weeks), _flat(without_daily_shape(weeks))
    daily = [
        np.median(weeks.min(axis=-1), axis=-1),
        np.median(weeks.max(axis=-1), axis=-1),
        weeks.mean(axis=-1).std(axis=-1),
    ]
    power = np.abs(np.fft.rfft(irregular)) ** 2
    return np.concatenate(
        [
            total(weeks),
            _log(_quantiles(_flat(weeks), LEVELS)),
            _log(_quantiles(changes, LEVELS)),
            _log(_quantiles(np.abs(changes), LEVELS[2:]), TINY_KWH),
            _log(_quantiles(np.abs(np.diff(changes)), LEVELS[2:]), TINY_KWH),
            _log(np.stack(daily, axis=-1)),
            _autocorrelations(_flat(weeks)),
            _autocorrelations(changes),
            np.log(np.add.reduceat(power, BAND_EDGES, axis=-1) + SMALL_KWH**2),
        ],
        axis=-1,
    )


def without_daily_shape(weeks: Floats) -> Floats:
    """Takes out whatever repeats on each day of the week, be it a routine or a decoy, and keeps the mean."""
    filtered: Floats = weeks - _centred(weeks.mean(axis=-2, keepdims=True))
    return filtered


def _log(kwh: Floats, unit_kwh: float = SMALL_KWH) -> Floats:
    return np.arcsinh(kwh / unit_kwh)


def _flat(weeks: Floats) -> Floats:
    return weeks.reshape(*weeks.shape[:-2], -1)


def _changes(weeks: Floats) -> Floats:
    return np.diff(_flat(weeks), prepend=weeks[..., 0, :1])


def _centred(values: Floats) -> Floats:
    centred: Floats = values - values.mean(axis=-1, keepdims=True)
    return centred


def _standard(values: Floats) -> Floats:
    standard: Floats = _centred(values) / (values.std(axis=-1, keepdims=True) + TINY_KWH)
    return standard


def _quantiles(values: Floats, levels: Floats) -> Floats:
    return np.sort(values)[..., np.rint(levels * (values.shape[-1] - 1)).astype(int)]


def _autocorrelations(values: Floats) -> Floats:
    standard = _standard(values)
    return np.stack([(standard * np.roll(standard, lag, axis=-1)).mean(axis=-1) for lag in LAGS], axis=-1)
