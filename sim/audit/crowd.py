"""Synthetic neighbours, on which an attacker trains where too few recorded homes are given."""

from collections.abc import Sequence

import numpy as np

from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.synthetic import synthetic_home, with_solar

HOMES = 36
MOST_DAYS = 42


def neighbours(homes: Sequence[Recording], step_s: int) -> list[Recording]:
    """Each has the dates, the size and the solar of one of `homes`. Their days are moved about, for variety."""
    rng, made = np.random.default_rng(0), []
    for index in range(HOMES):
        like = homes[index % len(homes)]
        rows = min(like.end_s - like.start_s, MOST_DAYS * DAY_S) // step_s
        solar_kwh = like.channels_kwh.get("solar", np.zeros(1))
        peak_solar_kw = max(np.nanmax(solar_kwh), -np.nanmin(like.load_kwh)) * HOUR_S / like.step_s
        mean_kwh = np.nanmean(np.maximum(like.load_kwh + solar_kwh, 0.0)) * step_s / like.step_s
        load_kwh = synthetic_home(index, MOST_DAYS, step_s).load_kwh
        hours_off = rng.uniform(-12, 12) if index % 3 == 0 else rng.normal(0, 1.5)
        load_kwh = np.roll(load_kwh, round((hours_off * HOUR_S - like.start_s % DAY_S) / step_s))[:rows]
        load_kwh *= rng.lognormal(0, 0.2) * mean_kwh / load_kwh.mean()
        neighbour = Recording(f"synthetic neighbour {index}", like.start_s, step_s, load_kwh, like.timezone)
        made.append(with_solar(neighbour, peak_solar_kw, index) if peak_solar_kw > 0 else neighbour)
    return made
