"""The framework on any numeric stream: a true record goes in, and the record to publish comes out."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from controller.core.framework.ensemble import Ensemble, solver_for
from controller.core.framework.problem import Past, Problem
from controller.core.framework.requirements import Requirement
from models.forecasters import FORECASTERS, Forecasters

Fallback = Callable[[float, Past], float]
"""Given the present record and the past, the action to take when none meets the strict requirements."""

EXACT_HORIZON = 24
PENALTY_HORIZON = 2
"""The defaults. Nelder-Mead has a dimension for each forecaster and step, and slows down quickly."""


def do_nothing(x: float, past: Past) -> float:
    """Publish the true record."""
    return 0.0


def repeat_last(x: float, past: Past) -> float:
    """Publish the last published record again."""
    return float(past.x[-1] + past.a[-1] - x)


def withhold(x: float, past: Past) -> float:
    """Publish a gap."""
    return math.nan


class Stream:
    """`per_day` is the number of records in a day, or in whatever the stream's main cycle is.

    There is no default `fallback`: whether a leak or a broken limit is worse depends on the stream.
    """

    def __init__(
        self,
        requirements: Sequence[Requirement],
        *,
        per_day: int,
        fallback: Fallback,
        horizon: int | None = None,
        forecasters: Forecasters = FORECASTERS,
        start_total: float = 0.0,
    ) -> None:
        if per_day < 1 or (horizon is not None and horizon < 1):
            raise ValueError("per_day and horizon must be at least 1")
        horizon = horizon or (EXACT_HORIZON if Problem(requirements).convex else PENALTY_HORIZON)
        self._ensemble = Ensemble(requirements, per_day, forecasters, horizon)
        self._present_only = solver_for(self._ensemble.problem, np.ones(1), steps=1)
        self._fallback = fallback
        self._start_total = start_total
        self._past: Past | None = None
        self._slot = 0
        self.fallbacks = 0
        """How many steps have been infeasible."""

    @property
    def weights(self) -> dict[str, float]:
        """Each forecaster's present share in the decisions."""
        return dict(zip(self._ensemble.panel.forecasters, self._ensemble.weights.tolist(), strict=True))

    def publish(self, x: float) -> float:
        """Decide on the next record. A gap, given as NaN, stays a gap, and the requirements pass over it."""
        if math.isinf(x):
            raise ValueError("a record must be a finite number, or NaN for a gap")
        self._slot += 1
        if math.isnan(x):
            if self._past:
                self._ensemble.observe(self._slot, x, self._past)
            return x
        past = self._past or self._ensemble.problem.beginning(x, self._start_total)
        action = self._ensemble.decide(self._slot, x, past)
        if math.isnan(action):  # An impossible forecast is no reason to break a requirement now.
            action = self._present_only.solve(past, np.array([[x]], dtype=float))
        if math.isnan(action):
            self.fallbacks += 1
            action = self._fallback(x, past)
        self._ensemble.observe(self._slot, x, past)
        self._past = self._past if math.isnan(action) else past.then(x, action)
        return x + action
