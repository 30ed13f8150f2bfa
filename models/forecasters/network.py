"""Laforet's aNN: a small network trained in NumPy on the one stream, then run as int8 by LiteRT."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import numpy as np

from models.arrays import Floats, Ints
from models.days import weekday
from models.forecasters.base import Forecaster, History
from models.forecasters.naive import FloatingAverage
from models.int8 import Int8Model
from models.quantize import ExportError, Layer, activations, export_int8

HIDDEN_UNITS = 32
MOST_LAGS = 48
"""The last day is given as at most this many means, however fine the stream."""
LEAST_DAYS = 3
UPDATES = 500
BATCH = 64
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.4
CALIBRATION_SAMPLES = 512
HARMONICS = np.array([1, 2, 3, 4])
LARGEST_DEVIATION = 6.0

Examples = Callable[[int], tuple[Floats, Floats]]


class NeuralNetwork(Forecaster):
    """Until it has three days to learn from, it gives the floating average."""

    def __init__(self) -> None:
        self._model: Int8Model | None = None
        self._mean, self._spread, self._steps = 0.0, 1.0, 0

    def forecast(self, history: History, steps: int) -> Floats:
        if self._model is None or steps > self._steps or len(history.values) < history.per_day:
            return FloatingAverage().forecast(history, steps)
        last_day = (history.values[None, -history.per_day :] - self._mean) / self._spread
        outputs = self._model(_inputs(last_day, np.array([history.slot])))
        return outputs[0, :steps] * self._spread + self._mean

    def fit(self, history: History, steps: int) -> None:
        per_day = history.per_day
        origins = per_day + np.flatnonzero(history.known[per_day : max(len(history.known) - steps, 0)])
        if len(origins) < (LEAST_DAYS - 1) * per_day - steps or not len(origins):
            return
        known = history.values[history.known]
        mean, spread = float(known.mean()), max(float(known.std()), 1e-6)
        scaled = (history.values - mean) / spread
        rng = np.random.default_rng(0)

        def examples(count: int) -> tuple[Floats, Floats]:
            at = rng.choice(origins, count)[:, None]
            slots = history.slot - len(scaled) + 1 + at[:, 0]
            return _inputs(scaled[at + np.arange(1 - per_day, 1)], slots), scaled[at + np.arange(1, steps + 1)]

        with suppress(ExportError):  # keep the model that passed its check
            self._model = Int8Model(export_int8(train(examples, rng), examples(CALIBRATION_SAMPLES)[0]))
            self._mean, self._spread, self._steps = mean, spread, steps


def _inputs(last_day: Floats, slots: Ints) -> Floats:
    rows, per_day = last_day.shape
    lags = last_day.reshape(rows, -1, per_day // np.gcd(per_day, MOST_LAGS)).mean(axis=2)
    loads = np.clip(np.hstack([lags, last_day[:, -1:]]), -LARGEST_DEVIATION, LARGEST_DEVIATION)
    angles = (slots % per_day * (2 * np.pi / per_day))[:, None] * HARMONICS
    return np.hstack([loads / 2, 2 * np.sin(angles), 2 * np.cos(angles), weekday(slots // per_day)[:, None] >= 5])


def train(examples: Examples, rng: np.random.Generator) -> list[Layer]:
    """Least squares by AdamW, with a rate that falls to zero."""
    inputs, targets = examples(1)
    widths = (inputs.shape[1], HIDDEN_UNITS, targets.shape[1])
    layers = [Layer(rng.normal(0, 0.5 / np.sqrt(a), (a, b)), np.zeros(b)) for a, b in pairwise(widths)]
    parameters = [array for layer in layers for array in layer]
    moments = [np.zeros((2, *array.shape)) for array in parameters]
    for update in range(1, UPDATES + 1):
        inputs, targets = examples(BATCH)
        _, hidden, outputs = activations(layers, inputs)
        error = (outputs - targets) / BATCH
        hidden_error = error @ layers[1].weights.T * (hidden > 0)
        gradients = (inputs.T @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error, error.sum(axis=0))
        rate = LEARNING_RATE * (1 - update / UPDATES)
        for array, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
            mean += (gradient - mean) / min(update, 10)
            square += (gradient**2 - square) / min(update, 100)
            array -= rate * (mean / (np.sqrt(square) + 1e-8) + WEIGHT_DECAY * array)
    return layers
