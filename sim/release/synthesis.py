"""A synthetic copy of a labelled table: shift each class, estimate its density, and resample it (Pozi et al.).

The estimate has Gaussian kernels, so sampling it means picking a real value at random and adding the kernel's noise.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from controller.errors import InputError
from models.arrays import Bools, Floats, Ints

Estimate = Callable[[Floats, Bools, int, np.random.Generator], Floats]

SMALLEST_CLASS = 5
"""So many records are no single person's: the smallest class that gets an estimate of its own."""
MOST_LEVELS = 20
"""A column with no more values than this gets none in between."""
SERIAL_SHARE = 0.9
FEWEST_IDENTIFYING_COLUMNS = 5
SMALLEST_BATCH = 200
BATCHES_PER_ESTIMATE = 20
TRIAL_ROWS = 1000
LEAST_SHARE_KEPT = 0.3
TOO_FEW_ROWS_POSSIBLE = "the columns allow so few different rows that a synthetic table would repeat single records."


@dataclass(frozen=True)
class Records:
    """A labelled table in numbers. `features` has a row per record, with text as codes and NaN for missing values."""

    features: Floats
    classes: Ints
    """Numbered from 0."""
    is_text: Bools
    decimals: Ints
    """Each column's precision."""

    def take(self, rows: Ints) -> "Records":
        return replace(self, features=self.features[rows], classes=self.classes[rows])


def class_shift(classes: Ints) -> Floats:
    """The paper's z: log10(2.00001) for the first class, log10(2.00002) for the second, and so on."""
    return np.log10(2 + (classes + 1) * 1e-5)


def shift(records: Records) -> Records:
    """The paper's Algorithm 1. Numbers shrink to 0.3 of their size, so they get one more decimal."""
    factors = np.where(records.is_text, 1, class_shift(records.classes)[:, np.newaxis])
    decimals = records.decimals + ~records.is_text
    return replace(records, features=_round(records.features * factors, decimals), decimals=decimals)


def synthesise(real: Records, estimate: Estimate, rng: np.random.Generator) -> Records:
    """As many records of each class as `real` has, in random order, none of them a copy of anyone's record."""
    sampler = _sampler_for(real, estimate, rng)
    classes = rng.permutation(real.classes)
    features = np.empty(real.features.shape)
    for label in np.unique(classes):
        members = real.features[real.classes == label]
        own = [(estimate, members)] if len(members) >= SMALLEST_CLASS else []
        sources = [*own, (estimate, real.features), (draw_independent, real.features)]
        features[classes == label] = sampler.draw(sources, len(members), rng)
    return replace(real, features=features, classes=classes, decimals=sampler.decimals)


def row_keys(features: Floats) -> list[bytes]:
    """Equal for equal rows, missing values and negative zeros included."""
    return [row.tobytes() for row in np.where(np.isnan(features), math.inf, features + 0.0)]


@dataclass(frozen=True)
class _Sampler:
    """Draws records within the real table's ranges, and throws away the copies.

    The label is not compared: to forbid a row in one class alone would write the label into the others.
    """

    real: Records
    discrete: Bools
    refined: Bools
    """The columns that get one more decimal than the real table has."""
    compared: Bools
    forbidden: set[bytes]

    @property
    def decimals(self) -> Ints:
        return self.real.decimals + self.refined

    def draw(self, sources: list[tuple[Estimate, Floats]], count: int, rng: np.random.Generator) -> Floats:
        """`count` records from the first estimate; the later ones step in if it yields little but copies."""
        kept: list[Floats] = []
        for estimate, records in sources:
            for _ in range(BATCHES_PER_ESTIMATE):
                kept.append(self.batch(estimate, records, max(count, SMALLEST_BATCH), rng))
                if sum(map(len, kept)) >= count:
                    return np.concatenate(kept)[:count]
        raise InputError(TOO_FEW_ROWS_POSSIBLE)

    def batch(self, estimate: Estimate, records: Floats, count: int, rng: np.random.Generator) -> Floats:
        drawn = estimate(records, self.discrete, count, rng)
        drawn += self.refined * rng.uniform(-0.5, 0.5, drawn.shape) / 10.0**self.real.decimals
        drawn = drawn.clip(np.fmin.reduce(self.real.features), np.fmax.reduce(self.real.features))
        drawn = _round(drawn, self.decimals)
        return drawn[[key not in self.forbidden for key in row_keys(drawn[:, self.compared])]]


