"""Files of homes that already have a battery."""

import json
from dataclasses import replace

import numpy as np
import pytest

from controller.core.tariff import Tariff
from sim.commands import main
from sim.recordings.battery_detection import battery_warnings
from sim.recordings.options import ReadOptions
from sim.recordings.reader import read_dataset
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.synthetic import demo_home, with_solar

HOME = demo_home(0, 10, 1800)
SOLAR_HOME = with_solar(HOME, 6, 0)


def trace_of(home, policy):
    setup = Setup().with_policy(policy)
    return next(
        replay([home], replace(setup, settings=replace(setup.settings, tariff=Tariff(((0, 0.1), (25200, 0.3))))))
    )


@pytest.mark.parametrize(
    ("home", "policy"), [(SOLAR_HOME, "self-consumption"), (HOME, "price-led"), (HOME, "best-effort"), (HOME, "smooth")]
)
def test_readings_behind_a_battery_are_recognised(home, policy):
    assert battery_warnings([home]) == []
    (warning,) = battery_warnings([replace(home, load_kwh=trace_of(home, policy).grid_kwh.round(3))])
    assert "shaped by a battery" in warning


def test_an_empty_home_an_outage_and_a_constant_load_are_not():
    outage_kwh = np.where(np.arange(480) // 48 % 2, HOME.load_kwh, 0.0)
    assert battery_warnings([replace(HOME, load_kwh=kwh) for kwh in (outage_kwh, np.zeros(480), np.ones(480))]) == []


def test_real_homes_are_seldom_taken_for_that(shared_data):
    homes = read_dataset(
        [shared_data / "homes/swiss.csv.gz", shared_data / "homes/solar_net.csv.gz"], ReadOptions()
    ).homes
    assert sum(bool(battery_warnings([home])) for home in homes) <= len(homes) // 100


def test_the_meters_file_warns_and_the_inverters_gives_the_true_bill(tmp_path, capsys):
    trace = trace_of(SOLAR_HOME, "self-consumption")

    def result(header, *energies_kwh):
        columns = np.column_stack([SOLAR_HOME.times_s, *(2000 * kwh for kwh in energies_kwh)])
        np.savetxt(tmp_path / "home.csv", columns, "%.0f", ",", header=header, comments="")
        assert main(["replay", str(tmp_path / "home.csv"), "--policy", "none", "--tariff", "0.3", "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        return printed["tradeoff"]["yearly_bill_without_battery"], printed["input"]["warnings"]

    true_bill, _ = result("time,power_w", trace.load_kwh)
    wrong_bill, warnings = result("time,power_w", trace.grid_kwh)
    shaped_kwh, true_kwh = (np.maximum(kwh, 0).sum() for kwh in (trace.grid_kwh, trace.load_kwh))
    assert wrong_bill / true_bill == pytest.approx(shaped_kwh / true_kwh, abs=0.005)  # The file has whole watts.
    assert wrong_bill < true_bill and len(warnings) == 1
    solar_kwh = SOLAR_HOME.channels_kwh["solar"]
    rebuilt = result("Time,Grid (W),Battery (W),PV (W)", trace.grid_kwh, -trace.battery_kwh, solar_kwh)
    assert rebuilt == (pytest.approx(true_bill, rel=0.005), [])
