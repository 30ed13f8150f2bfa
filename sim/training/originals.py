"""The float networks from which the shipped int8 ones were made. A gateway never loads them."""

from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from models.arrays import Floats
from models.networks import SHIPPED, Network
from models.quantize import Layer, activations
from models.steering import LARGEST_INPUT, LARGEST_OUTPUT


def save_original(file: IO[bytes], layers: list[Layer]) -> None:
    np.savez(file, *(array.astype(np.float32) for layer in layers for array in layer))


def load_original(path: Path) -> list[Layer]:
    with np.load(path) as stored:
        arrays = list(stored.values())
    return list(map(Layer, arrays[::2], arrays[1::2]))


def original_networks() -> dict[str, Network]:
    return {path.stem: partial(_evaluate, load_original(path)) for path in sorted(SHIPPED.glob("*.npz"))}


def _evaluate(layers: list[Layer], inputs: Floats) -> Floats:
    return activations(layers, inputs.clip(-LARGEST_INPUT, LARGEST_INPUT))[-1].clip(-LARGEST_OUTPUT, LARGEST_OUTPUT)
