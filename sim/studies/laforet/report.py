"""Tables 1 to 3 and Figures 5 and 6."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes

from models.arrays import Floats
from models.forecasters import FORECASTERS
from sim.replay.scores import geometric_mean, ratio
from sim.studies.frame import Results, Row
from sim.studies.laforet.experiment import AGGREGATE, ENSEMBLE, MDP, PERFECT, WHOLE_FUTURE, StreamResult

BASELINES = (AGGREGATE, *FORECASTERS, MDP)
APPROACHES = {"Baseline 1": tuple(FORECASTERS), "Baseline 2": (MDP,), "Framework": (ENSEMBLE,)}
PAPER_TABLE_3 = {
    "1": (31.97, 33.63, 32.34, 30.88, 34.76, 32.12, 42.58, 33.48, 45.03, 44.60, 63.28),
    "2": (23.06, 19.78, 37.12, 16.21, 13.39, 16.23, 27.58, 21.85, 36.29, 31.26),
    "3": (5.49, 24.76, 29.85, 3.67, 20.17, 13.27, 18.29, 26.00, 59.90, 47.74),
}
"""By use case, in the order of `BASELINES`."""
PAPER_SECONDS = {
    ("1", "Baseline 1"): (128, 0.009),
    ("1", "Baseline 2"): (7789, 0.383),
    ("1", "Framework"): (1817, 0.092),
    ("2", "Baseline 1"): (58, 0.008),
    ("2", "Framework"): (413, 0.056),
    ("3", "Baseline 1"): (27632, 3.095),
    ("3", "Framework"): (436584, 48.901),
}
"""The means for a stream (Table 1) and for a record (Table 2)."""


@dataclass(frozen=True)
class UseCase:
    name: str
    """Starts with the paper's number for it."""
    stream_results: list[StreamResult]

    @property
    def methods(self) -> list[str]:
        """The best first."""
        return sorted(self.stream_results[0].methods, key=self.mean_cost)

    def costs(self, method: str) -> Floats:
        """The mean for each stream."""
        return np.array([result.methods[method].costs.mean() for result in self.stream_results])

    def mean_cost(self, method: str) -> float:
        return float(self.costs(method).mean())

    def ratio(self, method: str) -> float:
        """Unlike the paper's means, this counts a quiet home as much as a heavy user."""
        return round(geometric_mean(list(map(ratio, self.costs(method), self.costs(ENSEMBLE)))), 2)

    def improvement(self, method: str, perfect: str) -> float:
        """QI: the percentage of the gap from `method` to `perfect` that the ensemble closes."""
        gap = self.mean_cost(method) - self.mean_cost(perfect)
        return round(100 * (self.mean_cost(method) - self.mean_cost(ENSEMBLE)) / gap, 1) if gap else np.nan


def report(stream_results: Sequence[StreamResult], results: Results) -> None:
    by_name = attrgetter("use_case")
    cases = [UseCase(name, list(group)) for name, group in groupby(sorted(stream_results, key=by_name), by_name)]
    results.save("streams", [row for result in stream_results for row in _details(result)])
    times = [pair for case in cases for pair in _run_times(case)]
    results.show("table-1", "CPU seconds for a stream", [for_stream for for_stream, _ in times])
    results.show("table-2", "CPU milliseconds for a record", [for_record for _, for_record in times])
    results.show("table-3", "QI: per cent of the gap to perfect forecasts that the ensemble closes", _table_3(cases))
    results.show("costs", "Mean cost of a record", _by_method(cases, UseCase.mean_cost))
    results.show("ratios", "Cost over the ensemble's: geometric mean of the streams", _by_method(cases, UseCase.ratio))
    with results.plot("figure-5", "Mean cost of a record", 1, len(cases)) as (panels,):
        for case, panel in zip(cases, panels, strict=True):
            _draw_costs(panel, case)
    with results.plot("figure-6", "Weights: mean and each stream, best forecaster first", 1, len(cases)) as (panels,):
        for case, panel in zip(cases, panels, strict=True):
            _draw_weights(panel, case)


def _details(result: StreamResult) -> list[Row]:
    return [
        {
            "use_case": result.use_case,
            "stream": result.stream,
            "method": name,
            "mean_cost": performance.costs.mean(),
            "records": len(performance.costs),
            "fallbacks": performance.fallbacks,
            "weight": result.weights.get(name, ""),
        }
        for name, performance in result.methods.items()
    ]


def _run_times(case: UseCase) -> list[tuple[Row, Row]]:
    rows: list[tuple[Row, Row]] = []
    for approach, methods in APPROACHES.items():
        if published := PAPER_SECONDS.get((case.name[0], approach)):
            runs = [result.methods[method].seconds for result in case.stream_results for method in methods]
            ms = 1000 * np.concatenate(runs)
            names = {"use case": case.name, "approach": approach}
            totals = {"records": len(ms) / len(runs), "seconds": ms.sum() / 1000 / len(runs), "paper": published[0]}
            spread = {"min": ms.min(), "avg": ms.mean(), "max": ms.max(), "std": ms.std()}
            rows.append(({**names, **totals}, {**names, **spread, "paper avg": 1000 * published[1]}))
    return rows


def _table_3(cases: Sequence[UseCase]) -> list[Row]:
    rows: list[Row] = []
    for number, alike in groupby(cases, lambda case: case.name[0]):
        for case in alike:
            baselines = [method for method in BASELINES if method in case.methods]
            for perfect, suffix in ((PERFECT, ""), (WHOLE_FUTURE, ", gap to the whole future")):
                if perfect in case.methods:
                    improvements = {method: case.improvement(method, perfect) for method in baselines}
                    rows.append({"use case": case.name + suffix, **improvements})
        rows.append({"use case": f"{number}: the paper's", **dict(zip(BASELINES, PAPER_TABLE_3[number], strict=False))})
    return rows


def _by_method(cases: Sequence[UseCase], measure: Callable[[UseCase, str], float]) -> list[Row]:
    return [
        {"method": method, **{case.name: measure(case, method) for case in cases if method in case.methods}}
        for method in cases[0].methods
    ]


def _draw_costs(panel: Axes, case: UseCase) -> None:
    colours = ["tab:orange" if method == ENSEMBLE else "tab:blue" for method in case.methods]
    bars = panel.barh(case.methods, [case.mean_cost(method) for method in case.methods], color=colours)
    panel.bar_label(bars, fmt=" %.4g", fontsize="small")
    panel.margins(x=0.22)
    panel.locator_params(axis="x", nbins=4)
    panel.set(title=f"Use case {case.name}")
    panel.invert_yaxis()


def _draw_weights(panel: Axes, case: UseCase) -> None:
    names = [method for method in case.methods if method in FORECASTERS]
    weights = np.array([[result.weights[name] for name in names] for result in case.stream_results])
    panel.barh(names, weights.mean(axis=0))
    panel.plot(weights.T, names, ".", color="black", alpha=0.4)
    panel.set(title=f"Use case {case.name}")
    panel.invert_yaxis()