def _sampler_for(real: Records, estimate: Estimate, rng: np.random.Generator) -> _Sampler:
    """The sampler with the strictest rule against copies that still leaves enough rows to draw.

    Where the real rows fill most of what the columns allow, avoiding them all would yield only freaks. Then numbers get
    one more decimal. A table of categories has no such room, so it may repeat rows that several records share.
    """
    features, levels = _round(real.features, real.decimals), _levels(real.features)
    discrete = real.is_text | (levels <= min(MOST_LEVELS, len(features) / SMALLEST_CLASS))
    # A row that differs only in what may be a serial number is still a copy.
    compared = (real.decimals > 0) | (levels < SERIAL_SHARE * len(features))
    compared |= compared.sum() < FEWEST_IDENTIFYING_COLUMNS
    holders = Counter(row_keys(features[:, compared]))
    numbers, nothing = ~real.is_text & (levels > 2), np.zeros_like(discrete)
    for refined, fewest_holders in ((nothing, math.inf), (numbers, math.inf), (nothing, SMALLEST_CLASS), (nothing, 2)):
        forbidden = {key for key, count in holders.items() if count < fewest_holders}
        sampler = _Sampler(real, discrete, refined, compared, forbidden)
        if len(sampler.batch(estimate, features, TRIAL_ROWS, rng)) >= LEAST_SHARE_KEPT * TRIAL_ROWS:
            return sampler
    raise InputError(TOO_FEW_ROWS_POSSIBLE)


def _levels(features: Floats) -> Ints:
    return np.array([len(np.unique(column)) for column in features.T])


def _round(features: Floats, decimals: Ints) -> Floats:
    scale = 10.0**decimals
    return np.asarray(np.rint(features * scale) / scale + 0.0)


def column_bandwidths(records: Floats) -> Floats:
    """Silverman's normal reference rule, for each column on its own."""
    spread = np.ma.masked_invalid(records).std(axis=0).filled(0)
    return np.asarray(1.06 * spread * len(records) ** -0.2)


def draw_independent(records: Floats, discrete: Bools, count: int, rng: np.random.Generator) -> Floats:
    """Pozi's estimate: every column on its own, which loses the correlations. Discrete columns are only resampled."""
    picks = rng.integers(len(records), size=(count, records.shape[1]))
    noise = rng.standard_normal(picks.shape) * np.where(discrete, 0, column_bandwidths(records))
    return np.asarray(np.take_along_axis(records, picks, axis=0) + noise)


def draw_joint(records: Floats, discrete: Bools, count: int, rng: np.random.Generator) -> Floats:
    """One estimate over all columns, whose kernel has the records' own correlations.

    It works on normal scores and maps each column back through its quantiles. Noise added to the raw values would
    widen every column, make loads negative, and smear a spike such as "exactly zero".
    """
    size, width = records.shape
    scores = np.column_stack([normal_scores(values) for values in records.T])
    variances, axes = np.linalg.eigh(scores.T @ scores / size)
    kernel = _joint_bandwidth(size, width) * np.sqrt(variances.clip(min=0)) * axes
    picks = rng.integers(size, size=count)
    drawn = scores[picks] + rng.standard_normal((count, width)) @ kernel.T
    for column, values in enumerate(records.T):
        present = ~np.isnan(values[picks])
        quantiles = _stratified_quantiles(values[~np.isnan(values)], discrete[column], int(present.sum()), rng)
        by_score = np.flatnonzero(present)[np.argsort(drawn[present, column])]
        drawn[:, column] = np.nan
        drawn[by_score, column] = quantiles
    return np.asarray(drawn)


ESTIMATES: dict[str, Estimate] = {"joint": draw_joint, "independent": draw_independent}


def normal_scores(values: Floats) -> Floats:
    """Each value's mid-rank as a normal quantile, centred on 0, which also stands for a missing value."""
    present = ~np.isnan(values)
    scores = np.zeros(len(values))
    if present.any():
        _, inverse, counts = np.unique(values[present], return_inverse=True, return_counts=True)
        quantiles = ndtri((counts.cumsum() - counts / 2) / counts.sum())[inverse]
        scores[present] = quantiles - quantiles.mean()
    return scores


def _joint_bandwidth(size: int, width: int) -> float:
    """Scott's rule, widened where many columns would let a drawn record be traced to the one that it came from.

    Its likeness to that record is sqrt(width / (1 + bandwidth²)) standard deviations above chance, and the best of
    `size` strangers reaches sqrt(2 ln size).
    """
    return max(math.pow(size, -1 / (width + 4)), math.sqrt(width / (2 * math.log(size))))


def _stratified_quantiles(values: Floats, discrete: bool, count: int, rng: np.random.Generator) -> Floats:
    """`count` ascending draws from the distribution of `values`: between them, or among them if `discrete`."""
    if count == 0:
        return np.empty(0)
    ordered = np.sort(values)
    shares = (np.arange(count) + rng.random(count)) / count
    if discrete:
        return ordered[(shares * len(ordered)).astype(np.int64)]
    return np.interp(shares, np.linspace(0, 1, len(ordered)), ordered)
