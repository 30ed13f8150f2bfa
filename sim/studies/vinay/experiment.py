"""The paper's protocol: scale to 0-1, add noise to the training part only, and forecast the true test part."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import Floats
from sim.release.mechanisms import MECHANISMS, Mechanism, random_source
from sim.studies.frame import progress
from sim.studies.vinay.forecasters import FORECASTERS, LAGS
from sim.studies.vinay.series import SplitSeries

EPSILONS = (0.001, 0.01, 0.1, 0.5, 1.0, 2.0)
SENSITIVITY = 1.0
"""The paper states none. One scaled reading can move across the whole range, so no less would protect it."""


@dataclass(frozen=True)
class Errors:
    """Mean absolute errors one step ahead, in the series' own unit. Each array has one per draw."""

    series: str
    span: float
    """The training part's range: errors divided by it are on the paper's 0-1 scale."""
    last_value: float
    training_mean: float
    clean: dict[str, Floats]
    """By forecaster."""
    noisy: dict[tuple[str, str, float], Floats]
    """By forecaster, mechanism and epsilon."""


def measure(series: SplitSeries, draws: int, seed: int) -> Errors:
    """Every mechanism and epsilon gets the same random numbers, so that luck does not rank them."""
    lowest, span = series.training.min(), float(np.ptp(series.training))
    training, test = (series.training - lowest) / span, (series.test - lowest) / span
    windows = sliding_window_view(np.concatenate([training[-LAGS:], test[:-1]]), LAGS)
    copies = np.tile(training, (draws, 1))

    def errors(forecaster: str, trained_on: Floats) -> Floats:
        rng = np.random.default_rng([seed, 1])
        return np.asarray(np.abs(FORECASTERS[forecaster](trained_on, windows, rng) - test).mean(axis=1) * span)

    noisy: dict[tuple[str, str, float], Floats] = {}
    with progress(len(MECHANISMS) * len(FORECASTERS), series.name) as bar:
        for mechanism in MECHANISMS:
            released = [Mechanism(mechanism, e, SENSITIVITY).protect(copies, random_source(seed)) for e in EPSILONS]
            for forecaster in FORECASTERS:
                by_epsilon = errors(forecaster, np.concatenate(released)).reshape(len(EPSILONS), draws)
                noisy |= {(forecaster, mechanism, e): row for e, row in zip(EPSILONS, by_epsilon, strict=True)}
                bar.update()
    return Errors(
        series=series.name,
        span=span,
        last_value=float(np.abs(windows[:, -1] - test).mean() * span),
        training_mean=float(np.abs(training.mean() - test).mean() * span),
        clean={forecaster: errors(forecaster, copies) for forecaster in FORECASTERS},
        noisy=noisy,
    )
