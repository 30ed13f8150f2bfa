"""What tells rows of the same time apart: the home that they are of, and the kind of reading that they hold."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from controller.errors import InputError
from controller.tables.table import shown
from controller.tables.words import UNKNOWN, concepts, words
from models.arrays import Floats, Ints
from sim.recordings.cells import PolarsTable
from sim.recordings.limits import MAX_LABELS, MAX_METERS
from sim.recordings.series import DIRECTIONS, QUANTITIES, UNITS
from sim.recordings.spreadsheet import meter_id_in
from sim.recordings.tabular.layouts import Layout, meaning_of
from sim.recordings.tabular.shapes import ROW, SECTION


def is_meter_name(name: str | None) -> bool:
    says = concepts(name) - {"filler", "id"}
    return words(name) == "id" or (
        bool(says) and says <= {"point", "meter", "home"} and not re.search(r"\d", name or "")
    )


def names_a_flow(title: str) -> bool:
    """As `Feed-in (kWh)` does, and `Data export` or `Solar Street` do not."""
    return bool(concepts(title) & DIRECTIONS) and concepts(title) <= {*QUANTITIES, *UNITS, "direction"}


def meter_column(table: PolarsTable, names: Sequence[str]) -> str | None:
    """An `id` may only count the rows, and a wide table may have a home called `home`."""
    for name in sorted(
        filter(is_meter_name, names), key=lambda name: ("point" not in concepts(name), words(name) == "id")
    ):
        cells = table.cells[name]
        if (
            not (words(name) == "id" and cells.is_unique().all())
            and not cells.head(200).str.contains(r"^-?\d+[.,]\d*[1-9]\d*$").any()
        ):
            return name
    return None


def with_meter_ids(table: PolarsTable, name: str) -> PolarsTable:
    """As they were before a spreadsheet saw them. A file of one meter may name it only once."""
    cells = table.cells[name]
    spellings = cells.drop_nulls().unique()
    if len(spellings) > MAX_METERS:
        raise InputError(f"{table.source}: {shown(name)} names over {MAX_METERS:,} meters, which is the limit.")
    if cells.null_count() and len(spellings) > 1:
        raise table.error(cells.is_null().arg_true()[0], f"{shown(name)} is empty.")
    mended = {each: meter_id_in(each) for each in spellings if meter_id_in(each) != each}
    cells = cells.fill_null(spellings[0])
    return replace(table, cells=table.cells.with_columns(cells.replace(mended) if mended else cells))


def label_columns(
    table: PolarsTable, meter: str | None, texts: Sequence[str], layout: Layout, wall_s: Ints
) -> list[str]:
    """The columns that say what a row holds: by their words, or because rows of one time differ in them."""

    def repeats(*keys: str) -> int:
        """Beyond what clock changes explain."""
        count = len(table) - table.cells.select(*filter(None, [meter, *keys]), pl.Series(ROW, wall_s)).n_unique()
        return count if count > len(table) / 20 else 0

    labels, silent = [], []
    for name in texts:
        says, spellings = concepts(name), table.cells[name].drop_nulls().unique()
        is_key = says & {"label", "direction", "unit"}
        if len(spellings) > MAX_LABELS or (says & {"status", "other"} and not says & {"unit", "direction"}):
            continue
        meanings = (meaning_of(each, layout.labels) for each in spellings)
        is_telling = any(each & {*DIRECTIONS, *UNITS, "other"} and (is_key or UNKNOWN not in each) for each in meanings)
        if is_telling or layout.on_change or ("direction" in says and len(spellings) > 1):
            labels.append(name)
        elif len(spellings) > 1:
            silent.append(name)
    while silent and (count := repeats(*labels)):
        best = min(silent, key=lambda name: repeats(*labels, name))
        if repeats(*labels, best) == count:
            break
        labels.append(silent.pop(silent.index(best)))
    return [*labels, SECTION] if SECTION in table.names and repeats(*labels) else labels


def with_named_sections(table: PolarsTable, values: Floats) -> PolarsTable:
    """Sections over the same times are told apart by their titles or, failing that, by their signs."""
    names = {}
    for _, (banner,), rows in row_groups(table, None, [SECTION]):
        titles = [
            cell for cell in banner.split("\t") if names_a_flow(cell) and concepts(cell) & DIRECTIONS != {"consumption"}
        ]
        has_positive, has_negative = (values[:, rows] > 0).any(), (values[:, rows] < 0).any()
        names[banner] = " ".join(titles) or (("net" if has_negative else "") if has_positive else "export")
    return replace(table, cells=table.cells.with_columns(pl.col(SECTION).replace_strict(names)))


def row_groups(table: PolarsTable, meter: str | None, labels: list[str]) -> Iterator[tuple[str, list[str], Ints]]:
    """The rows of each home and label."""
    if not (meter or labels):
        yield "", [], np.arange(len(table))
        return
    keys = table.cells.select(pl.col(name).fill_null("") for name in filter(None, [meter, *labels]))
    groups = keys.with_row_index(ROW).group_by(keys.columns, maintain_order=True).all()
    for key, rows in zip(groups.drop(ROW).iter_rows(), groups[ROW], strict=True):
        yield key[0] if meter else "", list(key[bool(meter) :]), rows.to_numpy().astype(np.int64)
