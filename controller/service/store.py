"""What survives a restart: the history of meter intervals, the events, and a few settings and counts, in SQLite.

No model is stored. A policy learns only from intervals, so the history rebuilds it, and the format outlives any
change to the models.
"""

import logging
import math
import secrets
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from controller.errors import RunError
from controller.service.events import Event, EventKind
from controller.service.faults import ActiveFault, Cause
from controller.service.state_dir import StateDir

log = logging.getLogger(__name__)

FILE = "state.db"
PAUSE_MARK = "paused"
"""An empty file that stands for a pause which could not be saved. It takes no room on a full disk."""
MOST_INTERVALS = 40_000
"""Over two years of half hours, or four weeks of minutes, in about 3 MB."""
MOST_EVENTS = 1_000
"""Of each cause, so that one that comes and goes cannot push out the others."""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE history (
            start_s INTEGER PRIMARY KEY CHECK (start_s BETWEEN 0 AND 1e10),
            length_s INTEGER NOT NULL CHECK (length_s BETWEEN 60 AND 3600),
            load_kwh REAL NOT NULL CHECK (abs(load_kwh) <= 200),
            grid_kwh REAL NOT NULL CHECK (abs(grid_kwh) <= 200),
            stored_kwh REAL CHECK (abs(stored_kwh) <= 200),
            protected_share REAL CHECK (protected_share BETWEEN 0 AND 1),
            passed_kwh REAL NOT NULL CHECK (passed_kwh BETWEEN 0 AND 200)
        ) STRICT""",
        "CREATE TABLE memo (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL) STRICT",
    ),
    (
        # An interval without readings has a row too. SQLite can drop a NOT NULL only by copying the table.
        """CREATE TABLE new_history (
            start_s INTEGER PRIMARY KEY CHECK (start_s BETWEEN 0 AND 1e10),
            length_s INTEGER NOT NULL CHECK (length_s BETWEEN 60 AND 3600),
            load_kwh REAL CHECK (abs(load_kwh) <= 200),
            grid_kwh REAL CHECK (abs(grid_kwh) <= 200),
            stored_kwh REAL CHECK (abs(stored_kwh) <= 200),
            protected_share REAL CHECK (protected_share BETWEEN 0 AND 1),
            passed_kwh REAL NOT NULL CHECK (passed_kwh BETWEEN 0 AND 200)
        ) STRICT""",
        "INSERT INTO new_history SELECT * FROM history",
        "DROP TABLE history",
        "ALTER TABLE new_history RENAME TO history",
        "ALTER TABLE history ADD aside_kwh REAL NOT NULL DEFAULT 0 CHECK (abs(aside_kwh) <= 200)",
        "ALTER TABLE history ADD observed_s REAL CHECK (observed_s BETWEEN 0 AND 3600)",
        "ALTER TABLE history ADD cause TEXT",
        """CREATE TABLE events (
            time_s REAL NOT NULL,
            end_s REAL,
            kind TEXT NOT NULL,
            cause TEXT NOT NULL,
            message TEXT NOT NULL,
            hints TEXT NOT NULL,
            UNIQUE (cause, time_s)
        ) STRICT""",
        "ALTER TABLE history ADD leaked_bits REAL",
        "ALTER TABLE history ADD soc_percent REAL",
        "ALTER TABLE history ADD solar_kwh REAL",
    ),
)
"""The steps to format 1, 2 and so on. Each format is reached in one transaction, and a new file takes them all.
The steps of a released format never change. A column's field in `Row` has the column's default."""
VERSION = len(MIGRATIONS)


class Row(NamedTuple):
    """One meter interval."""

    start_s: int
    length_s: int
    load_kwh: float | None
    """None, like `grid_kwh`, if too little of it was measured."""
    grid_kwh: float | None
    stored_kwh: float | None = None
    """At its end, above the bottom of the charge window."""
    protected_share: float | None = None
    """How much of `watched_s` the status said "Protected". None for imported history."""
    passed_kwh: float = 0.0
    """Big loads that passed through. The home used and the meter counted this on top of `load_kwh` and `grid_kwh`."""
    aside_kwh: float = 0.0
    """The part of `grid_kwh` that the battery took or gave on their account."""
    observed_s: float | None = None
    """How long the service ran in it. None for all of it, and for imported history."""
    leaked_bits: float | None = None
    """What its reading adds to the policy's bound on leaked bits, if it has one. It is as secret as the load."""
    cause: str | None = None
    """What left the most of it unprotected, if anything did."""
    soc_percent: float | None = None
    """At its end. Unlike `stored_kwh`, it keeps its meaning when the config's battery changes."""
    solar_kwh: float | None = None
    """Generation, where the inverter reports it. The load is net of it."""

    @property
    def watched_s(self) -> float:
        return 0.0 if self.protected_share is None else self.observed_s or self.length_s


