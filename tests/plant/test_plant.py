import math
import struct

import numpy as np
import pytest

from sim.plant import Fault, Hardware, Home, Plant, SimulatedClock
from sim.plant.wire import Bus, Wire
from sim.recordings.recording import Recording


def make_plant(load_w=1000.0, solar_w=0.0, battery="marstek-venus", **hardware):
    home = Home(load_w if callable(load_w) else lambda _: load_w, lambda _: solar_w)
    return Plant(home, SimulatedClock(), battery=battery, hardware=Hardware(**hardware))


def after(plant, seconds):
    plant.clock.sleep(seconds)
    return plant.state()


def write(plant, address, *words):
    """Send a raw request, and say whether it was accepted."""
    single = struct.pack(">BHH", 6, address, words[0])
    multiple = struct.pack(f">BHHB{len(words)}H", 16, address, len(words), 2 * len(words), *words)
    return plant.battery.answer(single if len(words) == 1 else multiple)[0] < 0x80


def force(plant, watts):
    """Steer the default battery, a Marstek."""
    write(plant, 42000, 0x55AA)
    write(plant, 42020 if watts > 0 else 42021, abs(watts))
    write(plant, 42010, 1 if watts > 0 else 2)


def test_the_battery_waits_out_its_lag_and_then_ramps():
    plant = make_plant(load_w=0.0, lag_s=3, ramp_w_per_s=400)
    force(plant, 1500)
    assert [after(plant, 1).battery_w for _ in range(8)] == [0, 0, 0, 400, 800, 1200, 1500, 1500]


def test_each_direction_loses_the_root_of_the_round_trip():
    plant = make_plant(round_trip_efficiency=0.81, lag_s=0, ramp_w_per_s=math.inf)
    force(plant, 1000)
    assert after(plant, 3600).stored_kwh == pytest.approx(2.5 + 0.9)
    force(plant, -810)
    state = after(plant, 3600)
    assert state.stored_kwh == pytest.approx(2.5)
    assert state.import_kwh - state.export_kwh == pytest.approx(state.load_kwh + state.battery_kwh)
    assert state.battery_kwh == pytest.approx(0.19)


