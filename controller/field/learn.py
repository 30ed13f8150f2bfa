"""Reads a history file into the store, where the policy finds it at its next start."""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from controller.config import Config
from controller.core.battery import Batteries
from controller.core.big_loads import BigLoads
from controller.core.policy import Homes
from controller.core.snapshot import Snapshot
from controller.errors import InputError, RunError
from controller.service.control import ownership
from controller.service.recorder import RELEARNT_DAYS, as_interval, regridded, utc_offset_s
from controller.service.state_dir import StateDir
from controller.service.store import MOST_INTERVALS, Row, Store, read_history
from controller.tables.clock import in_file_order
from controller.tables.header import has_time, under_header
from controller.tables.numbers import parse_numbers
from controller.tables.stamps import parse_stamps, time_columns
from controller.tables.table import AmbiguousError, Table, listed, text_table
from firmware_bridge.devices import PLAUSIBLE_POWER_W
from models.arrays import Floats, Ints, known_or
from models.days import DAY_S, HOUR_S

MAX_FILE_BYTES = 50_000_000
MOST_STORED_KWH = 200
WEEK_S = 7 * DAY_S
PREVIEW_S = 2 * WEEK_S
STALE_AFTER_S = RELEARNT_DAYS / 2 * DAY_S
CONVERT = "`sim replay FILE --policy none --out TRACE.csv` converts a utility's export"
ENERGIES = ("load_kwh", "grid_kwh", "stored_kwh", "passed_kwh")
"""The last is the part of the first two that big loads drew. Only the first must be there."""


def learn(config: Config, path: Path, meter_id: str | None, now_s: float) -> str:
    """Return what was done. No interval that the gateway has is replaced or pushed out."""
    interval_s, zone = config.privacy.interval_minutes * 60, config.timezone()
    rows, names_big_loads = _read(path, meter_id)
    if interval_s % rows[0].length_s:
        raise InputError(
            f"{path} has intervals of {rows[0].length_s / 60:g} min, which do not add up to this gateway's "
            f"{interval_s // 60} (privacy.interval_minutes)"
        )
    if not (rows := list(regridded(rows, interval_s, zone))):
        raise InputError(f"{path} does not fill one interval of {interval_s // 60} min")
    if not names_big_loads:
        older, newer = rows[:-MOST_INTERVALS], rows[-MOST_INTERVALS:]  # There is no room for the older ones.
        rows = [*older, *map(_without, newer, _find_big_loads(config, newer))]
    age_s = now_s - rows[-1].start_s - interval_s
    weeks = 0 if -DAY_S < age_s < STALE_AFTER_S else math.floor(age_s / WEEK_S)
    if weeks:
        rows = [_moved(row, weeks, zone) for row in rows if rows[-1].start_s - row.start_s < RELEARNT_DAYS * DAY_S]
    added = _add(StateDir(config.service.state_dir), [row for row in rows if row.start_s + interval_s <= now_s])
    lines = [f"Learnt {added} intervals of {interval_s // 60} min, {added * interval_s / DAY_S:.1f} days."]
    if added < len(rows):
        lines.append(f"{len(rows) - added} were left out: the gateway has them, has no room, or they are not over yet.")
    if weeks:
        lines.append(
            f"A policy learns from the last {RELEARNT_DAYS} days, so the file's were moved by {weeks:+} weeks."
        )
    return "\n".join(lines)


def _find_big_loads(config: Config, rows: list[Row]) -> list[float]:
    """The energy in each row that passes through. The first days are read twice, so a charger is known by then."""
    preview = [row for row in rows if row.start_s - rows[0].start_s < PREVIEW_S]
    return list(_passed_kwh(config, preview + rows))[len(preview) :]


def _passed_kwh(config: Config, rows: list[Row]) -> Iterator[float]:
    settings, zone = config.settings(), config.timezone()
    big_loads, idle_kw = BigLoads(Homes(Batteries.of([config.battery_spec()]), settings, [0])), np.zeros(1)
    for row in rows:
        past, offset_s = as_interval(row, zone), np.array([utc_offset_s(zone, row.start_s)])
        now = Snapshot(past.start_s, offset_s, row.length_s, past.load_kwh / settings.interval_h, idle_kw, idle_kw)
        rest, _ = big_loads.rest_of_home(now)
        big_loads.observe(replace(past, load_kwh=rest.load_kw * settings.interval_h))
        yield (now.load_kw - rest.load_kw).item() * settings.interval_h


def _without(row: Row, passed_kwh: float) -> Row:
    assert row.load_kwh is not None and row.grid_kwh is not None, "a file's gaps get no row"
    return row._replace(load_kwh=row.load_kwh - passed_kwh, grid_kwh=row.grid_kwh - passed_kwh, passed_kwh=passed_kwh)


