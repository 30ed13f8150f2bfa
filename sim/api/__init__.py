"""Loadveil from Python. Each function takes the options of its `sim` command as keywords.

    result = replay(read("home.csv"), policy=[MyPolicy, "smooth"], capacity_kwh=10)
    result.scores, result.trace, audit(result)

Bad input, and an error in your own code, raise `InputError`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from controller.core.policies.one_home import HomePolicy
from controller.errors import InputError
from sim.api import options
from sim.api.replaying import ReplayResult, run_replay
from sim.audit.attack import Attack
from sim.inputs import dataset_from
from sim.recordings.recording import Dataset, Recording
from sim.replay.options import setups_from

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Attack", "HomePolicy", "InputError", "ReplayResult", "audit", "read", "replay"]

File = str | PathLike[str]
Homes = Dataset | Recording | Iterable[Recording]


def read(*files: File | Iterable[File], **keywords: Any) -> Dataset:
    """The homes in some files or folders or, with none, the built-in synthetic home. `--from` is `from_`."""
    return dataset_from(options.for_read(files, keywords))


def replay(homes: Homes, **keywords: Any) -> ReplayResult:
    """Run policies on the homes. A keyword that is no option is a policy's parameter, and a list sweeps it."""
    dataset = _dataset(homes)
    args = options.for_replay(dataset, keywords)
    return run_replay(dataset, setups_from(args, dataset.options), args, keep_traces=True)


def audit(subject: ReplayResult | Homes, **keywords: Any) -> pl.DataFrame:
    """Attack a replay's readings, or do as `sim audit` does with homes. There is a row for each policy and attack."""
    from sim.api.auditing import run_audit  # It loads scikit-learn, which a replay does without.

    if isinstance(subject, ReplayResult):
        args = options.for_audit_of_result(subject.args, keywords)
        return run_audit(subject.dataset, subject.setups, args, subject.traces).table()
    dataset = _dataset(subject)
    args = options.for_audit(dataset, keywords)
    return run_audit(dataset, setups_from(args, dataset.options), args).table()


def _dataset(homes: Homes) -> Dataset:
    if isinstance(homes, Dataset):
        return replace(homes, homes=_dataset(homes.homes).homes)
    listed = list(homes) if isinstance(homes, Iterable) else [homes]
    if not (listed and all(isinstance(home, Recording) for home in listed)):
        raise InputError("give the homes that read(FILE) returns, or some of its .homes")
    if len({home.meter_id for home in listed}) < len(listed):
        raise InputError("two homes have the same meter_id")
    return Dataset(listed, format="Recordings from Python")
