from itertools import product

import numpy as np
import pytest

from models.arrays import ARRAYS, FLOATS

VALUES = [-np.inf, -1.5, 0.0, 2.0, np.inf, np.nan]


@pytest.mark.parametrize(("name", "arguments"), [("maximum", 2), ("minimum", 2), ("known_or", 2), ("clamp", 3)])
def test_floats_treat_gaps_and_infinities_as_numpy_does(name, arguments):
    cases = list(product(VALUES, repeat=arguments))
    expected = getattr(ARRAYS, name)(*np.transpose(cases))
    np.testing.assert_array_equal([getattr(FLOATS, name)(*case) for case in cases], expected)
