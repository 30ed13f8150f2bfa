"""Trains a steering network and the prior together, through the battery, on the policy's objective.

Each round gives some series of the pool new batteries and prices, and runs the networks through them once. That yields
each series' roughness, by which its windows are weighted (the gradient of a logarithm), and the state from which any
window within it starts. The last part of a window only counts the consequences of the rest, so that no decision is
trained as if the world were about to end.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from models import losses, prior, steering
from models.arrays import Floats, Number
from models.load_features import Expected
from models.prior import MeterHistory, Setting
from models.public_features import Calendar
from models.quantize import Layer
from sim.training import adversary
from sim.training.dataset import Group, TrainingSeries, Truth
from sim.training.recipes import Recipe
from sim.training.rollout import CONTEXT, JAX, PUBLIC, Networks, Rollout, rollout

LAYER_SIZES = (
    (PUBLIC + prior.FEATURES, 64, 48, prior.OUTPUTS),
    (CONTEXT + prior.FEATURES + steering.FEATURES, 128, 64, steering.OUTPUTS),
)
GROUPS_IN_ROUND = 8
SERIES_FROM_GROUP = 64
CONSEQUENCES_SHARE = 0.2
WEIGHT_DECAY = 0.1
ATTACKER_RATE = 3e-3
LARGEST_GRADIENT = 2.0
SMOOTH_ENOUGH = 2e-3
"""Of the load's own roughness. Below this there is nothing worth learning."""
SURPRISE_BITS, ROUTINE_BITS = 0.8, 2.0
"""The bits each half hour that a load rebuilt in full, and a routine of one width, count as on top of the bound."""
FULL_PRICE_SPREAD, FULL_SOLAR_SHARE = 0.3, 0.2
"""With this much of either, the reading must jump to save money whatever the load does. Roughness then says little of
privacy, so it counts for less and the attacker for more."""
ROUGHNESS_WHEN_SAVING, ATTACKER_WHEN_SAVING = 0.1, 3.0


class Windows(NamedTuple):
    series: TrainingSeries
    setting: Setting
    state: Number
    chances: Number
    roughness: Number
    """Of the whole series."""


