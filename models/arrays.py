"""Array types. Unless a docstring says otherwise, the leading axis is one row per home and NaN is a gap."""

import math
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Number = Any
"""A value for each home: a Python float in a batch of one, or else a NumPy or a JAX array."""


class Math(NamedTuple):
    """The functions that the decision's formulas use, so that each formula is written once for three kinds of `Number`.

    Training differentiates them with JAX, and a fleet evaluates them with NumPy. One home uses floats, on which they
    run ten times as fast as on arrays of one. All three pass a NaN on, but only floats refuse to divide by zero.
    """

    maximum: Callable[[Number, Number], Number]
    minimum: Callable[[Number, Number], Number]
    clamp: Callable[[Number, Number, Number], Number]
    where: Callable[[Number, Number, Number], Number]
    exp: Callable[[Number], Number]
    log: Callable[[Number], Number]
    sinh: Callable[[Number], Number]
    asinh: Callable[[Number], Number]
    any: Callable[[Number], Any]
    logical_not: Callable[[Number], Number]
    number: Callable[[Any], Number]
    """From an array of (homes,)."""
    numbers: Callable[[Any], Sequence[Number]]
    """From an array of (homes, numbers)."""
    features: Callable[[Sequence[Number]], Any]
    """A network's inputs, as (homes, numbers). `asinh` brings every one to order 1."""
    array: Callable[[Number], Any]
    """Back to an array of (homes,)."""
    pick: Callable[[Any, Number], Any]
    """From a table of (homes, entries, ...), each home's own entry."""

    def known_or(self, value: Number, fallback: Number) -> Number:
        return self.where(value == value, value, fallback)

    def sigmoid(self, value: Number) -> Number:
        return 1 / (1 + self.exp(self.minimum(-value, 40.0)))

    @classmethod
    def of_arrays(cls, xp: ModuleType) -> "Math":
        """From `numpy` or `jax.numpy`."""
        return cls(
            *(xp.maximum, xp.minimum, lambda value, low, high: xp.minimum(xp.maximum(value, low), high)),
            *(xp.where, xp.exp, xp.log, xp.sinh, xp.arcsinh, xp.any, xp.logical_not),
            number=lambda values: values,
            numbers=lambda values: tuple(values.T),
            features=lambda numbers: xp.arcsinh(xp.array(numbers, dtype=xp.float32).T),
            array=lambda number: number,
            pick=lambda table, index: table[xp.arange(len(table)), index],
        )


def _clamp_float(value: float, low: float, high: float) -> float:
    value = value if value >= low or value != value else low
    return value if value <= high or value != value else high


ARRAYS = Math.of_arrays(np)
FLOATS = Math(
    lambda a, b: a if a >= b or a != a else b,
    lambda a, b: a if a <= b or a != a else b,
    _clamp_float,
    lambda condition, a, b: a if condition else b,
    *(math.exp, math.log, math.sinh, math.asinh, bool, operator.not_),
    number=np.ndarray.item,
    numbers=lambda values: values.tolist()[0],
    features=lambda numbers: np.arcsinh(np.array([numbers], dtype=np.float32)),
    array=lambda number: np.array((number,)),
    pick=lambda table, index: table.take(index, 1),
)

clamp: Callable[[Floats, Floats | float, Floats | float], Floats] = ARRAYS.clamp
"""`np.clip` without its argument handling, which on a batch of one costs more than the clipping."""
known_or: Callable[[Floats, Floats | float], Floats] = ARRAYS.known_or
"""The values, with the fallback in their gaps."""


def math_for(homes: int) -> Math:
    return FLOATS if homes == 1 else ARRAYS
