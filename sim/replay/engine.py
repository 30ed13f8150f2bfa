"""Steps a batch of homes, row by row, through the controller and an ideal battery.

Load is constant within a row, the controller sees the current row, and the battery follows at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from controller.core.battery import Batteries, BatterySpec
from controller.core.controller import Controller
from controller.core.policy import BITS_KEPT, Homes, Policy
from controller.core.snapshot import Snapshot
from models.arrays import Floats
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.replay.plugins import load_forecasters, load_requirements
from sim.replay.policies import policy_for
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline

Outcome = dict[str, np.ndarray]
"""One home's `battery_kwh`, `stored_kwh` and `binding` for each row, and `weight:<expert>` for each day.
A policy with a bound adds `leaked_bits` for each meter interval."""

WEIGHT, BITS = "weight:", "leaked_bits"


@dataclass(frozen=True)
class Run:
    """One home with one battery."""

    home: Recording
    battery: BatterySpec


def simulate(
    runs: Sequence[Run],
    setup: Setup,
    on_rows: Callable[[int], object] = lambda _: None,
    build: Callable[[Homes], Policy] | None = None,
) -> list[Outcome]:
    """Replay homes that have the same step. `on_rows` hears how many more rows are done.

    `build` makes the policy, in place of the one that `setup` names.
    """
    settings, step_s = setup.settings_for(runs[0].home), runs[0].home.step_s
    step_h, rows_per_day = step_s / HOUR_S, DAY_S // step_s
    timelines = [Timeline.of(run.home, settings.interval_s) for run in runs]
    longest = max(timelines, key=lambda timeline: timeline.rows)
    if settings.policy == "none":
        on_rows(longest.rows * len(runs))
        return [_idle(run.battery, timeline.rows) for run, timeline in zip(runs, timelines, strict=True)]
    batteries = Batteries.of([run.battery for run in runs])
    homes = Homes(
        batteries,
        settings,
        [setup.key_for(run.home) for run in runs],
        load_forecasters(setup.forecasters),
        load_requirements(setup.requirements),
    )
    policy = build(homes) if build else policy_for(homes, timelines, setup)
    controller, physics = Controller(homes, policy), batteries.as_numbers()
    xp = physics.xp

    start_s = np.array([timeline.start_s for timeline in timelines], dtype=float)
    offsets_s = np.column_stack([timeline.clock_offsets_s(longest.intervals) for timeline in timelines])
    load_kw = _side_by_side(timelines, [run.home.load_kwh for run in runs])
    solar_kw = _channel_kw(timelines, "solar")
    big_load_kw = _channel_kw(timelines, "car")

    battery_kw = np.zeros((longest.rows + 1, len(runs)))  # row 0 is the state before the first step
    stored_kwh = np.zeros_like(battery_kw) + [run.battery.start_kwh for run in runs]
    binding = np.zeros(load_kw.shape, dtype=np.uint8)
    daily_weights, bits = [], []
    rows_per_count = longest.rows_per_interval * max(BITS_KEPT // len(runs), 1)

    def count_bits() -> None:
        if isinstance(policy, Policy) and (counted := policy.leaked_bits()) is not None:
            bits.append(counted)

    def snapshot(row: int) -> Snapshot:
        return Snapshot(
            time_s=start_s + row * step_s,
            utc_offset_s=offsets_s[row // longest.rows_per_interval],
            hold_s=step_s,
            load_kw=load_kw[row],
            battery_kw=battery_kw[row],
            stored_kwh=stored_kwh[row],
            solar_kw=None if solar_kw is None else solar_kw[row],
            big_load_kw=None if big_load_kw is None else big_load_kw[row],
        )

    for row in range(longest.rows):
        command = controller.tick(snapshot(row)).command
        battery_kw[row + 1], binding[row] = command.battery_kw, command.binding
        stored_kwh[row + 1] = stored_kwh[row] + physics.stored_change_kwh(xp.number(command.battery_kw) * step_h)
        if (row + 1) % rows_per_day == 0:
            daily_weights.append(policy.weights() if isinstance(policy, Policy) else {})
            on_rows(rows_per_day * len(runs))
        if row % rows_per_count == 0:
            count_bits()
    if has_bound := bool(bits):  # One more tick closes the last interval.
        last = snapshot(longest.rows - 1)
        controller.tick(
            last._replace(time_s=last.time_s + step_s, battery_kw=battery_kw[-1], stored_kwh=stored_kwh[-1])
        )
        count_bits()
        bits_by_home = np.vstack(bits).T

    weights = {name: np.array([day[name] for day in daily_weights]) for name in next(iter(daily_weights), {})}
    return [
        {
            "battery_kwh": battery_kw[1 : timeline.rows + 1, home] * step_h,
            "stored_kwh": stored_kwh[1 : timeline.rows + 1, home].copy(),
            "binding": binding[: timeline.rows, home].copy(),
            **({BITS: bits_by_home[home, : timeline.intervals].copy()} if has_bound else {}),
            **{WEIGHT + name: days[: timeline.rows // rows_per_day, home] for name, days in weights.items()},
        }
        for home, timeline in enumerate(timelines)
    ]


def _idle(battery: BatterySpec, rows: int) -> Outcome:
    """No battery at all, which not even a fuse or an export limit can call on."""
    stored_kwh = np.full(rows, battery.start_kwh, dtype=float)
    return {"battery_kwh": np.zeros(rows), "stored_kwh": stored_kwh, "binding": np.zeros(rows, dtype=np.uint8)}


def _side_by_side(timelines: Sequence[Timeline], energies_kwh: Sequence[Floats | None]) -> Floats:
    """Mean power as (rows, homes). Shorter homes end in a gap."""
    power_kw = np.full((max(timeline.rows for timeline in timelines), len(timelines)), np.nan)
    for home, (timeline, kwh) in enumerate(zip(timelines, energies_kwh, strict=True)):
        if kwh is not None:
            power_kw[: timeline.rows, home] = timeline.padded(kwh) * (HOUR_S / timeline.home.step_s)
    return power_kw


def _channel_kw(timelines: Sequence[Timeline], name: str) -> Floats | None:
    channels = [timeline.home.channels_kwh.get(name) for timeline in timelines]
    return None if all(channel is None for channel in channels) else _side_by_side(timelines, channels)
