"""Big loads, restarts and the power that there really is, through `Controller` with an ideal battery."""

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.big_loads import BigLoads
from controller.core.controller import Controller
from controller.core.policy import Homes, Policy
from controller.core.settings import Settings
from controller.core.snapshot import Snapshot


class Hold(Policy):
    def __init__(self):
        self.asked = []

    def decide(self, now):
        self.asked.append(now)
        return np.clip(now.last_grid_kwh, now.lowest_kwh, now.highest_kwh)


def controller_for(policy=None):
    return Controller(Homes(Batteries.of([BatterySpec(10, 5, 5)]), Settings(), [0]), policy or Hold())


def ticks(controller, load_kw, first_minute=0, *, second_meter_kw=None, **readings):
    """A tick a minute. The battery stays half full."""
    done, battery_kw = [], np.zeros(1)
    for row, now_kw in enumerate(load_kw):
        time_s, offset_s, now_kw, stored_kwh = np.array([[60.0 * (first_minute + row)], [0], [now_kw], [5]])
        if second_meter_kw is not None:
            readings["big_load_kw"] = second_meter_kw[row : row + 1]
        done.append(controller.tick(Snapshot(time_s, offset_s, 60.0, now_kw, battery_kw, stored_kwh, **readings)))
        battery_kw = done[-1].command.battery_kw
    return done


def passing_kw(done):
    return np.array([0.0 if tick.passing_kw is None else tick.passing_kw[0] for tick in done])


def quiet(minutes, *loads):
    load_kw = np.full(minutes, 0.3)
    for kw, start, end in loads:
        load_kw[start:end] += kw
    return load_kw


@pytest.mark.parametrize("solar_kw", [6, 12, 25])
@pytest.mark.parametrize("fading_minutes", [1, 120])
def test_a_sunset_or_a_cloud_is_never_a_big_load(solar_kw, fading_minutes):
    sun_kw = solar_kw * np.clip((600 - np.arange(900)) / fading_minutes, 0, 1)
    assert not passing_kw(ticks(controller_for(), quiet(900, (3, 605, 700)) - sun_kw)).any()


@pytest.mark.parametrize("kw", [7.4, 11, 22])
def test_a_charger_is_known_after_twelve_minutes_and_then_after_two(kw):
    passed_kw = passing_kw(ticks(controller_for(), quiet(600, (kw, 60, 180), (kw, 400, 500))))
    assert np.flatnonzero(passed_kw > 1).tolist() == [*range(71, 180), *range(401, 500)]
    assert passed_kw[passed_kw > 1] == pytest.approx(kw, abs=0.1)


def test_a_second_charger_and_a_gap_in_the_data_do_not_confuse_it():
    load_kw = quiet(600, (7.4, 0, 240), (11, 400, 500))
    load_kw[450] = np.nan
    passed_kw = passing_kw(ticks(controller_for(), load_kw))
    assert np.delete(passed_kw, 450)[411:499] == pytest.approx(11, abs=0.1)


def test_showers_as_strong_as_the_car_are_soon_hidden_again():
    showers = [(7.4, start, start + 8) for start in (300, 400, 500)]
    assert not passing_kw(ticks(controller_for(), quiet(600, (7.4, 60, 180), *showers)))[350:].any()


def test_a_car_that_charges_at_the_start_does_not_set_the_target():
    done = ticks(controller_for(), quiet(60, (11, 0, 60)), first_minute=15)
    assert max(abs(tick.command.battery_kw[0]) for tick in done) < 0.5


def test_restore_brings_back_the_charger_and_the_last_reading():
    first = ticks(controller_for(), quiet(241, (7.4, 45, 240)))
    restarted = controller_for()
    restarted.restore(tick.ended for tick in first if tick.ended)
    done = ticks(restarted, quiet(60, (2, 0, 10), (7.4, 30, 60)), first_minute=240)
    assert done[0].command.battery_kw == pytest.approx(-2, abs=0.1)
    assert np.flatnonzero(passing_kw(done))[0] == 31


@pytest.mark.parametrize(("stop", "start"), [(20, 21), (28, 31)])
def test_restore_carries_on_with_the_open_interval(stop, start):
    stopped, restarted = controller_for(), controller_for()
    ticks(stopped, quiet(stop + 1))
    restarted.restore([], stopped.open_interval)
    ended = next(tick.ended for tick in ticks(restarted, quiet(15), first_minute=start) if tick.ended)
    assert (ended.start_s, ended.load_kwh) == (0, pytest.approx(0.15))


