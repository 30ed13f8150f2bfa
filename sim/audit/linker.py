"""Links anonymous weeks to known ones with a metric learnt on other homes.

The metric is probabilistic linear discriminant analysis: it finds the axes on which homes differ most from each other
and least from themselves, and scores a pair by the likelihood that it is one home. Several such scores, or *cues*, are
weighed by how well they link training homes that they were not fitted on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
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
        own_terms = seen**2 @ (same - other) - np.log(same / other).sum()
        ratio: Floats = (seen * same) @ expected.T - (expected**2 @ same + own_terms[:, None]) / 2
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
class WeekSplit:
    """Which weeks are known, and which later ones are to be linked to them."""

    known: slice
    anonymous: slice


class View:
    """One description of every home's weeks, as (homes, weeks, features), and the metrics learnt on it.

    The homes outside the pool train the attacker. If there are none, the pool's own folds train for each other.
    No pair of homes is ever scored by a metric that was fitted on either, since that would mark one of them out.
    """

    def __init__(self, prints: Floats, in_pool: Bools, known_prints: Floats | None = None) -> None:
        self.in_pool = in_pool
        self.trains = in_pool if in_pool.all() else ~in_pool
        self._known = self._anonymous = samples = _against_the_crowd(prints)
        if known_prints is not None:
            self._known = _against_the_crowd(known_prints)
            samples = np.concatenate([self._known, self._anonymous], axis=1)
        fold_of = np.arange(len(prints)) % FOLDS
        groups = [self.trains & np.isin(fold_of, pair) for pair in combinations(range(FOLDS), 2)]
        groups += [] if in_pool.all() else [in_pool]
        self._metrics = [(np.flatnonzero(group), Metric.learn(samples[self.trains & ~group])) for group in groups]

    def cues(self, trial: WeekSplit) -> Floats:
        """(anonymous home, known home, 2). Pairs of a training home and a pool home are left at 0."""
        cues = np.zeros((len(self.in_pool), len(self.in_pool), 2))
        for homes, metric in self._metrics:
            pair = self._known[homes, trial.known], self._anonymous[homes, trial.anonymous]
            cues[np.ix_(homes, homes)] = np.dstack([metric.likeness(*pair, normalise) for normalise in (False, True)])
        return cues


def link(views: Sequence[View], trials: Sequence[WeekSplit], given: Sequence[Floats] = ()) -> Floats:
    """The log-probability of each (trial, anonymous home, known home) of the pool.

    `given` are ready-made cues of that shape, for all homes.
    """
    learnt = np.array([np.dstack([view.cues(trial) for view in views]) for trial in trials])
    cues = np.concatenate([learnt, *(cue[..., None] for cue in given)], axis=-1)
    training, pool = (_softened(cues[:, homes][:, :, homes]) for homes in (views[0].trains, views[0].in_pool))
    chances: Floats = special.log_softmax(pool @ _cue_weights(training), axis=2)
    return chances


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
