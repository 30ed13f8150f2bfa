import numpy as np
import pytest
from statsmodels.tsa.holtwinters import Holt

from controller.core.framework.panel import Panel
from controller.core.policies import FORECASTER_NAMES
from models.forecasters import FORECASTERS
from models.forecasters.base import HistoryBuffer
from models.forecasters.smoothing import ExponentialSmoothing

PER_DAY = 24
DAY = np.array([0.2] * 7 + [1.5, 1.0] + [-2.0] * 7 + [0.0, 2.0, 2.5, 1.0] + [0.4] * 4)
SEASONAL = ["dses", "psf", "psf-temporal", "ann", "previous-day", "previous-week"]


def forecast_after(name, values, horizon=12):
    panel = Panel({name: FORECASTERS[name]}, PER_DAY, horizon)
    for slot, value in enumerate(values[:-1]):
        panel.observe(slot, value)
    return panel.records(len(values) - 1, values[-1])[0, 1:]


def test_the_policy_table_names_every_forecaster():
    assert tuple(FORECASTERS) == FORECASTER_NAMES


@pytest.mark.parametrize("name", FORECASTERS)
@pytest.mark.parametrize("level", [0.0, -1.5])
@pytest.mark.parametrize("length", [1, 30, 8 * PER_DAY])
def test_a_constant_is_continued(name, level, length):
    assert forecast_after(name, np.full(length, level)) == pytest.approx(level, abs=1e-3)


@pytest.mark.parametrize("name", SEASONAL)
def test_a_daily_pattern_with_export_and_gaps_is_continued(name):
    """The tolerance is half of the least step in these hours, so each forecast is nearest to its own hour's level."""
    values = np.tile(DAY, 30)[: 29 * PER_DAY + 6]
    values[100:160] = values[-30:-27] = np.nan
    assert forecast_after(name, values) == pytest.approx(DAY[6:18], abs=0.25)


@pytest.mark.parametrize("name", ["psf-temporal", "previous-week"])
def test_a_weekly_pattern_is_continued(name):
    week = np.concatenate([np.tile(DAY, 5), np.full(2 * PER_DAY, 3.0)])
    assert forecast_after(name, np.tile(week, 5)[: 33 * PER_DAY + 2]) == pytest.approx(3.0)


def test_psf_continues_a_three_day_cycle():
    cycle = np.concatenate([DAY, DAY + 3, DAY[::-1] * 2])
    assert forecast_after("psf", np.tile(cycle, 11)[: 30 * PER_DAY + 20]) == pytest.approx(cycle[20:32])


def test_des_follows_a_trend_and_ses_a_step():
    assert forecast_after("des", np.arange(200) * 0.1) == pytest.approx(np.arange(200, 212) * 0.1, abs=0.05)
    assert forecast_after("ses", np.repeat([0.0, 1, 3, 2, 5], 40)) == pytest.approx(5, abs=0.01)


def test_the_recursion_is_holts():
    class Fixed(ExponentialSmoothing):
        alphas, betas = (0.5,), (0.2,)

    values, buffer = np.random.default_rng(0).normal(size=60).cumsum(), HistoryBuffer(PER_DAY)
    for slot, value in enumerate(values[:-1]):
        buffer.record(slot, value)
    model = Holt(values, initialization_method="known", initial_level=values[0], initial_trend=0.0)
    expected = model.fit(smoothing_level=0.5, smoothing_trend=0.2, optimized=False).forecast(5)
    assert Fixed().forecast(buffer.with_present(59, values[-1]), 5) == pytest.approx(expected)


@pytest.mark.parametrize("name", FORECASTERS)
def test_an_estimate_that_is_revised_leaves_no_trace(name):
    values = np.random.default_rng(1).exponential(1, 5 * PER_DAY)
    panel = Panel({name: FORECASTERS[name]}, PER_DAY, 12)
    for slot, value in enumerate(values[:-1]):
        panel.records(slot, 99.0)
        panel.observe(slot, value)
    assert panel.records(len(values) - 1, values[-1])[0, 1:] == pytest.approx(forecast_after(name, values))


def test_the_buffer_keeps_to_the_clock():
    buffer = HistoryBuffer(per_day=3)
    for slot, value in [(0, np.nan), (1, 1), (2, 2), (3, 3), (6, 6), (6, 7)]:
        buffer.record(slot, value)
    history = buffer.finished()
    assert history.values.tolist() == [1, 2, 3, 1, 2, 7]
    assert history.known.tolist() == [True, True, True, False, False, True]
