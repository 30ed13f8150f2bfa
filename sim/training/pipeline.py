"""One network, from recordings to its files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from controller.errors import InputError
from models.arrays import Floats
from models.networks import PRIOR
from models.quantize import export_int8
from models.steering import LARGEST_OUTPUT
from sim.output import replacing
from sim.training.augmentation import Augmentation
from sim.training.dataset import groups
from sim.training.originals import load_original, save_original
from sim.training.recipes import RECIPES, Recipe
from sim.training.rollout import Networks
from sim.training.trainer import Trainer


def train_network(name: str, days: Sequence[Floats], effort: float, seed: int, folder: Path) -> tuple[float, float]:
    """Write `name.tflite` and its float original `name.npz`, and the prior's too if it was trained.

    Return the last round's roughness against no battery, and its bits a day.
    """
    recipe, rng = RECIPES[name].with_effort(effort), np.random.default_rng([seed, list(RECIPES).index(name)])
    start = None
    if recipe.continues:
        parents = [folder / f"{each}.npz" for each in (PRIOR, recipe.continues)]
        if missing := next((path for path in parents if not path.is_file()), None):
            raise InputError(f"{name} continues {recipe.continues}, so train that first: {missing} is missing")
        start = Networks(*map(load_original, parents))

    trainer, scores = train_stage(name, recipe, days, rng, start)
    if recipe.finish:
        trainer, scores = train_stage(name, recipe.finish, days, rng, trainer.networks())

    trained = list(zip((PRIOR, name), trainer.networks(), trainer.sample_inputs(), strict=True))
    for each, layers, samples in trained if recipe.draws and not start else trained[1:]:
        with replacing(folder / f"{each}.npz") as original:
            save_original(original, layers)
        with replacing(folder / f"{each}.tflite") as quantized:
            quantized.write(export_int8(layers, samples, largest=LARGEST_OUTPUT))
    return scores


def train_stage(
    name: str, recipe: Recipe, days: Sequence[Floats], rng: np.random.Generator, start: Networks | None
) -> tuple[Trainer, tuple[float, float]]:
    pool = list(tqdm(groups(Augmentation(days, recipe, rng)), f"{name}: homes", recipe.groups, leave=False))
    trainer = Trainer(pool, recipe, rng, start)
    for _ in tqdm(range(recipe.rounds), f"{name}: training", leave=False):
        scores = trainer.train_round()
    return trainer, scores
