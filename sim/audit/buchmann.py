"""Re-identification by twelve features of a week of hourly readings (Buchmann et al., 2012, section 3).

Where the paper is silent or cannot be built as printed:
- Wake-up is the hour from 04:00 to 11:00, and bedtime the last from 20:00 to 02:00, in which consumption first rises,
  or last falls, by a quarter of the week's standard deviation. A day without one counts as the end of that span.
- The mode is taken at 10 Wh.
- The LP maximises the signed margin, with weights that are not negative and sum to 12. As printed it is unbounded.
  Where most margins are negative, its optimum is a feature on which all homes tie; the static weights then stand in.
- The candidates are either the test fold or all homes, and both are reported.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from models.arrays import Bools, Floats, Ints
from sim.audit.weeks import ranks_of

FEATURES = 12
RELATIVE = np.arange(FEATURES) >= 7
FOLDS = 5
KEPT_SHARE = 0.9
MODE_KWH = 0.01
NOTABLE_CHANGE = 0.25
LEAST_DEVIATION = 1e-3
"""Flat readings can make a feature the same in every week."""
RIVALS = 6
MOST_LP_ROUNDS = 8
CONTESTED_HOMES = 40
ILP_MARGIN = 1e-3
ILP_LIMITS = {"node_limit": 1, "time_limit": 20.0}
"""The node limit makes the result the same on every machine; the time limit is a backstop."""


def features(days_kwh: Floats, weekend: Bools) -> Floats:
    """Table 1 for (homes, 7, 24): first the seven compared by absolute difference, then the five by relative."""
    hours_kwh = days_kwh.reshape(len(days_kwh), -1)
    past_midnight_kwh = np.concatenate([days_kwh, np.roll(days_kwh, -1, axis=1)], axis=2)
    changes = np.diff(past_midnight_kwh, axis=2, prepend=np.nan)
    notable = NOTABLE_CHANGE * hours_kwh.std(axis=1)[:, None, None]

    def weekdays_kwh(first_hour: int, end_hour: int) -> Floats:
        kwh: Floats = past_midnight_kwh[:, ~weekend, first_hour:end_hour].sum(axis=(1, 2))
        return kwh

    return np.column_stack(
        [
            hours_kwh.sum(axis=1),
            hours_kwh.min(axis=1),
            np.quantile(hours_kwh, 0.9, axis=1),
            weekdays_kwh(4, 8),
            days_kwh[:, weekend].sum(axis=(1, 2)),
            _mean_first_hour(changes > notable, np.arange(4, 12)),
            _mean_first_hour(changes < -notable, np.arange(26, 19, -1)),
            hours_kwh.max(axis=1),
            hours_kwh.std(axis=1),
            [np.unique(np.rint(kwh / MODE_KWH), return_counts=True)[1].max() for kwh in hours_kwh],
            weekdays_kwh(10, 16),
            weekdays_kwh(21, 26),
        ]
    )


def _mean_first_hour(happens: Bools, hours: Ints) -> Floats:
    within = happens[..., hours]
    hour: Floats = np.where(within.any(axis=2), hours[within.argmax(axis=2)], hours[-1]).mean(axis=1)
    return hour


def distances(known: Floats, anonymous: Floats) -> Floats:
    """(anonymous, known, features)."""
    absolute = np.abs(anonymous[:, None] - known)
    mean = np.abs(anonymous[:, None] + known) / 2
    return np.where(RELATIVE, absolute / np.maximum(mean, 1e-9), absolute)


def feature_scores(all_distances: Floats, training: Ints) -> Floats:
    """How many deviations each distance lies beyond what is usual between two weeks of one training home."""
    usual = np.sort(all_distances[training, training], axis=0)[: max(round(KEPT_SHARE * len(training)), 1)]
    deviation = np.maximum(usual.std(axis=0), LEAST_DEVIATION)
    scores: Floats = np.maximum(all_distances - usual.mean(axis=0) - deviation, 0.0) / deviation
    return scores


def static_weights(_margins: Floats) -> Floats:
    return np.ones(FEATURES)


def lp_weights(margins: Floats) -> Floats:
    """Maximise the sum over homes of the margin to the closest rival. Rivals are added until none closer is left."""
    weights, considered = np.ones(FEATURES), np.zeros(margins.shape[:2], dtype=bool)
    for _ in range(MOST_LP_ROUNDS):
        if considered[np.arange(len(margins)), (margins @ weights).argmin(axis=1)].all():
            break
        considered |= _closest(margins, weights)
        homes, _ = np.nonzero(considered)
        weights = _solve(margins[considered], homes, np.full(len(homes), -1.0), len(margins), binary=False)
    static = static_weights(margins)
    return weights if 2 * _wins(margins, weights) > _wins(margins, static) else static


def ilp_weights(margins: Floats) -> Floats:
    """Minimise the number of homes that lose to a rival, and never end worse than the simpler weights.

    Only the homes nearest to a tie under the LP's weights are open. Clearer wins must be kept; clearer losses go.
    """
    static, start = static_weights(margins), lp_weights(margins)
    advantage = (margins @ start).min(axis=1)
    winnable = (margins.max(axis=2) > 0).all(axis=1)
    contested = winnable & (np.argsort(np.argsort(np.where(winnable, np.abs(advantage), np.inf))) < CONTESTED_HOMES)
    considered = (_closest(margins, static) | _closest(margins, start)) & (contested | (advantage > 0))[:, None]
    if not contested.any():
        return start
    homes, _ = np.nonzero(considered)
    rows = margins[considered] / np.abs(margins[considered]).max(axis=1, keepdims=True)
    big_m = contested[homes] * (ILP_MARGIN + FEATURES * np.maximum(-rows.min(axis=1), 0.0))
    found = _solve(rows, homes, big_m, len(margins), binary=True)
    return max(found, start, static, key=lambda weights: _wins(margins, weights))


WEIGHTINGS: dict[str, Callable[[Floats], Floats]] = {"static": static_weights, "LP": lp_weights, "ILP": ilp_weights}


def _wins(margins: Floats, weights: Floats) -> int:
    return int(np.sum((margins @ weights).min(axis=1) > 0))


def _closest(margins: Floats, weights: Floats) -> Bools:
    return np.argsort(np.argsort(margins @ weights, axis=1), axis=1) < RIVALS


def _solve(rows: Floats, homes: Ints, coefficients: Floats, count: int, binary: bool) -> Floats:
    """The weights, beside one variable for each home that enters its rows with `coefficients`.

    That variable is the home's margin, to be maximised, or if `binary` whether it is given up, to be minimised.
    """
    own = sparse.coo_array((coefficients, (np.arange(len(rows)), homes)), shape=(len(rows), count))
    per_home = np.arange(FEATURES + count) >= FEATURES
    with _solver_silenced():
        result = milp(
            per_home * (1.0 if binary else -1.0),
            constraints=[
                LinearConstraint(sparse.hstack([rows, own]), lb=ILP_MARGIN * binary),
                LinearConstraint(~per_home * 1.0, FEATURES, FEATURES),
            ],
            integrality=per_home * binary,
            bounds=Bounds(0, np.where(per_home, 1, FEATURES)) if binary else Bounds(np.where(per_home, -np.inf, 0)),
            options=dict(ILP_LIMITS),
        )
    return np.ones(FEATURES) if result.x is None else np.maximum(result.x[:FEATURES], 0.0)


@contextmanager
def _solver_silenced() -> Iterator[None]:
    """HiGHS prints a debugging line that no option turns off, and that would spoil `--json`."""
    stdout = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)


def cross_validate(known: Floats, anonymous: Floats) -> tuple[dict[str, Ints], dict[str, Ints]]:
    """For each weighting, every home's place among its own fold and among all, with weights from the other folds."""
    return _cross_validated(known.astype(float).tobytes(), anonymous.astype(float).tobytes())


