"""From readings to what is known of the site in this tick. It does no I/O."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from controller.config import Config
from controller.core.snapshot import Pulsing, Snapshot
from controller.service import faults
from controller.service.delivery import SAME_PERCENT, SHORTFALL_W, Delivery, DeliveryMonitor
from controller.service.faults import ActiveFault
from controller.service.load import SWING_W, ImpliedLoad, LoadEstimator, PulseDetector, PulsingLoad
from controller.service.moves import LONGEST_LAG_S
from controller.service.response import JITTER_S, LoopTiming, Response, ResponseMonitor
from controller.service.sensor import SLOWEST_METER_S, DeviceSample
from controller.service.signals import PowerHistory, Setpoint
from controller.service.soc import SocEstimator
from firmware_bridge.devices import BatteryReading
from models.arrays import Floats

STEADIEST_METER_S = 120.0
"""A meter that has not changed for this long is frozen, even if nothing shows that it should have."""
VISIBLE_W = 100.0
"""A change of battery power that any working meter shows."""
NUDGE_W = 60.0
"""A flat meter is the aim, so one that stands still is given this much to show before it counts as frozen."""
LONGEST_USUAL_GAP_S = 30.0
FREEZES_OF_A_SLOW_METER = 3
SLOW_METER_MEMORY_S = 180.0
GENERATION_MEMORY_S = 600.0
BEYOND_CAP_W = 1.25 * SHORTFALL_W
"""The plan counts on this much more than the battery has given, so that it shows at once when it can give more."""
BEYOND_END_PERCENT = 2 * SAME_PERCENT


@dataclass(frozen=True, slots=True)
class Estimate:
    at_s: float
    """On the monotonic clock."""
    load_w: float
    grid_w: float
    """The load, plus the battery's power at the same instant."""
    phase_load_w: tuple[float, ...]
    """Empty unless the meter tells each of the site's phases."""
    pulses: PulsingLoad | None
    generating_since_s: float
    """When the home last began to give power that no reported solar explains. A reversed meter looks like that."""
    big_load_w: float | None
    battery: BatteryReading
    stored_kwh: float
    window_kwh: tuple[float, float]
    """The stored energy a little beyond the battery's own floor and ceiling, so that it can show when they move."""
    is_empty: bool
    is_full: bool
    meter_period_s: float
    meter_overdue_s: float
    """How much longer than usual the meter has shown the very same reading. Negative if it has not."""
    meter_is_flat: bool
    """Whether it has lately stood still and proved to be working."""
    timing: LoopTiming
    response: Response
    least_test_w: float
    """The smallest move of the battery that the meter can be seen to answer."""
    delivery: Delivery

    def snapshot(self, time_s: Floats, utc_offset_s: Floats, hold_s: float) -> Snapshot:
        battery, delivery, pulses = self.battery, self.delivery, self.pulses
        caps_kw = (np.array([[delivery.most_in_w], [delivery.most_out_w]]) + BEYOND_CAP_W) / 1000
        return Snapshot(
            time_s,
            utc_offset_s,
            hold_s,
            load_kw=np.array([self.load_w / 1000]),
            battery_kw=np.array([(self.grid_w - self.load_w) / 1000]),
            stored_kwh=np.array([self.stored_kwh]),
            charge_limit_kw=_kw(battery.max_charge_w),
            discharge_limit_kw=_kw(battery.max_discharge_w),
            phase_load_kw=np.array([self.phase_load_w]) / 1000 if self.phase_load_w else None,
            solar_kw=_kw(battery.solar_w),
            big_load_kw=_kw(self.big_load_w),
            pulsing=Pulsing(*(np.array(pulses[:3])[:, None] - self.load_w) / 1000) if pulses else None,
            delivers_kw=(caps_kw[0], caps_kw[1]),
        )


