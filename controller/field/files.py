"""The files that the commands write. None replaces another, and none is left half written."""

import os
from pathlib import Path

from controller.errors import InputError


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists already, and is never overwritten: move it away, or choose another name")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write in {folder}: use sudo, or choose another place")


def write_new(path: Path, content: str | bytes) -> None:
    """The file starts out readable by its owner alone."""
    check_new(path)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file)
    except BaseException:
        path.unlink()
        raise


def write_for_caller(path: Path, content: str | bytes) -> None:
    """Under sudo, the file goes to the user who asked for it, so that they can copy it off the gateway."""
    write_new(path, content)
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        os.chown(path, int(os.environ["SUDO_UID"]), -1)