@lru_cache(maxsize=4)
def _cross_validated(known_bytes: bytes, anonymous_bytes: bytes) -> tuple[dict[str, Ints], dict[str, Ints]]:
    """With no battery both variants of the attack pose the same integer programmes, which are solved once."""
    known, anonymous = (np.frombuffer(each).reshape(-1, FEATURES) for each in (known_bytes, anonymous_bytes))
    all_distances = distances(known, anonymous)
    fold_of = np.arange(len(known)) % FOLDS
    in_fold, in_all = ({name: np.zeros_like(fold_of) for name in WEIGHTINGS} for _ in range(2))
    for fold in np.unique(fold_of):
        tested, training = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        scores = feature_scores(all_distances, training)
        margins = _margins(scores[np.ix_(training, training)])
        for name, weigh in WEIGHTINGS.items():
            similarity = -scores[tested] @ weigh(margins)
            in_fold[name][tested] = ranks_of(similarity[:, tested], np.arange(len(tested)))
            in_all[name][tested] = ranks_of(similarity, tested)
    return in_fold, in_all


def _margins(scores: Floats) -> Floats:
    """(homes, rivals, features): by how much each rival scores worse than the home itself."""
    own = np.eye(len(scores), dtype=bool)
    return scores[~own].reshape(len(scores), -1, FEATURES) - scores[own][:, None]
