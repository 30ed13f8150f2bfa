"""Exponential smoothing: simple, double (Holt), and double seasonal (Taylor, 2003).

One recursion serves all three, in the additive form, since net load may be zero or negative:

    error = x - (level + trend + day[t] + week[t])
    level += trend + alpha * error        trend += alpha * beta * error
    day[t] += delta * error               week[t] += omega * error
    forecast(k) = level + k * trend + day[t + k] + week[t + k] + phi^k * error

Every combination of parameters runs side by side, so fitting is only picking the one with the least one-step error.
"""

from itertools import product
from typing import ClassVar

import numpy as np

from models.arrays import Floats
from models.forecasters.base import REMEMBERED_DAYS, Forecaster, History

ALPHAS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class ExponentialSmoothing(Forecaster):
    alphas: ClassVar[tuple[float, ...]] = ALPHAS
    betas: ClassVar[tuple[float, ...]] = (0.0,)
    deltas: ClassVar[tuple[float, ...]] = (0.0,)
    omegas: ClassVar[tuple[float, ...]] = (0.0,)
    phis: ClassVar[tuple[float, ...]] = (0.0,)

    def __init__(self) -> None:
        grid = np.array(list(product(self.alphas, self.betas, self.deltas, self.omegas)))
        self._alpha, self._beta, self._delta, self._omega = grid.T.copy()
        self._level, self._trend, self._error = np.zeros((3, len(grid)))
        self._phis = np.array(self.phis)[:, None]
        self._squared_error = np.zeros((len(self.phis), len(grid)))
        self._phi, self._chosen = self.phis[len(self.phis) // 2], len(grid) // 2
        self._day = self._week = np.empty((0, len(grid)))
        self._slot = self._seen = 0

    def forecast(self, history: History, steps: int) -> Floats:
        self._catch_up(history, history.slot - 1)
        i, ahead = self._chosen, np.arange(steps + 1)
        slots = history.slot + ahead
        seasons = self._day[slots % len(self._day), i] + self._week[slots % len(self._week), i]
        error = history.values[-1] - (self._level[i] + self._trend[i] + seasons[0])
        level = self._level[i] + self._trend[i] + self._alpha[i] * error
        trend = self._trend[i] + self._alpha[i] * self._beta[i] * error
        forecast: Floats = (level + ahead * trend + seasons + self._phi**ahead * error)[1:]
        return forecast

    def fit(self, history: History, steps: int) -> None:
        self._catch_up(history, history.slot)
        best_phi, self._chosen = divmod(int(self._squared_error.argmin()), len(self._alpha))
        self._phi = self.phis[best_phi]

    def _catch_up(self, history: History, until_slot: int) -> None:
        """Take in the records not yet seen, up to `until_slot`."""
        first_slot = history.slot - len(history.values) + 1
        if not self._seen:
            self._day = np.zeros((history.per_day, len(self._alpha)))
            self._week = np.zeros((7 * history.per_day, len(self._alpha)))
            self._level[:], self._slot = history.values[0], first_slot - 1
        for slot in range(max(self._slot + 1, first_slot), until_slot + 1):
            if history.known[slot - first_slot]:
                self._update(slot, history.values[slot - first_slot])
        self._slot = until_slot

    def _update(self, slot: int, value: float) -> None:
        day, week = self._day[slot % len(self._day)], self._week[slot % len(self._week)]
        error = value - (self._level + self._trend + day + week)
        self._squared_error *= 1 - 1 / (REMEMBERED_DAYS * len(self._day))
        self._squared_error += (error - self._phis * self._error) ** 2
        self._seen += 1
        # The first days count equally, which spares a separate estimate of the starting state.
        alpha = np.maximum(self._alpha, 1 / self._seen)
        delta = np.maximum(self._delta, (self._delta > 0) / (2 + self._seen // len(self._day)))
        self._level += self._trend + alpha * error
        self._trend += self._alpha * self._beta * error
        day += delta * error
        week += self._omega * error
        self._error = error


class SimpleSmoothing(ExponentialSmoothing):
    pass


class DoubleSmoothing(ExponentialSmoothing):
    betas = (0.001, 0.003, 0.01, 0.03, 0.1)


class DoubleSeasonalSmoothing(ExponentialSmoothing):
    alphas = (0.002, 0.007, 0.02, 0.06, 0.15)
    deltas = (0.02, 0.04, 0.08, 0.16, 0.3)
    omegas = (0.01, 0.04, 0.15)
    phis = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)
