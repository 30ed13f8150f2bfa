import math
from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import BatterySpec
from controller.core.settings import Settings
from controller.errors import InputError
from controller.service.actuator import Actuator
from controller.service.protection import Assessment, Assessor
from controller.service.status import Protection
from controller.service.store import read_history
from models.days import DAY_S
from sim.commands import main
from sim.loop import replay
from sim.loop.bench import MONDAY_S, open_bench
from sim.loop.soak import CASES, FALSE_CLAIM, RESTART, Case, SoakRun, soak
from sim.plant import Fault, Hardware, Home
from sim.recordings.recording import Recording
from sim.replay import engine
from sim.replay.setup import Setup
from sim.replay.trace import trace_of
from sim.synthetic import demo_home

TICK_S = 10
SETUP = Setup(Settings(policy="best-effort"), interval_minutes=5)
HOME = Recording("kettle", MONDAY_S, 60, np.array([0.5, 0.5, 2, 2, 0.5, 0.2, 0.2, 1.5, 0.5, 0.5]) / 60)


def test_a_replay_through_modbus_agrees_with_the_one_in_memory():
    run = engine.Run(HOME, BatterySpec())
    ideal, real = (trace_of(run, SETUP, loop.simulate([run], SETUP)[0]) for loop in (engine, replay))
    assert real.grid_kwh == pytest.approx(ideal.grid_kwh, rel=0.02)
    assert real.stored_kwh == pytest.approx(ideal.stored_kwh, abs=0.003)


@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
def test_a_day_of_the_default_policy_agrees_with_its_replay_across_a_restart(tmp_path, battery):
    """The yardstick is the same replay with another key, which differs only in its draws.

    A tick every 10 s makes the day affordable.
    """
    home = replace(demo_home(0, 1, 60), start_s=MONDAY_S)
    hardware = Hardware(lag_s=3, charge_window_percent=(10, 95), soc_percent=52.5)
    played, seed = Home.from_recording(home), Setup().key_for(home)
    rippled = Home(lambda at_s: played.load_w(at_s) + math.sin(at_s // 1))
    with open_bench(rippled, hardware, tmp_path, battery=battery, seed=seed) as bench:
        for until_s in (40_000, 86_420):
            with bench.start() as loop:
                while bench.clock.monotonic() < until_s:
                    bench.tick(loop)
                    bench.clock.sleep(TICK_S)
            bench.clock.sleep(2)
    rows, run = read_history(bench.state), engine.Run(home, bench.config.battery_spec())
    setup = Setup(bench.config.settings(), run.battery, idle_w=0)
    ideal = trace_of(run, setup, engine.simulate([run], setup)[0])
    other_key = trace_of(run, setup, engine.simulate([run], replace(setup, seed=1))[0])
    for name, measured_kwh in (
        ("grid_kwh", [row.grid_kwh + row.passed_kwh for row in rows]),
        ("stored_kwh", [row.stored_kwh for row in rows]),
    ):
        error, by_chance = (np.linalg.norm(measured_kwh - getattr(each, name)) for each in (ideal, other_key))
        assert error < by_chance / 3


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (SETUP.with_policy("oracle"), "oracle"),
        (replace(SETUP, battery=BatterySpec(capacity_kwh=0)), "some capacity"),
        (replace(SETUP, battery=BatterySpec(efficiency=0.3)), "round_trip_efficiency must be from 0.5"),
    ],
)
def test_what_no_gateway_could_run_is_refused(setup, message):
    with pytest.raises(InputError, match=message):
        replay.simulate([engine.Run(HOME, setup.battery)], setup)


def test_a_short_soak_passes(capsys):
    assert main(["study", "soak", "--days", "0.1", "--hours", "0"]) == 0
    assert capsys.readouterr().out.count("passed") == 2


@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
def test_a_long_enough_soak_has_a_balancing_charge(battery):
    trial = SoakRun("eastron-sdm120", battery, "memory", [Case(RESTART, None, (2, 2))], 2.1 * DAY_S, None, 10, 1)
    counts = soak(trial, seed=0)
    assert counts.balanced_percent >= 99
    assert not counts.violations


def test_the_soak_has_every_fault_of_the_plant():
    assert {case.name for case in CASES} >= set(Fault)


def test_the_soak_notices_a_false_claim_of_protection(monkeypatch):
    trial = SoakRun("eastron-sdm120", "victron-ess", "memory", [Case(Fault.CAR, (20_000, 20_000), (60, 60))])
    assert not soak(trial, seed=0).violations
    monkeypatch.setattr(Assessor, "assess", lambda *_: Assessment(Protection.FULL, "whatever happens"))
    assert soak(trial, seed=0).violations[FALSE_CLAIM]


def test_the_soak_notices_a_battery_that_is_left_forced(monkeypatch):
    monkeypatch.setattr(Actuator, "hand_back", lambda actuator: None)
    counts = soak(
        SoakRun("eastron-sdm120", "victron-ess", "memory", [Case(Fault.UNPLUGGED, None, (90, 90), "meter")]), 0
    )
    assert counts.left_forced_s > 0
    assert counts.slowest_recovery_s > 30
