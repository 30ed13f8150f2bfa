"""Policies that neither plan nor learn."""

from dataclasses import dataclass

import numpy as np

from controller.core.policy import Homes, InstantRule, Policy, Situation
from controller.core.snapshot import Snapshot
from models.arrays import Floats, clamp


@dataclass(frozen=True)
class Idle(InstantRule):
    homes: Homes

    def power_kw(self, now: Snapshot) -> Floats:
        return np.zeros_like(now.load_kw)


@dataclass(frozen=True)
class SelfConsumption(InstantRule):
    """An inverter's usual mode: store any surplus and cover any demand."""

    homes: Homes

    def power_kw(self, now: Snapshot) -> Floats:
        return -now.load_kw


@dataclass(frozen=True)
class BestEffort(Policy):
    """Repeat the last reading as nearly as the battery can (Kalogridis et al., 2010)."""

    homes: Homes

    def decide(self, now: Situation) -> Floats:
        return clamp(now.last_grid_kwh, now.lowest_kwh, now.highest_kwh)
