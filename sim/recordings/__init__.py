"""Meter data in, recordings on a regular grid out. NumPy and Polars load on first use, to keep `--help` quick."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sim.recordings.options import ReadOptions

if TYPE_CHECKING:
    from sim.recordings.recording import Dataset, Recording

__all__ = ["Dataset", "ReadOptions", "Recording", "read_recordings"]


def read_recordings(paths: Iterable[str | Path], options: ReadOptions = ReadOptions()) -> Dataset:  # noqa: B008
    """Read files, folders and archives in any known layout. Raises `InputError` with the file, line and cause."""
    from sim.recordings.reader import read_dataset

    return read_dataset([Path(path) for path in paths], options)


def __getattr__(name: str) -> object:
    if name not in ("Dataset", "Recording"):
        raise AttributeError(name)
    return resolve_name(f"{__name__}.recording:{name}")
