"""One network, from recordings to its files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from controller.errors import InputError
from models.arrays import Floats
from models.originals import load_original, save_original
from models.quantize import export_int8
from sim.output import replacing
from sim.training.lessons import groups
from sim.training.recipes import RECIPES
from sim.training.trainer import Trainer
from sim.training.variety import Variety

INPUT_RANGE = 5.0
"""Rarer inputs are clipped, which leaves finer steps for all the others."""


def train_network(name: str, days: Sequence[Floats], effort: float, seed: int, folder: Path) -> float:
    """Write `name.tflite` and its float original `name.npz`. Return the last round's roughness against no battery."""
    recipe, rng = RECIPES[name].with_effort(effort), np.random.default_rng([seed, list(RECIPES).index(name)])
    parent = recipe.continues and folder / f"{recipe.continues}.npz"
    if parent and not parent.is_file():
        raise InputError(f"{name} continues {recipe.continues}, so train that first: {parent} is missing")

    pool = list(tqdm(groups(Variety(days, recipe, rng)), f"{name}: homes", recipe.groups, leave=False))
    trainer = Trainer(pool, recipe, rng, load_original(parent) if parent else None)
    roughness = [trainer.train_round() for _ in tqdm(range(recipe.rounds), f"{name}: training", leave=False)]

    layers, samples = trainer.layers(), np.clip(trainer.sample_inputs(), -INPUT_RANGE, INPUT_RANGE)
    with replacing(folder / f"{name}.npz") as original, replacing(folder / f"{name}.tflite") as quantized:
        save_original(original, layers)
        quantized.write(export_int8(layers, samples))
    return roughness[-1]
