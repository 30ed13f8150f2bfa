"""How well a replay hid a home, and what that cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from controller.core.tariff import Tariff
from models.arrays import Bools, Floats
from models.days import DAY_S, HOUR_S
from sim.replay.setup import Setup
from sim.replay.trace import Trace

YEAR_DAYS = 365.25
FLAT_KWH2 = 1e-12
"""Below the square of what a trace file can express. Keeps ratios of flat readings finite."""


@dataclass(frozen=True)
class Score:
    """Over the scored intervals. `before` is the home without a battery; roughness is in kWh²."""

    meter_id: str
    policy: str
    days: float
    roughness_before: float
    roughness_after: float
    roughness_ratio: float
    row_roughness_ratio: float
    """At the recording's own step, which may be finer than the meter's."""
    peak_kw_before: float
    peak_kw_after: float
    share_at_limit: float
    cycles: float
    """Energy drawn from storage, in units of the usable capacity."""
    losses_kwh: float
    curtailed_kwh: float
    yearly_bill: float | None
    """Scaled to a year, idle loss included. None without a tariff."""
    bits_a_day: float | None = None
    """An upper bound on what the readings tell of the load. None for a policy that has none."""


class NothingToScoreError(ValueError):
    """The warm-up and the gaps leave no two readings in a row."""


def roughness(kwh: Floats, counted: Bools) -> float:
    """The mean squared change between consecutive readings that both count (Laforet's Example 5)."""
    pairs = counted[1:] & counted[:-1]
    if not pairs.any():
        raise NothingToScoreError("it has no two consecutive readings after the warm-up")
    return float(np.mean(np.diff(kwh)[pairs] ** 2))


def score(trace: Trace, setup: Setup) -> Score:
    scored, rows = trace.scored(setup.warmup_days), trace.rows
    before, after = roughness(trace.load_kwh, scored), roughness(trace.grid_kwh, scored)
    rows_scored = np.repeat(scored, trace.interval_s // rows.step_s)
    one_way = trace.battery.one_way_efficiency
    charged_kwh = float(np.maximum(rows.battery_kwh[rows_scored], 0).sum())
    drawn_kwh = float(np.maximum(-rows.battery_kwh[rows_scored], 0).sum()) / one_way
    tariff = setup.settings.tariff
    return Score(
        meter_id=trace.meter_id,
        policy=trace.policy,
        days=int(scored.sum()) * trace.interval_s / DAY_S,
        roughness_before=before,
        roughness_after=after,
        roughness_ratio=ratio(after, before),
        row_roughness_ratio=ratio(roughness(rows.grid_kwh, rows_scored), roughness(rows.load_kwh, rows_scored)),
        peak_kw_before=float(trace.load_kwh[scored].max()) * HOUR_S / trace.interval_s,
        peak_kw_after=float(trace.grid_kwh[scored].max()) * HOUR_S / trace.interval_s,
        share_at_limit=float(trace.limited_share[scored].mean()),
        cycles=drawn_kwh / trace.battery.capacity_kwh,
        losses_kwh=(charged_kwh + drawn_kwh) * (1 - one_way),
        curtailed_kwh=float(trace.curtailed_kwh[scored].sum()),
        yearly_bill=None if tariff is None else _yearly_bill(trace, scored, tariff, setup.idle_w),
        bits_a_day=_bits_a_day(trace, scored),
    )


def _bits_a_day(trace: Trace, scored: Bools) -> float | None:
    """A single interval's share may be negative. The bound itself is not."""
    if trace.leaked_bits is None or np.isnan(trace.leaked_bits[scored]).all():
        return None
    return max(float(np.nanmean(trace.leaked_bits[scored])) * DAY_S / trace.interval_s, 0.0)


def _yearly_bill(trace: Trace, scored: Bools, tariff: Tariff, idle_w: float) -> float:
    """Charge gained or lost over the period is valued at the mean price, so a short recording saves nothing by it."""
    rows_per_interval = trace.interval_s // trace.rows.step_s
    idle_kwh = 0.0 if trace.policy == "none" else idle_w / 1000 * trace.rows.step_s / HOUR_S
    intervals = trace.time_s[scored], trace.local_s[scored], trace.interval_s
    grid_kwh = trace.rows.grid_kwh.reshape(-1, rows_per_interval)[scored] + idle_kwh
    gained_kwh = np.diff(trace.stored_kwh, prepend=trace.battery.start_kwh)[scored].sum()
    cost = tariff.bill(grid_kwh, *intervals).sum() - gained_kwh * tariff.mean_price(*intervals).mean()
    return float(cost * YEAR_DAYS * DAY_S / (scored.sum() * trace.interval_s))


def mean_bits(scores: Sequence[Score]) -> float | None:
    """A day, over the homes that have a bound."""
    bounds = [each.bits_a_day for each in scores if each.bits_a_day is not None]
    return float(np.mean(bounds)) if bounds else None


def ratio(after: float, before: float) -> float:
    return max(after, FLAT_KWH2) / max(before, FLAT_KWH2)


def geometric_mean(values: Sequence[float] | Floats) -> float:
    return float(np.exp(np.mean(np.log(values))))


@dataclass(frozen=True)
class Comparison:
    """One policy's roughness over another's on the same homes: the geometric mean, and its 95% interval."""

    policy: str
    baseline: str
    homes: int
    ratio: float
    low: float
    high: float


def compare(scores: Sequence[Score], baseline: Sequence[Score], seed: int, draws: int = 2000) -> Comparison | None:
    """A paired bootstrap over the homes that both policies scored, if there are any."""
    theirs = {each.meter_id: each.roughness_after for each in baseline}
    logs = np.log([ratio(each.roughness_after, theirs[each.meter_id]) for each in scores if each.meter_id in theirs])
    if not len(logs):
        return None
    rng = np.random.default_rng(seed)
    low, high = np.exp(np.percentile([rng.choice(logs, len(logs)).mean() for _ in range(draws)], [2.5, 97.5]))
    return Comparison(
        scores[0].policy, baseline[0].policy, len(logs), float(np.exp(logs.mean())), float(low), float(high)
    )
