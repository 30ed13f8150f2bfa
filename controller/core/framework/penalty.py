"""The joint problem for any requirements: Nelder-Mead on the weighted costs plus an annealed penalty.

The simplex has a dimension for the present action and for each later action of each forecast, so keep the horizon
short: six steps or fewer.
"""

from functools import partial

import numpy as np

from controller.core.framework.problem import FEASIBLE, Past, Problem
from controller.core.simplex import minimise
from models.arrays import Floats

TEMPERATURES = (1.0, 0.1, 0.01, 1e-3, 1e-5)
ITERATIONS_PER_DIMENSION = 60
TOLERANCE = 1e-4
"""As a share of the records' size."""
LINEAR_FROM = 30.0
"""The exponent at which the penalty goes on as its tangent, which cannot overflow."""


class PenaltySolver:
    def __init__(self, problem: Problem, weights: Floats) -> None:
        self._problem = problem
        self._weights = weights

    def solve(self, past: Past, records: Floats) -> float:
        """Cool until the plans are feasible. At the end a feasible present action is enough."""
        size = max(float(np.abs(records).mean()), float(np.abs(past.x + past.a).mean())) or 1.0
        actions = np.zeros(1 + records[:, 1:].size)
        for temperature in TEMPERATURES:
            objective = partial(self.objective, past, records, size, temperature)
            for reach in (size * temperature**0.5, size * temperature**0.5 / -4):  # a restart unfolds a flat simplex
                simplex = np.vstack([actions, actions + reach * np.eye(len(actions))])
                actions = minimise(objective, simplex, ITERATIONS_PER_DIMENSION * len(actions), TOLERANCE * size)
            violations = self._problem.violations(past.continued(records, _plans(actions, records)))
            if violations[:, 0].max() <= FEASIBLE and violations.max() <= TOLERANCE * size:
                break
        return float(actions[0]) if violations[:, 0].max() <= FEASIBLE else np.nan

    def objective(self, past: Past, records: Floats, size: float, temperature: float, points: Floats) -> Floats:
        """Definition 7 with `exp(violation / temperature) - 1`, which unlike the paper's has no step at 0."""
        paths = past.continued(records, _plans(points, records))
        exponent = self._problem.violations(paths) / (size * temperature)
        penalty = np.expm1(np.minimum(exponent, LINEAR_FROM)) * np.maximum(exponent - LINEAR_FROM + 1, 1.0)
        values: Floats = (self._problem.costs(paths) + size**2 * penalty).sum(axis=-1) @ self._weights
        return values


def _plans(points: Floats, records: Floats) -> Floats:
    """Each point's actions as (..., forecasts, steps), with its first coordinate shared."""
    plans = np.empty((*points.shape[:-1], *records.shape))
    plans[..., 0] = points[..., :1]
    plans[..., 1:] = points[..., 1:].reshape(plans[..., 1:].shape)
    return plans
