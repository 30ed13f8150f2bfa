"""What the service says that privacy has cost."""

from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import Batteries
from controller.core.policy import Homes, Interval
from controller.core.tariff import Tariff
from controller.service.costs import CostCounter
from controller.service.store import read_history
from sim.replay.fleet import replay
from sim.replay.scores import YEAR_DAYS, score
from sim.replay.setup import Setup
from sim.synthetic import demo_home

HOME = demo_home(0, 7, 3600)


@pytest.mark.parametrize("periods", [((0, 0.3),), ((0, 0.12), (25200, 0.32))])
@pytest.mark.parametrize("policy", ["best-effort", "price-led"])
def test_it_agrees_with_two_replays_across_a_restart(periods, policy):
    setup = Setup(interval_minutes=60)
    setup = replace(setup, settings=replace(setup.settings, tariff=Tariff(periods), interval_s=3600))
    trace, usual = (next(replay([HOME], setup.with_policy(name))) for name in (policy, "price-led"))
    columns = trace.time_s, trace.time_s.astype(int) // 3600, trace.load_kwh, trace.grid_kwh, trace.stored_kwh
    intervals = [Interval(*(np.array([value]) for value in row)) for row in zip(*columns, strict=True)]

    cost, homes = None, Homes(Batteries.of([setup.battery]), setup.settings, [0])
    for first, end in ((0, 100), (100, 168)):
        counter = CostCounter(homes, setup.settings.tariff, 30, lambda _, first=first: intervals[:first][-24:])
        for interval in intervals[first:end]:
            cost = counter.add(cost, interval)
    replayed = (score(trace, setup).yearly_bill - score(usual, setup).yearly_bill) * 7 / YEAR_DAYS
    assert cost.privacy.amount == pytest.approx(replayed, abs=0.02 * cost.bill)


def test_spending_the_stored_charge_is_no_saving(site):
    bench = site(tables={"privacy": {"interval_minutes": 1, "policy": "best-effort"}, "tariff": {"price": 0.5}})
    with bench.start() as loop:
        status = bench.run(loop, 245)[-1].status
    assert status.cost.privacy.amount == pytest.approx(0, abs=0.005)
    assert read_history(bench.state)[-1].soc_percent == pytest.approx(status.readings.soc_percent, abs=1)
