"""Array types. Unless a docstring says otherwise, the leading axis is one row per home and NaN is a gap."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def clamp(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """`np.clip` without its argument handling, which on a batch of one costs more than the clipping."""
    return np.minimum(np.maximum(values, low), high)


def known_or(values: Floats, fallback: Floats | float) -> Floats:
    """`values`, with `fallback` in the gaps."""
    return np.where(np.isnan(values), fallback, values)
