"""Links anonymous weeks to known ones with a metric learnt on other homes.

The metric is probabilistic linear discriminant analysis: it finds the axes on which homes differ most from each other
and least from themselves, and scores a pair by the likelihood that it is one home. Several such scores, or *cues*, are
weighed by how well they link training homes that they were not fitted on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize, special

from models.arrays import Bools, Floats

FOLDS = 4
WITHIN_SHRINKAGE = 0.6
BETWEEN_SHRINKAGE = 0.04
"""Each is the weight of a diagonal prior, in training samples per feature."""
OUTLIER_NATS = 10.0
"""A cue that puts a candidate further behind its favourite than this is believed less and less."""
WEIGHT_PRIOR = 0.1


@dataclass(frozen=True)
class Metric:
    axes: Floats
    spread: Floats
    """The variance between homes on each axis. That within a home is 1."""

    @classmethod
    def learn(cls, prints: Floats) -> Self:
        """From (homes, weeks, features)."""
        homes, weeks, _ = prints.shape
        means = prints.mean(axis=1)
        deviations = (prints - means[:, None]).reshape(homes * weeks, -1)
        within = _shrunk_covariance(deviations, homes * (weeks - 1), WITHIN_SHRINKAGE)
        variances, axes = linalg.eigh(_shrunk_covariance(means, homes, BETWEEN_SHRINKAGE), within)
        return cls(axes, np.maximum(variances - 0.5 / weeks, 1e-6))

    def likeness(self, known: Floats, anonymous: Floats, normalise: bool) -> Floats:
        """The log-likelihood ratio for (anonymous, known) homes, each given as (homes, weeks, features)."""
        known_weeks, noise = known.shape[1], 1 / anonymous.shape[1]
        doubt = self.spread / (1 + known_weeks * self.spread)
        expected, seen = self._place(known, normalise) * (known_weeks * doubt), self._place(anonymous, normalise)
        same, other = 1 / (doubt + noise), 1 / (self.spread + noise)
        ratio: Floats = (seen * same) @ expected.T - (expected**2 @ same + (seen**2 @ (same - other))[:, None]) / 2
        return ratio

    def _place(self, prints: Floats, normalise: bool) -> Floats:
        """Scaling every week to one length keeps an unusual week from looking unlike everyone."""
        points: Floats = prints @ self.axes
        if normalise:
            telling = self.spread / (1 + self.spread)
            points /= np.sqrt(points**2 @ (telling / (1 + self.spread)) / telling.sum() + 1e-9)[..., None]
        place: Floats = points.mean(axis=1)
        return place


def _shrunk_covariance(rows: Floats, samples: int, shrinkage: float) -> Floats:
    covariance, prior = rows.T @ rows / samples, shrinkage * len(rows.T)
    shrunk: Floats = (samples * covariance + prior * np.diag(np.diag(covariance) + 1e-6)) / (samples + prior)
    return shrunk


@dataclass(frozen=True)
class View:
    """One description of every home's weeks, as (homes, weeks, features): as known, and as published without a name."""

    known: Floats
    anonymous: Floats


@dataclass(frozen=True)
class Trial:
    """Which weeks are known, and which later ones are to be linked to them."""

    known: slice
    anonymous: slice


def link(views: Sequence[View], trials: Sequence[Trial], in_pool: Bools, given: Sequence[Floats] = ()) -> Floats:
    """The log-probability of each (trial, anonymous home, known home) of the pool.

    The other homes train the attacker. If there are none, the pool's own folds train for each other.
    `given` are ready-made cues of the same shape, for all homes.
    """
    trains = in_pool if in_pool.all() else ~in_pool
    cues = np.stack([*(cue for view in views for cue in _cues(view, trials, trains)), *given], axis=-1)
    training, pool = (_softened(cues[:, homes][:, :, homes]) for homes in (trains, in_pool))
    chances: Floats = special.log_softmax(pool @ _cue_weights(training), axis=2)
    return chances


def _cues(view: View, trials: Sequence[Trial], trains: Bools) -> Floats:
    """(2, trials, homes, homes). No home's row comes from a metric that was fitted on it."""
    known, anonymous = _against_the_crowd(view.known), _against_the_crowd(view.anonymous)
    prints = known if view.known is view.anonymous else np.concatenate([known, anonymous], axis=1)
    fold_of = np.where(trains, np.arange(len(trains)) % FOLDS, FOLDS)
    cues = np.empty((2, len(trials), len(trains), len(trains)))
    for fold in np.unique(fold_of):
        tested = fold_of == fold
        metric = Metric.learn(prints[trains & ~tested])
        for index, trial in enumerate(trials):
            pair = known[:, trial.known], anonymous[tested, trial.anonymous]
            cues[:, index, tested] = metric.likeness(*pair, normalise=False), metric.likeness(*pair, normalise=True)
    return cues


def _against_the_crowd(prints: Floats) -> Floats:
    """Each week relative to all homes in that week, which takes out the weather. It needs no names."""
    centred = prints - prints.mean(axis=0)
    relative: Floats = centred / (centred.std(axis=(0, 1)) + 1e-6)
    return relative


def _softened(cues: Floats) -> Floats:
    softened: Floats = -OUTLIER_NATS * np.log1p((cues.max(axis=2, keepdims=True) - cues) / OUTLIER_NATS)
    return softened


def _cue_weights(cues: Floats) -> Floats:
    """The weights under which the right home is likeliest, for (trials, homes, homes, cues)."""
    own = np.einsum("thhc->c", cues)
    prior = np.full(len(own), WEIGHT_PRIOR)

    def surprise(weights: Floats) -> tuple[float, Floats]:
        scores = cues @ weights
        totals = special.logsumexp(scores, axis=2, keepdims=True)
        loss = totals.sum() - own @ weights + (weights - prior) @ (weights - prior) / (2 * WEIGHT_PRIOR)
        return loss, np.tensordot(np.exp(scores - totals), cues, 3) - own + (weights - prior) / WEIGHT_PRIOR

    weights: Floats = optimize.minimize(surprise, prior, jac=True, bounds=[(1e-6, None)] * len(own), tol=1e-5).x
    return weights
