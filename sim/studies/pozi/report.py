"""Table II with its Wilcoxon test, and how near the default's rows come to real ones."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import wilcoxon

from models.arrays import Floats
from sim.studies.frame import Results, Row
from sim.studies.pozi.experiment import (
    CLASSIFIERS,
    DEFAULT_ON_REAL,
    DEFAULT_SYNTHETIC,
    ORIGINAL,
    PAPER_ON_REAL,
    PAPER_SYNTHETIC,
    Findings,
)

PAPER_PAIR = (PAPER_SYNTHETIC, PAPER_ON_REAL)
DEFAULT_PAIR = (DEFAULT_SYNTHETIC, DEFAULT_ON_REAL)


def report(all_findings: Sequence[Findings], results: Results) -> None:
    results.show("table-2", "Per cent classified correctly", [row for each in all_findings for row in _table_2(each)])
    original = _pooled(all_findings, ORIGINAL)
    protocols = [protocol for protocol in all_findings[0].accuracy if protocol != ORIGINAL]
    tests = [signed_rank_test(protocol, _pooled(all_findings, protocol) - original) for protocol in protocols]
    if published := [each.table.published for each in all_findings if each.table.published]:
        changes = np.concatenate([np.subtract(each.synthetic, each.original) for each in published])
        tests.append(signed_rank_test("the paper's own figures", changes))
    results.show("wilcoxon", "Wilcoxon signed-rank test against the original, over tables and classifiers", tests)
    results.show("closeness", "The default's distance to real records", list(map(_closeness, all_findings)))
    with results.plot("accuracy", "Change in accuracy against the original", len(CLASSIFIERS), 2) as panels:
        for classifier, (left, right) in zip(CLASSIFIERS, panels, strict=True):
            _draw(left, all_findings, classifier, PAPER_PAIR)
            _draw(right, all_findings, classifier, DEFAULT_PAIR)
            right.sharex(left)


def signed_rank_test(name: str, changes: Floats) -> Row:
    """By the normal approximation and without the ties at zero, as in the paper."""
    changes = changes.round(6)
    row: Row = {"trained and tested": name, "pairs": len(changes), "mean change": changes.mean()}
    if not changes.any():
        return row
    test = wilcoxon(changes, method="approx")
    return {**row, "z": test.zstatistic, "p": test.pvalue}


def _draw(panel: Axes, all_findings: Sequence[Findings], classifier: str, protocols: tuple[str, str]) -> None:
    rows, column = np.arange(len(all_findings)), list(CLASSIFIERS).index(classifier)
    for offset, protocol in zip((-0.2, 0.2), protocols, strict=True):
        changes = [(each.accuracy[protocol] - each.accuracy[ORIGINAL])[column] for each in all_findings]
        panel.barh(rows + offset, changes, height=0.4, label=protocol)
    panel.set_yticks(rows, [each.table.name for each in all_findings], parse_math=False)
    panel.set(title=classifier, xlabel="percentage points")
    panel.invert_yaxis()
    panel.legend(fontsize="small")


def _pooled(all_findings: Sequence[Findings], protocol: str) -> Floats:
    return np.concatenate([findings.accuracy[protocol] for findings in all_findings])


def _table_2(findings: Findings) -> list[Row]:
    published = findings.table.published
    theirs = {ORIGINAL: published.original, PAPER_SYNTHETIC: published.synthetic} if published else {}
    return [
        {
            "table": findings.table.name,
            "trained and tested": protocol,
            **dict(zip(CLASSIFIERS, accuracy.round(2), strict=True)),
            **{f"paper {name}": value for name, value in zip(CLASSIFIERS, theirs.get(protocol, ()), strict=False)},
        }
        for protocol, accuracy in findings.accuracy.items()
    ]


def _closeness(findings: Findings) -> Row:
    return {
        "table": findings.table.name,
        "copies": findings.closeness.copies,
        "median, synthetic to real": np.median(findings.closeness.synthetic_to_real).round(2),
        "median, real to real": np.median(findings.closeness.real_to_other_real).round(2),
        "membership AUC": round(findings.membership_auc, 2),
    }
