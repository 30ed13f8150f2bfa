"""The attacks that tell which of many homes a week of anonymous readings belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from models.arrays import Bools, Floats
from sim.audit import buchmann, fingerprint
from sim.audit.findings import Measure, Result, margin_over
from sim.audit.plda import FeatureSet, WeekSplit, link
from sim.audit.readings import RESOLUTION_KWH, Readings
from sim.audit.weeks import LEAST_HOMES, Days, common_days, ranks_of

BOUNDARY_SHARE = 0.003
"""Readings this close, as a share of their size, count as equal."""


def identity(homes: Sequence[Readings], pool: int | None) -> Result:
    load, readings = common_days(homes, pool)
    others = len(readings.kwh) - readings.pool
    trained = f"attacker trained on {others} other homes" if others else "attacker cross-validated"
    return Result(f"{_pool_text(readings)}; {trained}; {readings.weeks} weeks", by_learnt_metric(load, readings))


def identity_by_buchmann(homes: Sequence[Readings], pool: int | None, raw_known: bool) -> Result:
    """With `raw_known`, the attacker's known week is from before the battery."""
    load, readings = common_days(homes, pool)
    prefix = "buchmann_raw_" if raw_known else "buchmann_"
    measures = [replace(each, key=prefix + each.key) for each in by_buchmann(load if raw_known else readings, readings)]
    return Result(f"{_pool_text(readings)}; {buchmann.FOLDS} folds; two weeks", measures)


def _pool_text(days: Days) -> str:
    return f"pool of {days.pool}, chance {1 / days.pool:.1%}"


def by_buchmann(known: Days, anonymous: Days) -> list[Measure]:
    """The first week against the second, on the pool alone, as in the paper."""
    first, second = (
        buchmann.features(days.hourly().by_week()[-days.pool :, week], days.weekend())
        for week, days in enumerate((known, anonymous))
    )
    in_fold, in_pool = buchmann.cross_validate(first, second)
    scopes = {"fold": (known.pool / buchmann.FOLDS, in_fold), "pool": (known.pool, in_pool)}
    return [
        _measure(
            f"{name.lower()}_top{top}_in_{scope}", f"{name} weights, top {top} of {size:.0f}", found <= top, top / size
        )
        for scope, (size, by_weighting) in scopes.items()
        if size >= LEAST_HOMES
        for top in (1, 3)
        for name, found in by_weighting.items()
    ]


def by_learnt_metric(load: Days, readings: Days) -> list[Measure]:
    return [
        _measure(key, title, rates, (3 if key == "linked_top3" else 1) / readings.pool, readings.names)
        for key, title, rates in _linkers(load, readings)
    ]


def _measure(key: str, title: str, rates: Floats | Bools, chance: float, names: Sequence[str] = ()) -> Measure:
    margin, by_home = (
        margin_over(rates.astype(np.float64), lambda some: float(some.mean())),
        dict(zip(names, rates.tolist(), strict=False)),
    )
    return Measure(key, title, "share", float(rates.mean()), chance, margin, by_home)


def by_cut(hourly: Days) -> tuple[list[Floats], list[Floats]]:
    """For each day on which weeks can be cut, each home's rate: between adjacent weeks, and weeks that lie apart."""
    adjacent, apart = [], []
    for skipped_days in range(7):
        weeks = hourly.by_week(skipped_days)
        if trials := week_to_week(weeks.shape[1]):
            feature_sets = feature_sets_of(hourly, skipped_days)
            adjacent.append(_rates(link(feature_sets, trials, _boundary_scores(weeks))))
        if trials := [WeekSplit(first.known, second.anonymous) for first, second in pairwise(trials)]:
            apart.append(_rates(link(feature_sets, trials)))
    return adjacent, apart