def _moved(row: Row, weeks: int, zone: ZoneInfo) -> Row:
    """To the same weekday and time on the site's clock."""
    return row._replace(start_s=int((datetime.fromtimestamp(row.start_s, zone) + timedelta(weeks=weeks)).timestamp()))


def _add(state: StateDir, rows: list[Row]) -> int:
    with ownership(state), closing(Store(state)) as store:
        known = read_history(state)
        taken_minutes = {minute for row in known for minute in _minutes(row)}
        new = {row.start_s: row for row in rows if taken_minutes.isdisjoint(_minutes(row))}
        fitting = sorted(new.values(), reverse=True)[: MOST_INTERVALS - len(known)]
        if not store.save(fitting):
            raise RunError(store.failure)
    return len(fitting)


def _minutes(row: Row) -> range:
    return range(row.start_s // 60, (row.start_s + row.length_s) // 60)


def _read(path: Path, meter_id: str | None) -> tuple[list[Row], bool]:
    """The rows, and whether the file says what big loads drew."""
    try:
        table: Table = under_header(text_table(str(path), _text(path)))
        columns = {"_".join(re.findall(r"[^\W_]+", name.lower())): name for name in table.names}
        if "load_kwh" not in columns:
            raise InputError(f"{path}: its header must name the columns time and load_kwh; {CONVERT}")
        ways = time_columns(table)
        table = _one_home(table.where(has_time(table, ways[0].date[0])), columns.get("meter_id"), meter_id)
        stamps, known = parse_stamps(table, ways), [name for name in ENERGIES if name in columns]
        energies_kwh = np.full((len(ENERGIES), len(table)), np.nan)
        energies_kwh[np.isin(ENERGIES, known)] = parse_numbers(table, [columns[name] for name in known])
    except AmbiguousError as error:
        raise InputError(f"{error.question} Write times as 2027-01-31T18:00:00Z, and numbers as 0.25.") from None
    times_s, firsts, place = np.unique(in_file_order(*stamps.unix_times(UTC)), return_index=True, return_inverse=True)
    for is_bad, cause in (
        ((np.abs(energies_kwh) > MOST_STORED_KWH).any(axis=0), "that is not a home's energy in kWh."),
        (energies_kwh[-1] < 0, "passed_kwh is negative."),
        (
            ~np.isclose(energies_kwh, energies_kwh[:, firsts[place]], equal_nan=True).all(axis=0),
            "other values for a time that came before.",
        ),
    ):
        if is_bad.any():
            raise table.error(int(is_bad.argmax()), cause)
    rows = _rows(path, times_s, energies_kwh[:, firsts], are_ends=stamps.edge == "end")
    return rows, not np.isnan(energies_kwh[-1]).all()


def _text(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds over {MAX_FILE_BYTES // 1_000_000} MB: keep one home, and its last weeks")
    return content.decode("utf-8-sig", errors="replace")


def _one_home(table: Table, column: str | None, meter_id: str | None) -> Table:
    homes, place = table.distinct(column) if column else ([""], np.zeros(len(table), dtype=np.int64))
    if meter_id is None and len(homes) > 1:
        raise InputError(f"{table.source} has several homes, {listed(homes)}: choose one with --meter")
    if meter_id is not None and meter_id not in homes:
        raise InputError(f"{table.source} has no meter_id {meter_id!r}")
    return table.where(place == (0 if meter_id is None else homes.index(meter_id)))


def _rows(path: Path, times_s: Ints, energies_kwh: Floats, *, are_ends: bool) -> list[Row]:
    """`times_s` are sorted. An interval without a load gets no row."""
    load_kwh, grid_kwh, stored_kwh, passed_kwh = energies_kwh
    if len(times_s) < 2 or np.isnan(load_kwh).all():
        raise InputError(f"{path} has fewer than two intervals, or no load")
    length_s = int(np.gcd.reduce(np.diff(times_s)))
    if length_s % 60 or length_s < np.diff(times_s).min():
        raise InputError(f"{path}: its times are not on a grid of whole minutes; {CONVERT}")
    grid_kwh, most_kw = known_or(grid_kwh, load_kwh), PLAUSIBLE_POWER_W / 1000
    if np.nanmax(np.abs([load_kwh, grid_kwh])) * HOUR_S / length_s > most_kw:
        raise InputError(f"{path}: its load goes beyond {most_kw:g} kW, so it is not a home's, in kWh")
    cells = np.array([times_s - are_ends * length_s, load_kwh, grid_kwh, stored_kwh, known_or(passed_kwh, 0.0)])
    return [
        _without(Row(int(start_s), length_s, load, grid, None if math.isnan(stored) else stored), passed)
        for start_s, load, grid, stored, passed in cells.T[~np.isnan(load_kwh)].tolist()
    ]
