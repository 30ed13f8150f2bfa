"""Moves the battery in short pulses, and notes how far it and the meter moved.

The home's load changes meanwhile, so no single move proves anything: pulses go on until most moves agree. Charging
comes first, because a discharge is safe from export only once the meter's sign is known.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from controller.config import Config
from controller.core.battery import Batteries
from controller.core.guard import Guard
from controller.core.snapshot import Snapshot
from controller.service import faults
from controller.service.faults import ActiveFault
from controller.service.moves import half_way_s
from controller.service.sensor import SLOWEST_METER_S, STALE_S, DeviceSample, SiteDevices
from controller.service.supervisor import LOWEST_LASTING_TARGET_W
from firmware_bridge.clock import Clock
from firmware_bridge.devices import BatteryReading, Control
from firmware_bridge.errors import LinkError, NoSampleYetError, ReadingError

PULSE_W = 800.0
SMALLEST_PULSE_W = 150.0
VISIBLE_W = 60.0
DIRECTIONS = (1, 1, -1, 1, -1, 1, -1, 1, -1)
FEWEST_PULSES = 3
FEWEST_MOVES = 4
MOVES_TO_TIME = 2
OLDEST_READING_S = 12.0
LOAD_SHARE = 0.8
"""A discharge leaves some of the load to the grid, so that a small drop in load does not export."""
LONGEST_HOLD_S = 45.0
"""Long enough for an inverter to wake from standby, or for a meter's old readings to come through."""
STEADY_S = 3.0
STEADY_SHORT_OF_GOAL_S = 10.0
METER_SKEW_S = 2.0
AGREEMENT = 0.2
LEAST_ECHO = 0.3


class HaltError(Exception):
    def __init__(self, fault: ActiveFault) -> None:
        self.fault = fault


@dataclass(frozen=True)
class MeasuredMove:
    """The changes from one steady state to the next."""

    commanded_w: float
    battery_w: float
    meter_w: float
    phases_w: tuple[float, ...]
    lag_s: float
    """Until the battery's reading was half way."""
    skew_s: float | None
    """From then until the meter's was, if it moved."""
    is_discharge: bool

    @property
    def is_visible(self) -> bool:
        return abs(self.battery_w) >= VISIBLE_W


def meter_scale(moves: Sequence[MeasuredMove]) -> float | None:
    """The meter's move for each watt of the battery's, if there are enough moves and two thirds of them agree."""
    ratios = [move.meter_w / move.battery_w for move in moves if move.is_visible]
    if len(ratios) < FEWEST_MOVES:
        return None
    scale = statistics.median(ratios)
    agreeing = sum(abs(ratio - scale) <= AGREEMENT * max(abs(scale), 0.5) for ratio in ratios)
    return scale if agreeing >= 2 / 3 * len(ratios) else None


def meter_skew_s(moves: Sequence[MeasuredMove]) -> float | None:
    skews_s = [move.skew_s for move in moves if move.skew_s is not None]
    return round(statistics.median(skews_s), 1) if skews_s else None


