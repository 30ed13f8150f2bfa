"""Algorithm 1: boosting weights from how far each forecaster's decisions fall short of an oracle's.

The paper leaves out two conditions without which it diverges: each forecaster is chosen once, and its weight is
bounded and not negative.
"""

import numpy as np

from models.arrays import Floats

LARGEST_WEIGHT = 20.0
BISECTIONS = 40


def boosted_weights(costs: Floats, oracle_costs: Floats) -> Floats:
    """Weights that sum to 1, from the cost of each step: (forecasters, steps) and (steps,)."""
    shortfall = (costs - oracle_costs) ** 2
    shortfall = (shortfall - shortfall.min()) / (np.ptp(shortfall) or 1.0)
    shortfall -= np.median(shortfall, axis=0)

    weights, unchosen = np.zeros(len(costs)), list(range(len(costs)))
    emphasis = np.full(costs.shape[1], 1 / costs.shape[1])
    while unchosen:
        chosen = unchosen.pop(int(np.argmin(shortfall[unchosen] @ emphasis)))
        weights[chosen] = _best_weight(shortfall[chosen], emphasis)
        emphasis *= np.exp(weights[chosen] * shortfall[chosen])
        emphasis /= emphasis.sum()
    return weights / weights.sum() if weights.any() else np.full(len(costs), 1 / len(costs))


def _best_weight(shortfall: Floats, emphasis: Floats) -> float:
    """Minimise the convex `emphasis @ exp(w * shortfall)` by bisecting on its slope."""
    low, high = 0.0, LARGEST_WEIGHT
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        falling = (emphasis * shortfall) @ np.exp(middle * shortfall) < 0
        low, high = (middle, high) if falling else (low, middle)
    return low
