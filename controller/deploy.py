"""Installs a built tree as the gateway's version, tries it, and goes back. The package and `install.sh` both end here.

- Each version has its own folder in /opt/loadveil. The link /usr/local/bin/loadveil decides which one is installed.
- A version's folder names the one before it, which is kept. Older ones are removed.
- Versions and the state are changed only while the service is stopped, and so has handed the battery back.
- Another version is reached only through its commands, since its code may be older or broken.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controller.errors import InputError, RunError
from controller.field.status_report import locate_state
from controller.service.control import ownership
from controller.service.events import EventKind, moment
from controller.service.handover import PENDING_FILE
from controller.service.state_copy import BEFORE_UPGRADE, ROLLED_BACK, StateCopy
from controller.service.state_dir import StateDir
from controller.service.store import FILE, VERSION
from controller.status.views import STALLED
from firmware_bridge.clock import Clock

HEALTHY_FOR_S = 70
"""Longer than the watchdog's 30 s, and than the minute between two decisions."""
TRIAL_S = 240
POLL_S = 5
COMMAND_TIMEOUT_S = 300

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
sys.path.append(sys.argv[1])
for package in ("controller", "firmware_bridge"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
"""
"""Shows that a tree is whole, and leaves the bytecode that the sandboxed service could not write."""

Outcome = subprocess.CompletedProcess[str]
StatusJson = dict[str, Any]


@dataclass(frozen=True)
class Version:
    folder: Path

    @property
    def command(self) -> Path:
        return self.folder / "bin/loadveil"

    @property
    def unit(self) -> Path:
        return self.folder / "loadveil.service"

    @property
    def trial_mark(self) -> Path:
        return self.folder / "on-trial"

    @property
    def previous(self) -> "Version | None":
        link = self.folder / "previous"
        return Version(link.resolve()) if link.exists() else None

    @property
    def state_format(self) -> int:
        """Releases up to 0.2.0 do not say."""
        path = self.folder / "state-format"
        return int(path.read_text()) if path.exists() else 1

    def __str__(self) -> str:
        metadata = next(self.folder.glob("lib/**/loadveil-*.dist-info"))
        return metadata.stem.replace("loadveil-", "Loadveil ")


def run_command(*words: str | Path) -> Outcome:
    try:
        return subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=COMMAND_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Outcome(words, 1, "", str(error))


class Gateway:
    def __init__(self, root: Path = Path("/"), run: Callable[..., Outcome] = run_command, clock: Clock = time) -> None:
        self._run, self._clock = run, clock
        self._prefix = root / "opt/loadveil"
        self._command = root / "usr/local/bin/loadveil"
        self._unit = root / "etc/systemd/system/loadveil.service"
        self._config = root / "etc/loadveil/config.toml"
        self._default_state = root / "var/lib/loadveil"

    @property
    def installed(self) -> Version | None:
        folder = self._command.resolve().parents[1]
        return Version(folder) if self._command.exists() and folder.parent == self._prefix.resolve() else None

    def install(self, tree: Path) -> str:
        """Say what was done. If this raises, the version from before is installed, and runs if it ran."""
        if self.installed and self.installed.trial_mark.exists():
            _say(f"The last upgrade was cut short. {self.roll_back()}")
        with self._changing_versions():
            self._provide_user_and_folders()
            new, old = self._copy(tree), self.installed
            if old and self._is_running():
                return self._upgrade_running(old, new)
            if old:
                self._prepare_way_back(old, new)
            self._switch_to(new)
            if old is None:
                self._must("systemctl", "enable", "loadveil")
            next_step = "systemctl start loadveil" if self._config.exists() else "loadveil init"
            return f"{new} is installed. Next: sudo {next_step}"

    def roll_back(self) -> str:
        """Go back to the version before, with all of the present state that it can read."""
        if not (new := self.installed) or not (old := new.previous):
            raise RunError("there is no earlier version on this gateway to go back to")
        with self._changing_versions():
            if was_running := self._is_running():
                self._check_config(old)
            self._go_back(old, f"{new} was rolled back to {old} on request", start=was_running, trusts_state=True)
            return f"{old} is back" + (" and running." if was_running else ". Next: sudo systemctl start loadveil")

    def _upgrade_running(self, old: Version, new: Version) -> str:
        self._check_config(new)
        status_before = self._status()
        _say(f"Stopping {old}, which hands the battery back.")
        self._must("systemctl", "stop", "loadveil")
        try:
            state_before = self._prepare_way_back(old, new)
        except (RunError, OSError):
            self._must("systemctl", "start", "loadveil")
            raise
        _say(f"Starting {new}. It must stay healthy for {HEALTHY_FOR_S} s.")
        try:
            new.trial_mark.touch()
            self._switch_to(new)
            self._try_out(status_before)
            self._check_state_kept(state_before)
        except Exception as error:  # This is the new version's code too, so nothing that it raises may strand the home.
            _say(f"{new} failed: {error}")
            self._go_back(old, f"{new} failed, and {old} returned: {error}", start=True, trusts_state=False)
            raise RunError(f"the upgrade was undone, and {old} runs again: see `journalctl -u loadveil`") from None
        new.trial_mark.unlink()
        return f"{new} is running. `sudo loadveil rollback` goes back to {old}."

    def _try_out(self, before: StatusJson) -> None:
        self._must("systemctl", "start", "loadveil")
        process, started_s = self._property("MainPID"), self._clock.monotonic()
        healthy_since_s = started_s
        while self._clock.monotonic() - healthy_since_s < HEALTHY_FOR_S:
            self._clock.sleep(POLL_S)
            if process == "0" or self._property("MainPID") != process:
                raise RunError("it did not keep running")
            if problem := _worse_than(before, self._status()):
                healthy_since_s = self._clock.monotonic()
                if healthy_since_s + HEALTHY_FOR_S > started_s + TRIAL_S:
                    raise RunError(problem)

    def _check_state_kept(self, before: StateCopy | None) -> None:
        """A service that cannot read its state starts afresh, and looks healthy."""
        now = StateCopy.read(self._state())
        if before and not (
            now and now.intervals >= before.intervals and now.persistent["key"] == before.persistent["key"]
        ):
            raise RunError("it lost part of the state")

    def _prepare_way_back(self, old: Version, new: Version) -> StateCopy | None:
        _replace_file(old.unit, self._unit.read_bytes())
        _replace_link(new.folder / "previous", old.folder)
        if not ((state := self._state()).path / FILE).exists():
            (state.path / BEFORE_UPGRADE).unlink(missing_ok=True)
            return None
        with ownership(state):
            if copy := StateCopy.read(state):
                copy.write(state, BEFORE_UPGRADE)
        return copy

    def _go_back(self, old: Version, why: str, *, start: bool, trusts_state: bool) -> None:
        state = self._state()
        self._run("systemctl", "stop", "loadveil")
        if (state.path / PENDING_FILE).exists():  # If this fails too, the record stays and the service keeps trying.
            self._run(old.command, "release", "--config", self._config, "--state-dir", state.path)
        try:
            if state.path.exists():
                with ownership(state):
                    older = _state_for(old, state, trusts_newer=trusts_state)
                    older.add_event(moment(time.time(), EventKind.ROLLBACK, why))
                    older.write(state)
            self._switch_to(old)
            (state.path / BEFORE_UPGRADE).unlink(missing_ok=True)
        finally:
            if start:
                self._must("systemctl", "start", "loadveil")

    def _copy(self, tree: Path) -> Version:
        version = Version(Path(tempfile.mkdtemp(prefix="version-", dir=self._prefix)).resolve())
        shutil.copytree(tree, version.folder, copy_function=os.link, dirs_exist_ok=True)
        (version.folder / "state-format").write_text(str(VERSION))
        self._must(sys.executable, "-IS", "-c", IMPORT_EVERYTHING, version.folder / "lib")
        return version

    def _switch_to(self, version: Version) -> None:
        os.sync()  # After a power cut, the link must not lead to files that were never written.
        _replace_file(self._unit, version.unit.read_bytes())
        _replace_link(self._prefix / "sim", version.folder / "bin/sim")
        _replace_link(self._command, version.command)
        os.sync()
        if self._property("LoadState"):  # In an image that is being prepared, systemd is not running.
            self._must("systemctl", "daemon-reload")

    def _provide_user_and_folders(self) -> None:
        if self._run("id", "loadveil").returncode:
            options = ("--system", "--user-group", "--no-create-home", "--shell=/usr/sbin/nologin")
            self._must("useradd", *options, "--home-dir", self._default_state, "loadveil")
        self._must("install", "-d", "-m0700", "-oloadveil", "-gloadveil", self._default_state)
        self._must("install", "-d", "-m2750", "-oroot", "-gloadveil", self._config.parent)
        if self._config.exists():
            self._must("chown", "root:loadveil", self._config)
            self._config.chmod(0o640)

    @contextmanager
    def _changing_versions(self) -> Iterator[None]:
        """One change at a time, which neither Ctrl-C nor a dropped SSH session can leave half done."""
        with ExitStack() as stack:
            stack.callback(os.umask, os.umask(0o022))
            stack.callback(os.close, lock := os.open(self._prefix, os.O_RDONLY))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RunError("another upgrade or rollback is under way: wait for it to end") from None
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
            stack.callback(self._remove_unused_versions)
            yield

    def _remove_unused_versions(self) -> None:
        kept = (self.installed, self.installed and self.installed.previous)
        for folder in self._prefix.glob("version-*"):
            if Version(folder.resolve()) not in kept:
                shutil.rmtree(folder)

    def _check_config(self, version: Version) -> None:
        if (outcome := self._run(version.command, "check", "--config", self._config)).returncode:
            raise RunError(f"{version} refuses the config, so nothing was changed:\n{outcome.stderr.strip()}")

    def _state(self) -> StateDir:
        return locate_state(self._config) if self._config.exists() else StateDir(self._default_state)

    def _status(self) -> StatusJson:
        """Empty unless the service is ticking."""
        with suppress(ValueError, KeyError):
            status = json.loads(self._run(self._command, "status", "--json", "--config", self._config).stdout)
            return status if status["running"] and status["reason"] != STALLED else {}
        return {}

    def _is_running(self) -> bool:
        return self._property("ActiveState") in ("active", "activating", "reloading")

    def _property(self, name: str) -> str:
        return self._run("systemctl", "show", "--value", f"--property={name}", "loadveil").stdout.strip()

    def _must(self, *words: str | Path) -> None:
        if (outcome := self._run(*words)).returncode:
            raise RunError(outcome.stderr.strip() or f"{words[0]} failed with status {outcome.returncode}")


def _worse_than(before: StatusJson, now: StatusJson) -> str | None:
    """A fault that the site already had, such as an unplugged meter, is not the new version's."""
    if not now:
        return "it does not report its status"
    if before and before["mode"] != "stood-down" and not before["fault"]:
        if now["fault"] or now["mode"] != before["mode"]:
            return now["fault"]["message"] if now["fault"] else f"it is {now['mode']}, and was {before['mode']}"
        if len(now["warnings"]) > len(before["warnings"]):
            return f"it has new warnings: {'; '.join(now['warnings'])}"
    return None


def _state_for(old: Version, state: StateDir, *, trusts_newer: bool) -> StateCopy:
    """The state in the old version's format. Writes that the newer version made stay counted."""
    format_number = old.state_format
    try:
        newer = StateCopy.read(state)
    except RunError:
        state.set_aside(FILE, "-wal", "-shm")
        newer = None
    if trusts_newer and newer and newer.format_number <= format_number:
        return newer
    older = StateCopy.read(state, BEFORE_UPGRADE)
    if older is None or older.format_number > format_number:
        older = StateCopy.empty(format_number)
    if newer:
        newer.write(state, ROLLED_BACK)
        (older.catch_up_with if trusts_newer else older.keep_writes_of)(newer)
    return older


def _replace_file(path: Path, content: bytes) -> None:
    (draft := path.with_name(f"{path.name}.draft")).write_bytes(content)
    draft.replace(path)


def _replace_link(path: Path, target: Path) -> None:
    (draft := path.with_name(f"{path.name}.draft")).unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(path)


def _say(progress: str) -> None:
    with suppress(OSError):  # The terminal may be gone.
        print(progress, flush=True)


def main() -> int:
    """A tree's `bin/deploy`."""
    try:
        _say(Gateway().install(Path(sys.argv[0]).resolve().parents[1]))
    except (InputError, RunError, OSError) as error:
        print(f"loadveil: {error}", file=sys.stderr)
        return 1
    return 0
