"""The attacker who has learnt this very home, and reads the rest of its days from the meter.

The days are dealt into two halves in runs of two. A model is trained on one half, with the truth in hand, and guesses
the other; then they swap. That is more help than a real attacker is likely to get.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import uniform_filter1d

from models.arrays import Bools, Floats, Ints, known_or
from models.days import DAY_S, weekday
from sim.audit.findings import UnsupportedError
from sim.audit.learner import fit_and_predict
from sim.audit.readings import RESOLUTION_KWH, Readings

LEAST_DAYS = 6
RUN_DAYS = 2
MOST_TRAINING_ROWS = 10_000
NEIGHBOURS = (-3, -2, -1, 0, 1, 2)
SPANS = (5, 13, 49)
"""In intervals."""

Score = Callable[[Floats, Floats, Floats, Floats], Floats]
"""Of the counts of hits, false alarms, misses and correct silences."""


def clock_clues(home: Readings) -> Floats:
    """What anyone knows without a meter."""
    angles = np.outer(home.hour, [1, 2, 3]) * (2 * np.pi / 24)
    day = home.local_s // DAY_S
    return np.column_stack([home.hour, np.sin(angles), np.cos(angles), weekday(day) >= 5, day - day[0]])


def meter_clues(kwh: Floats) -> Floats:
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


def weather_clues(kwh: Floats | None, solar_kwh: Floats) -> Floats:
    """The roof's exact generation, its sum over the last hours, and the readings with it added back."""
    solar_kwh = known_or(solar_kwh, 0.0)
    lately = [uniform_filter1d(solar_kwh, span, origin=span // 2) for span in SPANS]
    sun = np.column_stack([solar_kwh, np.diff(solar_kwh, prepend=0.0), *lately])
    if kwh is None:
        return sun
    gross_kwh = known_or(kwh, 0.0) + solar_kwh
    return np.column_stack([sun, gross_kwh, gross_kwh * (kwh < 0), np.diff(gross_kwh, prepend=0.0)])


def estimate(home: Readings, clues: Floats, truth: Floats) -> Floats:
    """Each interval's value of `truth`, as guessed by a model that never saw that day. NaN in gaps."""
    guess = np.full(len(truth), np.nan)
    for training, tested in _halves(home, truth):
        guess[tested] = fit_and_predict(clues, truth, training)[tested]
    return guess


def detect(home: Readings, truth: Floats, score: Score, scored: Bools | bool = True) -> tuple[float, float]:
    """How well a state (1 or 0) is told from the readings, and from the clock alone. Each gets its best threshold."""
    clock = clock_clues(home)
    clues = [clock, meter_clues(home.meter_kwh)]
    if home.solar_kwh is not None:
        clues.append(weather_clues(home.meter_kwh, home.solar_kwh))
    return (
        _at_best_threshold(estimate(home, np.column_stack(clues), truth), truth, score, scored),
        _at_best_threshold(estimate(home, clock, truth), truth, score, scored),
    )


def _at_best_threshold(guess: Floats, truth: Floats, score: Score, scored: Bools | bool) -> float:
    known = np.isfinite(guess) & scored
    ranked = truth[known][np.argsort(-guess[known])]
    hits, false_alarms = np.cumsum(ranked), np.cumsum(1 - ranked)
    return float(score(hits, false_alarms, hits[-1:] - hits, false_alarms[-1:] - false_alarms).max(initial=0.0))


def _halves(home: Readings, truth: Floats) -> list[tuple[Ints, Ints]]:
    known: Bools = np.isfinite(home.meter_kwh + truth)
    rows = np.flatnonzero(known)
    if len(rows) < LEAST_DAYS * home.per_day:
        raise UnsupportedError(f"needs {LEAST_DAYS} days of readings after the warm-up")
    odd = np.arange(len(rows)) // (RUN_DAYS * home.per_day) % 2 == 1
    rng = np.random.default_rng(0)
    return [(rng.permutation(rows[half])[:MOST_TRAINING_ROWS], rows[~half]) for half in (odd, ~odd)]
