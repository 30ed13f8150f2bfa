"""Output files that never replace an input and are never left half written."""

import gzip
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from controller.errors import InputError


def check_output(path: Path, inputs: Sequence[Path | str]) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} must be a file in a folder that exists.")
    if path.exists() and any(os.access(source, os.F_OK) and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is the input. Choose another name.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, and take its place on success. A pipe or a device is written to directly."""
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(draft, "wb") as file:
            yield cast(IO[bytes], file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
