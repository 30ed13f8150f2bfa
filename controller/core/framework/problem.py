"""The joint problem of section 5.4: one present action, and a plan of its own for each forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from controller.core.framework.requirements import NonNegative, Path, Requirement, Soft, Squared, Strict
from models.arrays import Floats

FEASIBLE = 1e-6
"""The largest violation that counts as none."""


@dataclass(frozen=True, slots=True)
class Past:
    """The last few records and actions, and the running total after them."""

    x: Floats
    a: Floats
    total: float

    def then(self, x: float, a: float) -> "Past":
        return Past(np.append(self.x[1:], x), np.append(self.a[1:], a), self.total + a)

    def continued(self, x: Floats, a: Floats) -> Path:
        """The paths that go on with records `x` and actions `a`, which broadcast against each other."""
        memory = len(self.x)
        *paths, steps = np.broadcast(x, a).shape
        records, actions = np.empty((2, *paths, memory + steps))
        records[..., :memory], records[..., memory:] = self.x, x
        actions[..., :memory], actions[..., memory:] = self.a, a
        return Path(records, actions, actions.cumsum(axis=-1) + (self.total - self.a.sum()))


class Problem:
    def __init__(self, requirements: Sequence[Requirement]) -> None:
        self.strict = [each for each in requirements if isinstance(each, Strict)]
        self.soft = [each for each in requirements if isinstance(each, Soft)]
        if not self.soft:
            raise ValueError("a problem needs at least one soft requirement")
        self.memory = max(1, *(each.memory for each in requirements))
        self.convex = all(isinstance(each, NonNegative | Squared) for each in requirements)

    def beginning(self, x: float, total: float) -> Past:
        """The past of a stream that has none: its first record, untouched."""
        return Past(np.full(self.memory, x), np.zeros(self.memory), total)

    def costs(self, path: Path) -> Floats:
        """The soft requirements' sum at each step after the past."""
        steps = path.x.shape[-1] - self.memory
        costs: Floats = np.sum([each.cost(path)[..., -steps:] for each in self.soft], axis=0)
        return costs

    def violations(self, path: Path) -> Floats:
        """By how much the strict requirements are broken, in sum, at each step after the past."""
        violations = np.zeros_like(path.x[..., self.memory :])
        for each in self.strict:
            violations += np.maximum(each.violation(path)[..., -violations.shape[-1] :], 0.0)
        return violations


class Solver(Protocol):
    def solve(self, past: Past, records: Floats) -> float:
        """The best present action, or NaN if none is feasible.

        `records` is (forecasts, steps): the present record, the same in every row, and then each forecast.
        """
