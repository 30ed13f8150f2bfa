"""The attackers that the policy trains against.

All bits are not alike. One that tells of the sun tells nothing, one that tells of a large load tells much, and one that
repeats each day can be averaged into a routine. So training also prices what these attackers recover.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp

from models.arrays import Number
from models.prior import WH
from models.quantize import Layer
from sim.training.dataset import TrainingSeries, Truth

NEAR = range(-2, 4)
FAR = (-48, -24, -12, -6, -3, 0, 4, 7, 13, 25, 49)
"""In intervals: the edges of the windows whose means the attacker sees."""
LAYER_SIZES = (5 * len(NEAR) + 2 * (len(FAR) - 1) + 7, 64, 32, 1)
ROUTINE_HARMONICS = 8


def unexplained_surprise(layers: list[Layer], readings: Number, series: TrainingSeries, interval_h: Number) -> Number:
    """For each series, 1 - R² of an attacker who knows its routine and the weather, and rebuilds the rest."""
    truth = Truth(*jnp.moveaxis(series.truth, -1, 0))
    shown = truth.surprise + (readings - series.load_kwh) / truth.unit_kwh
    metered = readings / truth.unit_kwh
    steps = jnp.diff(metered, axis=0, prepend=metered[:1])
    usual_step = jax.lax.stop_gradient(jnp.abs(steps).mean(axis=0)) + WH / truth.unit_kwh
    near = (shown, jnp.arcsinh(steps / usual_step), jnp.arcsinh(readings / (20 * WH)) / 2, truth.solar, truth.routine)
    columns = [
        *(_shifted(each, offset) for each in near for offset in NEAR),
        *_window_means(shown),
        *_window_means(metered - metered.mean(axis=0)),
        *(truth.spread, jnp.log(usual_step), jnp.log(truth.unit_kwh / interval_h), 0 * shown + jnp.log(2 * interval_h)),
        *jnp.moveaxis(series.calendar[..., :3], -1, 0),
    ]
    hidden = jnp.clip(jnp.stack(columns, axis=-1), -8, 8) @ layers[0].weights + layers[0].bias
    for weights, bias in layers[1:]:
        hidden = jax.nn.relu(hidden) @ weights + bias
    return jnp.mean((hidden[..., 0] - truth.surprise) ** 2, axis=0) / (0.3 + 0.7 * jnp.mean(truth.surprise**2, axis=0))


def repeating_power(shifts: Number, series: TrainingSeries) -> Number:
    """For each series, the mean square of the part of `shifts` that follows the time of day."""
    angle = jnp.arctan2(series.calendar[..., 0], series.calendar[..., 1])[..., None] * jnp.arange(
        1, ROUTINE_HARMONICS + 1
    )
    waves = jnp.concatenate([jnp.sin(angle), jnp.cos(angle)], axis=-1)
    return 2 * jnp.sum(jnp.mean(waves * shifts[..., None], axis=0) ** 2, axis=-1)


def _shifted(values: Number, offset: int) -> Number:
    padded = jnp.pad(values, ((max(-offset, 0), max(offset, 0)), (0, 0)), mode="edge")
    return padded[max(offset, 0) :][: len(values)]


def _window_means(values: Number) -> list[Number]:
    sums = jnp.cumsum(values, axis=0)
    return [(_shifted(sums, end - 1) - _shifted(sums, start - 1)) / (end - start) for start, end in pairwise(FAR)]
