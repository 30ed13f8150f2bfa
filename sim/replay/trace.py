"""What happened to one home in a replay."""

from dataclasses import dataclass

import numpy as np

from controller.core.battery import BatterySpec
from controller.core.snapshot import Limit
from models.arrays import Bools, Floats
from models.days import DAY_S, HOUR_S
from sim.replay.engine import BITS, WEIGHT, Outcome, Run
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline, utc_offsets_s

AT_LIMIT_KWH = 1e-6


@dataclass(frozen=True)
class Rows:
    """Load and battery energy at the recording's own step, from the trace's start."""

    step_s: int
    load_kwh: Floats
    battery_kwh: Floats

    @property
    def grid_kwh(self) -> Floats:
        return self.load_kwh + self.battery_kwh


@dataclass(frozen=True)
class Trace:
    """One value for each meter interval from `start_s`, warm-up included. `load_kwh` is NaN where there is no data."""

    meter_id: str
    policy: str
    battery: BatterySpec
    timezone: str
    start_s: int
    interval_s: int
    load_kwh: Floats
    battery_kwh: Floats
    """On the AC side."""
    stored_kwh: Floats
    """At the interval's end."""
    complete: Bools
    """Whether the recording covers the whole interval. No other interval is scored."""
    limits: np.ndarray
    """The `Limit`s that the battery stood at during the interval."""
    limited_share: Floats
    """How much of the interval it stood at one."""
    curtailed_kwh: Floats
    """Solar lost to the export limit. `load_kwh` is net of the rest only."""
    rows: Rows
    weights: dict[str, Floats]
    """Each expert's weight at the end of each day of the replay."""
    leaked_bits: Floats | None = None
    """What each interval adds to the bound on leaked bits, if the policy has one. As secret as the load."""

    @property
    def grid_kwh(self) -> Floats:
        return self.load_kwh + self.battery_kwh

    @property
    def time_s(self) -> Floats:
        return self.start_s + self.interval_s * np.arange(len(self.load_kwh), dtype=float)

    @property
    def local_s(self) -> Floats:
        """Each interval's start on the home's clock."""
        return self.time_s + utc_offsets_s(self.timezone, self.start_s, self.interval_s, len(self.load_kwh))

    def scored(self, warmup_days: float) -> Bools:
        """Which intervals count."""
        return self.complete & (self.time_s - self.start_s >= warmup_days * DAY_S)


def trace_of(run: Run, setup: Setup, outcome: Outcome) -> Trace:
    """Add a simulation's rows up into meter intervals."""
    settings, step_s = setup.settings_for(run.home), run.home.step_s
    timeline = Timeline.of(run.home, settings.interval_s)
    load_kwh, battery_kwh = timeline.padded(run.home.load_kwh), outcome["battery_kwh"]
    curtailed_kwh = np.fmax(-(load_kwh + battery_kwh) - settings.site.export_limit_kw * step_s / HOUR_S, 0.0)
    rows = Rows(step_s, load_kwh + curtailed_kwh, battery_kwh)

    def by_interval(values: np.ndarray) -> np.ndarray:
        return values.reshape(timeline.intervals, -1)

    measured = by_interval(~np.isnan(load_kwh))
    limits = by_interval(_limits_reached(run.battery, rows, outcome)) * measured
    return Trace(
        meter_id=run.home.meter_id,
        policy=setup.name,
        battery=run.battery,
        timezone=run.home.timezone,
        start_s=timeline.start_s,
        interval_s=settings.interval_s,
        load_kwh=np.where(measured.any(axis=1), np.nansum(by_interval(rows.load_kwh), axis=1), np.nan),
        battery_kwh=by_interval(battery_kwh).sum(axis=1),
        stored_kwh=by_interval(outcome["stored_kwh"])[:, -1],
        complete=np.all(measured, axis=1),
        limits=np.bitwise_or.reduce(limits, axis=1),
        limited_share=(limits > 0).mean(axis=1),
        curtailed_kwh=by_interval(curtailed_kwh).sum(axis=1),
        rows=rows,
        weights={name.removeprefix(WEIGHT): days for name, days in outcome.items() if name.startswith(WEIGHT)},
        leaked_bits=outcome.get(BITS),
    )


def _limits_reached(battery: BatterySpec, rows: Rows, outcome: Outcome) -> np.ndarray:
    """What the guard reported, and the limits that a policy planned right up to."""
    step_h, stored_kwh = rows.step_s / HOUR_S, outcome["stored_kwh"]
    spare_kwh = np.minimum(
        battery.charge_kw * step_h - rows.battery_kwh, battery.discharge_kw * step_h + rows.battery_kwh
    )
    room_kwh = np.minimum(stored_kwh - battery.reserve_kwh, battery.capacity_kwh - stored_kwh)
    limits: np.ndarray = outcome["binding"].copy()
    limits[spare_kwh < AT_LIMIT_KWH] |= Limit.RATING.value
    limits[room_kwh < AT_LIMIT_KWH] |= Limit.CHARGE_WINDOW.value
    return limits
