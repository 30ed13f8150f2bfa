"""The attacks that tell which of many homes a week of anonymous readings belongs to."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from models.arrays import Bools, Floats
from sim.audit import buchmann, fingerprint
from sim.audit.findings import Measure
from sim.audit.linker import Trial, View, link
from sim.audit.readings import RESOLUTION_KWH
from sim.audit.weeks import LEAST_HOMES, Days, places

MIDWEEK_DAYS = 3
SEAM_SHARE = 0.003
"""Readings this close, as a share of their size, count as equal."""


def by_buchmann(known: Days, anonymous: Days) -> list[Measure]:
    """The first week against the second, on the pool alone, as in the paper."""
    first, second = (
        buchmann.features(days.hourly().by_week()[-days.pool :, week], days.weekend())
        for week, days in enumerate((known, anonymous))
    )
    in_fold, in_pool = buchmann.cross_validate(first, second)
    scopes = {"fold": (known.pool / buchmann.FOLDS, in_fold), "pool": (known.pool, in_pool)}
    return [
        Measure(
            f"{name.lower()}_top{top}_in_{scope}",
            f"{name} weights, top {top} of {size:.0f}",
            "share",
            float(np.mean(found <= top)),
            top / size,
        )
        for scope, (size, by_weighting) in scopes.items()
        if size >= LEAST_HOMES
        for top in (1, 3)
        for name, found in by_weighting.items()
    ]


def by_learnt_metric(load: Days, readings: Days) -> list[Measure]:
    return [
        Measure(key, title, "share", rate, (3 if key == "linked_top3" else 1) / readings.pool)
        for key, title, rate in _linkers(load, readings)
    ]


def _linkers(load: Days, readings: Days) -> Iterator[tuple[str, str, float]]:
    hourly = readings.hourly()
    weeks, trials = hourly.by_week(), week_to_week(hourly.weeks)
    totals = View(fingerprint.total(weeks), hourly.in_pool)
    yield "linked_by_totals", "weekly totals alone", _share(link([totals], trials))

    outline = View(fingerprint.outline(weeks), hourly.in_pool)
    yield "linked_by_outline", "a simple linker: mean day and quantiles", _share(link([outline], trials))

    views = [totals, outline, *views_of(hourly)]
    chances = link(views, trials)
    yield "linked", "learnt linker, hourly readings", _share(chances)
    yield "linked_top3", "the same, top 3", _share(chances, top=3)
    yield "linked_one_to_one", "each name used once", _share_one_to_one(chances)

    filtered = View(_prints(fingerprint.without_daily_shape(weeks), hourly.weekend())[0], hourly.in_pool)
    yield "linked_filtered", "also with the daily shape filtered out", _share(link([*views, filtered], trials))
    yield "linked_by_seam", "also by how one week runs into the next", _share(link(views, trials, _seams(weeks)))

    pairs = zip(_prints(weeks, hourly.weekend()), _prints(load.hourly().by_week(), load.weekend()), strict=True)
    from_raw = [totals, *(View(prints, hourly.in_pool, raw_prints) for prints, raw_prints in pairs)]
    yield "linked_from_raw", "from a week without the battery", _share(link(from_raw, trials))

    if hourly.weeks >= 3:
        midweek = views_of(hourly, MIDWEEK_DAYS)
        later = link(midweek, trials[:-1], _seams(hourly.by_week(MIDWEEK_DAYS)))
        yield "linked_midweek", f"weeks cut {MIDWEEK_DAYS} days later, and their seam", _share(later)
        if apart := [Trial(first.known, second.anonymous) for first, second in pairwise(trials[:-1])]:
            yield "linked_apart", "the same cut, a week apart", _share(link(midweek, apart))

    finer = [] if readings.kwh.shape == hourly.kwh.shape else views_of(readings)
    if finer:
        yield "linked_half_hourly", "half-hourly readings", _share(link(views + finer, trials))
    if hourly.weeks >= 4:
        half = (hourly.weeks + 1) // 2
        halves = [Trial(slice(half), slice(half, None))]
        title = f"{half} weeks averaged against the next {hourly.weeks - half}"
        yield "linked_averaged", title, _share(link(views, halves))
        seams = [cue[half - 1 : half] for cue in _seams(readings.by_week())]
        everything = link([*views, filtered, *finer], halves, seams)
        yield "linked_by_all", "averaged, with every other aid", _share_one_to_one(everything)


def week_to_week(weeks: int) -> list[Trial]:
    return [Trial(slice(week, week + 1), slice(week + 1, week + 2)) for week in range(weeks - 1)]


def views_of(days: Days, skipped_days: int = 0) -> list[View]:
    return [View(prints, days.in_pool) for prints in _prints(days.by_week(skipped_days), days.weekend(skipped_days))]


def _prints(weeks: Floats, weekend: Bools) -> tuple[Floats, Floats]:
    """Every feature, and the texture alone, which still serves where the routine is masked."""
    texture = fingerprint.texture(weeks)
    return np.concatenate([texture, fingerprint.routine(weeks, weekend)], axis=-1), texture


def _seams(weeks: Floats) -> list[Floats]:
    """How well each week's start goes on from each earlier week's end: in level, in trend and in the day's shape."""
    last_day, first_day = weeks[:, :-1, -1].swapaxes(0, 1), weeks[:, 1:, 0].swapaxes(0, 1)
    end, start = last_day[:, None, :, -1], first_day[:, :, None, 0]
    slopes = end - last_day[:, None, :, -2] + first_day[:, :, None, 1] - start
    slack = SEAM_SHARE * np.abs(start) + RESOLUTION_KWH
    shapes = [
        np.diff(day) / (np.linalg.norm(np.diff(day), axis=2, keepdims=True) + 1e-9) for day in (first_day, last_day)
    ]
    return [
        -np.log(np.abs(start - end) + slack),
        -np.log(np.abs(start - end - slopes / 2) + slack),
        5 * shapes[0] @ shapes[1].swapaxes(1, 2),
    ]


def _share(chances: Floats, top: int = 1) -> float:
    return float(np.mean([places(trial, np.arange(len(trial))) <= top for trial in chances]))


def _share_one_to_one(chances: Floats) -> float:
    """The likeliest way to give every name to one week. Shuffling the names makes a tie no better than luck."""
    names = np.random.default_rng(0).permutation(chances.shape[2])
    matches = [linear_sum_assignment(trial[:, names], maximize=True) for trial in chances]
    return float(np.mean([names[given] == homes for homes, given in matches]))
