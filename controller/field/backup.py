"""Backups: a ZIP file of the config, the files that it names, and the state.

The hand-back record is left out. It describes the battery at one moment, and replaying it later would undo whatever
the owner has set since. A restore takes no path from the archive: the config says where each file belongs.
"""

import io
import json
import os
import shutil
import sqlite3
import time
import tomllib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from controller.config import load_config
from controller.config.loader import decoded
from controller.config.schema import DEFAULT_STATE_DIR
from controller.config.values import is_url
from controller.errors import InputError, RunError
from controller.field.files import check_new, write_for_caller
from controller.field.interview import SERVICE_GROUP, write_config
from controller.service.control import have_saved, ownership
from controller.service.event_log import EventLog
from controller.service.events import Event, EventKind
from controller.service.price_feed import SAVED_PRICES
from controller.service.state_copy import BEFORE_UPGRADE, StateCopy
from controller.service.state_dir import INSTANCE_LOCK, StateDir
from controller.service.store import FILE, PAUSE_MARK, VERSION, Store

FORMAT = 1
MANIFEST, CONFIG, STATE = "manifest.json", "config.toml", f"state/{FILE}"
OTHER_STATE_FILES = (PAUSE_MARK, SAVED_PRICES)
MOST_BYTES = 64_000_000
"""Unpacked. A full state takes under 10 MB."""


@dataclass(frozen=True)
class Backup:
    made: str
    state: StateDir
    database: StateCopy | None
    state_files: dict[str, bytes]
    files: dict[Path, bytes]
    """The files that the config names, and last the config itself."""


