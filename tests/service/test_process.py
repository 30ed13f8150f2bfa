"""The real process, on real sockets and the real clock. Each test waits for a condition, never for a time."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from importlib.metadata import version

import pytest

from controller.commands import main
from controller.service import release
from controller.service.control import SOCKET, ControlRequest, ask, ownership
from controller.service.handover import PENDING_FILE
from controller.service.state_dir import StateDir
from controller.service.store import read_events

CONFIG = """{devices}
capacity_kwh = 5
max_charge_kw = 2.5
max_discharge_kw = 2.5
[privacy]
policy = "best-effort"
[status]
enabled = false
[service]
state_dir = "{state}"
"""


def python(package, *words, **options):
    code = f"import sys; from {package}.commands import main; sys.exit(main())"
    return subprocess.Popen([sys.executable, "-c", code, *map(str, words)], text=True, **options)


def eventually(condition):
    deadline_s = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
    return outcome


class Gateway:
    def __init__(self, folder, devices, stack):
        self.state = StateDir(folder / ("deep" * 30))
        self.config = folder / "config.toml"
        self.config.write_text(CONFIG.format(devices=devices, state=self.state.path.name))
        self._stack = stack

    def start(self, **environment):
        process = python("controller", "run", "--config", self.config, env=os.environ | environment)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self.until(lambda status: status.mode == "steering")
        return process

    def until(self, condition):
        return eventually(lambda: (status := ask(self.state)) and condition(status))

    def command(self, *words):
        return main([*words, "--config", str(self.config)])

    @property
    def holds_battery(self):
        return (self.state.path / PENDING_FILE).exists()


@pytest.fixture
def gateway(tmp_path):
    options = ["--meter-port", 0, "--battery-port", 0, "--battery-profile", "victron-ess", "--load-w", 700]
    with ExitStack() as stack:
        plant = stack.enter_context(python("sim", "plant", *options, stdout=subprocess.PIPE))
        stack.callback(plant.kill)
        devices = ""
        while "unit_id" not in tomllib.loads(devices).get("battery", {}):
            devices += plant.stdout.readline() or pytest.fail("the plant did not start")
        yield Gateway(tmp_path, devices, stack)


def test_a_day_in_the_life_of_the_service(gateway, capsys):
    address = f"@loadveil-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address[1:])
        systemd.settimeout(120)
        process = gateway.start(NOTIFY_SOCKET=address)
        assert systemd.recv(1000) == b"READY=1"
        assert b"WATCHDOG=1" in systemd.recv(1000)

    second = python("controller", "run", "--config", gateway.config, stderr=subprocess.PIPE)
    assert "already running" in second.communicate()[1]
    assert second.returncode == 1

    with ownership(gateway.state):
        assert not gateway.holds_battery
        gateway.until(lambda status: status.mode == "lent")
    gateway.until(lambda status: status.mode == "steering")

    good = gateway.config.read_text()
    gateway.config.write_text(good.replace("capacity_kwh = 5", "capacity_kwh = 5000"))
    process.send_signal(signal.SIGHUP)
    gateway.until(lambda status: status.mode == "steering" and "watt-hours" in "".join(status.warnings))
    gateway.config.write_text(
        good.replace("[privacy]", 'lag_s = 4\n[tariff]\nprice = 1\ndynamic_prices = "p"\n[privacy]')
    )
    process.send_signal(signal.SIGHUP)
    gateway.until(lambda status: status.lag_s == 4 and ["last prices" in each for each in status.warnings] == [True])

    assert gateway.command("release") == 0
    assert "paused until" in capsys.readouterr().out
    gateway.until(lambda status: status.mode == "paused" and not status.holds_battery)
    ask(gateway.state, ControlRequest.RESUME)
    gateway.until(lambda status: status.mode == "steering")

    process.terminate()
    assert process.wait() == 0
    assert not gateway.holds_battery
    assert not (gateway.state.path / SOCKET).exists()


def test_the_service_steers_again_after_each_kill(gateway):
    """LOADVEIL_KILLS=200 gives the long run. A pause and its end are each a save, and a hand-back or a new record."""
    rng = random.Random(0)
    for _ in range(int(os.environ.get("LOADVEIL_KILLS", 2))):
        service = gateway.start()
        ask(gateway.state, rng.choice([ControlRequest.PAUSE, ControlRequest.STATUS]))
        time.sleep(rng.uniform(0, 1.2))
        service.kill()
        assert service.wait() == -signal.SIGKILL
        assert gateway.command("resume") == 0
    assert not list(gateway.state.path.glob("*set-aside*"))


def test_release_works_after_a_kill_with_a_broken_config(gateway, capsys, monkeypatch):
    process = gateway.start()
    process.kill()
    process.wait()
    record = (gateway.state.path / PENDING_FILE).read_bytes()
    gateway.config.write_text("[[[\n" + gateway.config.read_text())
    monkeypatch.setattr(release, "RETRY_WAITS_S", (0,))

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert gateway.command("release", "--url", f"tcp://127.0.0.1:{closed.getsockname()[1]}") == 1
    assert "was not handed back" in capsys.readouterr().err
    assert gateway.command("release", "--url", "nonsense") == 2
    assert gateway.holds_battery

    assert gateway.command("release") == 0
    assert not gateway.holds_battery
    assert gateway.command("release") == 0
    assert "Nothing to do" in capsys.readouterr().out

    (gateway.state.path / PENDING_FILE).write_bytes(record)
    assert gateway.command("release", "--forget") == 0
    assert (gateway.state.path / f"{PENDING_FILE}.set-aside-1").read_bytes() == record


def test_release_does_not_claim_success_when_it_cannot_know_the_state_folder(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(release, "DEFAULT_STATE_DIR", tmp_path / "state")
    assert main(["release", "--config", str(tmp_path / "gone.toml")]) == 2
    assert "--state-dir" in capsys.readouterr().err


def test_events_tell_of_starts_reloads_and_crashes_and_a_live_backup_holds_them(gateway, capsys, tmp_path):
    process = gateway.start()
    gateway.config.write_text(gateway.config.read_text().replace("best-effort", "nill"))
    process.send_signal(signal.SIGHUP)
    gateway.until(lambda status: status.mode == "steering" and status.policy == "nill")
    with ownership(gateway.state):
        gateway.until(lambda status: status.mode == "lent")
    gateway.until(lambda status: status.mode == "steering")
    assert gateway.command("backup", "--out", str(tmp_path / "backup")) == 0 and gateway.holds_battery
    assert main(["restore", str(tmp_path / "backup"), "--config", str(tmp_path / "bare/config.toml")]) == 0
    bare = StateDir(tmp_path / "bare" / gateway.state.path.name)
    assert [event.kind for event in read_events(bare)] == ["start", "reload", "lent", "restore"]
    process.kill()
    process.wait()
    gateway.start()
    capsys.readouterr()
    assert gateway.command("events", "--since", "1h") == gateway.command("status") == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[3] for line in lines[:5]] == ["start", "reload", "lent", "crashed", "start"]
    running = f"Loadveil {version('loadveil')}"
    assert running in lines[0] and "best-effort" in lines[0] and f"{running}, with the policy nill" in "".join(lines)
