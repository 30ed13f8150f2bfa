"""The surprise and routine attacks, on readings whose leak is known."""

from dataclasses import replace

import numpy as np
import pytest

from sim.audit.findings import UnsupportedError
from sim.audit.readings import Readings, metered
from sim.audit.routine import routine
from sim.audit.surprise import surprise

DAYS = 14


def home(seed, shown):
    """Its load is a routine plus noise. The meter shows `shown(routine, noise, rng)` on a level of 1 kWh."""
    rng, hour = np.random.default_rng(seed), np.arange(DAYS * 24)
    usual = 0.3 * sum(np.cos(wave * hour * np.pi / 12 + rng.uniform(0, 7)) / wave for wave in (1, 2, 3))
    noise = rng.normal(0, 0.2, len(hour))
    return Readings(3600, hour * 3600, 1 + usual + noise, metered(1 + shown(usual, noise, rng)), meter_id=str(seed))


def homes(count, shown):
    return [home(seed, shown) for seed in range(count)]


def only_routine(usual, noise, rng):
    return usual


def late_faint_noise(usual, noise, rng):
    return 0.05 * np.roll(noise, 3)


def half_the_noise(usual, noise, rng):
    return noise + rng.normal(0, 0.2, len(noise))


@pytest.mark.parametrize("count", [1, 9], ids=["own days", "other homes"])
@pytest.mark.parametrize(("shown", "rebuilt"), [(only_routine, 0), (half_the_noise, 0.5), (late_faint_noise, 0.95)])
def test_surprise_is_rebuilt_as_far_as_it_shows(count, shown, rebuilt):
    """Noise of equal size leaves an R² of a half. A late copy gives all but what whole Wh and the mean day take."""
    (found,) = surprise(homes(count, shown), None).measures
    assert found.value == pytest.approx(rebuilt, abs=0.15)
    assert set(found.by_home) == {str(seed) for seed in range(count)}


@pytest.mark.parametrize(("count", "pool", "attacked"), [(1, None, 1), (9, None, 9), (20, 8, 8)])
def test_with_no_battery_the_surprise_is_read_exactly(count, pool, attacked):
    (found,) = surprise([each.unprotected() for each in homes(count, only_routine)], pool).measures
    assert list(found.by_home.values()) == [1] * attacked


def test_a_routine_too_faint_for_one_day_shows_in_the_mean_day():
    (faint,) = routine(
        homes(30, lambda usual, _, rng: 0.1 * usual + rng.normal(0, 0.05, len(usual))), None, None
    ).measures
    (hidden,) = routine(homes(30, late_faint_noise), None, None).measures
    signal, noise = 0.03**2 * (1 + 1 / 4 + 1 / 9) / 2, 0.05**2 / DAYS
    assert faint.value > signal / (signal + noise), "what each hour's mean gives alone"
    assert hidden.value < hidden.margin + 0.03, "less than any verdict counts"


def test_one_homes_routine_is_attacked_with_a_crowd_or_not_at_all():
    first, *shadow_homes = homes(31, only_routine)
    result = routine([first], None, lambda: shadow_homes)
    assert "synthetic" in result.basis
    assert result.measures[0].by_home["0"] > 0.9
    with pytest.raises(UnsupportedError, match="30 homes"):
        routine([first], None, None)


def test_gaps_are_neither_trained_on_nor_scored():
    gappy = [
        replace(
            each, **{name: np.where(each.hour == 3, np.nan, getattr(each, name)) for name in ("load_kwh", "meter_kwh")}
        )
        for each in homes(9, half_the_noise)
    ]
    assert surprise(gappy, None).measures[0].value == pytest.approx(0.5, abs=0.1)
