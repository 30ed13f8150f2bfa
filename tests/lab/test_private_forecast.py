import numpy as np
import polars as pl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

from sim.commands import main
from sim.studies.vinay.forecasters import FORECASTERS, LAGS


def forecast(name, series, training_length):
    windows = sliding_window_view(series[training_length - LAGS : -1], LAGS)
    return FORECASTERS[name](series[np.newaxis, :training_length], windows, np.random.default_rng(0))[0]


def test_arima_agrees_with_statsmodels():
    series = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=600)).cumsum()
    fitted = ARIMA(series[:500], order=(1, 1, 0)).fit()
    np.testing.assert_allclose(forecast("ARIMA", series, 500), fitted.extend(series[500:]).fittedvalues, atol=0.02)


@pytest.mark.parametrize("name", ["FFNN", "CNN"])
def test_networks_learn_a_map_that_no_linear_model_can(name):
    series = [0.3]
    for _ in range(1500):
        series.append(3.9 * series[-1] * (1 - series[-1]))
    series = np.array(series)
    line = np.polyval(np.polyfit(series[:-1], series[1:], 1), series[1299:-1])
    assert np.abs(forecast(name, series, 1300) - series[1300:]).mean() < np.abs(line - series[1300:]).mean() / 2


def test_study_writes_every_point_and_a_plot(tmp_path):
    pl.DataFrame({"flow": np.sin(np.arange(130)).round(4)}).write_csv(tmp_path / "wave.csv")
    out = tmp_path / "out"
    assert main(["study", "private-forecast", str(tmp_path / "wave.csv"), "--draws", "2", "--out", str(out)]) == 0
    errors = pl.read_csv(out / "errors.csv")
    network = errors.filter(forecaster="FFNN", mechanism="laplace").sort("epsilon")["mean_error"]
    assert errors.height == 3 * 3 * 6
    assert network[0] > 20 * network[-1], "the noise is 2,000 times as large, and a hundredth of that must show"
    assert (out / "error-by-epsilon.png").read_bytes().startswith(b"\x89PNG")


def test_missing_public_data_says_what_to_do(tmp_path, capsys):
    assert main(["study", "private-forecast", "--data", str(tmp_path), "--out", str(tmp_path / "out")]) == 2
    assert "--data" in capsys.readouterr().err
