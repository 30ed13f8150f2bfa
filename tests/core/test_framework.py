import numpy as np
import pytest
from scipy.optimize import minimize

from controller.core.framework.ensemble import Ensemble, boosted_weights, solver_for
from controller.core.framework.exact import ExactSolver
from controller.core.framework.panel import RefitSchedule
from controller.core.framework.penalty import PenaltySolver
from controller.core.framework.problem import Problem
from controller.core.framework.requirements import (
    NonNegative,
    Soft,
    Strict,
    charge_window,
    least_error,
    no_export,
    power_limit,
    smoothness,
)
from models.forecasters import FORECASTERS, Forecaster

BATTERY = [*power_limit(0.6, 0.8), *charge_window(0, 1.5), no_export(), smoothness()]


def small_problem(seed, forecasts, steps):
    rng = np.random.default_rng(seed)
    records = rng.exponential(0.6, (forecasts, steps))
    records[:, 0] = records[0, 0]
    problem = Problem(BATTERY)
    return problem, problem.beginning(rng.uniform(0, 1), rng.uniform(0, 1.5)), records, rng.dirichlet([3] * forecasts)


@pytest.mark.parametrize("seed", range(8))
def test_nelder_mead_agrees_with_the_exact_solver(seed):
    problem, past, records, weights = small_problem(seed, forecasts=2, steps=3)
    exact = ExactSolver(problem, weights, 3).solve(past, records)
    assert PenaltySolver(problem, weights).solve(past, records) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_solver_agrees_with_the_problem_written_out_for_scipy(seed):
    problem, past, records, weights = small_problem(seed, forecasts=3, steps=5)

    def plans(z):
        return np.column_stack([np.full(3, z[0]), z[1:].reshape(3, 4)])

    def cost(z):
        return weights @ (np.diff(records + plans(z), prepend=past.x[-1]) ** 2).sum(axis=1)

    def slack(z):
        a = plans(z)
        charge = past.total + a.cumsum(axis=1)
        return np.ravel([0.6 - a, a + np.minimum(records, 0.8), charge, 1.5 - charge])

    expected = minimize(cost, np.zeros(13), constraints={"type": "ineq", "fun": slack}, tol=1e-12).x[0]
    assert ExactSolver(problem, weights, 5).solve(past, records) == pytest.approx(expected, abs=1e-3)


def test_soft_requirements_trade_by_weight():
    problem = Problem([smoothness(), least_error(weight=3)])
    action = solver_for(problem, np.ones(1), 1).solve(problem.beginning(0.0, 0.0), np.array([[4.0]]))
    assert action == pytest.approx(-1, abs=1e-5)


def test_any_function_can_be_a_requirement():
    problem = Problem([Strict(lambda path: 1 - np.abs(path.a)), Soft(lambda path: np.abs(path.y - 1.5))])
    action = solver_for(problem, np.ones(1), 1).solve(problem.beginning(0.0, 0.0), np.array([[1.0]]))
    assert action == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("impossible", [Strict(lambda path: 1 + path.a**2), NonNegative(lambda path: path.a - 5)])
def test_an_infeasible_step_has_no_action(impossible):
    problem = Problem([*BATTERY, impossible])
    assert np.isnan(solver_for(problem, np.ones(1), 2).solve(problem.beginning(1.0, 1.0), np.ones((1, 2))))


def test_weights_go_to_forecasters_that_are_good_at_different_times():
    costs = np.ones((5, 100))
    costs[0, :50] = costs[1, 50:] = 0
    costs[4] = 2
    weights = boosted_weights(costs, np.zeros(100))
    assert weights == pytest.approx([0.5, 0.5, 0, 0, 0])


def test_equal_forecasters_get_equal_weights():
    assert boosted_weights(np.ones((4, 10)), np.zeros(10)) == pytest.approx([0.25] * 4)


def test_the_ensemble_learns_to_drop_a_misleading_forecaster():
    class Liar(Forecaster):
        def forecast(self, history, steps):
            return np.full(steps, 3.0)

    forecasters = {"day": FORECASTERS["previous-day"], "mean": FORECASTERS["floating-average"], "liar": Liar}
    ensemble = Ensemble(BATTERY, per_day=12, forecasters=forecasters)
    past = ensemble.problem.beginning(0.2, 0.75)
    for slot, x in enumerate(np.tile([0.2] * 9 + [0.9] * 3, 16)):
        action = ensemble.decide(slot, x, past)
        ensemble.observe(slot, x, past)
        past = past.then(x, action)
    assert ensemble.weights[2] == 0
    assert ensemble.weights[0] >= 0.5


def refit_days(daily_levels):
    schedule, rng = RefitSchedule(per_day=4), np.random.default_rng(0)
    values = np.repeat(daily_levels, 4) + rng.normal(0, 0.1, 4 * len(daily_levels))
    return [schedule.days for value in values if schedule.due_after(value)]


def test_refits_come_often_at_first_and_then_on_schedule():
    assert refit_days([1.0] * 90) == [1, 3, 7, 14, 28, 42, 84]


def test_a_lasting_change_brings_a_refit_and_one_odd_day_does_not():
    assert refit_days([1.0] * 50 + [2.0] * 20) == [1, 3, 7, 14, 28, 42, 53]
    assert refit_days([1.0] * 50 + [9.0] + [1.0] * 19) == [1, 3, 7, 14, 28, 42]