INSERT = f"INSERT OR IGNORE INTO history ({', '.join(Row._fields)}) VALUES ({', '.join('?' * len(Row._fields))})"
SET_LEAKED_BITS = "UPDATE history SET leaked_bits = :bits WHERE start_s = :start_s AND leaked_bits IS NULL"


class Progress(BaseModel):
    """The interval that is open."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    start_s: int
    length_s: int
    observed_s: float
    protected_s: float
    exposed_s: dict[str, float] = {}
    """The rest of `observed_s`, by cause."""
    measured: tuple[float | None, ...] = ()
    """The core's `OpenInterval` after its start, or empty if the core had none."""


class PrivacyCost(BaseModel):
    """Since `since_s`, against the same battery run for the bill alone."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    since_s: int
    extra_bill: float = 0.0
    shortfall_kwh: float = 0.0
    """How much less the battery holds than that one would."""
    price: float = 0.0
    """The day's mean, at which that charge is valued."""

    @property
    def amount(self) -> float:
        return self.extra_bill + self.shortfall_kwh * self.price


class BillSoFar(BaseModel):
    """The bill for the intervals measured since `since_s`, in the tariff's currency."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    since_s: int
    bill: float = 0.0
    bill_without_battery: float = 0.0
    privacy: PrivacyCost | None = None


class PersistentState(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    key: int = Field(default_factory=lambda: secrets.randbits(256), repr=False, ge=0)
    """The secret from which decoys and the times of full charges are drawn."""
    lag_s: float | None = Field(default=None, ge=0)
    """As commissioning measured it."""
    skew_s: float | None = None
    """How much later than the battery the meter showed a move, as commissioning measured it."""
    paused: bool = False
    running_at_s: float | None = None
    """When the service last saved, or None if it has stopped in good order since."""
    progress: Progress | None = None
    cost: BillSoFar | None = None
    budget_day_s: float = 0.0
    """How much of the write budget's day has passed."""
    writes: dict[str, int] = Field(default_factory=dict)
    """The writes to each register that may have been made in that day."""


class DamagedError(Exception):
    """The file is no database of ours, or part of it cannot be read."""


class Store:
    """For the holder of the owner lock. A disk that fails stops nothing: `save` says so, and tries again next time."""

    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._database: sqlite3.Connection | None = None
        self.persistent = PersistentState()
        """Change it, then `save`."""
        self.unsaved_events: dict[tuple[str, float], Event] = {}
        self.failure: str | None = None
        self._as_read = self.persistent.model_dump()
        self.persistent.paused = (state.path / PAUSE_MARK).exists()
        if not self.save():
            self._read_in_place()

    def set_paused(self, paused: bool) -> bool:
        """Say whether that will outlast a restart."""
        self.persistent.paused = paused
        if self.save():
            return True
        try:
            if paused:
                self._state.open(PAUSE_MARK).close()
            else:
                (self._state.path / PAUSE_MARK).unlink(missing_ok=True)
        except OSError:
            return False
        return paused

    def add_event(self, event: Event) -> None:
        """For the next `save`. It may be an earlier event that has now ended."""
        self.unsaved_events[event.cause, event.time_s] = event
        if len(self.unsaved_events) > MOST_EVENTS:
            del self.unsaved_events[next(iter(self.unsaved_events))]

    def save(self, rows: Iterable[Row] = (), leaks: Iterable[tuple[int, float]] = ()) -> bool:
        """Add `rows` and the events, and write `persistent`, all or nothing. A stored interval is never replaced.

        `leaks` are the starts of intervals and their leaked bits, which may be known only after the rows were saved.
        """
        try:
            with self._connected() as database:
                database.executemany(INSERT, rows)
                database.executemany(SET_LEAKED_BITS, ({"start_s": at_s, "bits": bits} for at_s, bits in leaks))
                database.execute(
                    "DELETE FROM history WHERE start_s <= "
                    "(SELECT start_s FROM history ORDER BY start_s DESC LIMIT 1 OFFSET ?)",
                    [MOST_INTERVALS],
                )
                write_events(database, self.unsaved_events.values())
                database.execute("REPLACE INTO memo VALUES (1, ?)", [self.persistent.model_dump_json()])
            self.unsaved_events.clear()
            (self._state.path / PAUSE_MARK).unlink(missing_ok=True)
        except (sqlite3.Error, OSError) as error:
            if not self.failure:
                log.error("Cannot save the state in %s: %s", self._state.path, error)
            self.failure = f"the state cannot be saved: {error}"
            return False
        self.failure = None
        return True

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _read_in_place(self) -> None:
        """On a full disk SQLite cannot make its side files, but a pause and the write budget must still hold."""
        uri = f"{(self._state.path.absolute() / FILE).as_uri()}?mode=ro&immutable=1"
        if self._database is None:
            with suppress(sqlite3.Error, ValidationError), closing(sqlite3.connect(uri, uri=True)) as database:
                self._adopt(_read_persistent(database))

    def _adopt(self, stored: PersistentState | None) -> None:
        """What was changed while the file could not be opened outranks what the file says."""
        if stored:
            now = self.persistent.model_dump()
            changed = {name: getattr(self.persistent, name) for name in now if now[name] != self._as_read[name]}
            self.persistent, self._as_read = stored.model_copy(update=changed), stored.model_dump()

    def _connected(self) -> sqlite3.Connection:
        if self._database is None:
            try:
                self._database = self._open()
            except DamagedError as error:
                aside = self._state.set_aside(FILE, "-wal", "-shm")
                log.error("The state was damaged (%s). It is kept as %s, and learning starts afresh", error, aside)
                self._database = self._open()
        return self._database

    def _open(self) -> sqlite3.Connection:
        if not (self._state.path / FILE).exists():
            self._state.open(FILE).close()  # SQLite gives its other files this one's owner and mode.
        database = sqlite3.connect(self._state.path / FILE)
        try:
            self._adopt(_check_and_migrate(database))
        except BaseException:
            database.close()
            raise
        return database


