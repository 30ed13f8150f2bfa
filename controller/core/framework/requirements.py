"""Strict and soft requirements on a stream of records `x` and actions `a`.

A requirement is a function of a `Path`. It returns an array whose last axis lines up with the path's last steps, so
`np.diff(path.y)` needs no padding. It must work along the last axis, since many paths are tried at once.

`Strict` and `Soft` take any function. `NonNegative` and `Squared` take one that is linear in the actions, with
coefficients that do not depend on the records; a problem made only of those is convex and is solved exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from models.arrays import Floats


@dataclass(frozen=True, slots=True)
class Path:
    """The remembered past, the present and one possible future."""

    x: Floats
    a: Floats
    total: Floats
    """The running sum of all actions, from the starting level. For a battery, its charge."""

    @property
    def y(self) -> Floats:
        """What is published."""
        return self.x + self.a


Function = Callable[[Path], Floats]


@dataclass(frozen=True)
class Strict:
    """Holds where the function is at most 0 (Definition 1)."""

    function: Function
    memory: int = 1
    """How many past steps the function needs."""

    def violation(self, path: Path) -> Floats:
        return self.function(path)


@dataclass(frozen=True)
class Soft:
    """The sum of the function over all steps is to be least (Definition 2)."""

    function: Function
    memory: int = 1
    weight: float = 1.0

    def cost(self, path: Path) -> Floats:
        return self.weight * self.function(path)


class NonNegative(Strict):
    """Holds where a linear function is at least 0."""

    def violation(self, path: Path) -> Floats:
        return -self.function(path)


class Squared(Soft):
    """The square of a linear function is to be least."""

    def cost(self, path: Path) -> Floats:
        return self.weight * self.function(path) ** 2


Requirement = Strict | Soft


def power_limit(most_in: float, most_out: float) -> list[Requirement]:
    """Example 4: what a battery can take and give in one step."""
    return [NonNegative(lambda path: most_in - path.a), NonNegative(lambda path: path.a + most_out)]


def charge_window(low: float, high: float) -> list[Requirement]:
    """Example 4, as it was meant: the charge stays within bounds."""
    return [NonNegative(lambda path: path.total - low), NonNegative(lambda path: high - path.total)]


def no_export() -> Requirement:
    """The battery gives no more than the home takes."""
    return NonNegative(lambda path: path.a + np.maximum(path.x, 0.0))


def smoothness(distance: int = 1, weight: float = 1.0) -> Requirement:
    """Example 5: published records `distance` steps apart should be alike."""
    return Squared(lambda path: path.y[..., distance:] - path.y[..., :-distance], distance, weight)


def least_error(weight: float = 1.0) -> Requirement:
    """Example 6: published records should be near the true ones."""
    return Squared(lambda path: path.a, weight=weight)
