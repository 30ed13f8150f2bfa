"""Use case 1: a lossless battery smooths a home's readings."""

from dataclasses import replace
from time import process_time

import numpy as np

from controller.core.baselines.mdp import Mdp
from controller.core.baselines.paper import battery_requirements
from controller.core.battery import Batteries, BatterySpec
from controller.core.framework.problem import Problem
from controller.core.framework.stream import do_nothing
from controller.core.policy import Homes, Interval, Situation
from controller.core.settings import Settings
from models.arrays import Floats
from models.days import DAY_S
from sim.replay.oracle import smoothest_readings
from sim.studies.laforet.experiment import (
    MDP,
    ORIGINAL,
    WHOLE_FUTURE,
    Performance,
    Rules,
    SplitStream,
    StreamResult,
    action_costs,
    compare_methods,
    forecast,
)

BATTERIES = (BatterySpec(2, 2, 2, efficiency=1), BatterySpec(5, 2.5, 2.5, efficiency=1))


def battery_results(sample: SplitStream) -> list[StreamResult]:
    settings = Settings(interval_s=DAY_S // sample.per_day)
    forecasts = forecast(sample, horizon=sample.per_day // 2)
    load_kwh = forecasts.true[forecasts.weighing :, 0]
    untimed = np.zeros(len(load_kwh))
    stream_results = []
    for battery in BATTERIES:
        rules = _rules(battery, settings)
        name = f"1: {battery.capacity_kwh:g} kWh / {battery.charge_kw:g} kW"
        result = compare_methods(name, sample.name, forecasts, rules)
        mdp_kwh, mdp_seconds = _markov_decisions(sample, battery, settings)
        best_kwh = smoothest_readings(load_kwh, battery, settings.interval_h)
        others = {
            MDP: Performance(action_costs(rules, load_kwh, mdp_kwh), mdp_seconds),
            # The bound is free to choose its first reading, so that step costs it nothing.
            WHOLE_FUTURE: Performance(np.diff(best_kwh, prepend=best_kwh[0]) ** 2, untimed),
            ORIGINAL: Performance(action_costs(rules, load_kwh, np.zeros_like(load_kwh)), untimed),
        }
        stream_results.append(replace(result, methods=result.methods | others))
    return stream_results


def _rules(battery: BatterySpec, settings: Settings) -> Rules:
    problem = Problem(battery_requirements(battery, settings.interval_h))
    return Rules(problem, start=lambda x: problem.beginning(x, battery.start_kwh), fallback=do_nothing)


def _markov_decisions(sample: SplitStream, battery: BatterySpec, settings: Settings) -> tuple[Floats, Floats]:
    """The action and the CPU time for each scored record. Before those, the policy only watches."""
    batteries = Batteries.of([battery])
    policy = Mdp(Homes(batteries, settings, keys=[0]))
    stored_kwh, grid_kwh = np.array([battery.start_kwh]), np.zeros(1)
    actions_kwh: list[float] = []
    seconds: list[float] = []
    for index, load_kwh in enumerate(sample.values[:, np.newaxis]):
        began, slot = process_time(), np.array([sample.first_slot + index])
        start_s = slot * float(settings.interval_s)
        is_scored = index >= sample.t2 and not np.isnan(load_kwh[0])
        if is_scored:
            reach_kwh = batteries.reach_kwh(stored_kwh, load_kwh, settings.interval_h)
            last_kwh = grid_kwh if actions_kwh else load_kwh
            grid_kwh = policy.decide(Situation(start_s, slot, load_kwh, last_kwh, stored_kwh, *reach_kwh))
            stored_kwh = stored_kwh + grid_kwh - load_kwh
        policy.observe(Interval(start_s, slot, load_kwh, grid_kwh, stored_kwh))
        if is_scored:
            actions_kwh.append(grid_kwh[0] - load_kwh[0])
            seconds.append(process_time() - began)
    return np.array(actions_kwh), np.array(seconds)