class PulseTest:
    """`checkpoint` is called between requests, and raises to end the test."""

    def __init__(
        self,
        config: Config,
        devices: SiteDevices,
        clock: Clock,
        say: Callable[[str], None],
        checkpoint: Callable[[], None],
    ) -> None:
        self._section = config.battery
        self._guard = Guard(Batteries.of([config.battery_spec()]), config.settings().site)
        self._takes_target = config.battery.profile.takes == "grid-target"
        self._devices = devices
        self._clock = clock
        self._say = say
        self._checkpoint = checkpoint
        self._due_s = clock.monotonic()
        self._rest_setpoint_w = 0.0
        self.moves: list[MeasuredMove] = []
        self.fresh_times_s: list[float] = []

    def sample(self, setpoint_w: float | None = None) -> DeviceSample:
        """Send the setpoint, if any, and read both devices at the next second, through a few lost frames."""
        started_s = self._clock.monotonic()
        while True:
            self._checkpoint()
            try:
                return self._sample_once(setpoint_w)
            except NoSampleYetError:
                continue
            except (LinkError, ReadingError):
                if self._clock.monotonic() - started_s > STALE_S:
                    raise

    def run(self, first: DeviceSample) -> None:
        """For a battery that has just been taken."""
        if self._takes_target:  # Fixed once, since a wrong sign would make a tracked load run away.
            self._rest_setpoint_w = max(first.meter.power_w - first.battery.power_w, LOWEST_LASTING_TARGET_W)
        self._say("Resting the battery")
        rest = self._hold(0.0, first, -first.battery.power_w)[-1]
        ignored: set[int] = set()
        for count, direction in enumerate(DIRECTIONS):
            if count >= FEWEST_PULSES and meter_scale(self.moves) is not None:
                return
            if direction not in ignored and (pulse_w := self._safe_pulse_w(direction, rest)):
                rest = self._pulse(pulse_w, rest)
                if self.moves and not self.moves[-1].is_visible:
                    ignored.add(direction)

    def _safe_pulse_w(self, direction: int, rest: DeviceSample) -> float:
        """0 if the limits leave no room for a pulse in that direction."""
        load_w, resting_w = rest.meter.power_w - rest.battery.power_w, rest.battery.power_w * self._takes_target
        if direction < 0 and not self._signs_look_right():
            return 0.0
        wanted_w = PULSE_W if direction > 0 else -min(PULSE_W, max(LOAD_SHARE * rest.meter.power_w, 0.0))
        now = Snapshot(
            time_s=np.zeros(1),
            utc_offset_s=np.zeros(1),
            hold_s=LONGEST_HOLD_S,
            load_kw=np.array([load_w / 1000]),
            battery_kw=np.array([resting_w / 1000]),
            stored_kwh=np.array([self._section.stored_kwh(rest.battery.soc_percent)]),
        )
        pulse_w = 1000 * float(self._guard.check(now.battery_kw + wanted_w / 1000, now).battery_kw[0]) - resting_w
        if self._takes_target:
            pulse_w = max(pulse_w, LOWEST_LASTING_TARGET_W - self._rest_setpoint_w)
        return pulse_w if SMALLEST_PULSE_W <= direction * pulse_w <= PULSE_W + 1 else 0.0

    def _signs_look_right(self) -> bool:
        seen = [move for move in self.moves if move.is_visible]
        right = sum(move.meter_w * move.battery_w > 0 and move.commanded_w * move.battery_w > 0 for move in seen)
        return 2 * right > len(seen) or not seen

    def _pulse(self, pulse_w: float, rest: DeviceSample) -> DeviceSample:
        self._say(f"{'Charging' if pulse_w > 0 else 'Discharging'} at {abs(pulse_w):.0f} W, then resting")
        out = self._hold(pulse_w, rest, pulse_w)
        back = self._hold(0.0, out[-1], rest.battery.power_w - out[-1].battery.power_w)
        if not _exports(pulse_w, out[-1]):
            self.moves += [_move(pulse_w, out, pulse_w < 0), _move(-pulse_w, back, pulse_w < 0)]
        return back[-1]

    def _hold(self, power_w: float, before: DeviceSample, goal_w: float) -> list[DeviceSample]:
        """From `before` until things are steady. `goal_w` is the move that the battery should make."""
        # Until the skew is known, an old reading of one move could pass for the answer to the next, which is opposite.
        is_known = sum(move.skew_s is not None for move in self.moves) >= MOVES_TO_TIME
        samples, late_s = [before], max(meter_skew_s(self.moves) or 0.0, 0.0) if is_known else OLDEST_READING_S
        while True:
            samples.append(sample := self.sample(self._rest_setpoint_w + power_w))
            if (
                sample.at_s - before.at_s > LONGEST_HOLD_S
                or _exports(power_w, sample)
                or _is_steady(samples, goal_w, late_s)
            ):
                return samples

    def _sample_once(self, setpoint_w: float | None) -> DeviceSample:
        self._due_s = max(self._due_s + 1, self._clock.monotonic())
        try:
            if setpoint_w is not None:
                self._devices.battery.command(setpoint_w)
        finally:
            self._clock.sleep(max(self._due_s - self._clock.monotonic(), 0.0))
        battery = self._devices.battery.read()
        if fault := _reason_to_halt(battery):
            raise HaltError(fault)
        sample = DeviceSample(self._due_s, self._devices.meter.read(), battery)
        if sample.meter.fresh:
            self.fresh_times_s.append(sample.at_s)
        return sample


