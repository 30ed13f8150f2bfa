"""Table 1 and Figures 2 to 5."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from sim.release.mechanisms import MECHANISMS
from sim.studies.frame import Results, Row
from sim.studies.vinay.experiment import EPSILONS, Errors
from sim.studies.vinay.forecasters import FORECASTERS

TABLE_EPSILON = 0.1
PAPER_TABLE_1 = {
    "none": (2.7464, 0.0046, 0.0049),
    "laplace": (2.7689, 0.0195, 0.0133),
    "gaussian": (3.1339, 0.2397, 0.5981),
    "staircase": (2.7522, 0.0053, 0.0055),
}
"""ARIMA on TomTom in its own unit; the two networks on PEMS-SF, as a share of 1."""


def report(measured: Sequence[Errors], results: Results) -> None:
    results.save("errors", [row for errors in measured for row in _every_point(errors)])
    paper: list[Row] = [
        {"series": "The paper's", "noise": noise, **dict(zip(FORECASTERS, figures, strict=True))}
        for noise, figures in PAPER_TABLE_1.items()
    ]
    ours = [row for errors in measured for row in _table_1(errors)]
    results.show("table-1", f"Mean absolute error at epsilon {TABLE_EPSILON}, in each series' unit", ours + paper)
    title = "Forecast error after training on noisy data: mean and range over the draws"
    with results.plot("error-by-epsilon", title, len(measured), len(FORECASTERS)) as panels:
        for errors, row in zip(measured, panels, strict=True):
            for forecaster, panel in zip(FORECASTERS, row, strict=True):
                _draw(panel, errors, forecaster)
        panels[0][0].legend(fontsize="small")


def _table_1(errors: Errors) -> list[Row]:
    clean = {name: draws.mean() for name, draws in errors.clean.items()}
    naive = {"last value": errors.last_value, "training mean": errors.training_mean, "range": errors.span}
    rows: list[Row] = [{"series": errors.series, "noise": "none", **clean, **naive}]
    for mechanism in MECHANISMS:
        noisy = {name: errors.noisy[name, mechanism, TABLE_EPSILON].mean() for name in FORECASTERS}
        rows.append({"series": errors.series, "noise": mechanism, **noisy})
    return rows


def _every_point(errors: Errors) -> list[Row]:
    return [
        {
            "series": errors.series,
            "forecaster": forecaster,
            "mechanism": mechanism,
            "epsilon": epsilon,
            "mean_error": draws.mean(),
            "standard_deviation": draws.std(),
            "draws": len(draws),
        }
        for (forecaster, mechanism, epsilon), draws in errors.noisy.items()
    ]


def _draw(panel: Axes, errors: Errors, forecaster: str) -> None:
    for mechanism in MECHANISMS:
        draws = np.array([errors.noisy[forecaster, mechanism, epsilon] for epsilon in EPSILONS])
        panel.plot(EPSILONS, draws.mean(axis=1), marker="o", label=mechanism)
        panel.fill_between(EPSILONS, draws.min(axis=1), draws.max(axis=1), alpha=0.15)
    panel.axhline(errors.clean[forecaster].mean(), color="black", label="no noise")
    panel.axhline(errors.last_value, color="grey", linestyle="--", label="naive: the last value")
    panel.set_title(f"{errors.series}: {forecaster}", parse_math=False)
    panel.set(xscale="log", xlabel="epsilon per reading", ylabel="mean absolute error")
    panel.set_yscale("linear" if forecaster == "ARIMA" else "log")
