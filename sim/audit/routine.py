"""Rebuilds a home's daily routine: how the shape of its mean day differs from the population's.

Averaging many days removes a policy's noise, so this finds a leak that is far too faint for any one day. The attacker
is trained on other homes under the same policy: recorded ones or, where there are too few, synthetic ones.
"""

from collections.abc import Callable, Sequence

import numpy as np

from models.arrays import Floats
from sim.audit.findings import Measure, Result, UnsupportedError, margin_over, with_margin
from sim.audit.readings import RESOLUTION_KWH, Readings
from sim.audit.regressors import predictions
from sim.audit.weeks import splits

LEAST_DAYS = 7
LEAST_TRAINING_HOMES = 30
PARTS_OF_DAY = 48

ShadowHomes = Callable[[], Sequence[Readings]]
"""Makes synthetic homes, protected as the attacked ones are."""


def routine(homes: Sequence[Readings], pool: int | None, shadow_homes: ShadowHomes | None) -> Result:
    homes = [home for home in homes if home.days >= LEAST_DAYS]
    if not homes:
        raise UnsupportedError(f"needs {LEAST_DAYS} days of readings after the warm-up")
    if len(homes) >= LEAST_TRAINING_HOMES:
        trained_on, everyone, parts = "other homes", homes, splits(len(homes), pool)
    elif shadow_homes:
        trained_on, everyone = "synthetic homes", [*homes, *shadow_homes()]
        parts = [(np.arange(len(homes), len(everyone)), np.arange(len(homes)))]
    else:
        raise UnsupportedError(
            f"needs {LEAST_TRAINING_HOMES} homes, or recordings that can be replayed in place of a trace"
        )

    shapes = np.array([_standard(_mean_day(home, home.household_kwh)) for home in everyone])
    features = np.array([_features(home) for home in everyone])
    truths, predicted = [], []
    for training, tested in parts:
        truth = shapes - shapes[training].mean(axis=0)
        truths.append(truth[tested])
        predicted.append(
            predictions(np.concatenate(features[training]), truth[training].ravel(), np.concatenate(features[tested]))
        )
    truth = np.vstack(truths)
    errors = min(((guess.reshape(truth.shape) - truth) ** 2 for guess in np.hstack(predicted)), key=np.sum)
    squares = np.dstack([errors, truth**2 + 1e-9])
    margin = margin_over(squares, _r_squared)
    value, own_margin = with_margin(
        np.arange(PARTS_OF_DAY), PARTS_OF_DAY // 8, lambda some: _r_squared(squares[:, some])
    )
    names = [everyone[index].meter_id for _, tested in parts for index in tested]
    by_home = dict(zip(names, map(_r_squared, squares), strict=True))
    measure = Measure("routine", "the usual day", "R²", value, 0.0, margin or own_margin, by_home)
    return Result(f"attacker trained on {trained_on}; floor: the crowd's mean day", [measure])


def _r_squared(squares: Floats) -> float:
    """From the squared errors and the squared truths, along the last axis."""
    return float(1 - squares[..., 0].sum() / squares[..., 1].sum())


def _features(home: Readings) -> Floats:
    """A row for each time of day, with the mean day as seen from there. One model then serves every time of day."""
    step_kwh = np.diff(home.meter_kwh, prepend=np.nan)
    usual_step_kwh = float(np.nanmedian(np.abs(step_kwh))) + RESOLUTION_KWH
    magnified = np.arcsinh(step_kwh / usual_step_kwh)
    shown_kwh = _mean_day(home, home.meter_kwh + (0.0 if home.solar_kwh is None else home.solar_kwh))
    unit_kwh = float(np.nanmean(np.abs(home.meter_kwh))) + RESOLUTION_KWH
    relative = (shown_kwh - shown_kwh.mean()) / unit_kwh
    steps = [_mean_day(home, each) for each in (magnified, np.abs(magnified))]
    near, far = range(-3, 7), [-18, -12, -8, -5, 9, 12, 16, 24]
    angle = np.arange(PARTS_OF_DAY) * (2 * np.pi / PARTS_OF_DAY)
    sizes = np.log([relative.std() + 1e-6, usual_step_kwh / unit_kwh, unit_kwh])
    columns = [
        *(np.roll(_standard(shown_kwh), -shift) for shift in (*near, *far)),
        *(np.roll(np.arcsinh(10 * relative), -shift) for shift in (*near[::2], *far)),
        *(np.roll(each - each.mean(), -shift) for each in steps for shift in near),
        *(wave(harmonic * angle) for wave in (np.sin, np.cos) for harmonic in (1, 2, 3)),
        *np.outer(sizes, np.ones(PARTS_OF_DAY)),
    ]
    return np.column_stack(columns)


def _mean_day(home: Readings, values: Floats) -> Floats:
    """By half hours, whatever the meter's interval."""
    known = np.isfinite(values)
    part = (home.hour[known] * (PARTS_OF_DAY / 24)).astype(int)
    sums, counts = (np.bincount(part, weights, PARTS_OF_DAY) for weights in (values[known], None))
    seen = np.flatnonzero(counts)
    day: Floats = np.interp(np.arange(PARTS_OF_DAY), seen, sums[seen] / counts[seen], period=PARTS_OF_DAY)
    return day


def _standard(day: Floats) -> Floats:
    standard: Floats = (day - day.mean()) / (day.std() + 1e-6)
    return standard
