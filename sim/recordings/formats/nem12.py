"""Australia's NEM12: a 200 record names a meter's stream, each 300 record is a day of it, and 400 records grade it."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from controller.errors import InputError
from controller.tables.numbers import parse_numbers
from controller.tables.stamps import TimeColumns, parse_stamps
from controller.tables.table import shown
from models.arrays import Floats, Ints
from models.days import HOUR_S
from sim.recordings.cells import PolarsTable
from sim.recordings.series import QuantityKind, ReadContext, Role, Series

MARKET_ZONE, MARKET_OFFSET_S = "Etc/GMT-10", 10 * HOUR_S
ROLES = {"E": Role.IMPORT, "B": Role.EXPORT}
UNITS = {"wh": ("Wh", 1e-3), "kwh": ("kWh", 1.0), "mwh": ("MWh", 1e3)}
RECORDS = ("100", "200", "300", "400", "500", "900")
STREAM_FIELDS = {"nmi": 1, "suffix": 4, "unit": 7, "minutes": 8}
QUALITY = r"^[AEFNSVaefnsv]\d*$"
DAY_MIN = 1440


def is_nem12(top: PolarsTable) -> bool:
    rows = top.cells.head(8).rows() if top.cells.width > 1 else []
    return any((row[0] == "100" and (row[1] or "").upper() == "NEM12") or _is_stream(row) for row in rows)


def read_nem12(table: PolarsTable, context: ReadContext) -> Iterator[Series]:
    context.formats.append("NEM12")
    table = table.where(table.cells[:, 0].str.contains(r"^\d").fill_null(True).to_numpy())  # Skips title lines.
    record = table.cells[:, 0]
    if not (is_known := record.is_in(RECORDS).fill_null(False)).all():
        row = (~is_known).arg_true()[0]
        raise table.error(row, f"{shown(record[row])} is not a NEM12 record type.")
    if not (record == "300").any() or table.cells.width <= max(STREAM_FIELDS.values()):
        raise InputError(f"{table.source}: this NEM12 file holds no readings.")
    stream_row = pl.int_range(len(table), eager=True).set(record != "200", None).forward_fill()
    if (is_orphan := stream_row.is_null() & (record == "300")).any():
        raise table.error(is_orphan.arg_true()[0], "a 300 record needs a 200 record above it.")
    streams = pl.DataFrame({name: table.cells[:, index].gather(stream_row) for name, index in STREAM_FIELDS.items()})
    groups = streams.with_row_index("row").filter(record.is_in(("300", "400")))
    for nmi, suffix, unit, minutes, rows in groups.group_by(list(STREAM_FIELDS), maintain_order=True).all().rows():
        role = ROLES.get((suffix or "?")[0].upper())
        if role and context.wants(nmi):
            if not nmi or (unit or "").lower() not in UNITS or not _is_interval(minutes):
                raise table.error(stream_row[rows[0]], "a 200 record needs an NMI, a unit of energy and an interval.")
            unit_name, scale = UNITS[unit.lower()]
            context.units.append(unit_name)
            days = table.take(np.array(rows))
            yield _series(days, nmi, suffix.upper(), role, int(minutes), scale, context)


def _is_stream(row: tuple[str | None, ...]) -> bool:
    return len(row) > 8 and row[0] == "200" and bool(re.fullmatch(r"[A-Za-z]\w", row[4] or "")) and _is_interval(row[8])


def _is_interval(minutes: str | None) -> bool:
    return bool(minutes and re.fullmatch(r"0?(1|5|10|15|30|60)", minutes))


def _series(
    records: PolarsTable, nmi: str, suffix: str, role: Role, minutes: int, scale: float, context: ReadContext
) -> Series:
    count = DAY_MIN // minutes
    is_day = (records.cells[:, 0] == "300").to_numpy()
    if not is_day[0]:
        raise records.error(0, "a 400 record needs a 300 record above it.")
    days = records.where(is_day)
    quality = days.cells[:, 2 + count] if days.cells.width > 2 + count else pl.repeat("", len(days), eager=True)
    if not (is_whole := quality.str.contains(QUALITY).fill_null(False)).all():
        raise days.error(
            (~is_whole).arg_true()[0],
            f"a day of {minutes}-minute intervals needs {count} values and then a quality flag.",
        )
    values = parse_numbers(days, days.cells.columns[2 : 2 + count], "point").T.copy()
    values[quality.str.to_uppercase().str.starts_with("N").to_numpy()] = np.nan
    _blank_null_ranges(values, records.where(~is_day), np.cumsum(is_day)[~is_day] - 1)
    midnights_s = (
        parse_stamps(days, [TimeColumns((days.names[1],))], context.options.date_order, "dmy").wall_s - MARKET_OFFSET_S
    )
    return Series(
        meter_id=nmi,
        name=suffix,
        role=role,
        kind=QuantityKind.ENERGY,
        timezone=context.options.home_clock(MARKET_ZONE),
        times_s=(midnights_s[:, None] + 60 * minutes * np.arange(count)).ravel(),
        values=values.ravel() * scale,
        place=lambda row: f"{days.source}, line {days.lines[row // count]}",
        durations_s=np.full(values.size, 60 * minutes),
    )


def _blank_null_ranges(values: Floats, events: PolarsTable, day_of_event: Ints) -> None:
    """Quality N marks intervals that were not measured, and that hold zeros."""
    ends_day = np.diff(day_of_event, append=-1) != 0
    for row, (first, last, quality) in enumerate(events.cells[:, 1:4].iter_rows()):
        is_range = (
            re.fullmatch(r"\d{1,4} \d{1,4}", f"{first} {last}") and 1 <= int(first) <= int(last) <= values.shape[1]
        )
        if not is_range or (ends_day[row] and int(last) < values.shape[1]):
            raise events.error(row, f"a day's 400 records need ranges that cover its {values.shape[1]} intervals.")
        if (quality or "").upper().startswith("N"):
            values[day_of_event[row], int(first) - 1 : int(last)] = np.nan
