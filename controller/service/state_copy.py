"""Whole copies of `state.db`, for backups and upgrades. Unlike a `Store`, a copy keeps the format that it has."""

import json
import sqlite3
from contextlib import closing
from typing import Any, Self

from controller.errors import RunError
from controller.service.events import Event
from controller.service.state_dir import StateDir
from controller.service.store import FILE, MIGRATIONS, write_events

BEFORE_UPGRADE = f"{FILE}.before-upgrade"
ROLLED_BACK = f"{FILE}.rolled-back"
SETTINGS = ("lag_s", "paused", "cost", "budget_day_s", "writes")
"""With the key, what the table `memo` has held since format 1."""


class StateCopy:
    """In memory, so a change to it is all or nothing: it counts once it is written."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def __del__(self) -> None:
        self._database.close()

    @classmethod
    def empty(cls, format_number: int) -> Self:
        database = sqlite3.connect(":memory:", isolation_level=None)
        steps = [step for migration in MIGRATIONS[:format_number] for step in migration]
        database.executescript(";".join([*steps, f"PRAGMA user_version = {format_number}"]))
        return cls(database)

    @classmethod
    def from_bytes(cls, image: bytes) -> Self:
        """Raises `sqlite3.Error` unless the database is whole."""
        copy = cls(database := sqlite3.connect(":memory:", isolation_level=None))
        # SQLite opens no image in memory whose header, at these two bytes, asks for a write-ahead log.
        database.deserialize(image[:18] + b"\1\1" + image[20:])
        if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's check")
        copy.persistent  # noqa: B018 - it must be readable too
        return copy

    @classmethod
    def read(cls, state: StateDir, name: str = FILE) -> Self | None:
        """As of one moment, even while the service writes. None if there is no such file."""
        if not (path := state.path.absolute() / name).exists():
            return None
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as source:
                return cls.from_bytes(source.serialize())
        except sqlite3.Error as error:
            raise RunError(f"cannot read the state in {path}: {error}") from None

    def to_bytes(self) -> bytes:
        return self._database.serialize()

    def write(self, state: StateDir, name: str = FILE) -> None:
        """For the holder of the owner lock. SQLite would apply the replaced file's log to this one."""
        for suffix in ("-wal", "-shm"):
            (state.path / (name + suffix)).unlink(missing_ok=True)
        state.write(name, self.to_bytes())

    @property
    def format_number(self) -> int:
        return int(self._database.execute("PRAGMA user_version").fetchone()[0])

    @property
    def intervals(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM history").fetchone()[0])

    @property
    def persistent(self) -> dict[str, Any]:
        stored = self._database.execute("SELECT json FROM memo").fetchone()
        try:
            return dict(json.loads(stored[0])) if stored else {}
        except (ValueError, TypeError):
            raise sqlite3.DatabaseError("part of it is unreadable") from None

    def add_event(self, event: Event) -> None:
        """Format 1 has no place for it."""
        if "events" in self._tables():
            write_events(self._database, [event])

    def keep_writes_of(self, other: Self) -> None:
        """Let the write budget allow no more than either copy would: the higher counts, and the later refill."""
        states = [persistent for persistent in (self.persistent, other.persistent) if persistent.get("writes")]
        registers = {register for persistent in states for register in persistent["writes"]}
        if registers:
            writes = {
                register: max(persistent["writes"].get(register, 0) for persistent in states) for register in registers
            }
            day_s = min(persistent.get("budget_day_s", 0.0) for persistent in states)
            self._set_persistent(self.persistent | {"writes": writes, "budget_day_s": day_s})

    def catch_up_with(self, newer: Self) -> None:
        """Add the rows that a copy in a newer format has gained, as far as this format can hold them."""
        for table in sorted((self._tables() & newer._tables()) - {"memo"}):
            shared = [column for column in self._columns(table) if column in newer._columns(table)]
            names, marks = ", ".join(shared), ", ".join("?" * len(shared))
            rows = newer._database.execute(f"SELECT {names} FROM {table}")
            self._database.executemany(f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})", rows)
        ours, theirs = self.persistent, newer.persistent
        if ours.get("key") in (None, theirs.get("key")):
            self._set_persistent(ours | {name: theirs[name] for name in ("key", *SETTINGS) if name in theirs})
        else:  # The newer version lost the state and started afresh.
            self.keep_writes_of(newer)

    def _set_persistent(self, persistent: dict[str, Any]) -> None:
        self._database.execute("REPLACE INTO memo VALUES (1, ?)", [json.dumps(persistent)])

    def _tables(self) -> set[str]:
        return {name for (name,) in self._database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")}

    def _columns(self, table: str) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM pragma_table_info(?)", [table])]
