"""Judges the battery by measured power, since a write that is accepted and read back proves nothing.

A battery that stops short of a command is at a limit of its own: a cap in the maker's app, derating, or an end of its
own charge window. That is no fault. One that can be moved neither up nor down, or that goes its own way, is faulty.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from controller.service import faults
from controller.service.faults import ActiveFault
from controller.service.response import LoopTiming
from controller.service.sensor import SLOWEST_METER_S, DeviceSample
from controller.service.signals import PowerHistory, Setpoint
from models.days import DAY_S, HOUR_S

IDLE_W = 60.0
SHORTFALL_W = 200.0
"""A smaller one proves nothing: inverters have dead bands, and their readings have offsets."""
SHORTFALL_SHARE = 0.15
WAKING_S = 8.0
"""On top of the settling time, for an inverter in standby."""
CAP_MEMORY_S = HOUR_S

LIMIT_CONFIRMED_S = 120.0
LIMIT_MEMORY_S = DAY_S
SAME_PERCENT = 1.5
TRANSIENT_WH = 5.0
"""A battery that goes this far past an end that is not yet confirmed was not at one after all."""
ROUND_TRIP = 0.8
"""At worst. A battery that has left its ceiling takes back more than it gave."""

OVERSHOOT = 0.25
DEVIATION_ANOMALY_S = 5.0
DEVIATION_FAULT_S = 25.0
DEVIATION_DECAY = 0.1
"""A second of following makes up for this much of a second of deviation, so a loop that swings is caught too."""
OPPOSITE_WEIGHT = 3
"""A second of doing the very opposite counts this many times."""
MIRROR_TOLERANCE = 0.3
LONGEST_STEP_S = 3.0

CHARGING, DISCHARGING = 1, -1


@dataclass(frozen=True, slots=True)
class Delivery:
    most_in_w: float = math.inf
    """Where the battery has lately stopped short of a command."""
    most_out_w: float = math.inf
    floor_percent: float | None = None
    """Where it has gone on refusing to discharge."""
    ceiling_percent: float | None = None
    is_at_floor: bool = False
    """Whether it has lately refused at about the present charge."""
    is_at_ceiling: bool = False
    anomaly_s: float = -math.inf
    """When it last began to do something that a test should look into."""
    verdict: ActiveFault | None = None


class _Cap(NamedTuple):
    power_w: float
    soc_percent: float
    first_s: float
    last_s: float

    @property
    def is_confirmed(self) -> bool:
        return self.last_s - self.first_s >= LIMIT_CONFIRMED_S


class DeliveryMonitor:
    def __init__(self, *, takes_grid_target: bool) -> None:
        self._takes_grid_target = takes_grid_target
        self._caps: dict[int, _Cap] = {}
        self._ends: dict[int, _Cap] = {}
        """Each by direction. An end is a cap of nothing, which holds at one state of charge."""
        self._still_w, self._still_since_s = math.nan, 0.0
        self._beyond_end_wh = dict.fromkeys((CHARGING, DISCHARGING), 0.0)
        self._direction, self._short_since_s = 0, 0.0
        self._failed_directions: set[int] = set()
        self._deviating_s = self._mean_miss_w = self._last_s = 0.0
        self._anomaly_s = -math.inf
        self._measured = PowerHistory(2 * SLOWEST_METER_S)

    def update(
        self, sample: DeviceSample, load_w: float, sent: Setpoint | None, commanded: PowerHistory, timing: LoopTiming
    ) -> Delivery:
        elapsed_s, self._last_s = min(sample.at_s - self._last_s, LONGEST_STEP_S), sample.at_s
        self._measured.add(sample.at_s, sample.battery.power_w)
        verdict = None
        if sent is None:
            self._still_w, self._deviating_s, self._anomaly_s = math.nan, 0.0, -math.inf
            self._caps.clear()
        else:
            self._find_shortfall(sample, sent.value_w - load_w * self._takes_grid_target, timing)
            verdict = self._judge_deviation(sample, load_w, sent, commanded, timing, elapsed_s)
            if len(self._failed_directions) == 2:
                verdict = faults.NOT_FOLLOWING
                self._ends.clear()
        self._drop_disproved(sample, elapsed_s)
        directions, ends, soc_percent = (DISCHARGING, CHARGING), self._ends, sample.battery.soc_percent
        out_w, in_w = (
            self._caps[direction].power_w if direction in self._caps else math.inf for direction in directions
        )
        floor, ceiling = (
            ends[direction].soc_percent if direction in ends and ends[direction].is_confirmed else None
            for direction in directions
        )
        at_floor, at_ceiling = (
            direction in ends and abs(ends[direction].soc_percent - soc_percent) <= SAME_PERCENT
            for direction in directions
        )
        return Delivery(in_w, out_w, floor, ceiling, at_floor, at_ceiling, self._anomaly_s, verdict)

    def _find_shortfall(self, sample: DeviceSample, asked_w: float, timing: LoopTiming) -> None:
        now_s, battery_w, soc_percent = sample.at_s, sample.battery.power_w, sample.battery.soc_percent
        is_short = abs(asked_w - battery_w) >= max(SHORTFALL_W, SHORTFALL_SHARE * abs(asked_w))
        direction = is_short * (CHARGING if asked_w > battery_w else DISCHARGING)
        if not abs(battery_w - self._still_w) < IDLE_W:
            self._still_w, self._still_since_s, self._direction, self._failed_directions = battery_w, now_s, 0, set()
        if direction != self._direction:
            self._direction, self._short_since_s = direction, now_s
        if not direction or now_s - self._short_since_s < timing.settling_s + WAKING_S * (not self._failed_directions):
            return
        self._failed_directions.add(direction)
        if direction * battery_w <= -IDLE_W:
            return
        cap = _Cap(max(direction * battery_w, 0.0), soc_percent, now_s, now_s)
        end = self._ends.get(direction)
        is_known_end = end is not None and cap.power_w < IDLE_W and abs(soc_percent - end.soc_percent) <= SAME_PERCENT
        if direction not in self._caps and not is_known_end:
            self._anomaly_s = now_s
        self._caps[direction] = cap
        if cap.power_w < IDLE_W:
            self._ends[direction] = end._replace(last_s=now_s) if end and is_known_end else cap
            self._beyond_end_wh[direction] = 0.0

    def _drop_disproved(self, sample: DeviceSample, elapsed_s: float) -> None:
        now_s, battery = sample.at_s, sample.battery
        for direction, cap in list(self._caps.items()):
            has_left_end = cap.power_w < IDLE_W and direction * (cap.soc_percent - battery.soc_percent) > SAME_PERCENT
            if (
                direction * battery.power_w > cap.power_w + 2 * IDLE_W
                or has_left_end
                or now_s - cap.last_s > CAP_MEMORY_S
            ):
                del self._caps[direction]
        for direction, end in list(self._ends.items()):
            if abs(onward_w := direction * battery.power_w) >= IDLE_W:
                self._beyond_end_wh[direction] += min(onward_w, onward_w / ROUND_TRIP) * elapsed_s / HOUR_S
            was_transient = not end.is_confirmed and self._beyond_end_wh[direction] > TRANSIENT_WH
            has_passed = direction * (battery.soc_percent - end.soc_percent) > SAME_PERCENT
            if was_transient or has_passed or now_s - end.last_s > LIMIT_MEMORY_S:
                del self._ends[direction]

    def _judge_deviation(
        self,
        sample: DeviceSample,
        load_w: float,
        sent: Setpoint,
        commanded: PowerHistory,
        timing: LoopTiming,
        elapsed_s: float,
    ) -> ActiveFault | None:
        """Whether the battery gives power that it was not asked for."""
        now_s, battery_w = sample.at_s, sample.battery.power_w
        commanded_w = commanded.since(now_s - timing.settling_s)
        if self._takes_grid_target:
            # Such a battery answers the load before we hear of it, so only a meter off its target counts against it.
            miss_w = sample.meter.power_w - sent.value_w
            self._mean_miss_w += (miss_w - self._mean_miss_w) * elapsed_s / timing.settling_s
            # Each of its answers leaves the meter that far off for a lag, and a slow meter may sample only those.
            lately_w = self._measured.since(now_s - SLOWEST_METER_S - timing.lag_s)
            if min(abs(miss_w), abs(self._mean_miss_w)) < SHORTFALL_W + max(lately_w) - min(lately_w):
                self._deviating_s = 0.0
            commanded_w.append(battery_w - miss_w)
        # A hybrid inverter stores the solar surplus that it could not export, whatever it is told.
        most_w = max(max(commanded_w) * (1 + OVERSHOOT), -load_w, 0.0) + SHORTFALL_W
        least_w = min(min(commanded_w) * (1 + OVERSHOOT), 0.0) - SHORTFALL_W
        if least_w <= battery_w <= most_w:
            self._deviating_s = max(self._deviating_s - DEVIATION_DECAY * elapsed_s, 0.0)
            return None
        has_moved = now_s - self._still_since_s < timing.settling_s
        opposes = (
            has_moved
            and not self._takes_grid_target
            and any(
                abs(battery_w + power_w) < MIRROR_TOLERANCE * abs(power_w)
                for power_w in commanded.since(now_s - 2 * timing.settling_s)
            )
        )
        before_s, self._deviating_s = (
            self._deviating_s,
            self._deviating_s + elapsed_s * (OPPOSITE_WEIGHT if opposes else 1),
        )
        if before_s < DEVIATION_ANOMALY_S <= self._deviating_s:
            self._anomaly_s = now_s
        if self._deviating_s <= DEVIATION_FAULT_S + timing.settling_s * self._takes_grid_target:
            return None
        return faults.BATTERY_REVERSED if opposes else faults.NOT_FOLLOWING
