"""The inputs and outputs of a steering network, which proposes the next meter reading.

The gateway evaluates these functions with NumPy and training differentiates them with JAX, so they take the array
module as `xp`.
"""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from models.arrays import Floats
from models.habits import Outlook
from models.int8 import Int8Model

Array = Any
"""A NumPy or a JAX array."""

Network = Callable[[Floats], Floats]

SHIPPED = Path(__file__).with_name("shipped")
OFFSET_UNIT = 0.02
"""As a share of the home's scale."""


class Position(NamedTuple):
    """Where the meter and the battery stand in one interval. Energies are in kWh."""

    load: Array
    last_reading: Array
    stored: Array
    capacity: Array
    most_in: Array
    """What the ratings allow in one interval."""
    most_out: Array
    one_way_efficiency: Array
    interval_h: Array


def position_features(at: Position, outlook: Outlook, xp: ModuleType = np) -> Array:
    """The part of the input that depends on earlier decisions. It follows `outlook.context`."""
    gap = at.load - at.last_reading
    hold_stored = at.stored - gap
    per_scale = 2 / outlook.scale_kwh
    per_two_hours = at.interval_h / outlook.scale_kwh
    per_quarter = 4 / at.capacity
    energies = xp.array(
        [
            at.load,
            at.last_reading,
            gap,
            at.load - outlook.previous_kwh,
            at.load - outlook.usual_kwh,
            at.most_in,
            at.most_out,
            at.most_out - gap,
            hold_stored,
        ]
    )
    stores = xp.array([at.stored, at.capacity - at.stored, at.capacity - hold_stored, at.capacity])
    fixed = xp.array([at.stored * per_quarter - 2, 20 - 20 * at.one_way_efficiency, 0.5 / at.interval_h])
    present = xp.moveaxis(xp.concatenate([energies * per_scale, stores * per_two_hours, fixed]), 0, -1)
    drift = at.last_reading[..., None] * outlook.ahead_intervals - outlook.ahead_kwh
    projected = ((hold_stored - at.capacity / 2)[..., None] + drift) * per_quarter[..., None]
    return xp.arcsinh(xp.concatenate([present, projected], axis=-1))


def proposed_reading(outputs: Array, at: Position, outlook: Outlook, xp: ModuleType = np) -> Array:
    """The last reading, moved by a share of its gap to the load and by an offset."""
    share = 1 / (1 + xp.exp(3 - outputs[..., 0]))
    offset = xp.sinh(outputs[..., 1]) * (OFFSET_UNIT * outlook.scale_kwh)
    return at.last_reading + share * (at.load - at.last_reading) + offset


def shipped_networks() -> dict[str, Network]:
    """The int8 networks that come with Loadveil, by name."""
    return {path.stem: Int8Model(path.read_bytes()) for path in sorted(SHIPPED.glob("*.tflite"))}
