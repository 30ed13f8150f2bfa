"""Classifiers on real and synthetic records, by ten-fold cross-validation.

The paper's method runs as printed: text as numeric codes, the shift by class, independent columns and no rounding.
`default` is what `sim synth` does without options.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from controller.errors import InputError
from models.arrays import Floats, Ints, known_or
from sim.release.closeness import SAMPLE_ROWS, Closeness, measure_closeness, nearest_distances
from sim.release.columns import read_columns
from sim.release.labelled import read_labelled
from sim.release.synthesis import Records, class_shift, column_bandwidths, draw_independent, draw_joint, synthesise
from sim.studies.frame import progress, public_file

FOLDS = 10

Fold = tuple[Records, Records]
"""What to train on, and what to classify."""


@dataclass(frozen=True)
class PublishedAccuracy:
    """Two rows of Table II: per cent correct by naive Bayes, the SVM and the decision tree."""

    name: str
    original: tuple[float, float, float]
    synthetic: tuple[float, float, float]
    identifiers: tuple[str, ...] = ()


TABLE_II = {
    "fertility_Diagnosis.txt": PublishedAccuracy("Fertility", (88.00, 88.00, 85.00), (88.00, 88.00, 86.00)),
    "iris.csv": PublishedAccuracy("Iris", (96.00, 92.67, 96.00), (91.95, 93.96, 88.59)),
    "haberman.csv": PublishedAccuracy("Haberman", (74.51, 73.20, 72.88), (76.47, 73.53, 75.82)),
    "bupa.data": PublishedAccuracy("Liver Disorder", (55.36, 57.97, 68.70), (59.71, 57.97, 57.68)),
    "breast-cancer-wisconsin.data": PublishedAccuracy(
        "Breast Cancer", (95.99, 97.13, 94.56), (95.42, 96.42, 93.99), ("1",)
    ),
    "pima-indians-diabetes.csv": PublishedAccuracy("Pima", (76.63, 77.21, 73.83), (77.34, 73.82, 76.04)),
    "ann-train.data": PublishedAccuracy("Thyroid", (88.46, 93.95, 98.86), (99.01, 93.87, 93.18)),
    "bank-full.csv.gz": PublishedAccuracy("Bank Marketing", (85.81, 89.34, 89.81), (99.78, 97.50, 99.78)),
}


@dataclass(frozen=True)
class StudyTable:
    name: str
    records: Records
    """Without missing values: each became its column's median."""
    published: PublishedAccuracy | None


def public_tables(data: Path) -> list[Path]:
    return [public_file(data, f"tables/{name}") for name in TABLE_II]


def read_study_table(path: Path, label: str | None) -> StudyTable:
    published = None if label else TABLE_II.get(path.name)
    columns = read_columns(path)
    records = read_labelled(columns, label or columns.names[-1], (), published.identifiers if published else ()).records
    if (np.bincount(records.classes) >= FOLDS).sum() < 2:
        raise InputError(f"{path}: {FOLDS} folds need two classes with {FOLDS} records each.")
    medians = np.nanmedian(np.where(np.isnan(records.features).all(axis=0), 0, records.features), axis=0)
    filled = replace(records, features=known_or(records.features, medians))
    return StudyTable(published.name if published else path.name, filled, published)


class _NaiveBayes(GaussianNB):  # type: ignore[misc]
    """With WEKA's floor under each spread: a sixth of the mean gap between the column's values.

    Without it, a yes/no column that is constant in one class outvotes all the others.
    """

    def fit(self, features: Floats, classes: Ints) -> Self:
        super().fit(features, classes)
        gaps = np.array([np.ptp(column) / max(len(np.unique(column)) - 1, 1) for column in features.T])
        np.maximum(self.var_, (gaps / 6) ** 2, out=self.var_)
        return self


CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "NB": _NaiveBayes,
    # WEKA's SVM scales features to 0-1, and calls the kernel parameter gamma.
    "SVM": lambda: make_pipeline(MinMaxScaler(), SVC(C=64, gamma=0.01)),
    # CART with a smallest leaf stands in for C4.5 and its pruning.
    "DT": lambda: DecisionTreeClassifier(criterion="entropy", min_samples_leaf=5, random_state=0),
}
MOST_SVM_ROWS = 4000
"""Its training time grows with the square of the rows or worse."""

