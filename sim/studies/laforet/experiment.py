"""Section 6's experiment on one stream: fit (step I), weigh (step II), then let every method decide (step III)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import process_time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from controller.core.framework.ensemble import boosted_weights, solver_for
from controller.core.framework.problem import Past, Problem, Solver
from controller.core.framework.stream import Fallback
from models.arrays import Floats
from models.forecasters import FORECASTERS
from models.forecasters.base import HistoryBuffer

ENSEMBLE, AGGREGATE, MDP = "ensemble", "aggregate", "mdp"
PERFECT, WHOLE_FUTURE, ORIGINAL = "perfect", "whole future", "original"


@dataclass(frozen=True)
class SplitStream:
    """A stream, with NaN for gaps. It is fitted on `values[:t1]`, weighed up to `t2`, and scored on the rest."""

    name: str
    values: Floats
    first_slot: int
    per_day: int
    t1: int
    t2: int


@dataclass(frozen=True)
class Forecasts:
    """For each known record from `t1` on: that record, then the horizon."""

    predicted: Floats
    """By record, forecaster and step."""
    true: Floats
    seconds: Floats
    """By record and forecaster."""
    weighing: int
    """How many of the records belong to step II."""


@dataclass(frozen=True)
class Rules:
    problem: Problem
    start: Callable[[float], Past]
    """The past before a given first record."""
    fallback: Fallback
    solver: Callable[[Problem, Floats, int], Solver] = solver_for


@dataclass(frozen=True)
class Performance:
    """One method's soft cost and CPU time, forecasting included, for each record."""

    costs: Floats
    seconds: Floats
    fallbacks: int = 0


@dataclass(frozen=True)
class StreamResult:
    use_case: str
    stream: str
    methods: dict[str, Performance]
    weights: dict[str, float]


def forecast(sample: SplitStream, horizon: int) -> Forecasts:
    """Made once, since no method's decisions change the true records."""
    buffer = HistoryBuffer(sample.per_day)
    forecasters = [make() for make in FORECASTERS.values()]
    predicted, seconds = [], []
    for index, x in enumerate(sample.values.tolist()):
        slot = sample.first_slot + index
        if index == sample.t1:
            for forecaster in forecasters:
                forecaster.fit(buffer.finished(), horizon)
        if index >= sample.t1 and not math.isnan(x):
            history = buffer.with_present(slot, x)
            for forecaster in forecasters:
                began = process_time()
                predicted.append(np.append(x, forecaster.forecast(history, horizon)))
                seconds.append(process_time() - began)
        buffer.record(slot, x)
    known = sample.values[sample.t1 :][~np.isnan(sample.values[sample.t1 :])]
    return Forecasts(
        predicted=np.reshape(predicted, (len(known), len(forecasters), -1)),
        true=sliding_window_view(np.pad(known, (0, horizon), mode="edge"), horizon + 1),
        seconds=np.reshape(seconds, (len(known), -1)),
        weighing=int(np.count_nonzero(~np.isnan(sample.values[sample.t1 : sample.t2]))),
    )


def compare_methods(use_case: str, stream: str, forecasts: Forecasts, rules: Rules) -> StreamResult:
    steps = forecasts.true.shape[-1]
    alone = rules.solver(rules.problem, np.ones(1), steps)

    def singles(span: slice) -> dict[str, Performance]:
        methods = {
            name: _run_method(rules, alone, forecasts.predicted[span, [index]], forecasts.seconds[span, index])
            for index, name in enumerate(FORECASTERS)
        }
        return methods | {PERFECT: _run_method(rules, alone, forecasts.true[span, np.newaxis], 0.0)}

    trial = singles(slice(forecasts.weighing))
    weights = boosted_weights(np.array([trial[name].costs for name in FORECASTERS]), trial[PERFECT].costs)

    scored, used = slice(forecasts.weighing, None), weights > 0
    predicted, seconds = forecasts.predicted[scored][:, used], forecasts.seconds[scored] @ used
    joint = rules.solver(rules.problem, weights[used], steps)
    methods = singles(scored) | {
        AGGREGATE: _run_method(rules, alone, weights[np.newaxis, used] @ predicted, seconds),
        ENSEMBLE: _run_method(rules, joint, predicted, seconds),
    }
    return StreamResult(use_case, stream, methods, dict(zip(FORECASTERS, weights.tolist(), strict=True)))


def action_costs(rules: Rules, records: Floats, actions: Sequence[float] | Floats) -> Floats:
    """The soft cost of each action."""
    return rules.problem.costs(rules.start(records[0]).continued(records, np.array(actions)))


def _run_method(rules: Rules, solver: Solver, outlooks: Floats, forecast_seconds: Floats | float) -> Performance:
    """`outlooks` is by record, forecast and step."""
    records = outlooks[:, 0, 0]
    past, fallbacks = rules.start(records[0]), 0
    actions, clock = [], [process_time()]
    for x, outlook in zip(records, outlooks, strict=True):
        action = solver.solve(past, outlook)
        if math.isnan(action):
            action, fallbacks = rules.fallback(x, past), fallbacks + 1
        past = past.then(x, action)
        actions.append(action)
        clock.append(process_time())
    return Performance(action_costs(rules, records, actions), np.diff(clock) + forecast_seconds, fallbacks)
