"""The attacks on one home, on readings whose leak is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr, ttest_1samp
from sklearn.metrics import f1_score, matthews_corrcoef, mutual_info_score

from sim.audit.export import export_register, exported_kwh
from sim.audit.findings import AttackResult, Measure, UnsupportedError, with_margin
from sim.audit.leakage import leakage, mutual_information, rank_agreement
from sim.audit.occupancy import mcc, occupancy
from sim.audit.readings import Readings, metered
from sim.audit.reconstruction import appliances, f1, reconstruction
from sim.audit.regressors import predictions, r_squared
from sim.replay.trace import Rows
from sim.synthetic import demo_home, solar_kwh

HOME = demo_home(0, 21, 1800)
LOAD_KWH = metered(HOME.load_kwh)
RAW = Readings(1800, HOME.times_s, LOAD_KWH, LOAD_KWH, None, {"shower": HOME.channels_kwh["shower"]}, HOME.occupied)
FLAT = replace(RAW, meter_kwh=np.full_like(LOAD_KWH, 0.2))


def values(measures):
    return {measure.key: measure.value for measure in measures}


def test_statistics_agree_with_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(16.0), 50))
    shown = np.clip(truth + rng.integers(-2, 3, len(truth)), 0, 15)
    assert mutual_information(truth, shown) == pytest.approx(mutual_info_score(truth, shown) / np.log(2))
    assert rank_agreement(truth, shown) == pytest.approx(spearmanr(truth, shown).statistic ** 2)
    on, guess = truth > 10, shown > 9
    counts = np.array([on & guess, ~on & guess, on & ~guess, ~on & ~guess]).sum(axis=1)
    assert f1(*counts) == pytest.approx(f1_score(on, guess))
    assert mcc(*counts) == pytest.approx(matthews_corrcoef(on, guess))


def test_raw_readings_leak_everything_and_flat_ones_nothing():
    """Sixteen equal bins hold 4 bits. Ties among whole Wh make them a little unequal."""
    assert values(leakage(RAW)) == pytest.approx(
        {"mi_values": 4, "mi_changes": 4, "faint_copy": 1, "edge_recall": 1, "edge_precision": 1}, abs=0.07
    )
    assert set(np.round(list(values(leakage(FLAT)).values()), 9)) == {0}


def test_unrelated_readings_score_the_floor():
    noise = replace(RAW, meter_kwh=np.random.default_rng(0).permutation(LOAD_KWH))
    information = leakage(noise)[0]
    assert information.value == pytest.approx(information.floor, abs=0.06)
    bias = (16 - 1) ** 2 / (2 * len(LOAD_KWH) * np.log(2))  # Miller and Madow's, for 16 bins of independent data.
    assert information.floor == pytest.approx(bias, rel=0.2)


def test_a_faint_copy_is_read_until_it_falls_below_the_meters_resolution():
    faint, too_faint = (replace(RAW, meter_kwh=metered(0.2 + share * LOAD_KWH)) for share in (0.03, 0.0001))
    assert values(leakage(faint))["edge_recall"] == 0
    rounding = (0.001 / 0.03) ** 2 / 12 / LOAD_KWH.var()  # The share of the variance that whole Wh lose.
    assert values(reconstruction(faint))["load"] == pytest.approx(1 - rounding, abs=0.05)
    (lost,) = reconstruction(too_faint)
    assert lost.value == pytest.approx(lost.floor, abs=lost.margin)


def test_the_weather_takes_the_sun_out():
    """A constant on the meter hides nothing, so with the weather the load is as plain as in a home with no solar."""
    sun_kwh = solar_kwh(HOME, 8, seed=1)
    net_kwh = metered(LOAD_KWH - sun_kwh)
    (no_solar,) = reconstruction(replace(RAW, meter_kwh=LOAD_KWH + 0.1))
    blind, told = reconstruction(replace(RAW, load_kwh=net_kwh, meter_kwh=net_kwh + 0.1, solar_kwh=sun_kwh))
    assert told.value >= no_solar.value - no_solar.margin
    assert blind.value + blind.margin < told.value - told.margin


def test_with_no_battery_the_load_is_read_exactly_unless_the_sun_is_unknown():
    sun_kwh = solar_kwh(HOME, 8, seed=1)
    net_kwh = metered(LOAD_KWH - sun_kwh)
    found = values(reconstruction(replace(RAW, load_kwh=net_kwh, meter_kwh=net_kwh, solar_kwh=sun_kwh)))
    assert found["load"] < found["load_with_weather"] == values(reconstruction(RAW))["load"] == 1


@pytest.mark.parametrize("rows", [1000, 20_000], ids=["one home", "many"])
def test_the_learners_find_a_rule(rows):
    """The rule is exact, so 1 is possible, and symmetric, so a linear model scores 0."""
    features = np.random.default_rng(0).normal(size=(rows + 1000, 4))
    truth = (np.abs(features[:, 0]) > 1) * 1.0
    assert (
        max(r_squared(truth[rows:], guess) for guess in predictions(features[:rows], truth[:rows], features[rows:]))
        > 0.9
    )


def test_a_spike_that_was_never_seen_throws_no_guess_out_of_range():
    features = np.random.default_rng(0).normal(size=(500, 2))
    predicted = predictions(features, features[:, 0], np.array([[1e6, 0.0]]))
    assert predicted.max() <= features[:, 0].max()


def test_a_shower_and_an_empty_home_show_in_raw_readings_only():
    home = replace(RAW, appliances_kwh={"shower": RAW.appliances_kwh["shower"], "always on": LOAD_KWH + 1})
    (shower,), (hidden,) = appliances(home), appliances(FLAT)
    assert all(each.value - each.margin > each.floor for each in (shower, *occupancy(RAW)))
    assert hidden.value - hidden.margin <= hidden.floor
    assert values(occupancy(FLAT))["occupancy_geoma"] == values(occupancy(FLAT))["occupancy_niom"] == 0


@pytest.mark.parametrize("kettle_kw", [[3.3, 3.3, 0.3, 0.3], [3.3, 3.3, 1.3, 0.3]], ids=["on the minute", "within it"])
def test_a_switch_off_exports_for_as_long_as_the_lag(kettle_kw):
    load_kwh = np.array([0.3, *kettle_kw]) / 60
    rows = Rows(60, load_kwh, 0.6 / 60 - load_kwh)
    assert exported_kwh(rows, lag_s=3).sum() == pytest.approx((3 - 0.6) * 3 / 3600)
    assert exported_kwh(rows, lag_s=0).sum() == 0


def test_the_export_register_marks_big_loads_under_flat_imports():
    load_kwh = np.full((10, 30), 0.3 / 60)
    load_kwh[::2, 10:13] = 3.3 / 60
    rows = Rows(60, load_kwh.ravel(), 0.6 / 60 - load_kwh.ravel())
    home = Readings(1800, np.arange(10) * 1800, load_kwh.sum(axis=1), np.full(10, 0.3), rows=rows)
    (marked,), (without_battery,) = export_register(home, 3), export_register(home.unprotected(), 3)
    assert (marked.value, marked.floor, without_battery.value) == (1, 0, 0)


@pytest.mark.parametrize("attack", [leakage, reconstruction, occupancy])
def test_too_little_data_is_refused(attack):
    short = replace(RAW, meter_kwh=np.where(np.arange(len(LOAD_KWH)) < 60, LOAD_KWH, np.nan))
    with pytest.raises(UnsupportedError, match="days of readings"):
        attack(short)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (0.9, 0.22, "hidden"),
        (0.9, 0.18, "hidden"),
        (0.9, 0.6, "partly visible"),
        (0.9, 0.85, "visible"),
        (0.2, 0.6, "made visible"),
        (0.9, 0.0, "attack failed"),
    ],
)
def test_the_verdict_goes_by_the_lead_over_the_floor(before, after, verdict):
    measures = [Measure("key", "title", "F1", value, floor=0.2) for value in (before, after)]
    assert AttackResult.of("topic", "basis", *measures).verdict == verdict


@pytest.mark.parametrize(
    ("after", "margin", "verdict"),
    [(0.05, 0.02, "hidden"), (0.05, 0.2, "mostly hidden"), (0.05, 0.5, "unclear"), (0.3, 0.1, "partly visible")],
)
def test_a_verdict_reassures_only_beyond_the_noise(after, margin, verdict):
    measures = [Measure("key", "title", "R²", value, 0.0, margin) for value in (1.0, after)]
    assert AttackResult.of("topic", "basis", *measures).verdict == verdict


def test_the_jackknife_gives_the_textbook_margin_of_a_mean():
    days = np.random.default_rng(0).normal(size=10)
    value, margin = with_margin(np.arange(480), 48, lambda rows: days.repeat(48)[rows].mean())
    assert (value - margin, value + margin) == pytest.approx(tuple(ttest_1samp(days, 0).confidence_interval()))
