"""Vinay and Redburg's forecasters: ARIMA(1,1,0), a feed-forward network and a convolutional one.

Each learns from many training series at once, one per row and each with weights of its own, and then forecasts the
value after every test window. Training the rows side by side is what makes hundreds of noise draws affordable.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from models.arrays import Floats

Singles = NDArray[np.float32]

LAGS = 30
BATCH_SIZE = 30
EPOCHS = 60
MOST_UPDATES = 2000
LEARNING_RATE = 0.01


def arima(training: Floats, windows: Floats, rng: np.random.Generator) -> Floats:
    """ARIMA(1,1,0) by conditional least squares: the next change is a fixed share of the last one."""
    changes = np.diff(training)
    share = (changes[:, 1:] * changes[:, :-1]).sum(axis=1) / (changes[:, :-1] ** 2).sum(axis=1)
    return np.asarray(windows[:, -1] + share[:, np.newaxis] * (windows[:, -1] - windows[:, -2]))


@dataclass(frozen=True)
class Network:
    """A layer of ReLU filters that slide over the window, then a linear output.

    Filters as wide as the window have one position, which makes the layer fully connected.
    """

    filters: int
    width: int
    stride: int = 1

    def __call__(self, training: Floats, windows: Floats, rng: np.random.Generator) -> Floats:
        """Each series is standardised by its own mean and spread, which is all that its recipient could do."""
        mean, spread = training.mean(axis=1, keepdims=True), training.std(axis=1, keepdims=True)
        weights = self._train(((training - mean) / spread).astype(np.float32), rng)
        forecasts = np.empty((len(training), len(windows)))
        for row in range(len(training)):
            inputs = ((windows - mean[row]) / spread[row]).astype(np.float32)
            own_weights = [weight[row : row + 1] for weight in weights]
            forecasts[row] = _forward(own_weights, self._patches(inputs[np.newaxis]))[1][0, :, 0]
        return np.asarray(forecasts * spread + mean)

    def _train(self, series: Singles, rng: np.random.Generator) -> list[Singles]:
        """Adam on the squared error, at a rate that falls linearly to zero."""
        examples = sliding_window_view(series, LAGS + 1, axis=1)
        weights = self._initial_weights(len(series), rng)
        momenta, energies = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
        updates = min(MOST_UPDATES, EPOCHS * examples.shape[1] // BATCH_SIZE)
        for update in range(1, updates + 1):
            batch = examples[:, rng.integers(examples.shape[1], size=BATCH_SIZE)]
            gradients = _gradients(weights, self._patches(batch[..., :-1]), batch[..., -1:])
            rate = LEARNING_RATE * (1 - update / updates) * (1 - 0.999**update) ** 0.5 / (1 - 0.9**update)
            for weight, gradient, momentum, energy in zip(weights, gradients, momenta, energies, strict=True):
                momentum += 0.1 * (gradient - momentum)
                # The constant keeps a dead filter's moments from decaying into slow subnormal numbers.
                energy += 0.001 * (gradient**2 + 1e-16 - energy)
                weight -= rate * momentum / np.sqrt(energy)
        return weights

    def _initial_weights(self, rows: int, rng: np.random.Generator) -> list[Singles]:
        units = self.filters * ((LAGS - self.width) // self.stride + 1)
        filters = rng.normal(0, self.width**-0.5, (rows, self.width + 1, self.filters))
        output = rng.normal(0, 1 / units, (rows, units, 1))
        return [weight.astype(np.float32) for weight in (filters, output, np.zeros((rows, 1, 1)))]

    def _patches(self, windows: Singles) -> Singles:
        """By row, window and position, the values under a filter and a 1 for its bias."""
        values = sliding_window_view(windows, self.width, axis=-1)[:, :, :: self.stride]
        return np.concatenate([values, np.ones_like(values[..., :1])], axis=-1)


FORECASTERS: dict[str, Callable[[Floats, Floats, np.random.Generator], Floats]] = {
    "ARIMA": arima,
    "FFNN": Network(filters=50, width=LAGS),
    "CNN": Network(filters=24, width=6, stride=3),
}


def _forward(weights: list[Singles], patches: Singles) -> tuple[Singles, Singles]:
    """The hidden layer and the forecast."""
    filters, output, bias = weights
    rows, windows, _, inputs = patches.shape
    hidden = np.maximum(patches.reshape(rows, -1, inputs) @ filters, 0).reshape(rows, windows, -1)
    return hidden, hidden @ output + bias


def _gradients(weights: list[Singles], patches: Singles, targets: Singles) -> list[Singles]:
    """Of half the mean squared error, in the order of `weights`."""
    filters, output, _ = weights
    rows, windows, _, inputs = patches.shape
    hidden, forecasts = _forward(weights, patches)
    errors = (forecasts - targets) / np.float32(windows)
    hidden_errors = (errors * output.mT * (hidden > 0)).reshape(rows, -1, filters.shape[-1])
    return [patches.reshape(rows, -1, inputs).mT @ hidden_errors, hidden.mT @ errors, errors.sum(axis=1, keepdims=True)]
