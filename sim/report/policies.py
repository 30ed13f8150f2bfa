"""Scores over all homes, one summary a policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sim.replay.scores import YEAR_DAYS, Score, geometric_mean, mean_bits

ROUGHNESS_EDGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
AT_LIMIT_EDGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
ROUGHEST_HOMES = 5


@dataclass(frozen=True)
class PolicySummary:
    """Ratios are geometric means over the homes, and the rest plain means."""

    policy: str
    homes: int
    roughness_ratio: float
    peak_kw_before: float
    peak_kw_after: float
    share_at_limit: float
    cycles_a_day: float
    losses_kwh_a_year: float
    bits_a_day: float | None
    roughness_bins: list[tuple[str, int]]
    at_limit_bins: list[tuple[str, int]]
    roughest: list[Score]


def summarise(scores: Sequence[Score]) -> PolicySummary:
    return PolicySummary(
        policy=scores[0].policy,
        homes=len(scores),
        roughness_ratio=geometric_mean([each.roughness_ratio for each in scores]),
        peak_kw_before=float(np.mean([each.peak_kw_before for each in scores])),
        peak_kw_after=float(np.mean([each.peak_kw_after for each in scores])),
        share_at_limit=float(np.mean([each.share_at_limit for each in scores])),
        cycles_a_day=float(np.mean([each.cycles / each.days for each in scores])),
        losses_kwh_a_year=float(np.mean([each.losses_kwh / each.days for each in scores])) * YEAR_DAYS,
        bits_a_day=mean_bits(scores),
        roughness_bins=_histogram([each.roughness_ratio for each in scores], ROUGHNESS_EDGES),
        at_limit_bins=_histogram([each.share_at_limit for each in scores], AT_LIMIT_EDGES),
        roughest=sorted(scores, key=lambda each: -each.roughness_ratio)[:ROUGHEST_HOMES],
    )


def _histogram(shares: Sequence[float], edges: Sequence[float]) -> list[tuple[str, int]]:
    between = [f"{100 * low:g}–{high:.0%}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]:.0%}", *between, f"over {edges[-1]:.0%}"]
    return list(zip(labels, np.bincount(np.searchsorted(edges, shares), minlength=len(labels)).tolist(), strict=True))
