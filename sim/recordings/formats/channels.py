"""REDD and UK-DALE: a folder a home, a `channel_N.dat` of `epoch watts` a circuit, and `labels.dat` naming them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from controller.errors import InputError
from controller.tables.numbers import parse_numbers
from controller.tables.stamps import TimeColumns, parse_stamps
from controller.tables.words import UNIT_SCALES
from sim.recordings.cells import PolarsTable
from sim.recordings.files import Source
from sim.recordings.series import QuantityKind, ReadContext, Role, Series, at_lines

LABELS_FILE = "labels.dat"
WHOLE_HOME = {"mains", "aggregate"}


def is_channel(top: PolarsTable) -> bool:
    rows = [[cell for cell in row if cell] for row in top.cells.head(3).rows()]
    return bool(rows) and all(len(row) == 2 and re.fullmatch(r"\d{9,10}([.,]\d+)?", row[0]) for row in rows)


def read_channel(source: Source, table: PolarsTable, context: ReadContext) -> Series:
    """One file as a home of its own. `into_homes` then joins those of one folder."""
    unit = context.options.unit or "W"
    context.formats.append("REDD or UK-DALE channels")
    context.units.append(unit)
    time, value, *others = table.cells.columns
    for other in others:
        if (is_filled := table.cells[other].is_not_null()).any():
            raise table.error(is_filled.arg_true()[0], "a channel file has two cells a line, Unix time and watts.")
    return Series(
        meter_id=source.stem,
        name="mains",
        role=Role.IMPORT,
        kind=QuantityKind.ENERGY if unit.endswith("h") else QuantityKind.POWER,
        timezone=context.options.home_clock("UTC"),
        times_s=parse_stamps(table, [TimeColumns((time,))]).wall_s,
        values=parse_numbers(table, [value], context.options.decimal)[0] * UNIT_SCALES[unit],
        place=at_lines(table.source, table.lines),
    )


def into_homes(channels: Mapping[PurePath, Series], sources: Sequence[Source], context: ReadContext) -> list[Series]:
    numbered: dict[PurePath, dict[str, Series]] = {}
    homes = []
    for path, series in channels.items():
        if match := re.fullmatch(r"channel_(\d+)", series.meter_id):
            numbered.setdefault(path.parent, {})[match[1]] = series
        elif not series.meter_id.endswith("_button_press"):
            homes.append(series)
    for folder, by_number in numbered.items():
        homes += _one_home(folder, by_number, _labels(folder, sources), context)
    return [series for series in homes if context.wants(series.meter_id)]


def _one_home(
    folder: PurePath, by_number: Mapping[str, Series], labels: Mapping[str, str], context: ReadContext
) -> list[Series]:
    mains = [number for number in by_number if labels.get(number) in WHOLE_HOME]
    if not mains and (len(by_number) == 1 or (not labels and set(by_number) == {"1", "2"})):
        mains = list(by_number)
    if not mains:
        raise InputError(f"{folder}: no {LABELS_FILE} names one of these channels as mains or aggregate.")
    context.notes.append(f"The load is channel {' + channel '.join(mains)}.")
    return [
        replace(
            series,
            meter_id=Path(folder).absolute().name,
            name=f"{labels.get(number, 'channel')}_{number}",
            role=Role.IMPORT if number in mains else Role.CHANNEL,
            in_load=number in mains,
        )
        for number, series in by_number.items()
    ]


def _labels(folder: PurePath, sources: Sequence[Source]) -> dict[str, str]:
    texts = (source.text() for source in sources if source.path == folder / LABELS_FILE)
    return dict(re.findall(r"(?m)^\s*(\d+)\s+(\S+)", next(texts, "")))
