"""Kills a real process at random moments. LOADVEIL_KILLS=200 gives the long run.

The process runs the service's loop on a simulated plant, so that a moment of real time holds many saves, takes and
hand-backs. It is forked from a parent that has done the imports, and it reports each tick.
"""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

from controller.service.handover import PENDING_FILE, HandBackRecord
from controller.service.state_dir import OWNER_LOCK, StateDir
from controller.service.store import read_history
from sim.loop.bench import MONDAY_S, open_bench
from sim.plant import Hardware, Home

TABLES = {"privacy": {"policy": "best-effort", "interval_minutes": 1}}


def gateway(state, start_s):
    return open_bench(
        Home(lambda _: 600), Hardware(), state.path, battery="victron-ess", tables=TABLES, start_s=start_s
    )


def live(state, start_s, pipe):
    with state.try_lock(OWNER_LOCK), gateway(state, start_s) as bench, bench.start() as loop:
        for tick in range(10**6):
            loop.set_paused(tick % 7 == 6)  # Each change is a save, and a hand-back or a new record.
            status = loop.tick()
            os.write(pipe, f"{status.mode} {status.time_s:.0f}\n".encode())
            bench.clock.sleep(12)


def kill_repeatedly(state, kills):
    rng, start_s, stored = random.Random(0), MONDAY_S, 0
    for _ in range(kills):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                live(state, start_s, writing)
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading) as reports:
            lines = [reports.readline() for _ in range(rng.choice([2, 5, 10, 76, 90]))]
            time.sleep(rng.uniform(0, 0.005))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            lines += reports.readlines()
        assert lines[1].startswith("steering")  # The first tick may be spent on handing back.
        if (state.path / PENDING_FILE).exists():
            HandBackRecord.model_validate_json((state.path / PENDING_FILE).read_bytes())
        history, reached_s = read_history(state), int(lines[-1].split()[1])
        saved_s = 60 * (len(history) - stored)
        assert 0 <= saved_s >= reached_s - start_s - 900
        start_s, stored = start_s + 86_400, len(history)
    assert stored
    assert not list(state.path.glob("*set-aside*"))


def fill_the_disk(state):
    """A limit on file size fails writes as a full disk does, and needs no privilege."""
    with gateway(state, MONDAY_S) as bench:
        with bench.start() as loop:
            list(bench.ticks(loop, 61))
            loop.set_paused(True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        with bench.start() as loop:
            assert loop.tick().mode == "paused"
            loop.set_paused(False)
            *_, status = bench.ticks(loop, 125)
            assert (status.mode, "cannot be saved" in status.warnings[0]) == ("steering", True)
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert len(read_history(state)) == 3
    assert not list(state.path.glob("*set-aside*"))


def pause_on_a_full_disk(state):
    with gateway(state, MONDAY_S) as bench:
        for is_running_when_freed in (True, False):
            with bench.start() as loop:
                loop.set_paused(False)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            with bench.start() as loop:
                loop.set_paused(True)
                if is_running_when_freed:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
                    loop._recorder.save(None)
                assert {status.mode for status in bench.ticks(loop, 5)} == {"paused"}
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            with bench.start() as loop:
                assert loop.tick().mode == "paused"


def in_own_process(*words):
    outcome = subprocess.run([sys.executable, __file__, *map(str, words)], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr


def test_a_killed_process_comes_back_and_loses_at_most_a_quarter_of_an_hour(tmp_path):
    in_own_process("kill_repeatedly", tmp_path, os.environ.get("LOADVEIL_KILLS", 8))


def test_a_start_on_a_full_disk_steers_and_saves_once_there_is_room(tmp_path):
    in_own_process("fill_the_disk", tmp_path)


def test_a_pause_on_a_full_disk_holds_once_there_is_room(tmp_path):
    in_own_process("pause_on_a_full_disk", tmp_path)


if __name__ == "__main__":
    globals()[sys.argv[1]](StateDir(Path(sys.argv[2])), *map(int, sys.argv[3:]))
