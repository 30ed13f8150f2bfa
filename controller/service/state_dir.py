"""The service's folder: who may use it now, and how a file in it is made safely."""

import fcntl
import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from controller.errors import RunError

INSTANCE_LOCK = "service.lock"
"""Held by the service for as long as it runs."""
OWNER_LOCK = "owner.lock"
"""Held by whoever may use the devices and change the state: the service, or a command that it made way for."""


@dataclass(frozen=True)
class StateDir:
    path: Path

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.path.iterdir()):  # A folder that holds other things is not ours to close.
                self.path.chmod(0o700)
        except OSError as error:
            raise RunError(
                f"cannot use the state folder {self.path}: {error.strerror}; use sudo, or set service.state_dir"
            ) from None

    def open(self, name: str) -> BinaryIO:
        """Open a file for appending. A new one is private, and belongs to the folder's owner even if root makes it."""
        file = open(self.path / name, "ab", opener=_open_private)  # noqa: SIM115 - the caller closes it
        if os.geteuid() == 0:
            folder = self.path.stat()
            os.fchown(file.fileno(), folder.st_uid, folder.st_gid)
        return file

    def try_lock(self, name: str) -> BinaryIO | None:
        """The lock, held until it is closed or the process ends; None if someone else has it."""
        file = self.open(name)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def write(self, name: str, content: bytes) -> None:
        """Once this returns, a power cut leaves the whole file; before, it leaves none of it."""
        draft = f"{name}.draft"
        (self.path / draft).unlink(missing_ok=True)
        with self.open(draft) as file:
            file.write(content)
            file.flush()
            os.fsync(file)
        self.rename(draft, name)

    def rename(self, old: str, new: str) -> None:
        (self.path / old).replace(self.path / new)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def set_aside(self, name: str, *suffixes: str) -> Path:
        """Move a file, and its companions with `suffixes`, to a name that nothing has yet."""
        names = (f"{name}.set-aside-{number}" for number in itertools.count(1))
        aside = next(each for each in names if not (self.path / each).exists())
        for suffix in (*suffixes, ""):
            if (self.path / (name + suffix)).exists():
                self.rename(name + suffix, aside + suffix)
        return self.path / aside


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
