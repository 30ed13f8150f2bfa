"""Measures of how closely the readings follow the load, which need no training.

Each stands beside a floor: the same measure after the readings' days are shuffled. The floor holds the estimator's
bias and whatever the time of day alone explains.
"""

from collections.abc import Callable

import numpy as np

from models.arrays import Floats, Ints
from sim.audit.findings import Measure, Unit, UnsupportedError, with_margin
from sim.audit.readings import Readings, metered

BINS = 16
EDGE_KW = 0.25
LEAST_DAYS = 3
SHUFFLES = 3

Statistic = Callable[[Floats, Floats], float]


def leakage(home: Readings) -> list[Measure]:
    if home.days < LEAST_DAYS:
        raise UnsupportedError(f"needs {LEAST_DAYS} days of readings after the warm-up")
    values = metered(home.household_kwh), home.meter_kwh
    changes = metered(np.diff(values[0])), metered(np.diff(values[1]))
    edge_kwh = EDGE_KW * home.interval_h
    edges = (
        np.sign(changes[0]) * (np.abs(changes[0]) >= edge_kwh),
        np.sign(changes[1]) * (np.abs(changes[1]) >= edge_kwh),
    )

    def measure(key: str, title: str, unit: Unit, statistic: Statistic, truth: Floats, shown: Floats) -> Measure:
        floors = [_on_known(statistic, truth, days_shuffled(shown, home.per_day, seed)) for seed in range(SHUFFLES)]
        value, margin = with_margin(
            np.arange(len(truth)), home.per_day, lambda rows: _on_known(statistic, truth[rows], shown[rows])
        )
        return Measure(key, title, unit, value, float(np.mean(floors)), margin)

    return [
        measure("mi_values", "mutual information of values", "bits", mutual_information, *values),
        measure("mi_changes", "mutual information of changes", "bits", mutual_information, *changes),
        measure("faint_copy", "changes in step, however faint", "R²", rank_agreement, *changes),
        measure("edge_recall", f"load steps of {EDGE_KW * 1000:g} W that show", "share", recall, *edges),
        measure("edge_precision", "steps on the meter that are real", "share", precision, *edges),
    ]


def mutual_information(truth: Floats, shown: Floats) -> float:
    """In bits. Both series use the truth's quantiles as bins, so that every policy is measured on the same scale."""
    edges = np.quantile(truth, np.arange(1, BINS) / BINS)
    cells: Ints = np.searchsorted(edges, truth) * BINS + np.searchsorted(edges, shown)
    joint = np.bincount(cells, minlength=BINS**2).reshape(BINS, BINS) / len(truth)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    return float(np.sum(joint[seen] * np.log2(joint[seen] / independent[seen])))


def rank_agreement(truth: Floats, shown: Floats) -> float:
    """Spearman's correlation, squared. It is 1 for a copy at any scale that the meter can resolve."""
    first, second = _centred_ranks(truth), _centred_ranks(shown)
    return float(first @ second) ** 2 / max(float(first @ first) * float(second @ second), 1.0)


def recall(true_edges: Floats, shown_edges: Floats) -> float:
    """Edges are -1, 0 or 1."""
    return int(np.sum(true_edges * shown_edges > 0)) / max(int(np.sum(true_edges != 0)), 1)


def precision(true_edges: Floats, shown_edges: Floats) -> float:
    return recall(shown_edges, true_edges)


def _centred_ranks(values: Floats) -> Floats:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2 - len(values) / 2)[index]
    return ranks


def _on_known(statistic: Statistic, truth: Floats, shown: Floats) -> float:
    known = np.isfinite(truth + shown)
    return float(statistic(truth[known], shown[known])) if known.any() else 0.0


def days_shuffled(values: Floats, per_day: int, seed: int) -> Floats:
    """No day that has readings stays in its place."""
    days = np.pad(values, (0, -len(values) % per_day), constant_values=np.nan).reshape(-1, per_day)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.isfinite(days).any(axis=1)))
    days[order] = days[np.roll(order, 1)]
    return days.ravel()[: len(values)]
