from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from sim.synthetic import Household, demo_home, solar_kwh, synthetic_home, with_car, with_solar
from sim.synthetic.appliances import Pulses, energy_kwh


def test_a_pulse_is_shared_between_the_intervals_that_it_covers():
    assert energy_kwh([Pulses([900], 3600, 2.0)], 4, 1800) == pytest.approx([0.5, 1.0, 0.5, 0.0])


def test_the_step_changes_only_the_sampling():
    fine, coarse = synthetic_home(5, 2, 1), synthetic_home(5, 2, 1800)
    assert fine.load_kwh.reshape(-1, 1800).sum(axis=1) == pytest.approx(coarse.load_kwh, abs=1e-6)


def test_channels_add_up_to_the_load():
    home = synthetic_home(3, 7, 300)
    assert sum(home.channels_kwh.values()) == pytest.approx(home.load_kwh)


def test_nobody_boils_the_kettle_in_an_empty_home():
    """A working family is home for the night at least, and out for a working week. A kettle may finish as they go."""
    home = demo_home(0, 28, 60)
    kettle = home.channels_kwh["kettle"]
    assert 0.4 < home.occupied.mean() < 0.9
    assert kettle[~home.occupied].sum() < 0.02 * kettle.sum()


def test_seeds_range_from_light_flats_to_heated_houses():
    """The range is a design aim: a small flat uses about 4 kWh a day, a family 10 to 20, and electric heating 40."""
    daily_kwh = [synthetic_home(seed, 14, 1800).load_kwh.sum() / 14 for seed in range(80)]
    assert min(daily_kwh) < 5 and max(daily_kwh) > 40
    assert 8 < np.median(daily_kwh) < 22


def test_timers_follow_the_wall_clock_over_a_clock_change():
    household = Household(appliances=("pool_pump",))
    home = synthetic_home(1, 14, 3600, household=household, first_day=date(2024, 3, 25), timezone="Europe/Berlin")
    switched_on = np.flatnonzero(np.diff((home.load_kwh > 0).astype(int)) == 1)
    assert sorted(np.diff(switched_on))[:2] == [23, 24]


def test_solar_is_dark_at_night_and_follows_the_seasons():
    """A kWp at the latitude of Munich yields about 1,100 kWh a year, twice as much in June as in January or more."""
    home = synthetic_home(0, 365, 3600, first_day=date(2023, 1, 1))
    north, south = (solar_kwh(home, 1.0, 7, latitude).reshape(365, 24) for latitude in (48, -34))
    assert north[:, [0, 1, 2, 22, 23]].sum() == 0
    assert 900 < north.sum() < 1400
    assert north[150:210].sum() > 1.5 * north[:60].sum()
    assert south[150:210].sum() < south[:60].sum()


def test_solar_and_car_change_the_load_by_their_channels_and_keep_gaps():
    home = demo_home(0, 14, 900)
    home = replace(home, load_kwh=np.where(np.arange(len(home.load_kwh)) == 50, np.nan, home.load_kwh))
    changed = with_car(with_solar(home, 4.0, 1), 7.0, 2)
    expected = home.load_kwh - changed.channels_kwh["solar"] + changed.channels_kwh["car"]
    np.testing.assert_allclose(changed.load_kwh, expected)
    assert changed.channels_kwh["car"].max() == pytest.approx(7.0 / 4)
