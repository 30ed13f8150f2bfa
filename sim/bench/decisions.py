"""How long one home's decision takes: ours, and the paper's joint problem on PIQP and on SciPy's Nelder-Mead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np
from scipy.optimize import minimize

from controller.core.baselines.paper import battery_requirements
from controller.core.battery import Batteries, BatterySpec
from controller.core.framework.exact import ExactSolver
from controller.core.framework.panel import Panel
from controller.core.framework.penalty import PenaltySolver
from controller.core.framework.problem import Past, Problem
from controller.core.policies import build_policy
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.settings import Settings
from models.arrays import Floats
from models.forecasters import FORECASTERS

SETTINGS = Settings()
BATTERY = BatterySpec()
HORIZON = 24
WARM_UP = 14 * SETTINGS.per_day
TURN = 24
"""The methods take turns of this many decisions, so that all meet the same machine."""
SCIPY_TEMPERATURE = 0.01


@dataclass(frozen=True)
class DecisionTiming:
    decisions: int
    median_ms: float
    p99_ms: float
    per_second: float

    @classmethod
    def of(cls, seconds: list[float]) -> "DecisionTiming":
        median_ms, p99_ms = np.percentile(seconds, [50, 99]) * 1000
        return cls(len(seconds), float(median_ms), float(p99_ms), len(seconds) / sum(seconds))


def time_decisions(load_kwh: Floats, scipy_decisions: int) -> dict[str, DecisionTiming]:
    """Ours includes its forecasts and learning. The baselines' forecasts and vectors are made off the clock."""
    problem = Problem(battery_requirements(BATTERY, SETTINGS.interval_h))
    weights = np.full(len(FORECASTERS), 1 / len(FORECASTERS))
    exact = ExactSolver(problem, weights, 1 + HORIZON)
    cases = list(_joint_problems(load_kwh, problem, exact))
    vectors = [exact.vectors(*case) for case in cases]
    ours, our_seconds, piqp_seconds = _our_seconds(load_kwh), [], []
    for first in range(0, len(cases), TURN):
        piqp_seconds += [_seconds(partial(exact.solve_for, each)) for each in vectors[first : first + TURN]]
        our_seconds += [next(ours) for _ in vectors[first : first + TURN]]

    penalty = PenaltySolver(problem, weights)
    objectives = [partial(penalty.objective, *case, 1.0, SCIPY_TEMPERATURE) for case in cases[:scipy_decisions]]
    start = np.zeros(1 + len(weights) * HORIZON)
    scipy_seconds = [_seconds(partial(minimize, each, start, method="Nelder-Mead")) for each in objectives]
    return {
        "smooth": DecisionTiming.of(our_seconds),
        "piqp": DecisionTiming.of(piqp_seconds),
        "scipy": DecisionTiming.of(scipy_seconds),
    }


def _seconds(work: Callable[[], object]) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began


def _joint_problems(load_kwh: Floats, problem: Problem, solver: ExactSolver) -> Iterator[tuple[Past, Floats]]:
    """What the paper's method meets on this home after the warm-up."""
    panel, past = Panel(FORECASTERS, SETTINGS.per_day, HORIZON), problem.beginning(load_kwh[0], BATTERY.start_kwh)
    for slot, x in enumerate(load_kwh.tolist()):
        if slot >= WARM_UP:
            yield past, (records := panel.records(slot, x))
            past = past.then(x, float(np.nan_to_num(solver.solve(past, records))))
        panel.observe(slot, x)


def _our_seconds(load_kwh: Floats) -> Iterator[float]:
    batteries = Batteries.of([BATTERY])
    policy = build_policy(Homes(batteries, SETTINGS, keys=[0]))
    assert isinstance(policy, Policy)
    grid_kwh, stored_kwh = load_kwh[:1], np.array([BATTERY.start_kwh])
    for index, now_kwh in enumerate(load_kwh[:, None]):
        slot, start_s = np.array([index]), np.array([index * float(SETTINGS.interval_s)])
        reach_kwh = batteries.reach_kwh(stored_kwh, now_kwh, SETTINGS.interval_h)
        began = perf_counter()
        grid_kwh = policy.decide(Situation(start_s, slot, now_kwh, grid_kwh, stored_kwh, *reach_kwh))
        deciding_s = perf_counter() - began
        stored_kwh = stored_kwh + batteries.stored_change_kwh(grid_kwh - now_kwh)
        learning_s = _seconds(partial(policy.observe, Interval(start_s, slot, now_kwh, grid_kwh, stored_kwh)))
        counting_s = _seconds(policy.leaked_bits) if index % SETTINGS.per_day == 0 else 0.0
        if index >= WARM_UP:
            yield deciding_s + learning_s + counting_s
