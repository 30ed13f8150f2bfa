"""Rebuilds what a home did out of the ordinary: its load, less its weekly level and its own mean day.

The attacker is told all that is usual for the home, and the weather where there is solar. It sees two days of readings
on either side of each interval, and how Loadveil's own prior, which is public, predicts them. It is trained on other
homes' protected readings, or, where there are too few, on half of this home's days. With no battery it
needs no training: the reading less what is usual is the surprise itself.
"""

from collections.abc import Sequence

import numpy as np

from models.arrays import Floats, Ints, known_or
from sim.audit.findings import Measure, Result, UnsupportedError, median_over
from sim.audit.readings import RESOLUTION_KWH, Readings
from sim.audit.regressors import predictions, r_squared
from sim.audit.weeks import LEAST_HOMES, splits
from sim.audit.within_home import LEAST_DAYS, best_score, cross_predictions

KEY, TITLE = "surprise", "what was out of the ordinary"
MOST_TRAINING_ROWS = 170_000
NEAR = np.arange(-4, 9)
"""The intervals that are seen one by one."""
FAR_H = np.array([0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48])
"""Others are seen as means between these hours before and after."""


def surprise(homes: Sequence[Readings], pool: int | None) -> Result:
    homes = [home for home in homes if home.days >= LEAST_DAYS]
    if not homes:
        raise UnsupportedError(f"needs {LEAST_DAYS} days of readings after the warm-up")
    if len(homes) < LEAST_HOMES:
        measures = {home.meter_id: _within_home(home) for home in homes}
        return Result("attacker trained on half of each home's days", [median_over(measures)])

    parts = splits(len(homes), pool)
    if all(home.is_unprotected for home in homes):
        measures = {homes[index].meter_id: _within_home(homes[index]) for _, tested in parts for index in tested}
    else:
        measures = _across_homes(homes, parts)
    return Result(f"median of {len(measures)} homes; attacker trained on other homes", [median_over(measures)])


def _across_homes(homes: Sequence[Readings], parts: Sequence[tuple[Ints, Ints]]) -> dict[str, Measure]:
    """Each attacked home's score under the model that does best in the median home."""
    rng, found = np.random.default_rng(0), {}
    for training, tested in parts:
        rows = MOST_TRAINING_ROWS // len(training)
        known = np.vstack([rng.permutation(_examples(homes[index]))[:rows] for index in training])
        unseen = [rng.permutation(_examples(homes[index]))[: 4 * rows] for index in tested]
        predicted = predictions(known[:, 1:], known[:, 0], np.vstack(unseen)[:, 1:])
        by_home = np.split(predicted, np.cumsum([len(each) for each in unseen])[:-1], axis=1)
        for index, examples, each in zip(tested, unseen, by_home, strict=True):
            found[homes[index].meter_id] = [r_squared(examples[:, 0], guess) for guess in each]
    best = int(np.median(list(found.values()), axis=0).argmax())
    return {name: Measure(KEY, TITLE, "R²", scores[best], 0.0) for name, scores in found.items()}


def _within_home(home: Readings) -> Measure:
    truth, features = _truth_and_features(home)
    predicted = truth[None] if home.is_unprotected else cross_predictions(home, features, truth)
    value, margin = best_score(home, predicted, truth, r_squared)
    return Measure(KEY, TITLE, "R²", value, 0.0, margin)


def _examples(home: Readings) -> Floats:
    """A row for each interval with data: the truth, and then the features."""
    examples = np.column_stack(_truth_and_features(home))
    return examples[np.isfinite(examples[:, 0])].astype(np.float32)


def _truth_and_features(home: Readings) -> tuple[Floats, Floats]:
    """Energies are in units of the surprise's own deviation, so that every home counts equally."""
    week = np.arange(len(home.meter_kwh)) // (7 * home.per_day)
    level_kwh = home.mean_by(week, home.household_kwh)
    routine_kwh = home.mean_by(home.slot_of_day, home.household_kwh - level_kwh)
    surprise_kwh = home.household_kwh - level_kwh - routine_kwh
    unit_kwh = float(np.nanstd(surprise_kwh)) + RESOLUTION_KWH

    solar_kwh = np.zeros_like(level_kwh) if home.solar_kwh is None else known_or(home.solar_kwh, 0.0)
    shown = known_or(home.meter_kwh + solar_kwh - level_kwh - routine_kwh, 0.0) / unit_kwh
    usual_kwh = home.mean_by(home.slot_of_day, home.meter_kwh)
    meter_kwh = known_or(home.meter_kwh, usual_kwh)
    step_kwh = np.diff(meter_kwh, prepend=meter_kwh[0])
    usual_step_kwh = float(np.median(np.abs(step_kwh))) + RESOLUTION_KWH
    spread = np.sqrt(home.mean_by(home.slot_of_day, surprise_kwh**2)) / unit_kwh
    angle = home.hour * (np.pi / 12)
    sizes = np.arcsinh(np.array([usual_step_kwh, np.nanmean(level_kwh), RESOLUTION_KWH]) / unit_kwh)
    columns = [
        *_around(shown, NEAR[2:-4]),
        *_window_means(shown, home.interval_h),
        *_window_means((meter_kwh - usual_kwh) / unit_kwh, home.interval_h)[2::2],
        *_around(np.arcsinh(step_kwh / usual_step_kwh), NEAR),
        *_around(np.arcsinh(np.diff(step_kwh, prepend=0.0) / (2 * RESOLUTION_KWH)), NEAR[3:-4]),
        *_around(np.arcsinh(meter_kwh / (2 * RESOLUTION_KWH)), NEAR[3:-6]),
        *_around(routine_kwh / unit_kwh, NEAR[2:-6]),
        *([] if home.solar_kwh is None else _around(solar_kwh / unit_kwh, NEAR[3:-7])),
        *([] if home.innovation is None else _around(np.arcsinh(home.innovation), NEAR[3:-2])),
        *(meter_kwh / unit_kwh, usual_kwh / unit_kwh, spread, np.sin(angle), np.cos(angle)),
        *np.outer(sizes, np.ones(len(shown))),
    ]
    return surprise_kwh / unit_kwh, known_or(np.column_stack(columns), 0.0)


def _around(values: Floats, offsets: Sequence[int] | np.ndarray) -> list[Floats]:
    return [values.take(np.arange(len(values)) + offset, mode="clip") for offset in offsets]


def _window_means(values: Floats, interval_h: float) -> Floats:
    """(windows, intervals)"""
    reach = np.maximum(np.rint(FAR_H / interval_h).astype(int), np.arange(len(FAR_H)) + 1)
    edges = np.concatenate([-reach[::-1], reach + 1])
    sums = np.array(_around(np.append(0, values.cumsum()), edges))[:, :-1]
    means: Floats = np.diff(sums, axis=0) / np.diff(edges)[:, None]
    return means
