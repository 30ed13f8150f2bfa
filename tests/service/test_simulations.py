from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import BatterySpec
from controller.core.settings import Settings
from controller.errors import InputError
from controller.service.actuator import Actuator
from sim.commands import main
from sim.loop import replay
from sim.loop.bench import MONDAY_S
from sim.loop.soak import Trial, soak
from sim.plant import Fault
from sim.recordings.recording import Recording
from sim.replay import engine
from sim.replay.setup import Setup
from sim.replay.trace import trace_of

SETUP = Setup(Settings(policy="best-effort"), interval_minutes=5)
HOME = Recording("kettle", MONDAY_S, 60, np.array([0.5, 0.5, 2, 2, 0.5, 0.2, 0.2, 1.5, 0.5, 0.5]) / 60)


def test_a_replay_through_modbus_agrees_with_the_one_in_memory():
    run = engine.Run(HOME, BatterySpec())
    ideal, real = (trace_of(run, SETUP, loop.simulate([run], SETUP)[0]) for loop in (engine, replay))
    assert real.grid_kwh == pytest.approx(ideal.grid_kwh, rel=0.02)
    assert real.stored_kwh == pytest.approx(ideal.stored_kwh, abs=0.003)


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
    assert main(["study", "soak", "--days", "0.03", "--hours", "0"]) == 0
    assert capsys.readouterr().out.count("passed") == 2


def test_the_soak_notices_a_battery_that_is_left_forced(monkeypatch):
    monkeypatch.setattr(Actuator, "hand_back", lambda actuator: None)
    tally = soak(
        Trial("eastron-sdm120", "victron-ess", "memory", duration_s=1400, calm_s=1, faults=[Fault.UNPLUGGED]), seed=0
    )
    assert tally.left_forced_s > 0
    assert tally.slowest_recovery_s > 30
