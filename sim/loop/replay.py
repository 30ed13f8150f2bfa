"""`sim replay --loop modbus`: a recording through the service's loop, the drivers and Modbus frames, at 1 Hz."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import ValidationError

from controller.core.battery import BatterySpec
from controller.core.policies import POLICIES
from controller.core.snapshot import Limit
from controller.errors import InputError
from controller.service.loop import Loop
from controller.service.store import read_history
from models.days import DAY_S
from sim.loop.bench import BATTERY, METER, Bench, Tables, open_bench
from sim.plant import Hardware, Home
from sim.replay.engine import BITS, WEIGHT, Outcome, Run
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline

LAG_S = 3.0


def simulate(
    runs: Sequence[Run],
    setup: Setup,
    on_rows: Callable[[int], object] = lambda _: None,
    *,
    meter: str = METER,
    battery: str = BATTERY,
) -> list[Outcome]:
    """Like `sim.replay.engine.simulate`, on the devices that the two profiles name."""
    check(setup)
    return [_simulate(run, setup, on_rows, meter, battery) for run in runs]


def check(setup: Setup) -> None:
    """Refuse what no gateway could run."""
    if setup.settings.policy not in POLICIES or setup.forecasters or setup.requirements:
        raise InputError(
            "--loop modbus runs what a gateway can: neither `oracle` nor forecasters or requirements of your own"
        )


def _simulate(run: Run, setup: Setup, on_rows: Callable[[int], object], meter: str, battery: str) -> Outcome:
    settings, hardware = setup.settings_for(run.home), _hardware(run.battery)
    timeline = Timeline.of(run.home, settings.interval_s)
    channels_kwh = {name: timeline.padded(kwh) for name, kwh in run.home.channels_kwh.items()}
    home = Home.from_recording(
        replace(run.home, load_kwh=timeline.padded(run.home.load_kwh), channels_kwh=channels_kwh)
    )
    reserve_percent = 100 * run.battery.reserve_kwh / hardware.capacity_kwh
    tables: Tables = {
        "battery": {"backup_reserve_percent": reserve_percent and max(reserve_percent, 1.0), "lag_s": LAG_S},
        "site": {"timezone": run.home.timezone},
    }
    try:
        with (
            TemporaryDirectory() as folder,
            open_bench(
                home,
                hardware,
                Path(folder),
                meter=meter,
                battery=battery,
                tables=tables,
                start_s=timeline.start_s,
                seed=setup.key_for(run.home),
            ) as bench,
            bench.start(settings) as loop,
        ):
            return _run_rows(bench, loop, timeline, on_rows)
    except ValidationError as error:
        mistake = error.errors()[0]
        fix = mistake["msg"].removeprefix("Value error, ")
        raise InputError(f"a gateway would refuse this battery: {mistake['loc'][-1]} {fix}") from None


def _hardware(spec: BatterySpec) -> Hardware:
    """The charge window starts at 0%, so the plant's stored energy is the replay's."""
    nameplate_kwh = spec.capacity_kwh + spec.headroom_kwh
    if not nameplate_kwh:
        raise InputError("--loop modbus needs a battery with some capacity")
    return Hardware(
        capacity_kwh=nameplate_kwh,
        max_charge_w=spec.charge_kw * 1000,
        max_discharge_w=spec.discharge_kw * 1000,
        round_trip_efficiency=spec.efficiency,
        soc_percent=100 * spec.start_kwh / nameplate_kwh,
        own_min_soc_percent=0.0,
        charge_window_percent=(0.0, 100 * spec.capacity_kwh / nameplate_kwh),
        lag_s=LAG_S,
    )


def _run_rows(bench: Bench, loop: Loop, timeline: Timeline, on_rows: Callable[[int], object]) -> Outcome:
    step_s = timeline.home.step_s
    total_kwh, stored_kwh = np.zeros((2, timeline.rows))
    binding = np.zeros(timeline.rows, dtype=np.uint8)
    weights: dict[str, float] = {}
    daily_weights = []
    for row in range(timeline.rows):
        for status in bench.ticks(loop, (row + 1) * step_s - bench.clock.monotonic()):
            binding[row] |= Limit[status.limit].value if status.limit else 0
            weights = status.weights
        state = bench.plant.state()
        total_kwh[row], stored_kwh[row] = state.battery_kwh, state.stored_kwh
        if (row + 1) * step_s % DAY_S == 0:
            daily_weights.append(weights)
        on_rows(1)
    bits = {row.start_s: row.leaked_bits for row in read_history(bench.state) if row.leaked_bits is not None}
    starts_s = timeline.start_s + step_s * np.arange(0, timeline.rows, timeline.rows_per_interval)
    return {
        **({BITS: np.array([bits.get(start_s, math.nan) for start_s in starts_s.tolist()])} if bits else {}),
        "battery_kwh": np.diff(total_kwh, prepend=0.0),
        "stored_kwh": stored_kwh,
        "binding": binding,
        **{WEIGHT + name: np.array([day.get(name, math.nan) for day in daily_weights]) for name in weights},
    }
