"""Nelder-Mead with Laforet's coefficients. SciPy's cannot shrink by 0.25, and cannot run a batch."""

from collections.abc import Callable

import numpy as np

from models.arrays import Floats, Math, Number

REFLECTION, EXPANSION, CONTRACTION, SHRINK = 1.0, 2.0, 0.5, 0.25
MOVES = np.array([REFLECTION, REFLECTION * EXPANSION, REFLECTION * CONTRACTION, -CONTRACTION])
"""The trial points, as multiples of the step from the worst vertex to the centre of the others."""
REFLECTED, EXPANDED, OUTSIDE, INSIDE, SHRUNK = range(5)
MOST_LINE_ITERATIONS = 60

Objective = Callable[[Floats], Floats]


def minimise(objective: Objective, simplex: Floats, iterations: int, tolerance: float = 0.0) -> Floats:
    """The best point found from `simplex`, which is (n + 1, n). `objective` values many points at once.

    It stops early once the simplex is smaller than `tolerance`.
    """
    simplex = simplex.copy()
    values = objective(simplex)
    for _ in range(iterations):
        order = values.argsort(kind="stable")
        best, worst = order[0], order[-1]
        centre = (simplex.sum(axis=0) - simplex[worst]) / (len(simplex) - 1)
        if np.abs(simplex - centre).max() < tolerance:
            break
        trials = centre + MOVES[:, None] * (centre - simplex[worst])
        tried = objective(trials)
        move = _move(tried, values[best], values[order[-2]], values[worst])
        if move == SHRUNK:
            simplex = simplex[best] + SHRINK * (simplex - simplex[best])
            values = objective(simplex)
        else:
            simplex[worst], values[worst] = trials[move], tried[move]
    found: Floats = simplex[values.argmin()]
    return found


def _move(tried: Floats, best: float, second_worst: float, worst: float) -> int:
    if tried[REFLECTED] < best:
        return EXPANDED if tried[EXPANDED] < tried[REFLECTED] else REFLECTED
    if tried[REFLECTED] < second_worst:
        return REFLECTED
    if tried[REFLECTED] < worst:
        return OUTSIDE if tried[OUTSIDE] <= tried[REFLECTED] else SHRUNK
    return INSIDE if tried[INSIDE] < worst else SHRUNK


def minimise_line(
    objective: Callable[[Number], Number], best: Number, worst: Number, tolerance: Number, xp: Math
) -> Number:
    """`minimise` in one dimension, for each home from its own two vertices.

    A home stops once its simplex is smaller than `tolerance`, so none depends on another.
    """
    where = xp.where
    best_value, worst_value = objective(best), objective(worst)
    for _ in range(MOST_LINE_ITERATIONS):
        simplex = best, best_value, worst, worst_value
        best, best_value, worst, worst_value = where(worst_value < best_value, simplex[2:] + simplex[:2], simplex)
        step = best - worst
        searching = abs(step) > tolerance
        if not xp.any(searching):
            break
        reflected = best + REFLECTION * step
        reflected_value = objective(reflected)
        expands, improves = reflected_value < best_value, reflected_value < worst_value
        point = best + step * where(expands, EXPANSION, where(improves, CONTRACTION, -CONTRACTION))
        value = objective(point)
        rejected = value > where(improves, reflected_value, worst_value)
        if xp.any(rejected):
            point = where(rejected, where(expands, reflected, best - SHRINK * step), point)
            value = objective(point)
        worst, worst_value = where(searching, (point, value), (worst, worst_value))
    return where(worst_value < best_value, worst, best)
