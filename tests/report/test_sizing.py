from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import BatterySpec
from sim.choosing.sizing import HardwareCost, Size, Sizing, sweep
from sim.choosing.tradeoff import GUESSED_PRICE, Prices
from sim.commands import main
from sim.replay.fleet import replay
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.synthetic import demo_home

HARDWARE = HardwareCost(fixed=1000, per_kwh=400, per_kw=100, life_years=10)
PRICES = Prices.of(Setup().with_policy("best-effort"))


def sizing_of(*costs_and_shares_hidden):
    """The roughness falls as the leak rises, so that choosing by it would show."""
    sizes = [Size(cost, 1, 1 - hidden, hidden, hidden**2, 0, cost, 0) for cost, hidden in costs_and_shares_hidden]
    return Sizing(None, HARDWARE, 1, sizes)


def test_the_cheapest_size_that_hides_nearly_the_most_is_recommended():
    sizing = sizing_of((100, 0.3), (200, 0.6), (300, 0.8), (350, 0.7), (600, 0.85), (900, 0.88))
    assert sizing.recommended.yearly_cost == 300
    assert [size.yearly_cost for size in sizing.best_buys] == [100, 200, 300, 600, 900]
    assert sizing_of((100, 0.38), (200, 0.91)).recommended.yearly_cost == 200


def test_nothing_is_recommended_if_nothing_is_hidden():
    assert sizing_of((100, 0.0), (200, -0.1)).recommended is None


def test_each_size_scores_as_a_replay_of_its_own_and_costs_its_losses():
    home = demo_home(1, 5, 1800)
    unscorable = replace(home, meter_id="b", load_kwh=np.where(np.arange(240) % 2, np.nan, 1.0))
    sizing = sweep([unscorable, home], PRICES, [(2, 1), (6, 3)], HARDWARE)

    setup = replace(PRICES.setup, battery=BatterySpec(6, 3, 3))
    alone = score(next(replay([home], setup)), setup)
    yearly_losses_kwh = alone.losses_kwh / 5 * 365.25 + setup.idle_w * 8.766
    assert sizing.homes == 1
    assert sizing.sizes[1].roughness_ratio == pytest.approx(alone.roughness_ratio)
    assert sizing.sizes[1].yearly_hardware == 370
    assert sizing.sizes[1].yearly_bill_change == pytest.approx(yearly_losses_kwh * GUESSED_PRICE, rel=0.02)
    assert sizing.recommended is None, "five days cannot train an attacker"


def test_the_command_marks_its_choice_and_states_its_prices(capsys, tmp_path):
    home = demo_home(0, 6, 3600)
    np.savetxt(
        path := tmp_path / "home.csv", np.c_[home.times_s, home.load_kwh], "%d,%.3f", header="time,kwh", comments=""
    )
    words = ["--policy", "best-effort", "--capacities", "1,8", "--power-kw", "2", "--tariff", "0.5"]
    assert main(["size", str(path), *words]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.count("<- recommended") == 1
    assert "Your prices: 0.5 a kWh" in printed and "at guessed battery prices" in printed
