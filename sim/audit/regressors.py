"""The attacker's models, from scikit-learn. An attack runs all of them and reports the one that does best.

A regression reads a faint linear copy of the load. Trees read rules, such as a step of exactly the inverter's rating.
A network, which needs the rows of many homes, reads what lies between the two.
"""

import warnings
from contextlib import AbstractContextManager

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from threadpoolctl import ThreadpoolController

from models.arrays import Floats

MANY_ROWS = 20_000
LARGEST_DEVIATIONS = 6.0
"""A feature is clipped here, so that one unseen spike cannot throw a linear model far out."""
THREADS = ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Limits BLAS and OpenMP. Their threads spin while they wait for a busy core, which can cost a hundredfold."""
    limit: AbstractContextManager[object] = THREADS.limit(limits=1)
    return limit


def predictions(features: Floats, truth: Floats, unseen: Floats) -> Floats:
    """Each model's guess at the truth behind the rows `unseen`, and the mean of those: (guesses, rows)."""
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-9
    known, asked = (
        np.clip((rows - mean) / deviation, -LARGEST_DEVIATIONS, LARGEST_DEVIATIONS).astype(np.float32)
        for rows in (features, unseen)
    )
    many = len(truth) >= MANY_ROWS
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        ridge = RidgeCV(np.logspace(0, 4, 5)).fit(known, truth)
        linear = ridge.predict(asked)
        each = [
            linear,
            linear + _trees(many).fit(known, truth - ridge.predict(known)).predict(asked),
            (_network() if many else _trees(many)).fit(known, truth).predict(asked),
        ]
    within: Floats = np.clip(each, truth.min(), truth.max())
    return np.vstack([within, within.mean(axis=0), within[1:].mean(axis=0)])


def r_squared(truth: Floats, guess: Floats) -> float:
    """R²: the share of the variance that `guess` accounts for. It is negative for a guess worse than the mean."""
    variance = float(truth.var())
    return 1 - float(np.mean((truth - guess) ** 2)) / variance if variance > 1e-12 else 0.0


def _trees(many: bool) -> HistGradientBoostingRegressor:
    shared = {"max_features": 0.3, "max_bins": 63, "early_stopping": False, "random_state": 0}
    if many:
        return HistGradientBoostingRegressor(max_iter=150, min_samples_leaf=100, max_leaf_nodes=48, **shared)
    return HistGradientBoostingRegressor(max_iter=60, learning_rate=0.08, max_leaf_nodes=10, **shared)


def _network() -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(96, 48), alpha=0.05, batch_size=512, learning_rate_init=1e-3, max_iter=10, random_state=0
    )
