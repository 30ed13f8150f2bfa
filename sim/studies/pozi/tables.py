"""The paper's eight UCI tables with its results on them, and any other labelled table."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from controller.errors import InputError
from models.arrays import known_or
from sim.release.columns import read_columns
from sim.release.labelled import read_labelled
from sim.release.synthesis import Records
from sim.studies.frame import public_file

FOLDS = 10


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