ORIGINAL = "original"
PAPER_SYNTHETIC, PAPER_ON_REAL = "synthetic", "synthetic to real (Algorithm 3)"
DEFAULT_SYNTHETIC, DEFAULT_ON_REAL = "default synthetic", "default synthetic to real"
SHIFT_ONLY = "shifted, not resampled"
"""Whatever this gains over the original is the label, written into the features by the shift."""


@dataclass(frozen=True)
class Findings:
    table: StudyTable
    accuracy: dict[str, Floats]
    """Per cent correct by each of `CLASSIFIERS`, for each way of training and testing."""
    closeness: Closeness
    membership_auc: float
    """How well nearness to the default's rows tells its source records from held-out ones: 0.5 is not at all."""


def measure(table: StudyTable, seed: int) -> Findings:
    real, rng = table.records, np.random.default_rng(seed)
    default = synthesise(real, draw_joint, rng)
    real_folds = list(_folds(real, seed))
    default_folds = [(synthesise(train, draw_joint, rng), test) for train, test in real_folds]
    protocols = {
        ORIGINAL: real_folds,
        PAPER_SYNTHETIC: list(_folds(paper_synthesis(real, rng), seed)),
        PAPER_ON_REAL: [(paper_synthesis(train, rng), algorithm_3(test, train, rng)) for train, test in real_folds],
        DEFAULT_SYNTHETIC: list(_folds(default, seed)),
        DEFAULT_ON_REAL: default_folds,
        SHIFT_ONLY: list(_folds(algorithm_1(real), seed)),
    }
    accuracy = {name: np.zeros(len(CLASSIFIERS)) for name in protocols}
    with progress(len(protocols) * FOLDS, table.name) as bar:
        for name, folds in protocols.items():
            for train, test in folds:
                accuracy[name] += 100 * _correct(train, test) / len(real.classes)
                bar.update()
    aucs = [_membership_auc(*fold, copy) for fold, (copy, _) in zip(real_folds, default_folds, strict=True)]
    return Findings(table, accuracy, measure_closeness(real, default, rng), float(np.mean(aucs)))


def algorithm_1(real: Records) -> Records:
    return replace(real, features=real.features * class_shift(real.classes)[:, np.newaxis])


def paper_synthesis(real: Records, rng: np.random.Generator) -> Records:
    """Algorithms 1 and 2, and the resampling."""
    features = algorithm_1(real).features
    for label in np.unique(real.classes):
        members = real.classes == label
        features[members] = draw_independent(features[members], np.zeros_like(real.is_text), int(members.sum()), rng)
    return replace(real, features=features)


def algorithm_3(unseen: Records, train: Records, rng: np.random.Generator) -> Records:
    """Shift each record, and draw a point from the kernel around it.

    Its class is what is being asked, so every record gets the first class's shift and the bandwidths of all classes.
    """
    noise = rng.standard_normal(unseen.features.shape) * column_bandwidths(train.features)
    return replace(unseen, features=(unseen.features + noise) * class_shift(np.zeros(1, dtype=np.int64)))


def _folds(records: Records, seed: int) -> Iterator[Fold]:
    """With the rows in random order, so that the first ones are a fair sample."""
    shuffled = records.take(np.random.default_rng(seed).permutation(len(records.classes)))
    with warnings.catch_warnings(action="ignore"):  # A class with fewer records than folds is missing from some.
        splits = list(StratifiedKFold(FOLDS).split(shuffled.features, shuffled.classes))
    return ((shuffled.take(train), shuffled.take(test)) for train, test in splits)


def _correct(train: Records, test: Records) -> Floats:
    counts = []
    for name, build in CLASSIFIERS.items():
        rows = slice(MOST_SVM_ROWS if name == "SVM" else None)
        classifier = build().fit(train.features[rows], train.classes[rows])
        counts.append(np.sum(classifier.predict(test.features) == test.classes))
    return np.array(counts, dtype=np.float64)


def _membership_auc(members: Records, outsiders: Records, synthetic: Records) -> float:
    inside, outside = (nearest_distances(synthetic, each.features[:SAMPLE_ROWS]) for each in (members, outsiders))
    return float(roc_auc_score([0] * len(inside) + [1] * len(outside), np.concatenate([inside, outside])))