def back_up(config_path: Path, out: Path) -> str:
    check_new(out)
    state = StateDir(load_config(config_path, steering=False).service.state_dir)
    have_saved(state)
    manifest = {"format": FORMAT, "version": version("loadveil"), "time": time.strftime("%Y-%m-%d %H:%M %Z")}
    members = {MANIFEST: json.dumps(manifest).encode(), CONFIG: config_path.read_bytes()}
    paths = dict(_named_files(tomllib.loads(decoded(members[CONFIG])), config_path))
    paths |= {f"state/{name}": state.path / name for name in OTHER_STATE_FILES}
    try:
        if database := StateCopy.read(state):
            members[STATE] = database.to_bytes()
        members |= {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
    except PermissionError as error:
        raise RunError(f"cannot read {error.filename}: use sudo") from None
    if sum(map(len, members.values())) > MOST_BYTES:
        raise InputError(f"the state and the files that the config names are over {MOST_BYTES // 10**6} MB")
    write_for_caller(out, _zipped(members))
    return f"Wrote {out}, with {_contents(database)}. It holds the true load, the key and any passwords."


def restore(path: Path, config_path: Path, *, overwrite: bool) -> str:
    backup = _read(path, config_path)
    state, folder = backup.state, config_path.absolute().parent
    differing = [each for each, content in backup.files.items() if each.exists() and each.read_bytes() != content]
    # Outside the config's folder, a file may be the system's or another program's.
    foreign = [each for each in differing if not Path(os.path.normpath(each)).is_relative_to(os.path.normpath(folder))]
    in_the_way = [each for each in differing if each not in foreign]
    state_in_the_way = [name for name in (FILE, *OTHER_STATE_FILES) if (state.path / name).exists()]
    if not overwrite and (in_the_way or state_in_the_way):
        names = ", ".join(map(str, [*in_the_way, *(state.path / name for name in state_in_the_way)]))
        raise InputError(f"this would replace {names}, so nothing was restored: --overwrite sets them aside first")
    for each in backup.files:
        if not each.exists():
            check_new(each)

    _create_for_service(state)
    if (lock := state.try_lock(INSTANCE_LOCK)) is None:
        raise RunError("the service is running, so nothing was restored: `systemctl stop loadveil` first")
    with lock, ownership(state):
        asides = _restore_state(backup, state_in_the_way)
        asides += [StateDir(each.parent).set_aside(each.name) for each in in_the_way]
        for each, content in backup.files.items():
            if not each.exists():
                write_config(each, content)
    return "\n".join(
        [
            f"Restored {config_path} and {_contents(backup.database)}, from {backup.made}.",
            *(f"What was there is now {aside}." for aside in asides),
            *(f"{each} differs from the backup's, and stays, being outside {folder}." for each in foreign),
            "Make sure that the old gateway is off. Next: `loadveil probe`, and `systemctl start loadveil`.",
        ]
    )


def _restore_state(backup: Backup, in_the_way: list[str]) -> list[Path]:
    state, database = backup.state, backup.database
    with suppress(RunError):  # A damaged state is a good reason to restore.
        if present := StateCopy.read(state):
            database = database or StateCopy.empty(VERSION)
            database.keep_writes_of(present)
    asides = [state.set_aside(name, "-wal", "-shm") for name in in_the_way]
    (state.path / BEFORE_UPGRADE).unlink(missing_ok=True)  # A rollback must not bring the replaced state back.
    for name, content in backup.state_files.items():
        state.write(name, content)
    if database:
        database.write(state)
        with closing(Store(state)) as store:
            events, now_s = EventLog(state, store), time.time()
            seen_s = min(store.persistent.running_at_s or now_s, now_s)
            events.end_run(seen_s, None)
            events.add(
                Event(seen_s, now_s, EventKind.RESTORE, f"the state was restored from the backup of {backup.made}")
            )
            store.save()
    return asides


def _create_for_service(state: StateDir) -> None:
    is_new = not state.path.exists()
    state.create()
    if is_new:
        with suppress(LookupError, PermissionError):  # The service is not installed, or this is a user's own trial.
            shutil.chown(state.path, SERVICE_GROUP, SERVICE_GROUP)


def _named_files(config: dict[str, Any], config_path: Path) -> Iterator[tuple[str, Path]]:
    """Each file's name in the archive, and its path."""
    folder = config_path.absolute().parent
    for table, section in config.items():
        for key, value in section.items():
            if key == "url":
                paths = parse_qs(urlsplit(value).query).get("ca", [])
            elif key == "profile":
                paths = [value] * value.endswith(".toml")
            else:
                paths = [value] * (key in ("ca_file", "dynamic_prices", "dynamic_feed_in") and not is_url(value))
            yield from ((f"files/{table}.{key}", folder / path) for path in paths)


def _zipped(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)  # With mode 0600.
    return content.getvalue()


def _read(path: Path, config_path: Path) -> Backup:
    """All of it is read and checked before anything is written."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{path} holds over {MOST_BYTES // 10**6} MB, too much for a backup")
            members = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(members[MANIFEST])
        database = StateCopy.from_bytes(members[STATE]) if STATE in members else None
        if manifest["format"] > FORMAT or (database and database.format_number > VERSION):
            raise InputError(f"{path} is from Loadveil {manifest['version']}, which is newer: upgrade first")
        config = tomllib.loads(decoded(members[CONFIG]))
        files = {each: members[name] for name, each in _named_files(config, config_path) if name in members}
        state_dir = config.get("service", {}).get("state_dir", DEFAULT_STATE_DIR)
        return Backup(
            made=manifest["time"],
            state=StateDir(config_path.absolute().parent / state_dir),
            database=database,
            state_files={name: members[f"state/{name}"] for name in OTHER_STATE_FILES if f"state/{name}" in members},
            files=files | {config_path.absolute(): members[CONFIG]},
        )
    except OSError as error:
        raise InputError(f"cannot read the backup {path}: {error.strerror}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        sqlite3.Error,
        EOFError,
        RuntimeError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
    ):
        raise InputError(f"{path} is not from `loadveil backup`, or is damaged: nothing was restored") from None


def _contents(database: StateCopy | None) -> str:
    return f"a state of {database.intervals} intervals" if database else "no state"
