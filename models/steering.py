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
POSITION_FEATURES = 24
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


def nearest_reading(wanted: Array, at: Position, xp: ModuleType = np) -> Array:
    """The reading nearest to `wanted` that the battery can bring about."""
    most_out = xp.minimum(xp.minimum(at.stored * at.one_way_efficiency, at.most_out), xp.maximum(at.load, 0.0))
    most_in = xp.minimum((at.capacity - at.stored) / at.one_way_efficiency, at.most_in)
    return xp.minimum(xp.maximum(wanted, at.load - most_out), at.load + most_in)


def position_features(at: Position, held: Array, outlook: Outlook, xp: ModuleType = np) -> Array:
    """The inputs that depend on earlier decisions, which follow `outlook.context`.

    `held` is the reading nearest to the last one.
    """
    gap, forced, room = at.load - at.last_reading, held - at.last_reading, at.capacity - at.stored
    if_held = at.stored - gap
    per_scale, per_quarter = 2 / outlook.scale_kwh, 4 / at.capacity
    flows = xp.array([at.last_reading, gap, forced, at.most_in, at.most_out, at.most_out - gap, if_held]) * per_scale
    hours = xp.array([at.stored, room, room + gap, at.capacity]) * (at.interval_h / outlook.scale_kwh)
    steps = xp.array([at.stored, room, 4 * forced]) / (xp.abs(gap) + 0.1 * outlook.scale_kwh)
    from_half = at.stored * per_quarter - 2
    plain = xp.array([from_half, gap * per_quarter, 20 - 20 * at.one_way_efficiency, 0.5 / at.interval_h])
    present = xp.concatenate([flows, hours, steps, plain]).transpose((*range(1, gap.ndim + 1), 0))
    gained = at.last_reading[..., None] * outlook.ahead_intervals - outlook.ahead_kwh - gap[..., None]
    projected = from_half[..., None] + gained * per_quarter[..., None]
    return xp.arcsinh(xp.concatenate([present, projected], axis=-1, dtype=xp.float32))


def proposed_reading(outputs: Array, at: Position, held: Array, outlook: Outlook, xp: ModuleType = np) -> Array:
    """The held reading, moved by a share of its gap to the load and by an offset."""
    offset = xp.sinh(outputs[..., 1]) * (OFFSET_UNIT * outlook.scale_kwh)
    return held + (at.load - held) / (1 + xp.exp(3 - outputs[..., 0])) + offset


def shipped_networks() -> dict[str, Network]:
    """The int8 networks that come with Loadveil, by name."""
    return {path.stem: Int8Model(path.read_bytes()) for path in sorted(SHIPPED.glob("*.tflite"))}