def read_history(state: StateDir, since_s: float = 0, until_s: float = 1e10) -> list[Row]:
    """The saved intervals that start in that span, oldest first. Any thread or process may ask, without the lock."""
    path = state.path.absolute() / FILE
    if not path.exists():
        return []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
            query = "SELECT * FROM history WHERE start_s >= ? AND start_s < ? ORDER BY start_s"
            found = database.execute(query, [since_s, until_s])
            names = [name for name, *_ in found.description]  # An older format has fewer.
            return [Row(**dict(zip(names, row, strict=True))) for row in found]
    except sqlite3.Error as error:
        raise RunError(f"cannot read the history in {path}: {error}") from None


def read_events(state: StateDir, since_s: float = -math.inf, most: int = -1) -> list[Event]:
    """The latest saved events that had not ended by `since_s`, in the order of their starts. Anyone may ask."""
    path, events = state.path.absolute() / FILE, []
    if not path.exists():
        return []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] < 2:
                return []
            query = """SELECT time_s, end_s, kind, cause, message, hints FROM events
                WHERE end_s IS NULL OR end_s >= ? ORDER BY rowid DESC LIMIT ?"""
            for time_s, end_s, kind, cause, message, hints in database.execute(query, [since_s, most]):
                with suppress(ValueError):  # A later version may know more kinds and causes.
                    fault = (
                        ActiveFault(Cause(cause), message, tuple(hints.splitlines()))
                        if kind == EventKind.FAULT
                        else None
                    )
                    events.append(Event(time_s, end_s, EventKind(kind), message, fault))
    except sqlite3.Error as error:
        raise RunError(f"cannot read the events in {path}: {error}") from None
    return events[::-1]


def write_events(database: sqlite3.Connection, events: Iterable[Event]) -> None:
    for event in events:
        hints = "\n".join(event.fault.hints if event.fault else ())
        database.execute(
            """INSERT INTO events (time_s, end_s, kind, cause, message, hints) VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (cause, time_s) DO UPDATE SET end_s = excluded.end_s""",
            [event.time_s, event.end_s, event.kind, event.cause, event.message, hints],
        )
        database.execute(
            """DELETE FROM events WHERE rowid IN
            (SELECT rowid FROM events WHERE cause = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            [event.cause, MOST_EVENTS],
        )


def _read_persistent(database: sqlite3.Connection) -> PersistentState | None:
    stored = database.execute("SELECT CAST(json AS BLOB) FROM memo").fetchone()
    return PersistentState.model_validate_json(stored[0]) if stored else None


def _check_and_migrate(database: sqlite3.Connection) -> PersistentState | None:
    """Make a new database ready, or check an old one from end to end and bring it up to date."""
    try:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise DamagedError("it fails SQLite's check")
        if version > VERSION:
            raise RunError(f"the state has format {version}, from a newer Loadveil: upgrade, or move {FILE} away")
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 100")
        for number, steps in enumerate(MIGRATIONS[version:], version + 1):
            database.executescript(";".join(["BEGIN", *steps, f"PRAGMA user_version = {number}", "COMMIT"]))
        database.execute(f"SELECT {', '.join(Row._fields)} FROM history LIMIT 0")
        return _read_persistent(database)
    except (ValidationError, UnicodeDecodeError):
        raise DamagedError("part of it is unreadable") from None
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise DamagedError(error.sqlite_errorname) from None
        raise
