"""Makes many different homes out of a few, so that a network meets other climates, appliances and meters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from controller.errors import InputError
from models.arrays import Floats
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.replay.timeline import utc_offsets_s
from sim.synthetic import solar_kwh as generated_kwh
from sim.synthetic import synthetic_home
from sim.training.recipes import Recipe
from sim.training.tariffs import QUARTERS, random_prices

LEAST_DAYS = 21
FINEST_STEP_S = 300
USUAL_DAILY_KWH = 10.0
WRONG_CLOCK_SHARE = 0.2
"""Of series are moved by any number of hours, as for night workers or a recording in the wrong zone."""


@dataclass(frozen=True)
class Augmentation:
    """Draws gapless load series, recorded ones changed at random and synthetic ones, and a tariff for each."""

    recorded_days: Sequence[Floats]
    """For each home, its complete days as (days, rows)."""
    recipe: Recipe
    rng: np.random.Generator

    def draw(self, days: int, interval_s: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The net load, its solar, and the import and export prices from the interval before to a day after."""
        rng, per_day = self.rng, DAY_S // interval_s
        if rng.random() < self.recipe.synthetic_share:
            load_kwh = self._synthetic(days, interval_s).load_kwh
        else:
            load_kwh = self._altered(self._recorded(days, interval_s), days, interval_s)
        daily_kwh = np.abs(load_kwh).mean() * per_day + 1e-6
        is_resized = rng.random() < 0.35 * self.recipe.alteration  # so that no kind of home has one size only
        load_kwh = load_kwh * rng.lognormal(0, 0.35) * (USUAL_DAILY_KWH / daily_kwh if is_resized else 1)
        solar_kwh = np.zeros_like(load_kwh)
        if rng.random() < self.recipe.solar_share:
            home = Recording("", int(rng.integers(365)) * DAY_S, interval_s, load_kwh)
            solar_kwh = generated_kwh(home, rng.uniform(1.5, 10), int(rng.integers(2**31)), rng.uniform(30, 56))

        has_tariff = rng.random() < self.recipe.tariff_share
        prices = random_prices(rng, days + 1) if has_tariff else np.ones((days + 1) * QUARTERS)
        prices = prices.repeat(DAY_S // QUARTERS // 60).reshape(-1, interval_s // 60).mean(axis=1)
        feed_in = rng.choice([0, 0.25, rng.uniform(0, 0.5), rng.uniform(0, 1)]) * np.ones_like(prices)
        if has_tariff and rng.random() < 0.15:
            feed_in = prices - rng.uniform(0.2, 0.8)

        is_wrong = rng.random() < WRONG_CLOCK_SHARE
        shift = round((rng.uniform(-12, 12) if is_wrong else rng.normal(0, 0.7)) * HOUR_S / interval_s)
        prices, feed_in = np.roll([prices, feed_in], shift * (is_wrong and rng.random() < 0.5), axis=1)
        load_kwh, solar_kwh = np.roll([load_kwh - solar_kwh, solar_kwh], shift, axis=1)
        return load_kwh, solar_kwh, np.append(prices[-1], prices), np.append(feed_in[-1], feed_in)

    def _synthetic(self, days: int, interval_s: int) -> Recording:
        return synthetic_home(int(self.rng.integers(2**31)), days, interval_s)

    def _recorded(self, days: int, interval_s: int) -> Floats:
        lengths = np.array([len(home) for home in self.recorded_days]) ** self.recipe.length_weight
        home = self.recorded_days[self.rng.choice(len(lengths), p=lengths / lengths.sum())]
        first = self.rng.integers(max(len(home) - days, 0) + 1)
        return self._resampled(home[(first + np.arange(days)) % len(home)], DAY_S // interval_s)

    def _resampled(self, days: Floats, per_day: int) -> Floats:
        """Rows that are too coarse are split: what stands above a row's neighbours becomes one burst within it."""
        parts = np.lcm(days.shape[1], per_day) // days.shape[1]
        rows = days.reshape(-1, 1)
        if parts > 1:
            steady = np.minimum(rows, (np.roll(rows, 1) + np.roll(rows, -1)) / 2) * self.rng.uniform(0.5, 1)
            width = self.rng.uniform(0.1, 1, rows.shape)
            start = self.rng.random(rows.shape) * (1 - width)
            burst = np.diff(np.clip((np.linspace(0, 1, parts + 1) - start) / width, 0, 1))
            rows = steady / parts + (rows - steady) * burst
        resampled: Floats = rows.reshape(len(days) * per_day, -1).sum(axis=1)
        return resampled

    def _altered(self, load_kwh: Floats, days: int, interval_s: int) -> Floats:
        rng, mean_kwh = self.rng, np.abs(load_kwh).mean() + 1e-6
        if rng.random() < 0.5 * self.recipe.alteration:  # peakier or flatter
            load_kwh = np.sign(load_kwh) * mean_kwh * np.abs(load_kwh / mean_kwh) ** rng.uniform(0.8, 1.15)
        if rng.random() < 0.3 * self.recipe.alteration:  # a larger household
            load_kwh = load_kwh + rng.uniform(0.1, 1) * self._recorded(days, interval_s)
        if rng.random() < 0.15 * self.recipe.alteration:  # another standby load
            load_kwh = load_kwh + mean_kwh * rng.exponential(0.4)
        if rng.random() < self.recipe.synthetic_share:  # heating, cooling or hot water from elsewhere
            appliances = sorted(self._synthetic(days, interval_s).channels_kwh.values(), key=np.sum)
            load_kwh = load_kwh + appliances[-rng.integers(1, 3)] * rng.uniform(0.3, 1.5)
        return load_kwh


def complete_days(homes: Sequence[Recording]) -> list[Floats]:
    """The gapless days of each home that has enough of them, in rows of five minutes or more."""
    usable = []
    for home in homes:
        per_day = DAY_S // home.step_s
        local_s = home.start_s + int(utc_offsets_s(home.timezone, home.start_s, home.step_s, 1)[0])
        from_midnight = home.load_kwh[-local_s % DAY_S // home.step_s :]
        days = from_midnight[: len(from_midnight) // per_day * per_day].reshape(-1, per_day)
        days = days[~np.isnan(days).any(axis=1)]
        if len(days) >= LEAST_DAYS:
            usable.append(days.reshape(len(days), np.gcd(per_day, DAY_S // FINEST_STEP_S), -1).sum(axis=2))
    if not usable:
        raise InputError(f"training needs at least one home with {LEAST_DAYS} days that have no gap")
    return usable