class Trainer:
    def __init__(self, pool: Sequence[Group], recipe: Recipe, rng: np.random.Generator, start: Networks | None) -> None:
        self._pool, self._recipe, self._rng = pool, recipe, rng
        self._series_from_group = min(SERIES_FROM_GROUP, recipe.series_in_group)
        self._run = jax.jit(rollout)
        self._update = jax.jit(self._updated)

        self._standards = [(np.zeros(sizes[0]), np.ones(sizes[0])) for sizes in LAYER_SIZES]
        self._parameters = start or Networks(*(_random_layers(rng, sizes) for sizes in LAYER_SIZES))
        self._standards = [(each.mean(axis=0), np.maximum(each.std(axis=0), 0.5)) for each in self.sample_inputs()]
        if start:
            inverse = [(-mean / spread, 1 / spread) for mean, spread in self._standards]
            self._parameters = Networks(*map(_on_raw_inputs, start, inverse))

        windows = GROUPS_IN_ROUND * self._series_from_group * (recipe.steps // recipe.window_steps)
        self._optimiser = _optimiser(recipe.learning_rate, recipe.rounds * (windows // recipe.windows_in_update))
        self._attacker = _random_layers(rng, adversary.LAYER_SIZES)
        self._attacker_optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(ATTACKER_RATE))
        self._moments = self._optimiser.init(self._parameters), self._attacker_optimiser.init(self._attacker)

    def networks(self) -> Networks:
        """The networks so far, on raw inputs."""
        networks: Networks = jax.tree.map(np.array, self._raw(self._parameters))
        return networks

    def train_round(self) -> tuple[float, float]:
        """Return how the round's series fared before it: roughness against no battery, and bits a day."""
        chosen = self._rng.choice(len(self._pool), GROUPS_IN_ROUND, replace=len(self._pool) < GROUPS_IN_ROUND)
        parts = [self._tried(self._pool[index]) for index in chosen.tolist()]
        series, steps, bits, states = jax.tree.map(
            lambda *arrays: np.concatenate(arrays, axis=1),
            *[(series, run.roughness, run.bits, run.state) for series, _, run in parts],
        )
        states = np.concatenate([_first_state(setting := _joined([part[1] for part in parts]))[None], states])
        raw = np.mean(np.diff(series.load_kwh, axis=0) ** 2, axis=0) + 1e-6
        roughness = steps.mean(axis=0) + SMOOTH_ENOUGH * raw + 1e-6
        for which, rows in self._window_plan(len(raw)):
            windows = Windows(
                jax.tree.map(lambda array: array[rows, which], series),  # noqa: B023 - used at once
                Setting(*(each[which] for each in setting)),
                states[rows[0], which],
                self._chances(rows.shape),
                roughness[which],
            )
            self._parameters, self._attacker, self._moments = self._update(
                self._parameters, self._attacker, self._moments, windows
            )
        return float(np.exp(np.log(roughness / raw).mean())), float(np.median(24 * bits.mean(0) / setting.interval_h))

    def sample_inputs(self) -> tuple[Floats, Floats]:
        """Inputs that the prior and the steering network meet, from every kind of series."""
        samples = []
        for group in self._pool[:16]:
            series, _, run = self._tried(group)
            parts = series.public_context, series.load_context, run.prior_features, run.position_features
            samples.append(np.concatenate([part[::41] for part in parts], axis=-1, dtype=float))
        inputs = np.vstack(list(chain(*samples))).clip(-steering.LARGEST_INPUT, steering.LARGEST_INPUT)
        return np.hstack([inputs[:, :PUBLIC], inputs[:, CONTEXT : CONTEXT + prior.FEATURES]]), inputs

    def _tried(self, group: Group) -> tuple[TrainingSeries, Setting, Rollout]:
        """Some of the group's series, random settings for them, and what the networks do with those."""
        which = self._rng.choice(group.size, self._series_from_group, replace=False)
        series = jax.tree.map(lambda array: array[:, which], group.series)
        setting = _random_settings(self._rng, len(which), group.interval_h, self._recipe)
        chances = self._chances(series.load_kwh.shape)
        run = self._run(self._raw(self._parameters), series, setting, _first_state(setting), chances, setting.capacity)
        return series, setting, jax.tree.map(np.asarray, run)

    def _chances(self, shape: tuple[int, ...]) -> Number:
        return self._rng.uniform(1e-5, 1 - 1e-5, shape).astype(np.float32) if self._recipe.draws else None

    def _window_plan(self, series: int) -> Iterator[tuple[Number, Number]]:
        """For each update, which series its windows come from and their steps."""
        length, size = self._recipe.window_steps, self._recipe.windows_in_update
        windows = self._rng.permutation(series * (self._recipe.steps // length))
        for batch in windows[: len(windows) // size * size].reshape(-1, size):
            part, which = np.divmod(batch, series)
            first = part * length + self._rng.integers(-length // 2, length // 2, len(batch))
            yield which, np.clip(first, 0, self._recipe.steps - length) + np.arange(length)[:, None]

    def _raw(self, parameters: Networks) -> Networks:
        return Networks(*map(_on_raw_inputs, parameters, self._standards))

    def _updated(self, parameters: Networks, attacker: list[Layer], moments: Number, windows: Windows) -> Number:
        gradient, readings = jax.grad(self._loss, has_aux=True)(parameters, attacker, windows)
        changes, policy_moments = self._optimiser.update(gradient, moments[0], parameters)
        updated: Networks = optax.apply_updates(parameters, changes)
        updated = updated._replace(prior=parameters.prior) if self._recipe.continues else updated
        if not self._recipe.draws:
            return updated, attacker, (policy_moments, moments[1])

        def error(attacker: list[Layer]) -> Number:
            return adversary.unexplained_surprise(attacker, readings, windows.series, windows.setting.interval_h).mean()

        changes, attacker_moments = self._attacker_optimiser.update(jax.grad(error)(attacker), moments[1])
        return updated, optax.apply_updates(attacker, changes), (policy_moments, attacker_moments)

    def _loss(self, parameters: Networks, attacker: list[Layer], windows: Windows) -> tuple[Number, Number]:
        """The objective and the readings."""
        series, setting, _, _, roughness = windows
        run = self._run_windows(parameters, windows)
        steps, bits, bill, gained = (each.mean(axis=0) for each in run[:4])
        expected, calendar = Expected(*series.expected[-1].T), Calendar(*series.calendar[-1].T)
        saving = _reason_to_save(series, expected)
        bits /= 2 * setting.interval_h
        if self._recipe.draws:
            hidden = adversary.unexplained_surprise(attacker, run.reading, series, setting.interval_h)
            bits -= SURPRISE_BITS * ATTACKER_WHEN_SAVING**saving * hidden
            bits += ROUTINE_BITS * adversary.repeating_power(run.shift, series)

        bill -= gained * jnp.where(expected.mean > 0, calendar.worth * setting.one_way_efficiency, calendar.sell)
        bill *= steering.PLAIN_BILL_SHARE if self._recipe.is_plain else 1.0
        knee = self._recipe.outlier_from
        objective = (
            ROUGHNESS_WHEN_SAVING**saving * knee * jnp.log(knee + steps / roughness)
            + setting.leak_price * bits
            + setting.cost_price * bill / steering.billed_use(expected, setting, JAX)
        )
        return jnp.mean(objective / jnp.sqrt(1 + setting.leak_price + saving * setting.cost_price / 10)), run.reading

    def _run_windows(self, parameters: Networks, windows: Windows) -> Rollout:
        series, setting, state, chances, roughness = windows
        steepest = self._recipe.steepest_state_gradient / jnp.sqrt(roughness) / series.load_kwh.size
        steepest *= jnp.sqrt(1 + setting.leak_price)
        networks, turn = self._raw(parameters), round(len(series.load_kwh) * (1 - CONSEQUENCES_SHARE))
        if self._recipe.continues:
            networks = networks._replace(prior=jax.lax.stop_gradient(networks.prior))
        runs = []
        for part, used in ((slice(turn), networks), (slice(turn, None), jax.lax.stop_gradient(networks))):
            some, its_chances = jax.tree.map(itemgetter(part), (series, chances))
            runs.append(rollout(used, some, setting, state, its_chances, steepest))
            state = runs[-1].state[-1]
        run: Rollout = jax.tree.map(lambda *parts: jnp.concatenate(parts), *runs)
        return run


def _reason_to_save(series: TrainingSeries, expected: Expected) -> Number:
    """From 0, at a flat price with no solar, to 1."""
    truth, calendar = Truth(*jnp.moveaxis(series.truth, -1, 0)), Calendar(*jnp.moveaxis(series.calendar, -1, 0))
    solar_share = (truth.solar * truth.unit_kwh).mean(axis=0) / expected.scale
    return jnp.minimum(jnp.ptp(calendar.buy, axis=0) / FULL_PRICE_SPREAD + solar_share / FULL_SOLAR_SHARE, 1.0)


def _on_raw_inputs(layers: list[Layer], standard: tuple[Floats, Floats]) -> list[Layer]:
    """The parameters are those of a network on standardised inputs, which learns faster."""
    (weights, bias), *later = layers
    mean, spread = standard
    return [Layer(weights / spread[:, None], bias - (mean / spread) @ weights), *later]


def _random_layers(rng: np.random.Generator, sizes: Sequence[int]) -> list[Layer]:
    layers = [Layer(rng.normal(0, a**-0.5, (a, b)), np.zeros(b)) for a, b in pairwise(sizes)]
    layers[-1].weights[:] *= 0.05
    return layers


def _optimiser(rate: float, updates: int) -> optax.GradientTransformation:
    """Muon, at a rate that rises briefly and then falls to zero."""
    warm_up = min(100, updates // 2)
    phases = [optax.linear_schedule(0, rate, warm_up), optax.linear_schedule(rate, 0, updates - warm_up)]
    muon = optax.contrib.muon(
        optax.join_schedules(phases, [warm_up]), beta=0.9, weight_decay=WEIGHT_DECAY, consistent_rms=0.2
    )
    return optax.chain(optax.zero_nans(), optax.clip_by_global_norm(LARGEST_GRADIENT), muon)


def _random_settings(rng: np.random.Generator, count: int, interval_h: float, recipe: Recipe) -> Setting:
    """Batteries of 0.5 to 30 kWh that take 45 minutes to 4 hours to empty, and prices about the default ones."""
    capacity_kwh = np.exp(rng.triangular(np.log(0.45), np.log(recipe.usual_capacity_kwh), np.log(33), count))
    most_out = capacity_kwh * interval_h * np.exp(rng.uniform(np.log(0.25), np.log(1.3), count))
    most_in = most_out * np.where(rng.random(count) < 0.2, rng.uniform(0.5, 1.3, count), 1)
    efficiency = np.where(rng.random(count) < 0.4, 1, rng.uniform(0.8, 1, count))
    leak_price, cost_price = (
        usual
        * np.exp(np.where(rng.random(count) < 0.3, rng.uniform(-4, 2.4, count), rng.normal(0, 0.5, count)))
        * (rng.random(count) >= zero_share)
        for usual, zero_share in zip(recipe.usual_prices, (recipe.smoothing_share, recipe.unbilled_share), strict=True)
    )
    one_way = losses.one_way(efficiency)
    values = [capacity_kwh, most_in, most_out, one_way, np.full(count, interval_h), leak_price, cost_price]
    return Setting(*np.array(values, np.float32))


def _joined(settings: Sequence[Setting]) -> Setting:
    return Setting(*np.concatenate(settings, axis=1))


def _first_state(setting: Setting) -> Number:
    """No readings yet, and a battery half full."""
    return np.column_stack(
        [np.zeros((len(setting.capacity), len(MeterHistory._fields)), np.float32), setting.capacity / 2]
    )
