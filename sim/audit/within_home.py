"""The attacker who has learnt this very home, and reads the rest of its days from the meter.

The days are split into two halves in runs of two. Models are trained on one half, with the truth in hand, and guess
the other; then they swap. That is more help than a real attacker is likely to get.
"""

import hashlib
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.ndimage import uniform_filter1d

from models.arrays import Bools, Floats, Ints, known_or
from models.days import DAY_S, weekday
from sim.audit.findings import UnsupportedError, with_margin
from sim.audit.readings import RESOLUTION_KWH, Readings
from sim.audit.regressors import predictions

LEAST_DAYS = 6
RUN_DAYS = 2
MOST_TRAINING_ROWS = 10_000
NEIGHBOURS = (-3, -2, -1, 0, 1, 2)
SPANS = (5, 13, 49)
"""In intervals."""

Score = Callable[[Floats, Floats], float]
"""Of the truth and a guess."""
CountScore = Callable[[Floats, Floats, Floats, Floats], Floats]
"""Of the counts of hits, false alarms, misses and correct silences."""

_floors: dict[tuple[Score, bytes], float] = {}


def clock_features(home: Readings) -> Floats:
    """What anyone knows without a meter."""
    angles = np.outer(home.hour, [1, 2, 3]) * (2 * np.pi / 24)
    day = home.local_s // DAY_S
    return np.column_stack([home.hour, np.sin(angles), np.cos(angles), weekday(day) >= 5, day - day[0]])


def meter_features(kwh: Floats) -> Floats:
    """The readings around each interval. Changes are also given magnified, so that a faint one counts."""
    level = known_or(kwh, float(np.nanmean(kwh)))
    change = known_or(np.diff(kwh, prepend=np.nan), 0.0)
    magnified = np.arcsinh(change / (2 * RESOLUTION_KWH))
    usual_change = uniform_filter1d(np.abs(magnified), SPANS[1])
    against_usual = np.arcsinh(change / (RESOLUTION_KWH * np.cosh(usual_change)))
    nearby = [np.roll(series, -shift) for series in (change, magnified) for shift in NEIGHBOURS]
    bends = [np.arcsinh((change - np.roll(change, shift)) / (2 * RESOLUTION_KWH)) for shift in (-1, 1)]
    surroundings = [level - uniform_filter1d(level, span) for span in SPANS]
    drifts = [uniform_filter1d(magnified, span) for span in SPANS]
    return np.column_stack(
        [level, np.abs(magnified), usual_change, against_usual, *nearby, *bends, *surroundings, *drifts]
    )


def weather_features(kwh: Floats | None, solar_kwh: Floats) -> Floats:
    """The roof's exact generation, its sum over the last hours, and the readings with it added back."""
    solar_kwh = known_or(solar_kwh, 0.0)
    lately = [uniform_filter1d(solar_kwh, span, origin=span // 2) for span in SPANS]
    sun = np.column_stack([solar_kwh, np.diff(solar_kwh, prepend=0.0), *lately])
    if kwh is None:
        return sun
    gross_kwh = known_or(kwh, 0.0) + solar_kwh
    return np.column_stack([sun, gross_kwh, gross_kwh * (kwh < 0), np.diff(gross_kwh, prepend=0.0)])


def cross_predictions(home: Readings, features: Floats, truth: Floats) -> Floats:
    """(models, intervals): guesses at `truth` by models that never saw that day. NaN in gaps."""
    both = halves(home, truth)
    parts = [predictions(features[training], truth[training], features[tested]) for training, tested in both]
    predicted = np.full((len(parts[0]), len(truth)), np.nan)
    predicted[:, np.concatenate([tested for _, tested in both])] = np.hstack(parts)
    return predicted


def best_score(
    home: Readings, predicted: Floats, truth: Floats, score: Score, scored: Bools | bool = True
) -> tuple[float, float]:
    """The best model's score, and its margin of error."""
    rows = np.flatnonzero(np.isfinite(predicted[0]) & scored)
    best = max(predicted, key=lambda guess: score(truth[rows], guess[rows]))
    return with_margin(rows, home.per_day, lambda some: score(truth[some], best[some]))


def detect(home: Readings, truth: Floats, score: CountScore, scored: Bools | bool = True) -> tuple[float, float, float]:
    """How well a state (1 or 0) is told from the readings, how well from the clock alone, and the first's margin.

    Each model gets its best threshold.
    """
    clock = clock_features(home)
    features = [clock, meter_features(home.meter_kwh)]
    if home.solar_kwh is not None:
        features.append(weather_features(home.meter_kwh, home.solar_kwh))
    best = at_best_threshold(score)
    value, margin = best_score(home, cross_predictions(home, np.column_stack(features), truth), truth, best, scored)
    return value, floor_score(home, clock, truth, best, scored), margin


def floor_score(home: Readings, features: Floats, truth: Floats, score: Score, scored: Bools | bool = True) -> float:
    """The best model's score from features that hold no readings. No policy changes it, so it is worked out once."""
    given = (features, truth, np.isfinite(home.meter_kwh), np.asarray(scored), np.asarray(home.per_day))
    key = score, hashlib.sha256(b"".join(each.tobytes() for each in given)).digest()
    if key not in _floors:
        _floors[key] = best_score(home, cross_predictions(home, features, truth), truth, score, scored)[0]
    return _floors[key]


@cache
def at_best_threshold(score: CountScore) -> Score:
    return partial(_at_best_threshold, score)


def _at_best_threshold(score: CountScore, truth: Floats, guess: Floats) -> float:
    order = np.argsort(-guess)
    between_values = np.diff(guess[order], append=-np.inf) < 0
    hits, false_alarms = np.cumsum(truth[order])[between_values], np.cumsum(1 - truth[order])[between_values]
    return float(score(hits, false_alarms, hits[-1:] - hits, false_alarms[-1:] - false_alarms).max(initial=0.0))


def halves(home: Readings, truth: Floats) -> list[tuple[Ints, Ints]]:
    """The intervals to train on and those to guess, and then the other way round."""
    known: Bools = np.isfinite(home.meter_kwh + truth)
    rows = np.flatnonzero(known)
    if len(rows) < LEAST_DAYS * home.per_day:
        raise UnsupportedError(f"needs {LEAST_DAYS} days of readings after the warm-up")
    odd = np.arange(len(rows)) // (RUN_DAYS * home.per_day) % 2 == 1
    rng = np.random.default_rng(0)
    return [(rng.permutation(rows[half])[:MOST_TRAINING_ROWS], rows[~half]) for half in (odd, ~odd)]