def _reason_to_halt(battery: BatteryReading) -> ActiveFault | None:
    if battery.grid_down:
        return faults.POWER_CUT
    if battery.calibrating:
        return faults.CALIBRATING
    return {Control.OVERWRITTEN: faults.SECOND_CONTROLLER, Control.LOST: faults.CONTROL_LOST}.get(battery.control)


def _exports(power_w: float, sample: DeviceSample) -> bool:
    return power_w < 0 and sample.meter.power_w < -VISIBLE_W


def _is_steady(samples: list[DeviceSample], goal_w: float, late_s: float) -> bool:
    """Whether the battery has moved and come to rest, and the meter, at least `late_s` late, has shown that."""
    latest = samples[-1]
    moved_w = abs(latest.battery.power_w - samples[0].battery.power_w)
    if moved_w < VISIBLE_W < abs(goal_w):
        return False
    unsteady = [sample for sample in samples if abs(sample.battery.power_w - latest.battery.power_w) > VISIBLE_W / 2]
    arrived_s = (unsteady[-1] if unsteady else samples[0]).at_s + 1
    is_near_goal = moved_w > 0.8 * abs(goal_w) - VISIBLE_W
    steady_s = latest.at_s - arrived_s
    if moved_w >= VISIBLE_W:
        if (skews_s := _skews_s(samples)) is None:  # Moving on now would credit this move's echo to the next.
            return False
        late_s = max(late_s, skews_s[0])
    has_shown = any(sample.meter.fresh and sample.at_s >= arrived_s + late_s + METER_SKEW_S for sample in samples)
    has_waited = steady_s >= (STEADY_S if is_near_goal else STEADY_SHORT_OF_GOAL_S)
    return has_waited and (has_shown or steady_s > late_s + SLOWEST_METER_S + METER_SKEW_S)


def _skews_s(samples: list[DeviceSample]) -> tuple[float, float] | None:
    """The range in which the meter's move came after the battery's. None if the meter has not moved."""
    battery = [(sample.at_s, sample.battery.power_w) for sample in samples]
    meter = [(sample.at_s, sample.meter.power_w) for sample in samples if sample.meter.fresh or sample is samples[0]]
    if abs(meter[-1][1] - meter[0][1]) <= LEAST_ECHO * abs(battery[-1][1] - battery[0][1]):
        return None
    moved_s, (earliest_s, latest_s) = statistics.fmean(half_way_s(battery)), half_way_s(meter)
    return earliest_s - moved_s, latest_s - moved_s


def _move(commanded_w: float, samples: list[DeviceSample], is_discharge: bool) -> MeasuredMove:
    first, last = samples[0], samples[-1]
    battery_w = last.battery.power_w - first.battery.power_w
    half_way = next(
        sample for sample in samples if 2 * abs(sample.battery.power_w - first.battery.power_w) >= abs(battery_w)
    )
    return MeasuredMove(
        commanded_w=commanded_w,
        battery_w=battery_w,
        meter_w=last.meter.power_w - first.meter.power_w,
        phases_w=tuple(
            after - before for before, after in zip(first.meter.phases_w, last.meter.phases_w, strict=False)
        ),
        lag_s=max(half_way.at_s - first.at_s - 0.5, 0.0),  # It passed some time in the second before that sample.
        skew_s=statistics.fmean(skews_s) if abs(battery_w) >= VISIBLE_W and (skews_s := _skews_s(samples)) else None,
        is_discharge=is_discharge,
    )
