"""One home under one policy, as the page shows it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from models.arrays import Bools, Floats
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.replay.trace import Trace
from sim.report.leaks import Leak, shares_by_cause, worst_moments

FIRST_VIEW_DAYS = 5
SHOWN_EXPERTS = 7
SOLE_WEIGHT = 0.98


@dataclass(frozen=True)
class HomeView:
    meter_id: str
    policy: str
    exports: bool
    """Whether the load is net of solar, and so is not what the home used."""
    leaks: list[Leak]
    causes: list[tuple[str, float]]
    chart: dict[str, Any]
    """What `home.js` draws."""


def view_of(trace: Trace, home: Recording, warmup_days: float) -> HomeView:
    scored, to_w = trace.scored(warmup_days), 1000 * HOUR_S / trace.interval_s
    offsets_s = trace.local_s - trace.time_s
    changes = np.flatnonzero(np.diff(offsets_s, prepend=np.nan) != 0)
    chart = {
        "start_s": trace.start_s,
        "interval_s": trace.interval_s,
        "clock_changes": [[int(trace.time_s[at]), int(offsets_s[at])] for at in changes],
        "first_view": _first_view(scored, FIRST_VIEW_DAYS * DAY_S // trace.interval_s),
        "load_w": _whole(trace.load_kwh * to_w, trace.complete),
        "grid_w": _whole(trace.grid_kwh * to_w, trace.complete),
        "soc_percent": _whole(100 * trace.stored_kwh / trace.battery.capacity_kwh, trace.complete),
        "weights_percent": _weights(trace),
    }
    exports, leaks = (
        bool(np.any(trace.load_kwh < 0)) or "solar" in home.channels_kwh,
        worst_moments(trace, scored, home),
    )
    return HomeView(trace.meter_id, trace.policy, exports, leaks, shares_by_cause(trace, scored), chart)


def _whole(values: Floats, is_known: Bools) -> list[int | None]:
    numbers = np.nan_to_num(values).round().astype(int).tolist()
    return [number if known else None for number, known in zip(numbers, is_known, strict=True)]


def _first_view(scored: Bools, length: int) -> tuple[int, int]:
    """The latest stretch with the fewest gaps: chosen by its data, not by how well it went."""
    length = min(length, len(scored))
    so_far = np.cumulative_sum(scored, dtype=int, include_initial=True)
    counts = so_far[length:] - so_far[:-length]
    first = len(counts) - 1 - int(counts[::-1].argmax())
    shown = first + np.flatnonzero(scored[first : first + length])
    return int(shown[0]), int(shown[-1]) + 1


def _weights(trace: Trace) -> list[tuple[str, list[int | None]]]:
    """The heaviest experts by name, and the rest as one. None if a single one decided throughout."""
    if any(np.all(days > SOLE_WEIGHT) for days in trace.weights.values()):
        return []
    names = sorted(trace.weights, key=lambda name: -np.nansum(trace.weights[name]))
    weights = {name: trace.weights[name] for name in names[:SHOWN_EXPERTS]}
    if others := names[SHOWN_EXPERTS:]:
        weights["others"] = np.sum([trace.weights[name] for name in others], axis=0)
    return [(name, _whole(100 * days, ~np.isnan(days))) for name, days in weights.items() if len(days) > 1]
