"""A researcher's own forecasters as experts."""

import numpy as np

from controller.core.experts.scenarios import Scenarios
from controller.core.framework.panel import Panel
from models.arrays import Floats, Ints
from models.forecasters import Forecasters


class Forecasts(Scenarios):
    """Point forecasters, each an expert with a single future."""

    def __init__(self, homes: int, per_day: int, forecasters: Forecasters) -> None:
        super().__init__(per_day)
        self.names = tuple(forecasters)
        self._panels = [Panel(forecasters, per_day, int(self._steps[-1])) for _ in range(homes)]

    def observe(self, slot: Ints, load_kwh: Floats) -> None:
        for panel, *record in zip(self._panels, slot.tolist(), load_kwh.tolist(), strict=True):
            panel.observe(*record)

    def _sums_ahead(self, slot: Ints, load_kwh: Floats) -> Floats:
        rows = zip(self._panels, slot.tolist(), load_kwh.tolist(), strict=True)
        forecasts_kwh = np.array([panel.records(*record)[:, 1:] for panel, *record in rows])
        return forecasts_kwh.cumsum(axis=-1).T[self._steps - 1, ..., None]
