"""Upgrades and rollbacks on real files, with systemd played by `Machine`. tests/system has the real one."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from controller.deploy import HEALTHY_FOR_S, Gateway, Outcome
from controller.errors import RunError
from controller.service.handover import PENDING_FILE
from controller.service.state_copy import ROLLED_BACK, StateCopy
from controller.service.state_dir import StateDir
from controller.service.store import VERSION, Row, Store, read_events, read_history
from sim.plant import SimulatedClock

FORMAT_1 = Path(__file__).parents[1] / "service/state-format-1.db"
STEERING = {"running": True, "mode": "steering", "reason": "", "fault": None, "warnings": []}
NO_METER = STEERING | {"mode": "stood-down", "fault": {"message": "no answer"}}
LATER = Row(1_800_000_000, 1800, 0.5, 0.25, 1.0, 1.0)


class PowerCut(BaseException):
    pass


class Machine:
    """Release 0.2.0 is installed and running. How a later version behaves is in its name."""

    def __init__(self, root):
        self.root, self.clock = root, SimulatedClock()
        self.state = StateDir(root / "var/lib/loadveil")
        self.gateway = Gateway(root, self.run, self.clock)
        self.is_running, self.started_s, self.site, self.calls = True, 0, STEERING, []
        for folder in ("var/lib/loadveil", "usr/local/bin", "etc/systemd/system", "etc/loadveil"):
            (root / folder).mkdir(parents=True)
        shutil.copy(FORMAT_1, self.state.path / "state.db")
        (root / "usr/local/bin/loadveil").symlink_to(self.tree("0.2.0", "version-old") / "bin/loadveil")
        (root / "opt/loadveil/version-old/loadveil.service").rename(root / "etc/systemd/system/loadveil.service")

    def tree(self, name, folder="package"):
        shutil.rmtree(tree := self.root / "opt/loadveil" / folder, ignore_errors=True)
        (tree / f"lib/loadveil-{name}.dist-info").mkdir(parents=True)
        (tree / "bin").mkdir()
        for file in ("bin/loadveil", "loadveil.service"):
            (tree / file).write_text(name)
        return tree

    def upgrade(self, name):
        return self.gateway.install(self.tree(name))

    @property
    def name(self):
        name = (self.root / "usr/local/bin/loadveil").read_text()
        assert (self.root / "etc/systemd/system/loadveil.service").read_text() == name
        return name

    @property
    def kept(self):
        return {path.read_text() for path in self.root.glob("opt/loadveil/version-*/bin/loadveil")}

    def run(self, program, *words):
        if program == "systemctl":
            return Outcome(words, *self._systemctl(*words), "")
        if not isinstance(program, Path):
            return Outcome(words, 0, "", "")
        name = program.read_text()
        self.calls.append(f"{words[0]} {name}")
        if words[0] == "release":
            (self.state.path / PENDING_FILE).unlink()
        return Outcome(words, words[0] == "check" and name == "fussy", json.dumps(self._status()), "")

    def _status(self):
        if self.name == "cut" and self.clock.monotonic() - self.started_s > 20:
            self.started_s = self.clock.monotonic()
            raise PowerCut
        quirks = {"blind": NO_METER, "hung": {"running": False}, "warns": STEERING | {"warnings": ["no network"]}}
        return quirks.get(self.name, self.site)

    def _systemctl(self, verb, *words):
        if verb == "show":
            process = 7 + (self.name == "crashes" and self.clock.monotonic() - self.started_s > 60)
            state = "active" if self.is_running else "inactive"
            return 0, {"MainPID": str(process), "ActiveState": state, "LoadState": "loaded"}[words[1].split("=")[1]]
        if verb in ("start", "stop"):
            self.calls.append(f"{verb} {self.name}")
            self.is_running, self.started_s = verb == "start", self.clock.monotonic()
        if verb == "start" and self.name != "0.2.0":
            if self.name == "forgets":
                self.state.set_aside("state.db")
            with closing(Store(self.state)) as store:
                store.persistent.writes["mode"] = store.persistent.writes.get("mode", 4) + 1
                store.save()
            if self.name == "crashes":
                (self.state.path / PENDING_FILE).touch()
        return int(verb == "start" and self.name == "stillborn"), ""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sync", lambda: None)
    return Machine(tmp_path)


def test_an_upgrade_is_tried_out_and_keeps_one_version_back(machine):
    assert "0.3.0 is running" in machine.upgrade("0.3.0")
    assert machine.clock.monotonic() >= HEALTHY_FOR_S
    assert [call for call in machine.calls if "status" not in call] == ["check 0.3.0", "stop 0.2.0", "start 0.3.0"]
    machine.upgrade("0.4.0")
    assert (machine.name, machine.kept) == ("0.4.0", {"0.3.0", "0.4.0"})


@pytest.mark.parametrize("name", ["stillborn", "crashes", "hung", "blind", "warns", "forgets"])
def test_an_unhealthy_version_gives_way_to_the_old_one_and_its_state(machine, name):
    rows, persistent = read_history(machine.state), StateCopy.read(machine.state).persistent
    with pytest.raises(RunError, match="undone"):
        machine.upgrade(name)
    assert (machine.name, machine.is_running, machine.kept) == ("0.2.0", True, {"0.2.0"})
    after = StateCopy.read(machine.state)
    assert (after.format_number, read_history(machine.state), after.persistent["key"]) == (1, rows, persistent["key"])
    assert after.persistent["writes"] == {"mode": 5} and not (machine.state.path / PENDING_FILE).exists()


def test_a_fault_that_the_site_already_had_does_not_undo_an_upgrade(machine):
    machine.site = NO_METER
    assert "is running" in machine.upgrade("0.3.0")


def test_a_version_that_refuses_the_config_changes_nothing(machine):
    with pytest.raises(RunError, match="refuses the config"):
        machine.upgrade("fussy")
    assert (machine.calls, machine.kept) == (["check fussy"], {"0.2.0"})


def test_a_stopped_service_stays_stopped(machine):
    machine.is_running = False
    assert "is installed" in machine.upgrade("0.3.0") and "systemctl start" in machine.gateway.roll_back()
    assert (machine.calls, machine.name) == (["stop 0.3.0"], "0.2.0")


@pytest.mark.parametrize("failure_between", [False, True])
def test_going_back_by_hand_keeps_what_was_stored_since(machine, failure_between):
    rows, key = read_history(machine.state), StateCopy.read(machine.state).persistent["key"]
    machine.upgrade("0.3.0")
    with closing(Store(machine.state)) as store:
        store.persistent.lag_s, store.persistent.paused = 6, False
        store.save([LATER, Row(LATER.start_s + 1800, 1800, None, None)])
    if failure_between:
        with pytest.raises(RunError):
            machine.upgrade("blind")
        assert "blind failed" in read_events(machine.state)[-1].message
    assert "0.2.0 is back and running" in machine.gateway.roll_back()
    after = StateCopy.read(machine.state)
    assert (after.format_number, read_history(machine.state)) == (1, [*rows, LATER])
    assert (after.persistent["key"], after.persistent["lag_s"], after.persistent["paused"]) == (key, 6, False)
    assert (
        after.persistent["writes"]["mode"] > 4 and StateCopy.read(machine.state, ROLLED_BACK).format_number == VERSION
    )
    with pytest.raises(RunError, match="no earlier version"):
        machine.gateway.roll_back()


def test_a_trial_that_was_cut_short_never_becomes_the_version_to_go_back_to(machine):
    with pytest.raises(PowerCut):
        machine.upgrade("cut")
    machine.upgrade("0.3.0")
    assert machine.kept == {"0.2.0", "0.3.0"}
