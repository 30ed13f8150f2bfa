"""Laplace, Gaussian and Staircase noise, each calibrated to protect one reading in [0, sensitivity]."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, expit, ndtr, ndtri

from controller.errors import InputError
from models.arrays import Floats

MECHANISMS = ("laplace", "gaussian", "staircase")
DEFAULT_DELTA = 1e-5
EPSILON_RANGE = (1e-6, 1e9)
SENSITIVITY_RANGE = (1e-12, 1e15)
DIGITS_BELOW_NOISE_SCALE = 6

RandomBytes = Callable[[int], bytes]


def random_source(seed: int | None) -> RandomBytes:
    """The operating system's cryptographic generator, or a repeatable one whose noise `seed` gives away."""
    return os.urandom if seed is None else np.random.default_rng(seed).bytes


@dataclass(frozen=True)
class Mechanism:
    name: str
    epsilon: float
    sensitivity: float
    delta: float = DEFAULT_DELTA
    """The chance that the Gaussian mechanism exceeds epsilon. The other two never do."""

    def __post_init__(self) -> None:
        if self.name not in MECHANISMS:
            raise InputError(f"unknown mechanism {self.name!r}: choose from {', '.join(MECHANISMS)}")
        _require_within("epsilon", self.epsilon, *EPSILON_RANGE)
        _require_within("sensitivity", self.sensitivity, *SENSITIVITY_RANGE)
        _require_within("delta", self.delta, 1e-30, 0.5)

    @property
    def decimals(self) -> int:
        """Outputs are multiples of 10 ** -decimals."""
        return DIGITS_BELOW_NOISE_SCALE - math.floor(math.log10(self.sensitivity / self.epsilon))

    def protect(self, readings: Floats, source: RandomBytes) -> Floats:
        """Clip `readings` to [0, sensitivity] and add noise. Gaps stay gaps, and the result is not clipped.

        Reading and noise are rounded to one grid before they are added. The last bits of a plain floating-point sum
        would tell which readings could have produced it (Mironov, 2012).
        """
        steps_per_unit = 10.0**self.decimals
        reading_steps = np.floor(np.clip(readings, 0, self.sensitivity) * steps_per_unit)
        noise_steps = np.rint(self.noise(readings.size, source) * steps_per_unit).reshape(readings.shape)
        protected: Floats = (reading_steps + noise_steps) / steps_per_unit
        return protected

    def noise(self, count: int, source: RandomBytes) -> Floats:
        sign = _uniform(count, source) - 0.5
        if self.name == "laplace":
            size = _exponential(count, source) / self.epsilon
        elif self.name == "gaussian":
            size = -ndtri(_uniform(count, source) / 2) * gaussian_sigma(self.epsilon, self.delta)
        else:
            size = _staircase_size(self.epsilon, count, source)
        return np.copysign(self.sensitivity * size, sign)


def gaussian_sigma(epsilon: float, delta: float) -> float:
    """The least standard deviation that gives (epsilon, delta)-privacy at sensitivity 1.

    This is the exact condition of Balle and Wang (2018). The textbook sqrt(2 ln(1.25 / delta)) / epsilon is proved only
    for epsilon below 1, and adds too little noise at large ones.
    """
    too_small, enough = 1e-12, 1e12
    while enough / too_small > 1 + 1e-12:
        sigma = math.sqrt(too_small * enough)
        if _gaussian_delta(sigma, epsilon) > delta:
            too_small = sigma
        else:
            enough = sigma
    return enough


def _gaussian_delta(sigma: float, epsilon: float) -> float:
    """Phi(near) - exp(epsilon) * Phi(-far), with the product rearranged so that neither factor overflows."""
    near = 1 / (2 * sigma) - epsilon * sigma
    far = 1 / (2 * sigma) + epsilon * sigma
    return float(ndtr(near) - math.exp(-(near**2) / 2) * erfcx(far / math.sqrt(2)) / 2)


def _staircase_size(epsilon: float, count: int, source: RandomBytes) -> Floats:
    """Geng and Viswanath (2014), with the step's width that minimises the mean absolute noise."""
    width = expit(-epsilon / 2)
    stair = np.floor(_exponential(count, source) / epsilon)
    # At this width, the chance of a stair's outer part works out as the width itself.
    outer = _uniform(count, source) < width
    position = _uniform(count, source)
    size: Floats = stair + np.where(outer, width + (1 - width) * position, width * position)
    return size


def _exponential(count: int, source: RandomBytes) -> Floats:
    return -np.log(_uniform(count, source))


def _uniform(count: int, source: RandomBytes) -> Floats:
    """Strictly between 0 and 1."""
    bits = np.frombuffer(source(8 * count), dtype="<u8", count=count) >> 12
    return np.asarray((bits + 0.5) / 2.0**52)


def _require_within(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{name} must be between {lowest:g} and {highest:g}, not {value:g}")
