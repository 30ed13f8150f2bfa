"""The report of `sim replay`, `sim audit` and `sim advise`, and what a notebook shows of a replay."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from sim.audit.findings import Audit
from sim.choosing.tradeoff import Tradeoff
from sim.recordings.recording import Dataset
from sim.replay.scores import YEAR_DAYS, Score, geometric_mean, mean_bits
from sim.replay.setup import Setup
from sim.replay.trace import Trace
from sim.report.home import HomeView, view_of
from sim.report.summary import Summary

SHOWN_HOMES = 4
NOTEBOOK_VIEWS = 8
"""Each is saved with the notebook."""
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


class ReplayReport:
    """Collects a run as it streams by. It keeps every score, and the readings of the first few homes only."""

    def __init__(self, dataset: Dataset, setups: Sequence[Setup], aggregate_only: bool = False) -> None:
        self._dataset, self._setups, self._aggregate_only = dataset, setups, aggregate_only
        self._shown_homes = {} if aggregate_only else {home.meter_id: home for home in dataset.homes[:SHOWN_HOMES]}
        self._scores: dict[str, list[Score]] = {}
        self._intervals_s: set[int] = set()
        self._views: list[HomeView] = []

    def add(self, trace: Trace, score: Score | None) -> None:
        if score is None:
            return
        self._scores.setdefault(score.policy, []).append(score)
        self._intervals_s.add(trace.interval_s)
        if home := self._shown_homes.get(trace.meter_id):
            self._views.append(view_of(trace, home, self._setups[0].warmup_days))

    def write(
        self,
        path: Path,
        tradeoff: Tradeoff | None,
        audits: Sequence[Audit] = (),
        template: str = "replay.html",
        **context: object,
    ) -> None:
        """It leads with the recommended policy. A trace made earlier has audits, and no tradeoff."""
        from sim.report.page import write_page  # Most replays write no report, and need no templates.

        lead = tradeoff.recommended.audit if tradeoff else audits[0]
        assert lead is not None

        def order(policy: str) -> tuple[bool, bool]:
            return policy != lead.policy, policy == "none"

        policies = sorted(map(summarise, self._scores.values()), key=lambda each: order(each.policy))
        write_page(
            path,
            template,
            self._dataset,
            self._aggregate_only,
            tradeoff=tradeoff,
            is_audit=bool(audits),
            audits=[lead, *(audit for audit in audits if audit is not lead)],
            days=tradeoff.basis.days if tradeoff else None,
            setup=self._setups[0] if self._setups else None,
            intervals_s=sorted(self._intervals_s),
            policies=policies,
            views=sorted(self._views, key=lambda view: order(view.policy)),
            **context,
        )


def notebook_html(summary: Summary, traces: Sequence[Trace]) -> str:
    """Every policy's scores, and the charts of the first home. The frame keeps its style from the notebook's."""
    from sim.report.page import render_page

    first = summary.results[0]
    home = next(home for home in summary.dataset.homes if home.meter_id == first.scores[0].meter_id)
    scored = [result.name for result in summary.results if home.meter_id not in result.failures]
    shown = [trace for trace in traces if trace.meter_id == home.meter_id and trace.policy in scored]
    page = render_page(
        "notebook.html",
        summary.dataset,
        aggregate_only=False,
        days=None,
        policies=[summarise(result.scores) for result in summary.results],
        views=[view_of(trace, home, first.setup.warmup_days) for trace in shown[:NOTEBOOK_VIEWS]],
    )
    return (
        f'<iframe title="Replay" style="width: 100%; height: 900px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
    )
