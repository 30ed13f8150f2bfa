"""Use case 2: the deviations must look like Laplace noise, and records three steps apart should be alike.

Deviations that an optimiser picks depend on the data, so passing the test is no differential-privacy guarantee.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import minimize
from scipy.stats import laplace

from controller.core.framework.problem import FEASIBLE, Past, Problem
from controller.core.framework.requirements import Path, Strict, smoothness
from models.arrays import Floats
from sim.studies.laforet.experiment import Rules, SplitStream, StreamResult, compare_methods, forecast

WINDOW = 24
SCALE_KWH = 0.025
CRITICAL_VALUE = 2.492
"""Anderson-Darling's at 5%, for a distribution given in full. Kolmogorov-Smirnov would let outliers be any size."""
DISTANCE = 3
HORIZON = 3
PROBE = 1e-6
MARGIN = 1e-3
"""Keeps the solver's own tolerance on the passing side of the test."""


def distribution_results(sample: SplitStream, seed: int) -> list[StreamResult]:
    return [compare_methods("2: distribution test", sample.name, forecast(sample, HORIZON), distribution_rules(seed))]


def distribution_rules(seed: int) -> Rules:
    problem = Problem([Strict(_excess_over_critical_value, memory=WINDOW), smoothness(DISTANCE)])
    deviations = np.random.default_rng(seed).permutation(laplace.ppf((np.arange(WINDOW) + 0.5) / WINDOW) * SCALE_KWH)
    return Rules(problem, lambda x: Past(x - deviations, deviations, 0.0), _repeat_leaving_deviation, _GradientSolver)


def anderson_darling(samples: Floats) -> Floats:
    """The statistic against the standard Laplace distribution, along the last axis."""
    ordered, count = np.sort(samples), samples.shape[-1]
    log_tail = -np.abs(ordered) - math.log(2)
    log_rest = np.log1p(-np.exp(log_tail))
    log_below, log_above = np.where(ordered < 0, log_tail, log_rest), np.where(ordered < 0, log_rest, log_tail)
    return np.asarray(-count - (log_below + log_above[..., ::-1]) @ np.arange(1, 2 * count, 2) / count)


def _excess_over_critical_value(path: Path) -> Floats:
    return anderson_darling(sliding_window_view(path.a[..., 1:] / SCALE_KWH, WINDOW, axis=-1)) - CRITICAL_VALUE


def _repeat_leaving_deviation(x: float, past: Past) -> float:
    """The window then holds the same values as before, so it still passes."""
    return float(past.a[0])


class _GradientSolver:
    """The joint problem by sequential quadratic programming, from the feasible plan that repeats old deviations.

    The paper allows any optimiser. Nelder-Mead needs over ten times as long here.
    """

    def __init__(self, problem: Problem, weights: Floats, steps: int) -> None:
        self._problem, self._weights = problem, weights
        self._variable = np.zeros((len(weights), steps), dtype=np.int64)
        self._variable[:, 1:] = 1 + np.arange(len(weights) * (steps - 1)).reshape(len(weights), -1)

    def solve(self, past: Past, records: Floats) -> float:
        start = np.empty(self._variable.max() + 1)
        start[self._variable] = past.a[: records.shape[1]] / SCALE_KWH
        probed: dict[bytes, tuple[Floats, Floats]] = {}

        def at(point: Floats) -> tuple[Floats, Floats]:
            if (key := point.tobytes()) not in probed:
                probed[key] = self._values_and_slopes(past, records, point)
            return probed[key]

        found = minimize(
            lambda point: at(point)[0][0],
            start,
            jac=lambda point: at(point)[1][0].copy(),
            constraints={"type": "ineq", "fun": lambda point: at(point)[0][1:], "jac": lambda point: at(point)[1][1:]},
            method="SLSQP",
            options={"maxiter": 50, "ftol": 1e-4},
        ).x
        action = float(found[0] * SCALE_KWH)
        violation = self._problem.violations(past.continued(records[0, :1], np.array([action])))
        return action if violation.max() <= FEASIBLE else math.nan

    def _values_and_slopes(self, past: Past, records: Floats, point: Floats) -> tuple[Floats, Floats]:
        """Of the cost and then of each test's slack, with actions in units of the noise's scale."""
        points = np.vstack([point, point + PROBE * np.eye(len(point))])
        paths = past.continued(records, points[:, self._variable] * SCALE_KWH)
        costs = self._problem.costs(paths).sum(axis=-1) @ self._weights / SCALE_KWH**2
        slack = -_excess_over_critical_value(paths) - MARGIN
        values = np.column_stack([costs, slack[:, 0, 0], slack[..., 1:].reshape(len(points), -1)])
        return values[0], (values[1:] - values[0]).T / PROBE
