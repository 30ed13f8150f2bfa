"""What survives a restart: the history of meter intervals, and one small memo, in SQLite.

No model is stored. A policy learns only from intervals, so the history rebuilds it, and the format outlives any
change to the models.
"""

import logging
import secrets
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from controller.errors import RunError
from controller.service.state_dir import StateDir

log = logging.getLogger(__name__)

FILE = "state.db"
VERSION = 1
MOST_INTERVALS = 40_000
"""Over two years of half hours, or four weeks of minutes, in about 2 MB."""
SCHEMA = f"""
    BEGIN;
    CREATE TABLE history (
        start_s INTEGER PRIMARY KEY CHECK (start_s BETWEEN 0 AND 1e10),
        length_s INTEGER NOT NULL CHECK (length_s BETWEEN 60 AND 3600),
        load_kwh REAL NOT NULL CHECK (abs(load_kwh) <= 200),
        grid_kwh REAL NOT NULL CHECK (abs(grid_kwh) <= 200),
        stored_kwh REAL CHECK (abs(stored_kwh) <= 200),
        protected_share REAL CHECK (protected_share BETWEEN 0 AND 1),
        passed_kwh REAL NOT NULL CHECK (passed_kwh BETWEEN 0 AND 200)
    ) STRICT;
    CREATE TABLE memo (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL) STRICT;
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


class Row(NamedTuple):
    """One meter interval."""

    start_s: int
    length_s: int
    load_kwh: float
    grid_kwh: float
    stored_kwh: float | None = None
    """At its end, above the bottom of the charge window."""
    protected_share: float | None = None
    """How much of it the battery was steered, and at no limit. None for imported history."""
    passed_kwh: float = 0.0
    """Big loads that passed through. The home used and the meter counted this on top of `load_kwh` and `grid_kwh`."""


class Cost(BaseModel):
    """The bill for the intervals measured since `since_s`, in the tariff's currency."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    since_s: int
    bill: float = 0.0
    bill_without_battery: float = 0.0


class Memo(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    key: int = Field(default_factory=lambda: secrets.randbits(256), repr=False, ge=0)
    """The secret from which decoys and the times of full charges are drawn."""
    lag_s: float | None = Field(default=None, ge=0)
    """As commissioning measured it."""
    paused: bool = False
    cost: Cost | None = None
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
        self.memo = Memo()
        """Change it, then `save`."""
        self.failure: str | None = None
        if not self.save():
            self._read_memo_in_place()

    def save(self, rows: Iterable[Row] = ()) -> bool:
        """Add `rows` and write the memo, all or nothing. A stored interval is never replaced."""
        try:
            with self._connected() as database:
                database.executemany("INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
                database.execute(
                    "DELETE FROM history WHERE start_s <= "
                    "(SELECT start_s FROM history ORDER BY start_s DESC LIMIT 1 OFFSET ?)",
                    [MOST_INTERVALS],
                )
                database.execute("REPLACE INTO memo VALUES (1, ?)", [self.memo.model_dump_json()])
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

    def _read_memo_in_place(self) -> None:
        """On a full disk SQLite cannot make its side files, but a pause and the write budget must still hold."""
        uri = f"{(self._state.path.absolute() / FILE).as_uri()}?mode=ro&immutable=1"
        if self._database is None:
            with suppress(sqlite3.Error, ValidationError), closing(sqlite3.connect(uri, uri=True)) as database:
                self.memo = _memo(database) or self.memo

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
            self.memo = _checked_memo(database) or self.memo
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
            return [Row(*row) for row in database.execute(query, [since_s, until_s])]
    except sqlite3.Error as error:
        raise RunError(f"cannot read the history in {path}: {error}") from None


def _memo(database: sqlite3.Connection) -> Memo | None:
    stored = database.execute("SELECT CAST(json AS BLOB) FROM memo").fetchone()
    return Memo.model_validate_json(stored[0]) if stored else None


def _checked_memo(database: sqlite3.Connection) -> Memo | None:
    """Make a new database ready, or check an old one from end to end."""
    try:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise DamagedError("it fails SQLite's check")
        if version > VERSION:
            raise RunError(f"the state has format {version}, from a newer Loadveil: upgrade, or move {FILE} away")
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 100")
        if version == 0:
            database.executescript(SCHEMA)
        database.execute(f"SELECT {', '.join(Row._fields)} FROM history LIMIT 0")
        return _memo(database)
    except (ValidationError, UnicodeDecodeError):
        raise DamagedError("part of it is unreadable") from None
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise DamagedError(error.sqlite_errorname) from None
        raise
