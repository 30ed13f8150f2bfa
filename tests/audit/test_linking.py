"""Buchmann's framework and the learnt linker."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binom

from sim.audit import buchmann
from sim.audit.findings import UnsupportedError
from sim.audit.linking import by_buchmann, by_learnt_metric, feature_sets_of, week_to_week
from sim.audit.plda import FeatureSet, link
from sim.audit.readings import Readings
from sim.audit.weeks import Days, common_days, ranks_of
from sim.recordings import read_recordings

MONDAY_S = 4 * 86_400
WEEKEND = np.arange(7) >= 5


def hourly_home(kwh, first_day=0):
    return Readings(3600, MONDAY_S + 86_400 * first_day + 3600 * np.arange(len(kwh)), kwh, kwh)


def is_luck(measure, homes):
    """Whether guessing at random names as many homes at least once in a hundred tries."""
    return measure.value <= binom.ppf(0.99, homes, measure.floor) / homes


def test_the_twelve_features_of_a_plain_week():
    day = np.full(24, 0.1)
    day[7:23] = 0.5
    week = np.tile(day, (1, 7, 1))
    week[0, 6, 12] = 2.0
    expected = [7 * 8.8 + 1.5, 0.1, 0.5, 5 * 0.8, 2 * 8.8 + 1.5, 7, 23, 2.0, week.std(), 111, 5 * 3.0, 5 * 1.3]
    assert buchmann.features(week, WEEKEND)[0] == pytest.approx(expected)


def test_scores_count_deviations_past_the_threshold_and_ignore_the_largest_tenth():
    known, anonymous = np.ones((2, 10, 12))
    anonymous[:, 0] += [0, 0, 0, 1, 1, 1, 2, 2, 2, 50]
    anonymous[9, 7] = 3
    distances = buchmann.distances(known, anonymous)
    scores = buchmann.feature_scores(distances, np.arange(10))
    deviation = np.std([0, 1, 2])
    assert distances[9, 0, 7] == 1  # relative: 2 * (3 - 1) / (3 + 1)
    assert scores[[3, 6], 0, 0] == pytest.approx([0, (2 - 1 - deviation) / deviation])


def test_the_lp_widens_margins_and_the_ilp_counts_homes():
    margins = np.zeros((4, 1, 12))
    margins[:, 0, :2] = [[100, -1], [-1, 0.05], [-1, 0.05], [-1, 0.05]]
    lp, ilp = buchmann.lp_weights(margins), buchmann.ilp_weights(margins)
    assert lp == pytest.approx([12] + [0] * 11)
    assert ilp.sum() == pytest.approx(12)
    assert np.all(margins[1:] @ ilp > 0)


def test_the_lp_does_not_settle_for_a_feature_on_which_all_homes_tie():
    margins = np.zeros((3, 1, 12))
    margins[:, 0, 0] = [1, 1, -10]
    assert np.all(margins[:2] @ buchmann.lp_weights(margins) > 0)


def test_a_tie_is_a_failure():
    assert ranks_of(np.array([[1.0, 1.0, 0.0], [0.0, 2.0, 1.0]]), np.array([0, 1])).tolist() == [2, 1]
    alike = Days(np.full((10, 14, 24), 0.5), 0, 10)
    assert {measure.value for measure in by_buchmann(alike, alike)} == {0}
    assert all(is_luck(measure, homes=10) for measure in by_learnt_metric(alike, alike))


def test_the_metric_learns_which_features_to_trust():
    """Five features of thirty hold the home. The reference is the nearest neighbour, told which they are."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 3, 30))
    features[..., :5] = rng.normal(size=(80, 1, 5)) + 0.1 * features[..., :5]
    log_probabilities = link([FeatureSet(features, np.arange(80) >= 40)], week_to_week(2))
    told = cdist(features[40:, 1, :5], features[40:, 0, :5]).argmin(axis=1)
    misses = [np.sum(named != np.arange(40)) for named in (log_probabilities[0].argmax(axis=1), told)]
    assert misses[0] <= misses[1] + 4, "a tenth of the homes at most are lost by having to learn that"


def test_homes_that_differ_by_chance_alone_are_linked_by_chance_alone():
    noise = Days(np.random.default_rng(0).gamma(2, 0.2, (40, 21, 24)), 0, 40)
    assert all(is_luck(measure, homes=40) for measure in by_learnt_metric(noise, noise))


def test_the_linker_names_most_unprotected_real_homes(shared_data):
    """Buchmann et al. name 68% of 180 homes. This keeps our attacker well ahead of theirs."""
    homes = read_recordings([shared_data / "homes" / "swiss.csv.gz"]).homes
    days = Days(np.array([home.load_kwh[14 * 48 :] for home in homes]).reshape(280, 35, 48), 0, 180)
    log_probabilities = link(feature_sets_of(days.hourly()), week_to_week(2))
    assert np.mean(log_probabilities[0].argmax(axis=1) == np.arange(180)) > 0.8


def test_homes_are_cut_to_the_weeks_they_share_and_small_gaps_are_filled():
    day = np.arange(24.0)
    homes = [hourly_home(np.tile(day, 28)) for _ in range(8)] + [hourly_home(np.tile(day, 28), first_day=400)]
    homes[0].load_kwh[30:33] = np.nan
    homes[1] = replace(homes[1], local_s=homes[1].local_s - 86_400 * 7)
    load, _ = common_days(homes, pool=None)
    assert (load.kwh.shape, load.pool, load.first_weekday) == ((8, 21, 24), 8, 0)
    assert load.kwh == pytest.approx(np.tile(day, (8, 21, 1)))


@pytest.mark.parametrize(
    ("homes", "days", "pool", "cause"),
    [(7, 14, None, "two weeks"), (12, 10, None, "two weeks"), (12, 14, 9, "leave 8 for training")],
)
def test_too_few_homes_or_weeks_are_refused(homes, days, pool, cause):
    with pytest.raises(UnsupportedError, match=cause):
        common_days([hourly_home(np.ones(24 * days))] * homes, pool)


def test_the_headline_is_the_worst_cut_day():
    """These homes are drawn afresh each week, so only weeks that are cut on another day have anything in common."""
    rng = np.random.default_rng(0)
    kwh = np.exp(rng.normal(size=(40, 4, 1, 24)) + 0.05 * rng.normal(size=(40, 4, 7, 24))).reshape(40, 28, 24)
    linked = {measure.key: measure.value for measure in by_learnt_metric(*[Days(kwh, 0, 40)] * 2)}
    assert linked["linked"] > 0.8, "a week cut in the middle shares days with the next, all but free of noise"
    assert max(linked["linked_first_cut"], linked["linked_apart"]) <= binom.ppf(0.99, 40, 1 / 40) / 40