def _linkers(load: Days, readings: Days) -> Iterator[tuple[str, str, Floats]]:
    hourly = readings.hourly()
    adjacent, apart = by_cut(hourly)
    yield "linked", "one week to the next, on the worst cut day", max(adjacent, key=np.mean)
    if apart:
        yield "linked_apart", "weeks that lie a week apart, on the worst cut day", max(apart, key=np.mean)

    weeks, trials = hourly.by_week(), week_to_week(hourly.weeks)
    totals = FeatureSet(fingerprint.total(weeks), hourly.in_pool)
    yield "linked_by_totals", "weekly totals alone", _rates(link([totals], trials))

    basic_profile = FeatureSet(fingerprint.basic_profile(weeks), hourly.in_pool)
    yield "linked_by_outline", "a simple linker: mean day and quantiles", _rates(link([basic_profile], trials))

    feature_sets = [totals, basic_profile, *feature_sets_of(hourly)]
    log_probabilities = link(feature_sets, trials)
    yield "linked_first_cut", "weeks cut on the first day, without their seam", _rates(log_probabilities)
    yield "linked_top3", "the same, top 3", _rates(log_probabilities, top=3)
    yield "linked_one_to_one", "each name used once", _rates_one_to_one(log_probabilities)

    filtered = FeatureSet(_feature_groups(fingerprint.without_daily_shape(weeks), hourly.weekend())[0], hourly.in_pool)
    yield "linked_filtered", "also with the daily shape filtered out", _rates(link([*feature_sets, filtered], trials))

    pairs = zip(
        _feature_groups(weeks, hourly.weekend()), _feature_groups(load.hourly().by_week(), load.weekend()), strict=True
    )
    from_raw = [totals, *(FeatureSet(features, hourly.in_pool, raw_features) for features, raw_features in pairs)]
    yield "linked_from_raw", "from a week without the battery", _rates(link(from_raw, trials))

    finer = [] if readings.kwh.shape == hourly.kwh.shape else feature_sets_of(readings)
    if finer:
        yield "linked_half_hourly", "half-hourly readings", _rates(link(feature_sets + finer, trials))
    if hourly.weeks >= 4:
        half = (hourly.weeks + 1) // 2
        halves = [WeekSplit(slice(half), slice(half, None))]
        title = f"{half} weeks averaged against the next {hourly.weeks - half}"
        yield "linked_averaged", title, _rates(link(feature_sets, halves))
        boundary_scores = [score[half - 1 : half] for score in _boundary_scores(readings.by_week())]
        everything = link([*feature_sets, filtered, *finer], halves, boundary_scores)
        yield "linked_by_all", "averaged, with every other aid", _rates_one_to_one(everything)


def week_to_week(weeks: int) -> list[WeekSplit]:
    return [WeekSplit(slice(week, week + 1), slice(week + 1, week + 2)) for week in range(weeks - 1)]


def feature_sets_of(days: Days, skipped_days: int = 0) -> list[FeatureSet]:
    return [
        FeatureSet(features, days.in_pool)
        for features in _feature_groups(days.by_week(skipped_days), days.weekend(skipped_days))
    ]


def _feature_groups(weeks: Floats, weekend: Bools) -> tuple[Floats, Floats]:
    """Every feature, and the dynamics alone, which still serves where the routine is masked."""
    dynamics = fingerprint.dynamics(weeks)
    return np.concatenate([dynamics, fingerprint.routine(weeks, weekend)], axis=-1), dynamics


def _boundary_scores(weeks: Floats) -> list[Floats]:
    """How well each week's start goes on from each earlier week's end: in level, in trend and in the day's shape."""
    last_day, first_day = weeks[:, :-1, -1].swapaxes(0, 1), weeks[:, 1:, 0].swapaxes(0, 1)
    end, start = last_day[:, None, :, -1], first_day[:, :, None, 0]
    slopes = end - last_day[:, None, :, -2] + first_day[:, :, None, 1] - start
    slack = BOUNDARY_SHARE * np.abs(start) + RESOLUTION_KWH
    shapes = [
        np.diff(day) / (np.linalg.norm(np.diff(day), axis=2, keepdims=True) + 1e-9) for day in (first_day, last_day)
    ]
    return [
        -np.log(np.abs(start - end) + slack),
        -np.log(np.abs(start - end - slopes / 2) + slack),
        5 * shapes[0] @ shapes[1].swapaxes(1, 2),
    ]


def _rates(log_probabilities: Floats, top: int = 1) -> Floats:
    """The share of trials in which each home is named."""
    rates: Floats = np.mean([ranks_of(trial, np.arange(len(trial))) <= top for trial in log_probabilities], axis=0)
    return rates


def _rates_one_to_one(log_probabilities: Floats) -> Floats:
    """The likeliest way to give every name to one week. Shuffling the names makes a tie no better than luck."""
    names = np.random.default_rng(0).permutation(log_probabilities.shape[2])
    matches = [linear_sum_assignment(trial[:, names], maximize=True) for trial in log_probabilities]
    rates: Floats = np.mean([names[given] == homes for homes, given in matches], axis=0)
    return rates
