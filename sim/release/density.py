"""Draw new records from a kernel density estimate of real ones. Rows are records, and NaN is a missing value.

Sampling a Gaussian kernel estimate means picking a real value at random and adding the kernel's noise to it.
"""

import math

import numpy as np
from scipy.special import ndtri

from models.arrays import Bools, Floats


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
