"""Links anonymous weeks to known ones with a metric learnt on other homes.

The metric is probabilistic linear discriminant analysis: it finds the axes on which homes differ most from each other
and least from themselves, and scores a pair by the likelihood that it is one home. Several such scores are
fused, with weights from how well they link training homes that they were not fitted on.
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
"""A score that puts a candidate further behind its favourite than this counts less and less."""
WEIGHT_PRIOR = 0.1


@dataclass(frozen=True)
class Metric:
    axes: Floats
    between_variance: Floats
    """The variance between homes on each axis. That within a home is 1."""

    @classmethod
    def learn(cls, features: Floats) -> Self:
        """From (homes, weeks, features)."""
        homes, weeks, _ = features.shape
        means = features.mean(axis=1)
        deviations = (features - means[:, None]).reshape(homes * weeks, -1)
        within = _shrunk_covariance(deviations, homes * (weeks - 1), WITHIN_SHRINKAGE)
        variances, axes = linalg.eigh(_shrunk_covariance(means, homes, BETWEEN_SHRINKAGE), within)
        return cls(axes, np.maximum(variances - 0.5 / weeks, 1e-6))

    def project(self, features: Floats) -> Floats:
        """(homes, weeks, features) onto the axes, as one matrix product."""
        points: Floats = np.tensordot(features, self.axes, 1)
        return points

    def similarity(self, known: Floats, anonymous: Floats, normalise: bool) -> Floats:
        """The log-likelihood ratio for (anonymous, known) homes, each projected, as (homes, weeks, axes)."""
        known_weeks, noise = known.shape[1], 1 / anonymous.shape[1]
        posterior_variance = self.between_variance / (1 + known_weeks * self.between_variance)
        expected, seen = (
            self._centroids(known, normalise) * (known_weeks * posterior_variance),
            self._centroids(anonymous, normalise),
        )
        same, other = 1 / (posterior_variance + noise), 1 / (self.between_variance + noise)
        own_terms = seen**2 @ (same - other) - np.log(same / other).sum()
        ratio: Floats = (seen * same) @ expected.T - (expected**2 @ same + own_terms[:, None]) / 2
        return ratio

    def _centroids(self, points: Floats, normalise: bool) -> Floats:
        """Scaling every week to one length keeps an unusual week from looking unlike everyone."""
        if normalise:
            reliability = self.between_variance / (1 + self.between_variance)
            weights = reliability / (1 + self.between_variance)
            points = points / np.sqrt(points**2 @ weights / reliability.sum() + 1e-9)[..., None]
        centroid: Floats = points.mean(axis=1)
        return centroid


def _shrunk_covariance(rows: Floats, samples: int, shrinkage: float) -> Floats:
    covariance, prior = rows.T @ rows / samples, shrinkage * len(rows.T)
    shrunk: Floats = (samples * covariance + prior * np.diag(np.diag(covariance) + 1e-6)) / (samples + prior)
    return shrunk


@dataclass(frozen=True)
class WeekSplit:
    """Which weeks are known, and which later ones are to be linked to them."""

    known: slice
    anonymous: slice


class FeatureSet:
    """One description of every home's weeks, as (homes, weeks, features), and the metrics learnt on it.

    The homes outside the pool train the attacker. If there are none, the pool's own folds train for each other.
    No pair of homes is ever scored by a metric that was fitted on either, since that would mark one of them out.
    """

    def __init__(self, features: Floats, in_pool: Bools, known_features: Floats | None = None) -> None:
        self.in_pool = in_pool
        self.trains = in_pool if in_pool.all() else ~in_pool
        known = anonymous = samples = _standardised(features)
        if known_features is not None:
            known = _standardised(known_features)
            samples = np.concatenate([known, anonymous], axis=1)
        fold_of = np.arange(len(features)) % FOLDS
        groups = [self.trains & np.isin(fold_of, pair) for pair in combinations(range(FOLDS), 2)]
        groups += [] if in_pool.all() else [in_pool]
        self._groups = []
        for group in groups:
            metric = Metric.learn(samples[self.trains & ~group])
            points = metric.project(anonymous[group])
            known_points = points if known is anonymous else metric.project(known[group])
            self._groups.append((np.flatnonzero(group), metric, known_points, points))

    def scores(self, trial: WeekSplit) -> Floats:
        """(anonymous home, known home, 2). Pairs of a training home and a pool home are left at 0."""
        scores = np.zeros((len(self.in_pool), len(self.in_pool), 2))
        for homes, metric, known, anonymous in self._groups:
            pair = known[:, trial.known], anonymous[:, trial.anonymous]
            scores[np.ix_(homes, homes)] = np.dstack(
                [metric.similarity(*pair, normalise) for normalise in (False, True)]
            )
        return scores


def link(feature_sets: Sequence[FeatureSet], trials: Sequence[WeekSplit], given: Sequence[Floats] = ()) -> Floats:
    """The log-probability of each (trial, anonymous home, known home) of the pool.

    `given` are ready-made scores of that shape, for all homes.
    """
    learnt = np.array([np.dstack([feature_set.scores(trial) for feature_set in feature_sets]) for trial in trials])
    scores = np.concatenate([learnt, *(score[..., None] for score in given)], axis=-1)
    training, pool = (
        _robust(scores[:, homes][:, :, homes]) for homes in (feature_sets[0].trains, feature_sets[0].in_pool)
    )
    log_probabilities: Floats = special.log_softmax(pool @ _fusion_weights(training), axis=2)
    return log_probabilities


def _standardised(features: Floats) -> Floats:
    """Each week relative to all homes in that week, which takes out the weather. It needs no names."""
    centred = features - features.mean(axis=0)
    relative: Floats = centred / (centred.std(axis=(0, 1)) + 1e-6)
    return relative


def _robust(scores: Floats) -> Floats:
    softened: Floats = -OUTLIER_NATS * np.log1p((scores.max(axis=2, keepdims=True) - scores) / OUTLIER_NATS)
    return softened


def _fusion_weights(scores: Floats) -> Floats:
    """The weights under which the right home is likeliest, for (trials, homes, homes, scores)."""
    own = np.einsum("thhc->c", scores)
    prior = np.full(len(own), WEIGHT_PRIOR)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = scores @ weights
        totals = special.logsumexp(logits, axis=2, keepdims=True)
        loss = totals.sum() - own @ weights + (weights - prior) @ (weights - prior) / (2 * WEIGHT_PRIOR)
        return loss, np.tensordot(np.exp(logits - totals), scores, 3) - own + (weights - prior) / WEIGHT_PRIOR

    weights: Floats = optimize.minimize(
        loss_and_gradient, prior, jac=True, bounds=[(1e-6, None)] * len(own), tol=1e-5
    ).x
    return weights