@pytest.mark.parametrize("reading_kw", [1, 3, 11, -3])
def test_a_second_meter_that_reads_more_than_the_home_is_not_believed(reading_kw):
    controller = controller_for()
    done = ticks(controller, quiet(120, (4, 60, 70)), second_meter_kw=np.full(120, float(reading_kw)))
    assert controller.doubts_second_meter
    assert not passing_kw(done).any()
    assert done[60].command.battery_kw == pytest.approx(-4)


def test_a_car_may_draw_more_than_a_solar_home_imports_but_only_by_day():
    controller, car_kw = controller_for(), np.repeat([0.0, 4.0], [10, 50])
    done = ticks(controller, quiet(60) - 5 + car_kw, 12 * 60, second_meter_kw=car_kw)
    assert passing_kw(done) == pytest.approx(car_kw)
    ticks(controller, quiet(60), 23 * 60, second_meter_kw=car_kw)
    assert controller.doubts_second_meter


@pytest.mark.parametrize("reports_solar", [False, True])
@pytest.mark.parametrize("sun_kw", [2, 8])
@pytest.mark.parametrize("excess_kw", [1, 3, 11])
@pytest.mark.parametrize("from_minute", [0, 20])
def test_the_sun_does_not_excuse_a_second_meter_whose_rise_the_main_meter_never_showed(
    reports_solar, sun_kw, excess_kw, from_minute
):
    controller, readings = controller_for(), {"solar_kw": np.array([sun_kw])} if reports_solar else {}
    reading_kw = excess_kw * (np.arange(60) >= from_minute).astype(float)
    controller.restore(tick.ended for tick in ticks(controller_for(), quiet(61) - sun_kw, 11 * 60) if tick.ended)
    done = ticks(controller, quiet(60) - sun_kw, 12 * 60, second_meter_kw=reading_kw, **readings)
    assert controller.doubts_second_meter
    assert not passing_kw(done).any()


@pytest.mark.parametrize("car", ["steady", "follows the surplus", "follows it a minute late"])
@pytest.mark.parametrize("cloud_minutes", [0, 2, 25])
def test_a_true_second_meter_is_believed_through_a_morning_of_sun_and_cloud(car, cloud_minutes):
    minutes = np.arange(300)
    sun_kw = (4 + minutes / 100) * np.where(minutes % 50 >= 50 - cloud_minutes, 0.2, 1)
    if car == "follows the surplus":  # No charger keeps up with the edge of a cloud.
        sun_kw = np.convolve(sun_kw, np.ones(25) / 25)[:300]
        sun_kw[:25] = sun_kw[25]
    car_kw = {"steady": 7.4, "follows the surplus": sun_kw - 0.3}.get(car, np.roll(sun_kw, 1) - 0.3) * (minutes >= 20)
    controller, load_kw = controller_for(), quiet(300, (2, 60, 64), (3, 130, 190)) - sun_kw + car_kw
    done = ticks(controller, load_kw, 9 * 60, second_meter_kw=car_kw)
    assert passing_kw(done) == pytest.approx(car_kw)


@pytest.mark.parametrize("car_kw", [0, 7.4, 11])
@pytest.mark.parametrize("swing_kw", [0.2, 0.5])
def test_a_nightly_car_is_kept_on_half_hourly_rows_whatever_the_home_does(car_kw, swing_kw):
    """Each home's own use swings in another phase."""
    rows, phases = np.arange(10 * 48), np.linspace(0, 2 * np.pi, 48)
    cars_kw, zeros = car_kw * ((rows % 48 >= 2) & (rows % 48 < 8)), np.zeros(len(phases))
    big_loads = BigLoads(Homes(Batteries.of([BatterySpec()] * len(phases)), Settings(), range(len(phases))))
    for row in rows:
        home_kw = 0.6 + swing_kw * np.sin(0.36 * row + phases)
        rest, _ = big_loads.rest_of_home(
            Snapshot(zeros + 1800 * row, zeros, 1800, home_kw + cars_kw[row], zeros, zeros)
        )
        assert row < 2 * 48 or rest.load_kw == pytest.approx(home_kw, abs=1.2)


@pytest.mark.parametrize("name", ["delivers_kw", "discharge_limit_kw"])
def test_the_plan_counts_on_the_power_that_there_is(name):
    policy, limit_kw = Hold(), np.array([0.1])
    ticks(controller_for(policy), [2.0], **{name: (limit_kw + 9, limit_kw) if name == "delivers_kw" else limit_kw})
    assert policy.asked[0].lowest_kwh == pytest.approx(1.9 / 2)
