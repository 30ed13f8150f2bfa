import numpy as np
import polars as pl
import pytest
from scipy import stats

from controller.core.framework.penalty import PenaltySolver
from sim.commands import main
from sim.studies.laforet import distribution
from sim.studies.laforet.bounded_steps import bounded_step_results
from sim.studies.laforet.experiment import SplitStream
from sim.studies.laforet.use_cases import distribution_task, pedometer_task
from sim.synthetic import synthetic_home


def test_anderson_darling_agrees_with_scipy():
    sample = np.random.default_rng(0).normal(0.3, 2, 24)
    theirs = stats.goodness_of_fit(stats.laplace, sample, known_params={"loc": 0, "scale": 1}, n_mc_samples=1)
    assert distribution.anderson_darling(sample) == pytest.approx(theirs.statistic)


def test_deviations_pass_the_test_and_smooth_about_as_well_as_nelder_meads():
    rules = distribution.distribution_rules(seed=0)
    load_kwh = 0.2 + 0.06 * np.random.default_rng(1).random(15)
    costs = []
    for solver in (rules.solver(rules.problem, np.ones(1), 4), PenaltySolver(rules.problem, np.ones(1))):
        past, cost = rules.start(load_kwh[0]), 0.0
        for outlook in np.lib.stride_tricks.sliding_window_view(load_kwh, 4):
            past = past.then(outlook[0], solver.solve(past, outlook[np.newaxis]))
            cost += ((past.x + past.a)[-1] - (past.x + past.a)[-4]) ** 2
            assert distribution.anderson_darling(past.a / distribution.SCALE_KWH) <= distribution.CRITICAL_VALUE + 1e-6
        costs.append(cost)
    assert costs[0] == pytest.approx(costs[1], abs=0.02 * np.sum((load_kwh[3:] - load_kwh[:-3]) ** 2))


def test_on_a_stream_that_repeats_yesterday_is_as_good_as_perfect():
    steps = np.tile(np.where(np.arange(24) == 8, 400.0, 0), 9)
    steps[-3] = np.nan
    (result,) = bounded_step_results(SplitStream("walk", steps, first_slot=0, per_day=24, t1=5 * 24, t2=7 * 24))
    cost = {name: performance.costs[:24].mean() for name, performance in result.methods.items()}
    assert cost["previous-day"] == pytest.approx(cost["perfect"], rel=1e-3)
    assert cost["perfect"] * 0.999 < cost["ensemble"] < cost["floating-average"]
    assert len(result.methods["ensemble"].costs) == 47


def test_the_public_streams_are_the_stated_excerpts(shared_data):
    load, steps = distribution_task(shared_data, 0).args[0], pedometer_task(shared_data).args[0]
    assert (load.t1, load.t2, len(load.values)) == (28 * 96, 31 * 96, 38 * 96)
    assert (steps.t1, steps.t2, len(steps.values)) == (31 * 288, 38 * 288, 61 * 288)


@pytest.fixture
def study(tmp_path):
    def run(days):
        home = synthetic_home(1, days, 3600)
        times = home.times_s.astype("datetime64[s]").astype(str)
        pl.DataFrame({"time": times, "kwh": home.load_kwh.round(3)}).write_csv(tmp_path / "home.csv")
        return main(["study", "ensemble", str(tmp_path / "home.csv"), "--out", str(tmp_path / "out")])

    return run


def test_study_on_a_users_home(study, tmp_path):
    assert study(days=11) == 0
    cost = dict(pl.read_csv(tmp_path / "out/costs.csv").select("method", "1: 2 kWh / 2 kW").rows())
    assert min(cost, key=cost.get) == "whole future"
    assert max(cost, key=cost.get) == "original"
    improvement = 100 * (cost["mdp"] - cost["ensemble"]) / (cost["mdp"] - cost["perfect"])
    assert pl.read_csv(tmp_path / "out/table-3.csv")["mdp"][0] == pytest.approx(improvement, abs=0.06)
    assert {"table-1.csv", "table-2.csv", "figure-5.png", "figure-6.png"} < {p.name for p in tmp_path.glob("out/*")}


def test_a_short_recording_is_refused(study, capsys):
    assert study(days=5) == 2
    assert "needs 11 days" in capsys.readouterr().err
