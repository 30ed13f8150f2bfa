"""The policy driving a battery through a load series, in JAX, so that its objective has a gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from models import load_features, public_features
from models.arrays import Math, Number
from models.load_features import Expected
from models.prior import Draw, MeterHistory, Prior, Setting, leaked_bits
from models.public_features import Calendar
from models.quantize import Layer
from models.steering import LARGEST_INPUT, LARGEST_OUTPUT, FutureCost, Position, Stage, position_features
from sim.training.dataset import TrainingSeries

JAX = Math.of_arrays(jnp)
PUBLIC = public_features.CONTEXT_SIZE
CONTEXT = PUBLIC + load_features.CONTEXT_SIZE
SLOW = jnp.array([name in ("size", "roughness", "count") for name in (*MeterHistory._fields, "stored")])
"""No gradient flows through these parts of the state."""


class Networks(NamedTuple):
    prior: list[Layer]
    steering: list[Layer]


class Rollout(NamedTuple):
    """Arrays of (steps, series, ...)."""

    roughness: Number
    bits: Number
    bill: Number
    stored_change: Number
    reading: Number
    shift: Number
    """Of the draw from the prior, in widths."""
    state: Number
    """The `MeterHistory` and the stored energy after each step."""
    prior_features: Number
    position_features: Number


def rollout(
    networks: Networks,
    series: TrainingSeries,
    setting: Setting,
    state: Number,
    chances: Number | None,
    steepest: Number,
) -> Rollout:
    """`steepest` caps the gradient that flows back through the state. Uncapped, unstable series drown the rest.

    Without `chances` nothing is drawn, and the prior's network is not run.
    """
    public = _in_range(series.public_context.astype(jnp.float32))
    context = jnp.concatenate([public, _in_range(series.load_context.astype(jnp.float32))], axis=-1)
    (prior_weights, prior_bias), (steering_weights, steering_bias) = networks.prior[0], networks.steering[0]

    def step(state: Number, inputs: Sequence[Number]) -> tuple[Number, Rollout]:
        prior_hidden, steering_hidden, load, chance = inputs[:4]
        expected, calendar = Expected(*inputs[4].T), Calendar(*inputs[5].T)
        *history, stored = _cap_gradient(state, steepest).T
        past = MeterHistory(*history)
        seen = _in_range(JAX.features(past.features(setting, calendar)))
        outputs = _outputs(networks.prior, prior_hidden + seen @ prior_weights[PUBLIC:])
        prior = Prior.of([0.0] * len(outputs) if chance is None else outputs, past, setting, calendar, JAX)

        at = Position(load, jnp.where(past.count > 0, past.last, load), stored, *setting.reach(load, stored, JAX))
        stage = Stage.of(at, past, prior, setting, calendar, expected, JAX)
        secret = _in_range(JAX.features(position_features(at, stage, prior, setting, expected, JAX)))
        hidden = steering_hidden + jnp.concatenate([seen, secret], axis=-1) @ steering_weights[CONTEXT:]
        advice = FutureCost.of(_outputs(networks.steering, hidden), at, stage, prior, setting, expected, JAX)
        draw = Draw(_minimum(stage, advice, at), advice.width + 1e-9, at.lowest, at.highest)
        reading, bits = draw.centre, jnp.zeros_like(load)
        if chance is not None:
            reading, drawing = draw.reading(chance, JAX), setting.leak_price > 0
            counted = draw._replace(width=jnp.where(drawing, draw.width, 1.0))
            bits = leaked_bits(counted.probability(reading, JAX), prior.probability(reading, JAX), JAX) * drawing
        bill = calendar.bill(reading, JAX)
        change = setting.stored_change(reading - load, JAX)
        stored = jnp.clip(stored + change, 0.0, setting.capacity)
        state = jnp.stack([*past.after(reading, setting, calendar, JAX), stored], axis=-1)
        shift = jnp.arcsinh((draw.centre - prior.centre) / (2 * prior.width))
        return state, Rollout((reading - at.last_reading) ** 2, bits, bill, change, reading, shift, state, seen, secret)

    inputs = (
        public @ prior_weights[:PUBLIC] + prior_bias,
        context @ steering_weights[:CONTEXT] + steering_bias,
        *(series.load_kwh, chances, series.expected, series.calendar),
    )
    steps: Rollout = jax.lax.scan(jax.checkpoint(step, prevent_cse=False), state, inputs)[1]
    return steps


def _in_range(inputs: Number) -> Number:
    return jnp.clip(inputs, -LARGEST_INPUT, LARGEST_INPUT)


def _outputs(layers: list[Layer], hidden: Number) -> Sequence[Number]:
    for weights, bias in layers[1:]:
        hidden = jax.nn.relu(hidden) @ weights + bias
    return JAX.numbers(jnp.clip(hidden, -LARGEST_OUTPUT, LARGEST_OUTPUT))


def _minimum(stage: Stage, advice: FutureCost, at: Position) -> Number:
    """What the gateway's simplex finds with one expert and no other costs: two parabolas that meet at zero."""
    stiffness = stage.stiffness + advice.stiffness
    centre = (stage.stiffness * stage.centre + advice.stiffness * advice.centre) / stiffness
    importing, exporting = (centre - slope / (2 * stiffness) for slope in (stage.import_slope, stage.export_slope))
    return jnp.clip(jnp.maximum(importing, 0.0) + jnp.minimum(exporting, 0.0), at.lowest, at.highest)


@jax.custom_vjp
def _cap_gradient(state: Number, steepest: Number) -> Number:
    return state


def _cap_backward(steepest: Number, gradient: Number) -> tuple[Number, None]:
    gradient = jnp.where(SLOW, 0.0, gradient)
    return gradient * jnp.minimum(1.0, steepest / (jnp.abs(gradient).max(axis=-1) + 1e-30))[:, None], None


_cap_gradient.defvjp(lambda state, steepest: (state, steepest), _cap_backward)
