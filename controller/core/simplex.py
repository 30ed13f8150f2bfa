"""Nelder-Mead with Laforet's coefficients. SciPy's cannot shrink by 0.25, and cannot run a batch."""

from collections.abc import Callable

import numpy as np

from models.arrays import Floats

REFLECTION, EXPANSION, CONTRACTION, SHRINK = 1.0, 2.0, 0.5, 0.25
MOVES = np.array([REFLECTION, REFLECTION * EXPANSION, REFLECTION * CONTRACTION, -CONTRACTION])
"""The trial points, as multiples of the step from the worst vertex to the centre of the others."""
REFLECTED, EXPANDED, OUTSIDE, INSIDE, SHRUNK = range(5)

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


LINE_MOVES = np.append(MOVES, -SHRINK)[:, None]


def minimise_each(objective: Objective, first: Floats, second: Floats, iterations: int) -> Floats:
    """`minimise` in one dimension for a batch, each row from its own two vertices.

    `objective` maps (trials, rows) to their values. Every row takes all the iterations, so none depends on another.
    """
    rows = np.arange(len(first))
    vertices = np.array([first, second])
    simplex = np.array([vertices, objective(vertices)])  # (point or value, vertex, row)
    tried = np.empty((2, len(LINE_MOVES), len(rows)))
    (best, worst), (best_value, worst_value) = simplex
    points, values = tried
    reflected, expanded, outside, inside, _ = values
    for _ in range(iterations):
        np.copyto(simplex, simplex[:, ::-1], where=worst_value < best_value)
        np.add(best, LINE_MOVES * (best - worst), out=points)
        values[:] = objective(points)
        improves = reflected < worst_value
        contracts = np.where(improves, outside <= reflected, inside < worst_value)
        retreat = np.where(contracts, INSIDE - improves, SHRUNK)  # OUTSIDE is INSIDE - 1
        move = np.where(reflected < best_value, expanded < reflected, retreat)  # EXPANDED is 1 and REFLECTED 0
        simplex[:, 1] = tried[:, move, rows]
    found: Floats = np.where(worst_value < best_value, worst, best)
    return found
