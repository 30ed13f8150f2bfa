"""Trains one steering network to minimise the geometric mean of roughness over homes and batteries.

Each round gives some series of the pool new batteries and runs the network through them once. That yields each
series' roughness, by which its lessons are weighted (the gradient of a logarithm), and the state from which any
lesson within it starts.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from models.arrays import Floats
from models.quantize import Layer
from models.steering import POSITION_FEATURES, Array
from sim.training.lessons import Group, Series
from sim.training.recipes import Recipe
from sim.training.rollout import Limits, Rollout, rollout

HIDDEN_UNITS = (128, 64)
GROUPS_IN_ROUND = 8
SERIES_FROM_GROUP = 64
LESSONS_IN_UPDATE = 32
WEIGHT_DECAY = 0.2
LARGEST_GRADIENT = 2.0
SMOOTH_ENOUGH = 2e-3
"""Of the load's own roughness. Below this there is nothing worth learning."""


class Lessons(NamedTuple):
    series: Series
    limits: Limits
    state: Array
    weight: Array


class Trainer:
    def __init__(
        self, pool: Sequence[Group], recipe: Recipe, rng: np.random.Generator, start: list[Layer] | None
    ) -> None:
        self._pool, self._recipe, self._rng = pool, recipe, rng
        self._series_from_group = min(SERIES_FROM_GROUP, recipe.series_in_group)
        self._run = jax.jit(rollout)
        self._update = jax.jit(self._updated)

        inputs = pool[0].series.outlook.context.shape[-1] + POSITION_FEATURES
        self._mean, self._spread = np.zeros(inputs), np.ones(inputs)
        self._parameters = start or _random_layers(rng, inputs)
        samples = self.sample_inputs()
        self._mean, self._spread = samples.mean(axis=0), np.maximum(samples.std(axis=0), 0.5)
        if start:
            (weights, bias), *later = start
            self._parameters = [Layer(weights * self._spread[:, None], bias + self._mean @ weights), *later]

        lessons = GROUPS_IN_ROUND * self._series_from_group * (recipe.steps // recipe.lesson_steps)
        self._optimiser = _optimiser(recipe.learning_rate, recipe.rounds * (lessons // LESSONS_IN_UPDATE))
        self._moments = self._optimiser.init(self._parameters)

    def layers(self) -> list[Layer]:
        """The network so far, on raw inputs."""
        return [Layer(*map(np.array, layer)) for layer in self._on_raw_inputs(self._parameters)]

    def train_round(self) -> float:
        """Return the roughness of the round's series before it, against no battery."""
        chosen = self._rng.choice(len(self._pool), GROUPS_IN_ROUND, replace=len(self._pool) < GROUPS_IN_ROUND)
        parts = [self._tried(self._pool[index]) for index in chosen]
        series, runs = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *[part[::2] for part in parts])
        limits = Limits(*np.concatenate([part[1] for part in parts], axis=1))
        raw = np.mean(np.diff(series.load_kwh, axis=0) ** 2, axis=0) + 1e-6
        roughness = runs.roughness.mean(axis=0) + SMOOTH_ENOUGH * raw + 1e-6
        for which, steps in self._lesson_plan(len(raw)):
            lessons = Lessons(
                jax.tree.map(lambda array: array[steps, which], series),  # noqa: B023 - used at once
                Limits(*(limit[which] for limit in limits)),
                runs.state[steps[0], which],
                1 / roughness[which],
            )
            self._parameters, self._moments = self._update(self._parameters, self._moments, lessons)
        return float(np.exp(np.log(roughness / raw).mean()))

    def sample_inputs(self) -> Floats:
        """Inputs that the network meets when it steers, from every kind of series."""
        samples = []
        for group in self._pool[:16]:
            series, _, run = self._tried(group)
            samples.append(np.concatenate([series.outlook.context, run.features], axis=-1)[::41].astype(float))
        return np.concatenate(samples).reshape(-1, samples[0].shape[-1])

    def _tried(self, group: Group) -> tuple[Series, Limits, Rollout]:
        """Some of the group's series, random batteries for them, and what the network does with those."""
        which = self._rng.choice(group.size, self._series_from_group, replace=False)
        series = jax.tree.map(lambda array: array[:, which], group.series)
        limits = _random_batteries(self._rng, len(which), group.interval_h)
        mean_kwh = series.outlook.ahead_kwh[0, :, -1] / series.outlook.ahead_intervals[0, :, -1]
        state = np.column_stack([mean_kwh, limits.capacity / 2]).astype(np.float32)
        run = self._run(self._on_raw_inputs(self._parameters), series, limits, state, mean_kwh)
        return series, limits, jax.tree.map(np.asarray, run)

    def _lesson_plan(self, series: int) -> Iterator[tuple[Array, Array]]:
        """For each update, which series its lessons come from and their steps."""
        length = self._recipe.lesson_steps
        lessons = self._rng.permutation(series * (self._recipe.steps // length))
        for batch in lessons[: len(lessons) // LESSONS_IN_UPDATE * LESSONS_IN_UPDATE].reshape(-1, LESSONS_IN_UPDATE):
            part, which = np.divmod(batch, series)
            first = part * length + self._rng.integers(-length // 2, length // 2, len(batch))
            yield which, np.clip(first, 0, self._recipe.steps - length) + np.arange(length)[:, None]

    def _on_raw_inputs(self, parameters: list[Layer]) -> list[Layer]:
        """The parameters are those of a network on standardised inputs, which learns faster."""
        (weights, bias), *later = parameters
        return [Layer(weights / self._spread[:, None], bias - (self._mean / self._spread) @ weights), *later]

    def _updated(self, parameters: list[Layer], moments: Array, lessons: Lessons) -> tuple[list[Layer], Array]:
        knee = self._recipe.outlier_from
        steepest = self._recipe.steepest_state_gradient * jnp.sqrt(lessons.weight) / lessons.series.load_kwh.size

        def loss(parameters: list[Layer]) -> Array:
            run = rollout(self._on_raw_inputs(parameters), lessons.series, lessons.limits, lessons.state, steepest)
            return knee * jnp.log(knee + run.roughness.mean(axis=0) * lessons.weight).mean()

        changes, moments = self._optimiser.update(jax.grad(loss)(parameters), moments, parameters)
        return optax.apply_updates(parameters, changes), moments


def _random_layers(rng: np.random.Generator, inputs: int) -> list[Layer]:
    layers = [Layer(rng.normal(0, a**-0.5, (a, b)), np.zeros(b)) for a, b in pairwise((inputs, *HIDDEN_UNITS, 2))]
    layers[-1].weights[:] *= 0.1
    return layers


def _optimiser(rate: float, updates: int) -> optax.GradientTransformation:
    """Muon, at a rate that rises briefly and then falls to zero."""
    warm_up = min(100, updates // 2)
    phases = [optax.linear_schedule(0, rate, warm_up), optax.linear_schedule(rate, 0, updates - warm_up)]
    muon = optax.contrib.muon(
        optax.join_schedules(phases, [warm_up]), beta=0.9, weight_decay=WEIGHT_DECAY, consistent_rms=0.2
    )
    return optax.chain(optax.clip_by_global_norm(LARGEST_GRADIENT), muon)


def _random_batteries(rng: np.random.Generator, count: int, interval_h: float) -> Limits:
    """From 0.6 to 24 kWh, taking 45 minutes to 4 hours to empty; two in five are lossless."""
    capacity_kwh = np.exp(rng.triangular(np.log(0.6), np.log(3), np.log(24), count))
    most_out = capacity_kwh * interval_h * np.exp(rng.uniform(np.log(0.25), np.log(1.3), count))
    most_in = most_out * np.where(rng.random(count) < 0.2, rng.uniform(0.5, 1.3, count), 1)
    efficiency = np.where(rng.random(count) < 0.4, 1, rng.uniform(0.8, 1, count))
    return Limits(*np.array([capacity_kwh, most_in, most_out, efficiency**0.5, np.full(count, interval_h)], np.float32))
