"""The framework on one stream: forecast, weigh, decide, and keep learning.

A cold start uses every forecaster as it comes, with equal weights. Each refit (step I) is followed by a trial
(step II), in which each forecaster decides alone on records that it was not fitted to. The trial's end gives the
weights (Algorithm 1) for the joint decisions (step III) that go on throughout.
"""

import math
from collections.abc import Sequence

import numpy as np

from controller.core.framework.exact import ExactSolver
from controller.core.framework.panel import Panel
from controller.core.framework.penalty import PenaltySolver
from controller.core.framework.problem import Past, Problem, Solver
from controller.core.framework.requirements import Requirement
from models.arrays import Floats
from models.forecasters import FORECASTERS, Forecasters

HORIZON_DAYS = 0.5
LONGEST_TRIAL_DAYS = 14

LARGEST_WEIGHT = 20.0
BISECTIONS = 40


def solver_for(problem: Problem, weights: Floats, steps: int) -> Solver:
    """The exact solver where it applies, and otherwise the penalty method."""
    return ExactSolver(problem, weights, steps) if problem.convex else PenaltySolver(problem, weights)


class Ensemble:
    """With `aggregate`, it decides on the weighted mean of the forecasts instead, as the paper's baseline does."""

    def __init__(
        self,
        requirements: Sequence[Requirement],
        per_day: int,
        forecasters: Forecasters = FORECASTERS,
        horizon: int | None = None,
        aggregate: bool = False,
    ) -> None:
        self.problem = Problem(requirements)
        self.panel = Panel(forecasters, per_day, horizon or math.ceil(HORIZON_DAYS * per_day))
        self._per_day = per_day
        self._aggregate = aggregate
        self._alone = solver_for(self.problem, np.ones(1), self.panel.horizon + 1)
        self._trial: ForecasterTrial | None = None
        self._use(np.full(len(forecasters), 1 / len(forecasters)))

    def decide(self, slot: int, x: float, past: Past) -> float:
        """The action for the present record `x`, or NaN if none is feasible. It may be asked again as `x` changes."""
        records = self.panel.records(slot, x)
        if self._aggregate:
            return self._alone.solve(past, self.weights[None] @ records)
        return self._joint.solve(past, records[self.weights > 0])

    def observe(self, slot: int, x: float, past: Past) -> None:
        """Learn from a finished record, or a gap if `x` is NaN. `past` is what came before it."""
        if self._trial and not math.isnan(x):
            self._trial.add(self.panel.records(slot, x), past)
            if self._trial.is_over:
                self._use(self._trial.weights())
                self._trial = None
        if self.panel.observe(slot, x) and len(self.weights) > 1 and not self._trial:
            days = min(self.panel.schedule.days, LONGEST_TRIAL_DAYS)
            self._trial = ForecasterTrial(self.problem, self._alone, days * self._per_day, self.panel.horizon)

    def _use(self, weights: Floats) -> None:
        self.weights = weights
        self._joint = solver_for(self.problem, weights[weights > 0], self.panel.horizon + 1)


class ForecasterTrial:
    """Each forecaster deciding alone, all from the same start. An oracle follows one horizon behind."""

    def __init__(self, problem: Problem, solver: Solver, steps: int, horizon: int) -> None:
        self._problem, self._solver = problem, solver
        self._steps, self._horizon = steps, horizon
        self._records: list[float] = []
        self._runs: list[_SoloRun] = []

    def add(self, records: Floats, past: Past) -> None:
        """`records` is the present record and its forecasts, as (forecasters, steps)."""
        if not self._runs:
            self._runs = [_SoloRun(self._problem, self._solver, past) for _ in range(len(records) + 1)]
        *forecasters, oracle = self._runs
        self._records.append(records[0, 0])
        for run, forecast in zip(forecasters, records, strict=True):
            run.step(forecast)
        if len(self._records) > self._horizon:
            oracle.step(np.array(self._records[-self._horizon - 1 :]))

    @property
    def is_over(self) -> bool:
        return len(self._records) >= max(self._steps, self._horizon + 1)

    def weights(self) -> Floats:
        *forecasters, oracle = self._runs
        costs = np.array([run.costs[: len(oracle.costs)] for run in forecasters])
        return boosted_weights(costs, np.array(oracle.costs))


class _SoloRun:
    """Decisions from one forecaster alone, or from the true records, and what each cost."""

    def __init__(self, problem: Problem, solver: Solver, past: Past) -> None:
        self._problem, self._solver, self._past = problem, solver, past
        self.costs: list[float] = []

    def step(self, records: Floats) -> None:
        action = self._solver.solve(self._past, records[None])
        action = 0.0 if math.isnan(action) else action
        self.costs.append(self._problem.costs(self._past.continued(records[:1], np.array([action])))[0])
        self._past = self._past.then(records[0], action)


def boosted_weights(costs: Floats, oracle_costs: Floats) -> Floats:
    """Algorithm 1: weights that sum to 1, by how far each forecaster's decisions fall short of an oracle's.

    The costs are those of each step: (forecasters, steps) and (steps,). The paper leaves out two conditions without
    which it diverges: each forecaster is chosen once, and its weight is bounded and not negative.
    """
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