def test_the_result_does_not_depend_on_how_often_the_plant_is_asked():
    watched, left_alone = (make_plant(load_w=lambda t: 2000.0 * (t // 7 % 2), ramp_w_per_s=math.inf) for _ in range(2))
    for _ in range(1000):
        after(watched, 0.3)
    assert vars(watched.state()) == pytest.approx(vars(after(left_alone, 300)))


def test_left_alone_it_covers_the_home_and_its_own_idle_loss_down_to_its_floor():
    plant = make_plant(idle_loss_w=30, soc_percent=7)
    state = after(plant, 10)
    assert (state.battery_w, state.grid_w, state.forced) == (-1030, 0, False)
    state = after(plant, 600)
    assert (state.grid_w, state.soc_percent) == pytest.approx((1030, 5))


def test_surplus_is_stored_then_exported_then_curtailed():
    plant = make_plant(load_w=500.0, solar_w=6000.0, export_limit_w=2000, soc_percent=99)
    state = after(plant, 10)
    assert (state.battery_w, state.grid_w, state.curtailed_w) == (2500, -2000, 1000)
    state = after(plant, 300)
    assert (state.soc_percent, state.grid_w, state.curtailed_w) == pytest.approx((100, -2000, 3500))
    assert state.battery_export_kwh == 0


@pytest.mark.parametrize(
    ("solar_w", "asked_w", "battery_w", "curtailed_w"),
    [(4000, -2500, -1000, 0), (7000, -2500, 0, 2000), (7000, 1500, 1500, 500)],
)
def test_solar_and_battery_share_the_inverter(solar_w, asked_w, battery_w, curtailed_w):
    plant = make_plant(solar_w=solar_w, inverter_limit_w=5000)
    force(plant, asked_w)
    state = after(plant, 10)
    assert (state.battery_w, state.curtailed_w) == (battery_w, curtailed_w)


def test_a_stuck_setpoint_shows_as_battery_export():
    plant = make_plant(load_w=500.0, lag_s=0, ramp_w_per_s=math.inf)
    force(plant, -2500)
    assert after(plant, 1800).battery_export_kwh == pytest.approx(1.0)


def test_a_recording_is_played_with_its_solar_and_gaps_and_then_repeats():
    solar_kwh = np.array([0.0, 0.0, 1.0])
    recording = Recording("home", 0, 1800, np.array([0.5, np.nan, -0.75]), channels_kwh={"solar": solar_kwh})
    plant = Plant(Home.from_recording(recording), SimulatedClock())
    seen = [(after(plant, 1800).load_w, plant.state().solar_w, plant.is_alive("meter")) for _ in range(4)]
    assert seen == [(1000, 0, True), (1000, 0, False), (-1500, 2000, True), (1000, 0, True)]


@pytest.mark.parametrize(
    ("fault", "battery_w", "grid_w"),
    [
        (Fault.DERATING, 1250, 2250),
        (Fault.IGNORES_COMMANDS, 0, 1000),
        (Fault.CALIBRATION, 2500, 3500),
        (Fault.POWER_CUT, -1000, 0),
    ],
)
def test_a_fault_holds_for_its_time(fault, battery_w, grid_w):
    plant = make_plant()
    force(plant, 2000)
    plant.inject(fault, duration_s=20, after_s=10)
    states = [after(plant, seconds) for seconds in (10, 20, 10)]
    assert [(state.battery_w, state.grid_w) for state in states] == [(2000, 3000), (battery_w, grid_w), (2000, 3000)]


def test_a_power_cut_silences_the_meter_but_not_the_battery():
    plant = make_plant()
    plant.inject(Fault.POWER_CUT)
    assert (plant.is_alive("meter"), plant.is_alive("battery")) == (False, True)


def test_a_charge_jump_happens_once():
    plant = make_plant(load_w=0.0)
    plant.inject(Fault.CHARGE_JUMP, after_s=5, amount=-30)
    assert [after(plant, 4).soc_percent for _ in range(3)] == pytest.approx([50, 20, 20])


@pytest.mark.parametrize(
    ("fault", "load_w", "shown_w"), [(Fault.REVERSED_METER, 900, -900), (Fault.UNSIGNED_METER, -900, 900)]
)
def test_a_lying_meter_leaves_the_truth_alone(fault, load_w, shown_w):
    plant = make_plant(load_w=load_w, max_charge_w=0, max_discharge_w=0)
    plant.inject(fault)
    assert (after(plant, 2).grid_w, plant.sample.power_w) == pytest.approx((load_w, shown_w))


def test_the_battery_counts_violations_and_flash_writes():
    plant = make_plant(max_charge_w=1000, charge_window_percent=(60, 95))
    force(plant, 1200)
    force(plant, -500)
    assert not write(plant, 42020, 2600)
    assert not write(plant, 32104, 1)
    assert plant.violations == {"over-rating": 1, "outside-charge-window": 1, "refused-write": 2}
    assert plant.flash_writes == {42000: 2, 42010: 2, 42020: 1, 42021: 1}


def test_a_command_is_not_blamed_for_a_jump_of_the_charge_until_it_could_have_been_read():
    plant = make_plant(charge_window_percent=(40, 95))
    plant.inject(Fault.CHARGE_JUMP, 0, amount=-30)
    after(plant, 1)
    force(plant, -500)
    assert not plant.violations
    after(plant, 2)
    force(plant, -600)
    assert plant.violations == {"outside-charge-window": 1}


def test_a_victron_counts_a_negative_target_and_its_stored_one():
    plant = make_plant(battery="victron-ess")
    write(plant, 2716, 0xFFFF, 0xFF00)
    write(plant, 2700, 50)
    assert (plant.violations, plant.flash_writes) == ({"negative-grid-target": 1}, {2700: 1})


def test_a_fronius_refuses_crossed_rates_and_stays_forced_without_a_timer():
    plant = make_plant(battery="fronius-gen24")
    assert write(plant, 40355, 0, 0)
    assert not write(plant, 40355, 0x10000 - 5000)
    assert write(plant, 40348, 3)
    assert after(plant, 3600).forced


@pytest.mark.parametrize("is_rtu", [False, True])
def test_nonsense_on_the_wire_does_not_stop_the_plant(is_rtu):
    plant = make_plant()
    wire = Wire(Bus(plant, ("meter", "battery"), is_rtu))
    for _ in range(2000):
        body = bytes([1, plant.random.choice([3, 4, 6, 16, 43])]) + plant.random.randbytes(plant.random.randrange(9))
        wire.receive(struct.pack(">HHH", 1, 0, len(body)) + body)
    assert bool(wire.speak()) != is_rtu


def test_the_wall_clock_steps_alone():
    clock = SimulatedClock(1000)
    clock.sleep(5)
    clock.step_wall(-600)
    assert (clock.monotonic(), clock.time()) == (5, 405)
