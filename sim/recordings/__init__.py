"""Meter data in, recordings on a regular grid out. Polars loads only when a file is read."""

from collections.abc import Iterable
from pathlib import Path

from sim.recordings.dataset import Dataset
from sim.recordings.options import ReadOptions
from sim.recordings.recording import Recording

__all__ = ["Dataset", "ReadOptions", "Recording", "read_recordings"]


def read_recordings(paths: Iterable[str | Path], options: ReadOptions = ReadOptions()) -> Dataset:  # noqa: B008
    """Read files, folders and archives in any known layout. Raises `InputError` with the file, line and cause."""
    from sim.recordings.reader import read_dataset

    return read_dataset([Path(path) for path in paths], options)
