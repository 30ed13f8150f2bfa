"""`state-format-1.db` was written by release 0.2.0."""

import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from controller.service.state_copy import StateCopy
from controller.service.state_dir import StateDir
from controller.service.store import VERSION, Store, read_history

FIXTURE = Path(__file__).parent / "state-format-1.db"


def die_before_statement(number, state):
    countdown, connect = itertools.count(number, -1), sqlite3.connect

    def doomed(*args, **options):
        database = connect(*args, **options)
        database.execute("PRAGMA cache_size = 1")  # So that an open transaction has reached the disk.
        database.set_trace_callback(lambda _: next(countdown) or os.kill(os.getpid(), signal.SIGKILL))
        return database

    sqlite3.connect = doomed
    Store(state).close()
    os._exit(0)


def kill_at_each_statement(folder):
    """In a process of its own, which has no threads and so may fork."""
    for number in itertools.count():
        (state := StateDir(folder / str(number))).create()
        shutil.copy(FIXTURE, state.path / "state.db")
        if not (child := os.fork()):
            die_before_statement(number, state)
        if not os.waitpid(child, 0)[1]:
            return


def test_a_migration_that_is_killed_at_any_statement_loses_nothing(tmp_path):
    (whole := StateDir(tmp_path / "whole")).create()
    shutil.copy(FIXTURE, whole.path / "state.db")
    rows, persistent = read_history(whole), StateCopy.read(whole).persistent
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, __file__, tmp_path / "killed"], check=True, env=environment)
    formats = []
    for state in map(StateDir, (tmp_path / "killed").iterdir()):
        formats.append(StateCopy.read(state).format_number)
        with closing(Store(state)) as store:
            assert (
                store.persistent.model_dump().items()
                >= {**persistent, "cost": store.persistent.cost.model_dump()}.items()
            )
        assert read_history(state) == rows != [] and not list(state.path.glob("*set-aside*"))
    assert formats.count(1) > 10 and set(formats) == {1, VERSION}


if __name__ == "__main__":
    kill_at_each_statement(Path(sys.argv[1]))
