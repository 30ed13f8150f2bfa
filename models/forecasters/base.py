"""What a forecaster is given and what it must do."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from models.arrays import Bools, Floats

REMEMBERED_DAYS = 84


@dataclass(frozen=True, slots=True)
class History:
    """A stream up to and including the present record, oldest first."""

    values: Floats
    """Never empty or NaN: a gap holds the value of a day earlier or, failing that, the value before."""
    known: Bools
    """False in the gaps."""
    slot: int
    """The last value's place on the local clock, in intervals since 1970."""
    per_day: int

    def repeat(self, period: int, steps: int) -> Floats:
        """Continue the last `period` values. Where the stream is younger than that, its mean stands in."""
        last = self.values[-period:]
        if len(last) < period:
            last = np.concatenate([np.full(period - len(last), last.mean()), last])
        return last[np.arange(steps) % period]


class Forecaster(ABC):
    @abstractmethod
    def forecast(self, history: History, steps: int) -> Floats:
        """The `steps` values after the last of `history`, which may be an estimate that a later call revises."""

    def fit(self, history: History, steps: int) -> None:  # noqa: B027 - a forecaster need not have parameters
        """Refit from finished records. Called on a schedule and when the stream drifts."""


class HistoryBuffer:
    """Collects a stream's records into `History`s, keeping to the clock across gaps and clock changes."""

    def __init__(self, per_day: int) -> None:
        self._per_day = per_day
        self._limit = REMEMBERED_DAYS * per_day
        self._values = np.empty(0)
        self._known = np.empty(0, dtype=bool)
        self._slot = 0

    def record(self, slot: int, value: float) -> None:
        """Add a finished record, or a gap if `value` is NaN."""
        if len(self._values) or not math.isnan(value):
            history = self.with_present(slot, value)
            self._values, self._known, self._slot = history.values[-self._limit :], history.known[-self._limit :], slot

    def finished(self) -> History:
        return History(self._values, self._known, self._slot, self._per_day)

    def with_present(self, slot: int, value: float) -> History:
        """The finished records before `slot`, then `value`."""
        ahead = slot - self._slot
        if abs(ahead) >= self._limit or len(self._values) + ahead <= 1 or not len(self._values):
            return History(np.array([np.nan_to_num(value)]), np.array([not math.isnan(value)]), slot, self._per_day)
        kept = len(self._values) + min(ahead - 1, 0)  # when the clock goes back, the second pass replaces the first
        added = max(ahead, 1)
        values = np.concatenate([self._values[:kept], np.empty(added)])
        known = np.concatenate([self._known[:kept], np.zeros(added, dtype=bool)])
        if added > 1 or math.isnan(value):
            values[kept:] = np.resize(values[kept - (self._per_day if kept >= self._per_day else 1) : kept], added)
        if not math.isnan(value):
            values[-1], known[-1] = value, True
        return History(values, known, slot, self._per_day)
