"""Reads a history file into the store, where the policy finds it at its next start."""

import csv
import gzip
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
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
from firmware_bridge.devices import PLAUSIBLE_POWER_W
from models.days import DAY_S, HOUR_S

MAX_FILE_BYTES = 50_000_000
MOST_ROWS = 1_000_000
MOST_STORED_KWH = 200
WEEK_S = 7 * DAY_S
STALE_AFTER_S = RELEARNT_DAYS / 2 * DAY_S
CONVERT = "`sim replay FILE --policy none --out TRACE.csv` converts a utility's export"


class Energies(NamedTuple):
    load_kwh: float
    grid_kwh: float
    stored_kwh: float | None
    passed_kwh: float | None
    """The part of the first two that big loads drew, if the file says."""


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


def _find_big_loads(config: Config, rows: list[Row]) -> Iterator[float]:
    """The energy in each row that the controller would have passed through."""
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
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 1_000_000} MB: keep one home, and its last weeks")
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
            found = _by_start(file, meter_id)
        return _rows(found), any(energies and energies.passed_kwh is not None for energies in found.values())
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _by_start(lines: Iterable[str], meter_id: str | None) -> dict[int, Energies | None]:
    """None stands for an interval without data."""
    reader = csv.DictReader(lines, restval="", skipinitialspace=True)
    if not {"time", "load_kwh"} <= set(reader.fieldnames or ()):
        raise ValueError(f"its first line must name the columns time and load_kwh, between commas; {CONVERT}")
    found: dict[int, Energies | None] = {}
    homes = set()
    for cells in reader:
        if reader.line_num > MOST_ROWS:
            raise ValueError(f"it has over {MOST_ROWS:,} lines: keep one home, and its last weeks")
        if not (cells["time"].strip() or cells["load_kwh"].strip()):
            continue
        homes.add(home := cells.get("meter_id", ""))
        if meter_id is None and len(homes) > 1:
            raise ValueError(f"it has several homes, such as {' and '.join(sorted(homes))}: choose one with --meter")
        if meter_id in (None, home):
            start_s, energies = _parse(cells, reader.line_num)
            if found.setdefault(start_s, energies) != energies:
                raise ValueError(f"line {reader.line_num} gives other values for a time that came before")
    if meter_id is not None and meter_id not in homes:
        raise ValueError(f"it has no meter_id {meter_id!r}")
    return found


def _parse(cells: Mapping[str, str], line: int) -> tuple[int, Energies | None]:
    try:
        start = datetime.fromisoformat(cells["time"].strip())
        start_s = int(start.replace(tzinfo=start.tzinfo or UTC).timestamp())
    except ValueError:
        raise ValueError(f"line {line} has no time like 2027-01-31T18:00:00Z") from None
    if not 0 < start_s < 2**33:
        raise ValueError(f"line {line} has a time in the year {start.year}")
    if None in cells:
        raise ValueError(f"line {line} has more cells than the first line: a number needs a point, not a comma")
    load_kwh, grid_kwh, stored_kwh, passed_kwh = (_number(cells, name, line) for name in Energies._fields)
    if passed_kwh and passed_kwh < 0:
        raise ValueError(f"passed_kwh on line {line} is negative")
    if load_kwh is None:
        return start_s, None
    return start_s, Energies(load_kwh, load_kwh if grid_kwh is None else grid_kwh, stored_kwh, passed_kwh)


def _number(cells: Mapping[str, str], column: str, line: int) -> float | None:
    if not (text := cells.get(column, "").strip()):
        return None
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"{column} on line {line} is not a number like 0.25") from None
    if not abs(number) <= MOST_STORED_KWH:
        raise ValueError(f"{column} on line {line} is not a home's energy in kWh")
    return number


def _rows(found: dict[int, Energies | None]) -> list[Row]:
    starts_s = sorted(found)
    if len(starts_s) < 2 or not any(found.values()):
        raise ValueError("it has fewer than two intervals, or no load")
    length_s = math.gcd(*(later - earlier for earlier, later in pairwise(starts_s)))
    if length_s % 60 or length_s < min(later - earlier for earlier, later in pairwise(starts_s)):
        raise ValueError(f"its times are not on a grid of whole minutes; {CONVERT}")
    known = [(start_s, energies) for start_s in starts_s if (energies := found[start_s])]
    if max(abs(kwh) for _, energies in known for kwh in energies[:2]) * HOUR_S / length_s > PLAUSIBLE_POWER_W / 1000:
        raise ValueError(f"its load goes beyond {PLAUSIBLE_POWER_W / 1000:g} kW, so it is not a home's, in kWh")
    return [_without(Row(start_s, length_s, *each[:3]), each.passed_kwh or 0.0) for start_s, each in known]
