"""A set of forecasters on one stream, kept fitted."""

import math

import numpy as np

from controller.core.framework.schedule import RefitSchedule
from models.arrays import Floats
from models.forecasters import Forecasters
from models.forecasters.base import Logbook


class Panel:
    def __init__(self, forecasters: Forecasters, per_day: int, horizon: int) -> None:
        self.forecasters = {name: make() for name, make in forecasters.items()}
        self.horizon = horizon
        self.schedule = RefitSchedule(per_day)
        self._logbook = Logbook(per_day)
        self._latest: tuple[tuple[int, float], Floats] = (0, math.nan), np.empty(0)

    def records(self, slot: int, x: float) -> Floats:
        """(forecasters, 1 + horizon): the present record `x`, then each forecast."""
        if self._latest[0] != (slot, x):
            history = self._logbook.with_present(slot, x)
            records = np.full((len(self.forecasters), 1 + self.horizon), x)
            for row, (name, forecaster) in zip(records, self.forecasters.items(), strict=True):
                forecast = np.asarray(forecaster.forecast(history, self.horizon), dtype=float)
                if forecast.shape != (self.horizon,) or not math.isfinite(forecast.sum()):
                    raise ValueError(f"forecaster {name} must return {self.horizon} finite numbers")
                row[1:] = forecast
            self._latest = (slot, x), records
        return self._latest[1]

    def observe(self, slot: int, x: float) -> bool:
        """Take in a finished record, or a gap if `x` is NaN. Return whether that led to a refit."""
        self._logbook.record(slot, x)
        if math.isnan(x) or not self.schedule.due_after(x):
            return False
        for forecaster in self.forecasters.values():
            if hasattr(forecaster, "fit"):  # a researcher's class need not inherit from `Forecaster`
                forecaster.fit(self._logbook.finished(), self.horizon)
        return True
