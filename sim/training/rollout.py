"""A steering network driving a battery through a load series, in JAX, so that roughness has a gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from models.habits import Outlook
from models.quantize import Layer
from models.steering import Array, Position, nearest_reading, position_features, proposed_reading
from sim.training.lessons import Series

LARGEST_OUTPUT = 7.0


class Limits(NamedTuple):
    """A battery for each series: the fields of a `Position` that never change."""

    capacity: Array
    most_in: Array
    most_out: Array
    one_way_efficiency: Array
    interval_h: Array


class Rollout(NamedTuple):
    """Arrays of (steps, series, ...)."""

    roughness: Array
    state: Array
    """The last reading and the stored energy before each step."""
    features: Array


def rollout(layers: list[Layer], series: Series, limits: Limits, state: Array, steepest: Array) -> Rollout:
    """`steepest` caps the gradient that flows back through the state. Uncapped, unstable series drown the rest."""
    (first_weights, first_bias), *later = layers
    shared = series.outlook.context.shape[-1]
    from_context = series.outlook.context.astype(jnp.float32) @ first_weights[:shared] + first_bias

    def step(state: Array, inputs: tuple[Array, Array, Outlook]) -> tuple[Array, Rollout]:
        hidden, load, outlook = inputs
        last_reading, stored = _cap_gradient(state, steepest).T
        at = Position(load, last_reading, stored, *limits)
        held = nearest_reading(at.last_reading, at, jnp)
        features = position_features(at, held, outlook, jnp)
        hidden = hidden + features @ first_weights[shared:]
        for weights, bias in later:
            hidden = jax.nn.relu(hidden) @ weights + bias
        wanted = proposed_reading(jnp.clip(hidden, -LARGEST_OUTPUT, LARGEST_OUTPUT), at, held, outlook, jnp)
        reading, one_way = nearest_reading(wanted, at, jnp), at.one_way_efficiency
        stored = at.stored + jnp.minimum((reading - load) * one_way, (reading - load) / one_way)
        return jnp.stack([reading, stored], axis=-1), Rollout((reading - at.last_reading) ** 2, state, features)

    inputs = from_context, series.load_kwh, series.outlook._replace(context=None)  # type: ignore[arg-type]
    steps: Rollout = jax.lax.scan(jax.checkpoint(step, prevent_cse=False), state, inputs)[1]
    return steps


@jax.custom_vjp
def _cap_gradient(state: Array, steepest: Array) -> Array:
    return state


def _cap_backward(steepest: Array, gradient: Array) -> tuple[Array, None]:
    return gradient * jnp.minimum(1.0, steepest / (jnp.abs(gradient).max(axis=-1) + 1e-30))[:, None], None


_cap_gradient.defvjp(lambda state, steepest: (state, steepest), _cap_backward)
