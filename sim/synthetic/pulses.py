"""Load as rectangles of constant power, which add up to the same energy on any time grid."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from models.arrays import Floats
from models.days import HOUR_S


@dataclass(frozen=True)
class Pulses:
    """Times count from the start of the recording. The three fields broadcast against each other."""

    start_s: ArrayLike
    duration_s: ArrayLike
    power_kw: ArrayLike


def energy_kwh(all_pulses: Iterable[Pulses], rows: int, step_s: int) -> Floats:
    """The energy that the pulses put into each of `rows` intervals."""
    edge_times, edge_steps = [], []
    for pulses in all_pulses:
        start_s, duration_s, power_kw = np.broadcast_arrays(pulses.start_s, pulses.duration_s, pulses.power_kw)
        edge_times += [np.round(start_s), np.round(start_s + duration_s)]
        edge_steps += [power_kw, -power_kw]
    position = np.clip(np.concatenate(edge_times) / step_s, 0, rows)
    step_kw = np.concatenate(edge_steps)

    # An edge counts in part in its own interval, and in full from the next one on.
    row = position.astype(np.int64)
    late_kw = step_kw * (position - row)
    change_kw = np.bincount(row, step_kw - late_kw, rows + 2) + np.bincount(row + 1, late_kw, rows + 2)
    mean_kw = np.cumsum(change_kw[:rows]).round(9)  # Rounding makes "off" exactly zero.
    return np.maximum(mean_kw, 0.0) * (step_s / HOUR_S)
