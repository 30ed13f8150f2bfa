"""One home under one policy, as the page shows it: its chart, where the meter jumped along with the load, and why."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from controller.core.snapshot import Limit
from models.arrays import Bools, Floats, Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.replay.trace import Trace

MOMENTS = 6
APART_S = 6 * HOUR_S
SMALLEST_JUMP_KW = 0.1
NEAR = 0.1
CAUSES = (
    "The battery was empty, or nearly",
    "The battery was full, or nearly",
    "The load was beyond the battery’s power",  # noqa: RUF001
    "The battery may not export",
    "A limit of the site held the battery back",
    "The policy chose to follow, to spare the charge or the bill",
    "The battery was not used",
)

FIRST_VIEW_DAYS = 5
SHOWN_EXPERTS = 7
SOLE_WEIGHT = 0.98


@dataclass(frozen=True)
class Leak:
    interval: int
    when: str
    meter_jump_kw: float
    load_jump_kw: float
    cause: str
    appliance: str | None
    """The sub-meter that made most of the load's jump."""


def worst_moments(trace: Trace, scored: Bools, home: Recording) -> list[Leak]:
    """The largest jumps that the meter shared with the load, no two from one episode."""
    to_kw = HOUR_S / trace.interval_s
    jumps_kw, load_jumps_kw = _jumps(trace.grid_kwh, scored) * to_kw, _jumps(trace.load_kwh, scored) * to_kw
    causes, sizes_kw, apart = _causes(trace), _shown_kwh(trace, scored) * to_kw, APART_S // trace.interval_s
    leaks: list[Leak] = []
    while len(leaks) < MOMENTS and sizes_kw.max() >= SMALLEST_JUMP_KW:
        at = int(sizes_kw.argmax())
        sizes_kw[max(at - apart, 0) : at + apart] = 0
        time_s = trace.start_s + at * trace.interval_s
        when = datetime.fromtimestamp(time_s, ZoneInfo(trace.timezone))
        appliance = _appliance(home, time_s, trace.interval_s, load_jumps_kw[at] / to_kw)
        leaks.append(
            Leak(
                at,
                f"{when:%a} {when.day} {when:%b %Y, %H:%M}",
                jumps_kw[at],
                load_jumps_kw[at],
                CAUSES[causes[at]],
                appliance,
            )
        )
    return leaks


def shares_by_cause(trace: Trace, scored: Bools) -> list[tuple[str, float]]:
    """Each cause's share of the jumps that showed, by their squares, largest first."""
    sums = np.bincount(_causes(trace), _shown_kwh(trace, scored) ** 2, len(CAUSES))
    shares = sums / max(sums.sum(), 1e-12)
    return [(CAUSES[cause], float(shares[cause])) for cause in np.argsort(-shares) if shares[cause] >= 0.005]


def _shown_kwh(trace: Trace, scored: Bools) -> Floats:
    """How much of each jump of the load the meter repeated. A jump of the meter alone tells nothing."""
    meter_kwh, load_kwh = _jumps(trace.grid_kwh, scored), _jumps(trace.load_kwh, scored)
    return np.where(meter_kwh * load_kwh > 0, np.minimum(np.abs(meter_kwh), np.abs(load_kwh)), 0.0)


def _jumps(energy_kwh: Floats, scored: Bools) -> Floats:
    """The change into each interval, or zero where that is not scored."""
    return np.append(0.0, np.where(scored[1:] & scored[:-1], np.diff(energy_kwh), 0.0))


def _causes(trace: Trace) -> Ints:
    """A policy may stop just short of a limit. A limit also explains the jump back in the interval after it."""
    battery, power_kw = trace.battery, trace.battery_kwh * HOUR_S / trace.interval_s
    charge = (trace.stored_kwh - battery.reserve_kwh) / (battery.capacity_kwh - battery.reserve_kwh)
    at_edge = (trace.limits & (Limit.CHARGE_WINDOW | Limit.RESERVE) != 0) | (np.abs(charge - 0.5) > 0.5 - NEAR)
    near_rating = (power_kw > (1 - NEAR) * battery.charge_kw) | (-power_kw > (1 - NEAR) * battery.discharge_kw)
    at_limit = [
        at_edge & (charge < 0.5),
        at_edge & (charge >= 0.5),
        (trace.limits & Limit.RATING != 0) | near_rating,
        trace.limits & Limit.NO_EXPORT != 0,
        trace.limits > Limit.NO_DATA,
    ]
    free = len(at_limit) if trace.battery_kwh.any() else len(at_limit) + 1
    now = np.select(at_limit, list(range(len(at_limit))), free)
    return np.where(now == free, np.append(free, now[:-1]), now)


def _appliance(home: Recording, time_s: int, interval_s: int, load_jump_kwh: float) -> str | None:
    row, rows = (time_s - home.start_s) // home.step_s, interval_s // home.step_s
    for name, energy_kwh in home.sub_meters_kwh.items():
        jump_kwh = energy_kwh[row : row + rows].sum() - energy_kwh[row - rows : row].sum()
        if load_jump_kwh and (-jump_kwh if name == "solar" else jump_kwh) / load_jump_kwh > 0.6:
            return name.replace("_", " ")
    return None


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
