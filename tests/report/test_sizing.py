from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import BatterySpec
from sim.commands import main
from sim.replay.fleet import replay
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.sizing import FLAT_PRICE, Hardware, Size, Sizing, sweep, with_tariff
from sim.synthetic import demo_home

HARDWARE = Hardware(fixed=1000, per_kwh=400, per_kw=100, life_years=10)
SETUP = with_tariff(Setup().with_policy("best-effort"), feed_in=None)


def sizing_of(*costs_and_shares_hidden):
    sizes = [Size(cost, 1, (1 - hidden) ** 2, 0, cost, 0) for cost, hidden in costs_and_shares_hidden]
    return Sizing(SETUP, HARDWARE, 1, 7, sizes)


def test_the_knee_is_where_more_stops_paying():
    sizing = sizing_of((100, 0.3), (200, 0.6), (300, 0.8), (350, 0.7), (600, 0.85), (900, 0.88))
    assert sizing.recommended.yearly_cost == 300
    assert [size.yearly_cost for size in sizing.best_buys] == [100, 200, 300, 600, 900]


def test_nothing_is_recommended_if_nothing_is_hidden():
    assert sizing_of((100, 0.0), (200, -0.1)).recommended is None


def test_each_size_scores_as_a_replay_of_its_own_and_costs_its_losses():
    home = demo_home(1, 7, 1800)
    unscorable = replace(home, meter_id="b", load_kwh=np.where(np.arange(336) % 2, np.nan, 1.0))
    sizing = sweep([unscorable, home], SETUP, [(2, 1), (6, 3)], HARDWARE)

    setup = replace(SETUP, battery=BatterySpec(6, 3, 3))
    alone = score(next(replay([home], setup)), setup)
    yearly_losses_kwh = alone.losses_kwh / 7 * 365.25 + setup.idle_w * 8.766
    assert sizing.homes == 1
    assert sizing.sizes[1].roughness_ratio == pytest.approx(alone.roughness_ratio)
    assert sizing.sizes[1].yearly_hardware == 370
    assert sizing.sizes[1].yearly_bill_change == pytest.approx(yearly_losses_kwh * FLAT_PRICE, rel=0.02)


def test_the_command_marks_the_knee_and_states_its_prices(capsys):
    assert main(["size", "--policy", "best-effort", "--power-kw", "2", "--tariff", "0.5"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("<- knee") == 1
    assert "Synthetic" in printed and "0.5 per kWh" in printed
