"""The networks that come with Loadveil: the prior, and three that steer. `sim.training.recipes` tells them apart."""

from collections.abc import Callable
from pathlib import Path

from models.arrays import Floats
from models.int8 import Int8Model

Network = Callable[[Floats], Floats]

SHIPPED = Path(__file__).with_name("shipped")
PRIOR = "prior"
GENERAL, FLAT_RATE, SMOOTHING = STEERING = "general", "flat-rate", "smoothing"


def shipped_networks() -> dict[str, Network]:
    return {name: Int8Model((SHIPPED / f"{name}.tflite").read_bytes()) for name in (PRIOR, *STEERING)}