class MeterSampling:
    """How often the meter gives a new sample, and whether it has stopped."""

    def __init__(self, nominal_period_s: float) -> None:
        self._nominal_period_s = nominal_period_s
        self._gaps_s: deque[float] = deque(maxlen=10)
        self._fresh_s = self._moved_s = math.inf
        self._driver_when_fresh_w = 0.0
        self._is_frozen = False
        self._freezes_s: deque[float] = deque([-math.inf], maxlen=FREEZES_OF_A_SLOW_METER)
        self.overdue_s = -math.inf

    @property
    def period_s(self) -> float:
        """At best, since a steady load can hide a Modbus meter's samples."""
        return min(self._gaps_s, default=self._nominal_period_s)

    @property
    def is_flat(self) -> bool:
        return max(self._gaps_s, default=0.0) > 3 * self.period_s + 2

    def update(self, sample: DeviceSample, driver_w: float, delay_s: float) -> ActiveFault | None:
        """A change of `driver_w` must show on the meter, after `delay_s`."""
        now_s = sample.at_s
        if sample.meter.fresh or self._fresh_s == math.inf:
            if now_s > self._fresh_s:
                self._gaps_s.append(now_s - self._fresh_s)
            self._fresh_s, self._moved_s, self._is_frozen = now_s, math.inf, False
            self._driver_when_fresh_w = driver_w
        usual_gap_s = min(max(self._gaps_s, default=SLOWEST_METER_S), LONGEST_USUAL_GAP_S)
        self.overdue_s = now_s - self._fresh_s - 1.5 * usual_gap_s - 3
        if abs(driver_w - self._driver_when_fresh_w) > (2 / 3 * NUDGE_W if self.overdue_s > 0 else VISIBLE_W):
            self._moved_s = min(self._moved_s, now_s)
        has_stopped = now_s - self._moved_s > SLOWEST_METER_S + delay_s or now_s - self._fresh_s > STEADIEST_METER_S
        if has_stopped and not self._is_frozen:
            self._is_frozen = True
            self._freezes_s.append(now_s)
        if len(self._freezes_s) == FREEZES_OF_A_SLOW_METER and now_s - self._freezes_s[0] < SLOW_METER_MEMORY_S:
            return faults.METER_SLOW
        return faults.METER_FROZEN if self._is_frozen else None


