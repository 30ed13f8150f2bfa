"""Consults the experts, and weighs them by the quality of their decisions.

Each expert also steers an imaginary battery of its own, alone, through the home's real load. The smoother its
imaginary meter has been, the greater its weight. Unlike Algorithm 1 this needs no oracle and no separate trial, and
it follows the home from one interval to the next.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from controller.core.experts.base import Curve, Experts
from controller.core.policy import Homes
from models.arrays import Bools, Floats, Ints, clamp, known_or
from models.habits import Habits
from models.steering import Position

MEMORY_DAYS = 42
SHARPNESS = 10.0
"""An expert twice as rough as another gets `2 ** -SHARPNESS` of its weight."""
DOUBT = 10.0
"""Added to every record, in squares of the home's scale. Without it, a new gateway would follow whichever expert
holds the meter still on its way to an empty battery."""
REAL, IMAGINED = 0, 1
LOAD_DECIMALS = 9
"""So that a finished interval's load equals the one last decided on, and the experts need not be asked again."""


class Council:
    def __init__(self, homes: Homes, experts: Sequence[Experts]) -> None:
        self.names = [name for kind in experts for name in kind.names]
        self._batteries = batteries = homes.batteries
        self._interval_h = hours = homes.settings.interval_h
        self._forgetting = 1 - 1 / (MEMORY_DAYS * homes.settings.per_day)
        self._habits = Habits(len(batteries), homes.settings.per_day)

        # Every expert is asked about two positions, the real battery's and its own. Both are views of this array.
        self._positions = np.empty((len(Position._fields), len(self.names), 2, len(batteries)))
        self._at = at = Position(*self._positions)
        at.capacity[:] = batteries.capacity_kwh - batteries.reserve_kwh
        at.most_in[:], at.most_out[:] = batteries.charge_kw * hours, batteries.discharge_kw * hours
        at.one_way_efficiency[:], at.interval_h[:] = batteries.one_way_efficiency, hours
        spans = pairwise(accumulate((len(kind.names) for kind in experts), initial=0))
        self._members = [
            (kind, Position(*self._positions[:, a:b])) for kind, (a, b) in zip(experts, spans, strict=True)
        ]

        self._imagined = np.zeros((3, len(self.names), len(batteries)))
        self._reading_kwh, self._stored_kwh, self._roughness = self._imagined
        self._reading_kwh[:], self._stored_kwh[:] = np.nan, (batteries.capacity_kwh + batteries.reserve_kwh) / 2
        self._last_asked, self._imagined_future = b"", Curve(np.empty(0), np.empty(0))
        self._scale_kwh = np.empty(0)
        self._trust = np.array([[kind.trust] for kind in experts for _ in kind.names])
        self.weights = np.broadcast_to(self._trust / self._trust.sum(), self._roughness.shape)

    def futures(self, slot: Ints, load_kwh: Floats, last_grid_kwh: Floats, stored_kwh: Floats) -> Curve:
        """Each expert's curve for the real battery, as (experts, homes)."""
        at, load_kwh = self._at, load_kwh.round(LOAD_DECIMALS)
        at.load[:] = load_kwh
        at.last_reading[:, REAL], at.last_reading[:, IMAGINED] = last_grid_kwh, known_or(self._reading_kwh, load_kwh)
        at.stored[:, REAL], at.stored[:, IMAGINED] = stored_kwh, self._stored_kwh
        at.stored[:] = clamp(at.stored - self._batteries.reserve_kwh, 0.0, at.capacity)
        outlook = self._habits.outlook(slot, load_kwh)
        self._scale_kwh = outlook.scale_kwh
        curves = np.concatenate([kind.future(slot, position, outlook) for kind, position in self._members], axis=1)
        self._last_asked, self._imagined_future = slot.tobytes() + load_kwh.tobytes(), Curve(*curves[:, :, IMAGINED])
        return Curve(*curves[:, :, REAL])

    def observe(self, slot: Ints, load_kwh: Floats) -> Floats:
        """Learn from a finished interval, and return the weighted step of the imaginary meters. NaN is a gap."""
        known = load_kwh == load_kwh
        steps_kwh = self._steer_imagined(slot, known_or(load_kwh, 0.0).round(LOAD_DECIMALS), known)
        step_kwh = np.where(known, np.add.reduce(self.weights * steps_kwh), np.nan)
        roughness = self._roughness + DOUBT * np.square(self._scale_kwh)
        merit = self._trust * (np.minimum.reduce(roughness) / roughness) ** SHARPNESS
        self.weights = merit / np.add.reduce(merit)
        self._habits.observe(slot, load_kwh)
        for kind, _ in self._members:
            kind.observe(slot, load_kwh)
        return step_kwh

    def _steer_imagined(self, slot: Ints, load_kwh: Floats, known: Bools) -> Floats:
        """Return the step that each expert's meter takes."""
        if self._last_asked != slot.tobytes() + load_kwh.tobytes():
            self.futures(slot, load_kwh, load_kwh, self._batteries.reserve_kwh)
        self._last_asked, last_kwh = b"", self._at.last_reading[:, IMAGINED]
        reach_kwh = self._batteries.reach_kwh(self._stored_kwh, load_kwh, self._interval_h)
        reading_kwh = clamp(self._imagined_future.best_kwh(last_kwh), *reach_kwh)
        stored_kwh = self._stored_kwh + self._batteries.stored_change_kwh(reading_kwh - load_kwh)
        steps_kwh: Floats = reading_kwh - last_kwh
        roughness = self._forgetting * self._roughness + np.square(steps_kwh)
        np.copyto(self._imagined, (reading_kwh, stored_kwh, roughness), where=known)
        return steps_kwh
