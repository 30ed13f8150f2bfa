"""Labelled tables as the numbers that synthesis works on: a user's table and back again, or homes' daily profiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from controller.errors import InputError
from controller.tables.table import shown
from models.arrays import Floats, Ints
from models.days import DAY_S, HOUR_S, weekday
from sim.recordings import Recording
from sim.release.columns import IDENTIFIER_NAME, Columns
from sim.release.synthesis import MOST_LEVELS, SMALLEST_CLASS, Records, normal_scores
from sim.replay.timeline import utc_offsets_s

MOST_FEATURES = 2000
SIGNIFICANT_DIGITS = 12
LARGEST_NUMBER = 1e100

LABEL = "day_type"
FINEST_STEP_S = 900
KWH_DECIMALS = 3


@dataclass(frozen=True)
class LabelledTable:
    records: Records
    names: list[str]
    """All columns, in the file's order."""
    label: str
    class_names: pl.Series
    features: list[str]
    categories: dict[str, pl.Series]
    """For each text feature, its values by code."""
    identifiers: list[str]
    """Columns that name a record. They stay out of the estimate, and a copy numbers its rows in them."""

    def cells(self, records: Records) -> pl.DataFrame:
        """`records` in this table's columns."""
        cells = {name: pl.int_range(1, len(records.classes) + 1, eager=True) for name in self.identifiers}
        cells[self.label] = self.class_names.gather(records.classes)
        for name, values, decimals in zip(self.features, records.features.T, records.decimals, strict=True):
            column = pl.Series(values, nan_to_null=True)
            if decimals == 0:
                column = column.cast(pl.Int64)
            cells[name] = self.categories[name].gather(column) if name in self.categories else column
        return pl.DataFrame({name: cells[name] for name in self.names})


def read_labelled(
    columns: Columns, label: str, text: Sequence[str] = (), identifiers: Sequence[str] = ()
) -> LabelledTable:
    """`text` and `identifiers` name columns to treat as such although they hold numbers."""
    if len(columns.names) > MOST_FEATURES:
        raise InputError(f"{columns.table.source} has {len(columns.names):,} columns; the limit is {MOST_FEATURES:,}.")
    cells, label = columns.table.cells, columns.find(label)
    text, identifiers = [columns.find(name) for name in text], [columns.find(name) for name in identifiers]
    others = [name for name in columns.names if name != label]
    named = [name for name in others if name in identifiers or IDENTIFIER_NAME.fullmatch(name)]
    numeric = [name for name in others if name not in (*named, *text) and columns.is_numbers(name)]
    named += [name for name in others if name not in (*named, *numeric) and _is_personal(cells[name])]
    try:
        numbers = dict(zip(numeric, columns.numbers(numeric), strict=True))
    except InputError as error:
        raise InputError(f"{error} If the column holds categories, name it with --text.") from None
    texts = [cells[name] for name in others if name not in (*named, *numeric)]
    return labelled_table(columns.names, cells[label], numbers, texts)


def labelled_table(
    names: list[str], label: pl.Series, numbers: dict[str, Floats], texts: Sequence[pl.Series] = ()
) -> LabelledTable:
    """Those of `names` that are neither the label nor among the features are identifiers."""
    if len(label) < SMALLEST_CLASS or not (numbers or texts):
        raise InputError(
            f"a table needs at least {SMALLEST_CLASS} rows, and a column beside the label and any identifiers."
        )
    if label.null_count() == len(label):
        raise InputError(f"the label {shown(label.name)} is empty.")
    if _is_personal(label):
        raise InputError(
            f"the label {shown(label.name)} has {label.n_unique():,} values in {len(label):,} rows. "
            "Choose a column of classes, or group its values."
        )
    encoded, categories = dict(numbers), {}
    scores = [normal_scores(values) for values in numbers.values()] if texts else []
    for column in sorted(texts, key=pl.Series.n_unique):
        encoded[column.name], categories[column.name] = _encode_text(column, scores)
        scores.append(normal_scores(encoded[column.name]))
    class_names, classes = _codes(label)
    records = Records(
        features=np.column_stack(list(encoded.values())),
        classes=classes,
        is_text=np.array([name in categories for name in encoded]),
        decimals=np.array([_decimals(name, values) for name, values in encoded.items()]),
    )
    identifiers = [name for name in names if name != label.name and name not in encoded]
    return LabelledTable(records, names, label.name, class_names, list(encoded), categories, identifiers)


