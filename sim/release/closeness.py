"""How near a synthetic table comes to the real records, beside how near those come to each other."""

from dataclasses import dataclass

import numpy as np

from models.arrays import Floats, Ints
from sim.release.synthesis import Records, row_keys

SAMPLE_ROWS = 500
CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Closeness:
    """Distances are Euclidean over the features, in standard deviations. Different text counts as 1."""

    copies: int
    """Synthetic rows whose features equal a real row's. Counted over all rows; the distances are of a sample."""
    synthetic_to_real: Floats
    real_to_other_real: Floats


def measure_closeness(real: Records, synthetic: Records, rng: np.random.Generator) -> Closeness:
    real_rows = set(row_keys(real.features))
    sample = rng.permutation(len(real.features))[:SAMPLE_ROWS]
    return Closeness(
        copies=sum(key in real_rows for key in row_keys(synthetic.features)),
        synthetic_to_real=nearest_distances(real, synthetic.features[sample]),
        real_to_other_real=nearest_distances(real, real.features[sample], own_rows=sample),
    )


def nearest_distances(real: Records, queries: Floats, own_rows: Ints | None = None) -> Floats:
    """From each query to the nearest record, its own row aside. With dozens of columns, no search tree is faster."""
    numbers, query_numbers = _standardise(real.features[:, ~real.is_text], queries[:, ~real.is_text])
    codes, query_codes = (
        np.nan_to_num(rows[:, real.is_text], nan=-1).astype(np.int32) for rows in (real.features, queries)
    )
    code_columns = np.ascontiguousarray(codes.T)
    lengths = (numbers**2).sum(axis=1)
    nearest = np.empty(len(queries))
    blocks = min(len(queries), 1 + len(queries) * len(numbers) // CELLS_AT_ONCE)
    for block in np.array_split(np.arange(len(queries)), blocks):
        squares = lengths - 2 * query_numbers[block] @ numbers.T
        squares += (query_codes[block, :, np.newaxis] != code_columns).sum(axis=1, dtype=np.uint16)
        if own_rows is not None:
            squares[np.arange(len(block)), own_rows[block]] = np.inf
        nearest[block] = squares.min(axis=1) + (query_numbers[block] ** 2).sum(axis=1)
    return np.asarray(np.sqrt(nearest.clip(min=0)))


def _standardise(real: Floats, queries: Floats) -> tuple[Floats, Floats]:
    """Both by the real columns' mean and spread. A missing value counts as the mean."""
    known = np.ma.masked_invalid(real)
    mean, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    spread[spread == 0] = 1
    return np.nan_to_num((real - mean) / spread), np.nan_to_num((queries - mean) / spread)
