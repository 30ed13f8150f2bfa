"""The package and the install script under a real systemd, in a container that has no network."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

CHECKOUT = Path(__file__).parents[2]
RELEASE_0_2_0 = "e2d114a"
HANDED_BACK_AND_TAKEN = ["steered", "own control", "steered"]
BOOT = """
umount --recursive --lazy /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /run
group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/loadveil-test-$$
mkdir "$group"
sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" systemd-nspawn --directory="$0" --boot --quiet \
    --register=no --keep-unit --private-network --link-journal=no --resolv-conf=off --console=passive >/dev/null
find "$group" -depth -type d -delete
"""
"""In a cgroup and a mount namespace of its own, so that the host needs no systemd."""


def descendants(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield child
        yield from descendants(child)


class Container:
    def __init__(self, root, init):
        self.root, self.init = root, init

    def attempt(self, script):
        environment = ["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"]
        words = ["nsenter", "--all", f"--target={self.init}", *environment, "sh", "-ec", script]
        outcome = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if "--json" not in script and "export" not in script:
            print(f"# {script}\n{outcome.stdout}", end="", flush=True)
        return outcome

    def run(self, script):
        outcome = self.attempt(script)
        assert outcome.returncode == 0, self.attempt("journalctl --unit=loadveil --lines=30").stdout
        return outcome.stdout

    def put(self, path):
        return "/root/" + Path(shutil.copy(path, self.root / "root")).name

    def is_steering(self):
        status = json.loads(self.run("loadveil status --json"))
        return status["mode"] == "steering" and not status["fault"] and not status["warnings"]

    def age(self, intervals, writes):
        """Give a stopped 0.2.0 an earlier history, and counted writes, of which a Victron needs none."""
        with closing(sqlite3.connect(self.root / "var/lib/loadveil/state.db")) as database, database:
            (first_s,) = database.execute("SELECT min(start_s) FROM history").fetchone()
            rows = [(first_s - 60 * number, 0.015 + number % 7 / 1e4) for number in range(1, intervals + 1)]
            database.executemany("INSERT INTO history VALUES (?, 60, ?, 0.015, 2, 1, 0)", rows)
            database.execute("UPDATE memo SET json = json_set(json, '$.writes', json(?))", [json.dumps(writes)])

    def stored(self):
        """The format, the persistent state and the rows, read without Loadveil."""
        with closing(sqlite3.connect(f"file:{self.root}/var/lib/loadveil/state.db?mode=rw", uri=True)) as database:
            rows = database.execute("SELECT start_s, load_kwh, grid_kwh FROM history WHERE load_kwh NOT NULL")
            persistent = json.loads(database.execute("SELECT json FROM memo").fetchone()[0])
            return database.execute("PRAGMA user_version").fetchone()[0], persistent, set(rows)


@pytest.fixture
def boot(debian_root, program, eventually, tmp_path):
    program("systemd-nspawn")
    with ExitStack() as stack:

        def boot(debian):
            pristine = debian_root(debian, "systemd", "--variant=apt", "--include=systemd,dbus,python3-venv,passwd")
            subprocess.run(["cp", "--archive", pristine, root := tmp_path / "root"], check=True)
            stack.callback(shutil.rmtree, root)
            shell = stack.enter_context(subprocess.Popen(["unshare", "--mount", "sh", "-c", BOOT, root]))

            def init():
                assert shell.poll() is None
                return next(
                    (p for p in descendants(shell.pid) if Path(f"/proc/{p}/comm").read_text() == "systemd\n"), 0
                )

            container = Container(root, eventually(init))
            stack.callback(os.kill, int(container.init), signal.SIGRTMIN + 4)  # Power off.
            eventually(lambda: container.attempt("systemctl is-active multi-user.target").returncode == 0)
            return container

        yield boot


@pytest.fixture
def architecture():
    return subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()


def add_checkouts(container):
    """This checkout and release 0.2.0, with the wheels that their install scripts would download."""
    for name, revision in (("old", RELEASE_0_2_0), ("new", "HEAD")):
        (folder := container.root / "root" / name).mkdir()
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", revision])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    wheels = CHECKOUT / "build/wheels"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--python-version=3.11"]
    subprocess.run([*download, "-d", wheels, "--no-deps", "-r", CHECKOUT / "systemd/requirements.txt"], check=True)
    subprocess.run([*download, "-d", wheels, "hatchling", container.root / "root/old"], check=True)
    shutil.copytree(wheels, container.root / "root/wheels")


def broken_build(good, folder):
    """It migrates the state to a later format, takes the battery, and dies. It cannot hand back, either.

    Its restarts fail at once, so that the battery stays forced until the rollback.
    """
    subprocess.run(["dpkg-deb", "--raw-extract", good, tree := folder / "broken"], check=True)
    lib = tree / "opt/loadveil/package/lib/controller"
    for path, old, new in (
        (lib / "service/store.py", "\nVERSION = ", "\nMIGRATIONS += (('DELETE FROM history',),)\nVERSION = "),
        (lib / "commands.py", "    Daemon(", "    __import__('signal').alarm(25)\n    Daemon("),
        (lib / "service/daemon.py", "        self._state.create()", "        self._state.create(); _only_once()"),
        (lib / "service/daemon.py", "\nclass Daemon", f"\n{ONLY_ONCE}\nclass Daemon"),
        (lib / "commands.py", "    print(release(", "    print(broken("),
        (tree / "DEBIAN/control", "\nArchitecture", "+broken\nArchitecture"),
    ):
        text = path.read_text()
        assert text.count(old) == 1
        path.write_text(text.replace(old, new))
    subprocess.run(["dpkg-deb", "-Zzstd", "-z1", "--build", tree, folder / "broken.deb"], check=True)
    shutil.rmtree(tree)
    return folder / "broken.deb"


ONLY_ONCE = "def _only_once():\n    Path('/var/lib/loadveil/broken-ran').touch(exist_ok=False)\n"


def test_a_gateway_is_upgraded_rolled_back_and_restored(
    boot, package, architecture, start_plant, config_text, eventually, tmp_path
):
    gateway = boot(12)
    add_checkouts(gateway)
    good, broken = (
        gateway.put(package(12, architecture)),
        gateway.put(broken_build(package(12, architecture), tmp_path)),
    )
    plant = start_plant("nsenter", "--net", f"--target={gateway.init}")
    by_script = "PIP_NO_INDEX=1 PIP_FIND_LINKS=/root/wheels /root/{}/systemd/install.sh".format
    _, _, history = known = None, {}, set()

    def check(version_is_new, state_format):
        """It steers, on the right version, and has lost no interval, nor its key, nor a counted write."""
        nonlocal known, history
        eventually(gateway.is_steering)
        assert ("0.2.0" not in gateway.run("loadveil --version")) == version_is_new
        before, (stored_format, persistent, rows) = known[1], (known := gateway.stored())
        print(f"Format {stored_format}, {len(rows)} intervals, writes {persistent['writes']}")
        assert stored_format == state_format and rows >= history and before.get("key") in (None, persistent["key"])
        assert all(persistent["writes"][register] >= count for register, count in before.get("writes", {}).items())
        history = rows

    def fail_to_upgrade():
        outcome = gateway.attempt(f"rm -f /var/lib/loadveil/broken-ran; apt-get install --yes {broken}")
        assert outcome.returncode and "the upgrade was undone" in outcome.stdout
        assert "not in use" in gateway.run("dpkg --configure --pending")

    gateway.run(by_script("old"))
    (gateway.root / "etc/loadveil/config.toml").write_text(config_text)
    gateway.run("systemctl start loadveil; sleep 190; systemctl stop loadveil")
    assert len(gateway.stored()[2]) >= 2
    gateway.age(intervals=10_000, writes={"mode": 7})
    gateway.run("systemctl start loadveil")
    check(False, 1)
    assert len(history) > 10_000 and known[1]["writes"]
    plant.control_since_last_asked()

    fail_to_upgrade()
    check(False, 1)
    assert plant.control_since_last_asked() == HANDED_BACK_AND_TAKEN + HANDED_BACK_AND_TAKEN[1:]

    gateway.run(f"apt-get install --yes --allow-downgrades {good}")
    check(True, 2)
    assert plant.control_since_last_asked() == HANDED_BACK_AND_TAKEN

    fail_to_upgrade()
    check(True, 2)
    assert plant.control_since_last_asked() == HANDED_BACK_AND_TAKEN + HANDED_BACK_AND_TAKEN[1:]
    assert "rollback" in gateway.run("loadveil events")

    gateway.run("loadveil rollback")
    check(False, 1)
    assert plant.control_since_last_asked() == HANDED_BACK_AND_TAKEN

    gateway.run(by_script("new"))
    check(True, 2)
    assert plant.control_since_last_asked() == HANDED_BACK_AND_TAKEN

    gateway.run("loadveil backup --out /root/backup.zip")
    check(True, 2)
    assert plant.control_since_last_asked() == ["steered"]
    backed_up = set(history)
    gateway.run("apt-get purge --yes loadveil; test ! -e /opt/loadveil; rm -r /etc/loadveil /var/lib/loadveil")
    gateway.run(f"userdel loadveil; apt-get install --yes {good}; loadveil restore /root/backup.zip")
    assert plant.control_since_last_asked() == ["steered", "own control"]
    assert gateway.stored()[2] == backed_up
    gateway.run("systemctl start loadveil")
    check(True, 2)

    gateway.run("loadveil events; systemctl stop loadveil")
    assert plant.control_since_last_asked() == ["own control", "steered", "own control"]
    assert plant.summary().endswith("Violations: none.")


@pytest.mark.parametrize("debian", [12, 13])
def test_the_field_guide_works_from_the_package(debian, boot, package, architecture, eventually):
    gateway = boot(debian)
    gateway.run(f"dpkg --install {gateway.put(package(debian, architecture))}")
    assert "synthetic" in gateway.run("/opt/loadveil/sim plant --duration-s 1")
    assert "a gateway leaves out" in gateway.attempt("/opt/loadveil/sim replay").stdout
    gateway.run("systemd-run --unit=plant /opt/loadveil/sim plant --load-w 600")
    eventually(lambda: "own control" in gateway.run("journalctl --unit=plant --lines=1"))
    gateway.run(
        "loadveil init --meter eastron-sdm630 --meter-url tcp://127.0.0.1:5020 --capacity-kwh 5"
        " --battery kostal-plenticore --battery-url tcp://127.0.0.1:5021 --power-kw 2.5"
        " --interval-minutes 15 </dev/null"
    )
    gateway.run("loadveil check; loadveil probe; loadveil commission --yes; systemctl start loadveil")
    eventually(gateway.is_steering)
    gateway.run("systemctl reload loadveil; loadveil support --out /root/support.json")
    time.sleep(5)
    eventually(gateway.is_steering)
    assert "reload" in gateway.run("loadveil status; loadveil events")
    assert int(gateway.run("du --summarize --block-size=1 /opt/loadveil").split()[0]) < 250e6
    gateway.run("dpkg --verify loadveil; dpkg --remove loadveil; test ! -e /opt/loadveil")
    gateway.run("test -e /var/lib/loadveil/state.db; test ! -e /var/lib/loadveil/hand-back.json")