class Estimator:
    def __init__(self, config: Config, lag_s: float | None, skew_s: float | None) -> None:
        self._battery = config.battery
        self._shares = config.site.battery_shares
        self._takes_grid_target = config.battery.profile.takes == "grid-target"
        self._measured, self._commanded = PowerHistory(LONGEST_LAG_S), PowerHistory(3 * LONGEST_LAG_S)
        self._sampling = MeterSampling(config.meter.profile.period_s)
        self._responses = ResponseMonitor(config.battery.profile, lag_s, skew_s)
        self._deliveries = DeliveryMonitor(takes_grid_target=self._takes_grid_target)
        self._loads, self._implied, self._soc = LoadEstimator(), ImpliedLoad(), SocEstimator(config.battery)
        self._pulse_detector = PulseDetector(takes_grid_target=self._takes_grid_target)
        self._load_w = self._last_battery_w = 0.0
        self._phase_load_w: tuple[float, ...] = ()
        self._pulses: PulsingLoad | None = None
        self._last_s = self._load_s = self._generating_since_s = self._generated_s = -math.inf

    @property
    def timing(self) -> LoopTiming:
        return self._responses.timing

    def update(self, sample: DeviceSample | ActiveFault, sent: Setpoint | None) -> Estimate | ActiveFault:
        """`sent` is what the battery has been told since the previous sample."""
        if isinstance(sample, ActiveFault):
            return sample
        now_s, meter, battery = sample.at_s, sample.meter, sample.battery
        tick_s = now_s - self._last_s
        self._note_battery(sample, sent)
        grid_target_w = sent.value_w if sent and self._takes_grid_target else None
        timing = self.timing
        delay_s = (0.0 if timing.skew_s is None else timing.longest_skew_s) + timing.lag_s * self._takes_grid_target
        fault = self._sampling.update(sample, battery.power_w if grid_target_w is None else grid_target_w, delay_s)
        period_s = min(self._sampling.period_s, SLOWEST_METER_S)
        self._responses.update(sample, sent, period_s)
        # A battery that holds the meter on a target can keep it from changing at all.
        is_held = grid_target_w is not None and abs(meter.power_w - grid_target_w) < VISIBLE_W
        if is_new := meter.fresh or is_held or self._load_s == -math.inf:
            self._take_in(sample, period_s)
        implied_w = self._implied.update(now_s, battery.power_w, grid_target_w, timing)
        only_battery_is_quick = period_s > JITTER_S > tick_s
        if implied_w is not None and only_battery_is_quick:
            pulses = self._pulse_detector.update(implied_w, now_s, timing.onset_s, tick_s, timing)
            self._pulses = pulses if pulses and self._is_credible(pulses) else None
        elif is_new:
            self._pulses = self._pulse_detector.update(self._load_w, now_s, timing.skew_s or 0.0, period_s, timing)

        load_w, phase_load_w, pulses = self._load_w, self._phase_load_w, self._pulses
        if implied_w is not None and self._responses.response.suspect is faults.METER_REVERSED:
            load_w, pulses = implied_w, None
        elif implied_w is not None and only_battery_is_quick and pulses:  # The load may have changed on any phase.
            load_w, phase_load_w = implied_w, tuple(watts + implied_w - load_w for watts in phase_load_w)
        delivery = self._deliveries.update(sample, load_w, sent, self._commanded, self.timing)
        if fault:
            return fault
        return Estimate(
            at_s=now_s,
            load_w=load_w,
            grid_w=meter.power_w if is_new and load_w == self._load_w else load_w + battery.power_w,
            phase_load_w=phase_load_w,
            pulses=pulses,
            generating_since_s=self._generating_since_s,
            big_load_w=sample.big_load_w,
            battery=battery,
            stored_kwh=self._soc.stored_kwh(battery, now_s),
            window_kwh=self._window_kwh(delivery),
            is_empty=self._soc.is_empty,
            is_full=self._soc.is_full,
            meter_period_s=self._sampling.period_s,
            meter_overdue_s=self._sampling.overdue_s,
            meter_is_flat=self._sampling.is_flat,
            timing=self.timing,
            response=self._responses.response,
            least_test_w=self._responses.least_test_w,
            delivery=delivery,
        )

    def _is_credible(self, pulses: PulsingLoad) -> bool:
        """Pulses that the battery implies may be the echo of our own target, as when it is at a limit."""
        span_w = 1000 * (self._battery.max_charge_kw + self._battery.max_discharge_kw)
        fits_meter = (
            pulses.lowest_w - SWING_W <= self._loads.most_w and self._loads.least_w <= pulses.highest_w + SWING_W
        )
        return fits_meter and pulses.highest_w - pulses.lowest_w <= span_w

    def _window_kwh(self, delivery: Delivery) -> tuple[float, float]:
        floor, ceiling, stored_kwh = delivery.floor_percent, delivery.ceiling_percent, self._battery.stored_kwh
        return (
            -math.inf if floor is None else stored_kwh(floor - BEYOND_END_PERCENT),
            math.inf if ceiling is None else stored_kwh(ceiling + BEYOND_END_PERCENT),
        )

    def _note_battery(self, sample: DeviceSample, sent: Setpoint | None) -> None:
        if sent is None:
            self._commanded.clear()
        else:
            if not self._commanded.since(sample.at_s):
                self._commanded.add(self._last_s, self._last_battery_w)  # Where it set off from.
            self._commanded.add(self._last_s, sent.power_w)
        self._measured.add(sample.at_s, sample.battery.power_w)
        self._last_s, self._last_battery_w = sample.at_s, sample.battery.power_w

    def _take_in(self, sample: DeviceSample, period_s: float) -> None:
        now_s, meter = sample.at_s, sample.meter
        age_s, self._load_s = min(now_s - self._load_s, SLOWEST_METER_S), now_s
        self._load_w = self._loads.update(meter.power_w, now_s, age_s, self._measured, self._commanded, self.timing)
        if self._loads.most_w + (sample.battery.solar_w or 0.0) < -SHORTFALL_W:
            if now_s - self._generated_s > GENERATION_MEMORY_S:
                self._generating_since_s = now_s
                if period_s > JITTER_S or self._pulses:  # Small tests would be lost in the load.
                    self._responses.note_generation(now_s)
            self._generated_s = now_s
        battery_w = meter.power_w - self._load_w
        phases = zip(meter.phases_w, self._shares, strict=True) if len(meter.phases_w) == len(self._shares) > 1 else ()
        self._phase_load_w = tuple(phase_w - share * battery_w for phase_w, share in phases)


def _kw(power_w: float | None) -> Floats | None:
    return None if power_w is None else np.array([power_w / 1000])