def _is_personal(column: pl.Series) -> bool:
    """Whether the values point at single records, as names, addresses and time stamps do."""
    counts = column.drop_nulls().unique_counts().to_numpy()
    rare = counts[counts < (SMALLEST_CLASS if len(counts) > MOST_LEVELS else 2)]
    return bool(rare.sum() > counts.sum() / 2)


def _codes(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values in order, and each cell's place among them. An empty cell is a value like any other."""
    ranks = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    return column.unique().sort(), ranks - ranks.min()


def _encode_text(column: pl.Series, other_scores: list[Floats]) -> tuple[Floats, pl.Series]:
    """Codes, and the value of each. The kernel moves a record to nearby codes, so alike values become neighbours."""
    values, codes = _codes(column)
    counts = np.bincount(codes)
    # A value that a single record holds would show that this record is in the table.
    codes = np.where(counts[codes] == 1, counts.argmax(), codes)
    order = np.arange(len(values))
    if other_scores:
        means = np.array([np.bincount(codes, scores, len(values)) / counts for scores in other_scores])
        most_telling = (means**2 @ counts).argmax()
        order = means[most_telling].argsort(kind="stable")
    return order.argsort()[codes].astype(np.float64), values.gather(order)


def _decimals(name: str, values: Floats) -> int:
    """The fewest that write the column exactly."""
    known = values[~np.isnan(values)]
    largest = np.abs(known).max(initial=0)
    if not (largest == 0 or 1 / LARGEST_NUMBER < largest < LARGEST_NUMBER):
        raise InputError(f"{shown(name)} holds numbers of size {largest:g}, outside the limits of 1e-100 and 1e100.")
    most = SIGNIFICANT_DIGITS - int(np.log10(largest or 1))
    return next((decimals for decimals in range(most + 4) if np.array_equal(known.round(decimals), known)), most)


def daily_profiles(homes: Sequence[Recording]) -> LabelledTable:
    """A row of kWh for each complete day, labelled `weekday` or `weekend`. It names no meter and no date."""
    step_s = max(FINEST_STEP_S, *(home.step_s for home in homes))
    if DAY_S % step_s or any(step_s % home.step_s for home in homes):
        raise InputError(f"daily profiles need readings that add up to steps of {step_s // 60} minutes.")
    days, profiles = map(np.concatenate, zip(*(_complete_days(home, step_s) for home in homes), strict=True))
    is_weekend = weekday(days) >= 5
    label = pl.Series(LABEL, np.where(is_weekend, "weekend", "weekday"))
    times = [f"{second // HOUR_S:02}:{second // 60 % 60:02}" for second in range(0, DAY_S, step_s)]
    return labelled_table([LABEL, *times], label, dict(zip(times, profiles.round(KWH_DECIMALS).T, strict=True)))


def _complete_days(home: Recording, step_s: int) -> tuple[Ints, Floats]:
    """The days on the home's clock that have no gap and no clock change, and their profiles."""
    offsets_s = utc_offsets_s(home.timezone, home.start_s, home.step_s, len(home.load_kwh))
    slots = ((home.times_s + offsets_s) // step_s).astype(np.int64)
    per_day = DAY_S // step_s
    days = np.arange(slots.min() // per_day, slots.max() // per_day + 1)
    slots -= days[0] * per_day
    rows = np.bincount(slots, minlength=len(days) * per_day).reshape(-1, per_day)
    profiles = np.bincount(slots, home.load_kwh, len(days) * per_day).reshape(-1, per_day)
    complete = np.all((rows == step_s // home.step_s) & ~np.isnan(profiles), axis=1)
    return days[complete], profiles[complete].astype(np.float64)
