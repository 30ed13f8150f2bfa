"""Array types. Unless a docstring says otherwise, the leading axis is one row per home and NaN is a gap."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
