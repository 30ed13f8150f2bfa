"""Made-up tariffs to train on: night rates, three bands, and market prices."""

import numpy as np

from models.arrays import Floats

QUARTERS = 96


def random_prices(rng: np.random.Generator, days: int) -> Floats:
    """Prices of about 1, for each quarter hour."""
    kind = rng.choice(3, p=[0.45, 0.2, 0.35])
    if kind == 2:
        return _market(rng, days)
    day = np.where(_period(rng, rng.uniform(-3, 2.5), rng.uniform(3, 10)), rng.uniform(0.2, 0.8), 1.0)
    if kind == 0:
        return np.asarray(np.tile(day, days), dtype=np.float64)
    if rng.random() < 0.4:
        day[_period(rng, rng.uniform(10, 13), rng.uniform(2, 5))] = rng.uniform(0.1, 0.8)
    peak = _period(rng, rng.uniform(14, 18), rng.uniform(2, 6)) * rng.uniform(0.1, 1.0)
    has_peak = (np.arange(days) + rng.integers(7)) % 7 < rng.choice([5, 7])
    prices: Floats = (day + peak * has_peak[:, None]).ravel()
    return prices


def _period(rng: np.random.Generator, start_h: float, hours: float) -> np.ndarray:
    grain = rng.choice([2, 4])
    start, length = (grain * round(each * 4 / grain) for each in (start_h, hours))
    return np.asarray((np.arange(QUARTERS) - start) % QUARTERS < length)


def _market(rng: np.random.Generator, days: int) -> Floats:
    """Morning and evening peaks, dips at night and at noon, and weather that lasts days. Prices may be negative."""
    hour = np.arange(QUARTERS) / 4
    centres_h, widths_h = rng.normal([3, 8, 13, 18.5], 0.8), np.array([2.5, 1.3, 2.3, 1.7])
    bumps = np.exp((np.cos((hour - centres_h[:, None]) * (np.pi / 12)) - 1) * (12 / np.pi / widths_h[:, None]) ** 2)
    heights = np.array([-0.3, 0.3, -0.5, 0.7]) * rng.uniform(0.1, 1.4, 4) * rng.lognormal(0, 0.5, (days, 4))
    level = np.interp(np.arange(days * QUARTERS) / QUARTERS, np.arange(days + 1), rng.lognormal(0, 0.25, days + 1))
    grain = rng.choice([1, 2, 4])
    wholesale = (level + (heights @ bumps).ravel())[::grain] + rng.normal(0, 0.05, days * QUARTERS // grain)
    prices: Floats = 1 + rng.uniform(0.25, 1) * (wholesale.repeat(grain) - 1)
    return prices
