"""The attacker's model: a ridge regression, then boosted trees on what it leaves.

The regression reads a faint linear copy of the load. The trees read rules, such as a step of exactly the inverter's
rating. Each tree asks one question at each depth, so that NumPy finds it with a single histogram.
"""

import numpy as np

from models.arrays import Floats, Ints

RIDGE = 0.003
TREES = 60
DEPTH = 4
LEARNING_RATE = 0.15
BINS = 24
QUESTIONS_PER_TREE = 12
LEAF_PRIOR_ROWS = 12.0


def fit_and_predict(clues: Floats, truth: Floats, training: Ints) -> Floats:
    """A guess at `truth` for every row of `clues`, learnt from the rows `training` alone."""
    linear = _ridge(clues, truth, training)
    binned = _binned(np.column_stack([linear, clues]), training)
    known, guess = binned[:, training], linear.copy()
    rng = np.random.default_rng(0)
    for _ in range(TREES):
        residual = truth[training] - guess[training]
        asked = rng.permutation(len(binned))[:QUESTIONS_PER_TREE]
        leaves = np.zeros(len(guess), dtype=np.int64)
        for depth in range(DEPTH):
            clue, threshold = _best_question(known[asked], residual, leaves[training], 2**depth)
            leaves = 2 * leaves + (binned[asked[clue]] > threshold)
        sums, counts = (np.bincount(leaves[training], weights, 2**DEPTH) for weights in (residual, None))
        guess += (LEARNING_RATE * sums / (counts + LEAF_PRIOR_ROWS))[leaves]
    return guess


def _ridge(clues: Floats, truth: Floats, training: Ints) -> Floats:
    standard = (clues - clues[training].mean(axis=0)) / (clues[training].std(axis=0) + 1e-9)
    known, mean = standard[training], truth[training].mean()
    penalty = (RIDGE * len(training) + len(known.T)) * np.eye(len(known.T))
    guess: Floats = mean + standard @ np.linalg.solve(known.T @ known + penalty, known.T @ (truth[training] - mean))
    return guess


def _binned(clues: Floats, training: Ints) -> Ints:
    """(clues, rows): each value's bin. The bins narrow towards the extremes, where rare events lie."""
    levels = (1 - np.cos(np.linspace(0, np.pi, BINS + 1)[1:-1])) / 2
    edges = np.sort(clues[training], axis=0)[(levels * len(training)).astype(int)]
    return np.array([np.searchsorted(*pair) for pair in zip(edges.T, clues.T, strict=True)])


def _best_question(binned: Ints, residual: Floats, leaves: Ints, leaf_count: int) -> tuple[int, int]:
    """The clue and bin at which splitting every leaf lowers the squared error most."""
    shape = (len(binned), leaf_count, BINS)
    cells = (binned + leaves * BINS + np.arange(len(binned))[:, None] * (leaf_count * BINS)).ravel()
    sums, counts = (
        np.bincount(cells, weights, np.prod(shape)).reshape(shape).cumsum(axis=2)
        for weights in (np.tile(residual, len(binned)), None)
    )
    below = sums**2 / (counts + LEAF_PRIOR_ROWS)
    above = (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + LEAF_PRIOR_ROWS)
    return divmod(int((below + above).sum(axis=1).argmax()), BINS)
