"""Keeps finished homes on disk, so that an interrupted fleet run need not repeat them."""

import hashlib
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sim.replay.engine import Outcome, Run
from sim.replay.setup import Setup

SUFFIX = ".checkpoint.npz"


class Checkpoints:
    """A file is named by everything that shaped its result, so a changed run never picks up a stale one."""

    def __init__(self, folder: Path | None, setup: Setup) -> None:
        self._folder = folder
        self._setup = setup

    def has(self, run: Run) -> bool:
        return self._folder is not None and self._folder.is_dir() and self._path(run).exists()

    def load(self, run: Run) -> Outcome:
        with np.load(self._path(run)) as arrays:
            return dict(arrays)

    def save(self, run: Run, outcome: Outcome) -> None:
        if self._folder is not None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = self._path(run)
            np.savez(path.with_suffix(".part" + SUFFIX), allow_pickle=False, **outcome)
            path.with_suffix(".part" + SUFFIX).replace(path)

    @cached_property
    def _setup_digest(self) -> bytes:
        return hashlib.sha256(version("loadveil").encode() + self._setup.pickled()).digest()

    def _path(self, run: Run) -> Path:
        assert self._folder is not None
        home = run.home
        digest = hashlib.sha256(self._setup_digest)
        digest.update(repr((run.battery, home.meter_id, home.start_s, home.step_s, home.timezone)).encode())
        for series in (home.load_kwh, *home.channels_kwh.values()):
            digest.update(series.tobytes())
        return self._folder / (digest.hexdigest()[:32] + SUFFIX)


def discard_checkpoints(folder: Path) -> None:
    """Remove what `Checkpoints` wrote, and the folder if nothing else is in it."""
    for path in folder.glob("*" + SUFFIX):
        path.unlink()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
