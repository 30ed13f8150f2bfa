"""A home, a meter and a battery on one clock."""

import math
import random
from collections import Counter, deque
from dataclasses import dataclass
from typing import TypeVar

from firmware_bridge.clock import Clock
from sim.plant.battery import BatteryStatus, EmulatedBattery, RegisterOrder
from sim.plant.catalogue import BATTERIES, METERS, EmulatedMeter
from sim.plant.faults import HOB_W, SIDES, Episode, Fault, FaultSchedule, Side
from sim.plant.hardware import Hardware
from sim.plant.home import Home
from sim.plant.meters import MeterSample, ModbusMeter
from sim.plant.physics import EPSILON_S, Physics

PHASE_SHARES = (0.5, 0.3, 0.2)
"""How the load is spread. The battery is on L1."""
DEFAULT_HARDWARE = Hardware()

BUFFERED_SAMPLES = 8
Reading = TypeVar("Reading")


@dataclass(frozen=True)
class PlantState:
    """The truth, whatever the devices show. Powers are those of the last step; energies count from the start."""

    load_w: float
    solar_w: float
    battery_w: float
    grid_w: float
    curtailed_w: float
    soc_percent: float
    stored_kwh: float
    forced: bool
    """Whether the battery is under anything but its own control."""
    load_kwh: float
    battery_kwh: float
    import_kwh: float
    export_kwh: float
    battery_export_kwh: float
    curtailed_kwh: float


class Plant:
    def __init__(
        self,
        home: Home,
        clock: Clock,
        meter: str = "eastron-sdm630",
        battery: str = "kostal-plenticore",
        hardware: Hardware = DEFAULT_HARDWARE,
        seed: int = 0,
    ) -> None:
        self.clock = clock
        self.meter = METERS[meter]()
        self.battery = BATTERIES[battery](hardware)
        self.meter_period_s = hardware.meter_period_s or self.meter.period_s
        self.random = random.Random(seed)
        self.now_s = 0.0
        """How far the plant has been advanced since its start."""
        self._home = home
        self._hardware = hardware
        self._started_s = clock.monotonic()
        self._physics = Physics(hardware)
        self._schedule = FaultSchedule()
        self._in_gap = False
        self._use_w = self._sun_w = 0.0
        self._sample_count = 0
        self._old_samples: deque[tuple[float, MeterSample]] = deque()
        self.recent_samples: deque[MeterSample] = deque(maxlen=BUFFERED_SAMPLES)
        """Those that a port has buffered for a reader that looks less often than the meter sends."""
        self._old_statuses: deque[tuple[float, BatteryStatus]] = deque()
        self._accepted: RegisterOrder | None = None
        self._accepted_s = -math.inf
        self._look_at_home()
        self._physics.step(EPSILON_S, self._use_w, self._sun_w, on_grid=True)
        self.sample = self._take_sample()
        self._status = self._take_status()
        self._shown: dict[Side, MeterSample | BatteryStatus | None] = dict.fromkeys(SIDES)

    @property
    def violations(self) -> Counter[str]:
        """Commands that the battery should never have been sent, by kind."""
        return self.battery.violations

    @property
    def flash_writes(self) -> Counter[int]:
        return self.battery.flash_writes

    @property
    def writes(self) -> int:
        return self.battery.writes

    def state(self) -> PlantState:
        self.advance()
        physics = self._physics
        return PlantState(
            **physics.flows._asdict(),
            soc_percent=physics.soc_percent,
            stored_kwh=physics.stored_kwh,
            forced=self.battery.order is not None,
            **vars(physics.totals),
        )

    def car_meter(self, meter: str) -> "Plant":
        """A plant of its own for the meter on this home's car. Only its meter is of use."""

        def reading_w(at_s: float) -> float:
            self.advance()
            faults = self.faults("meter")
            car_w = self._home.car_w(at_s + offset_s) + faults.get(Fault.CAR, 0.0)
            return car_w + faults.get(Fault.WRONG_CAR_METER, 0.0)

        self.advance()
        offset_s = self.now_s
        return Plant(Home(reading_w), self.clock, meter, hardware=Hardware(max_charge_w=0, max_discharge_w=0))

    def inject(
        self,
        fault: Fault,
        duration_s: float | None = None,
        after_s: float = 0.0,
        *,
        device: Side | None = None,
        amount: float | None = None,
    ) -> None:
        """Schedule a fault. `device` narrows one that can strike either; `faults.AMOUNTS` explains `amount`."""
        self.advance()
        self.schedule(Episode.of(fault, self.now_s + after_s, duration_s, device, amount))

    def schedule(self, episode: Episode) -> None:
        self._schedule.add(episode)
        self._apply_faults()
        if episode.start_s == 0 == self.now_s:  # The first samples were taken before the fault was known.
            self.sample, self._status = self._take_sample(), self._take_status()

    def clear(self, fault: Fault) -> None:
        """End a fault now."""
        self.advance()
        self._schedule.clear(fault, self.now_s)
        self._apply_faults()

    def device(self, side: Side) -> EmulatedMeter | EmulatedBattery:
        return self.meter if side == "meter" else self.battery

    def faults(self, side: Side) -> dict[Fault, float]:
        return self._schedule.active[side]

    def is_alive(self, side: Side) -> bool:
        faults = self.faults(side)
        if Fault.REBOOT in faults or Fault.UNPLUGGED in faults:
            return False
        return side == "battery" or not (self._in_gap or (Fault.POWER_CUT in faults and self.meter.mains_powered))

    def update_registers(self, side: Side) -> None:
        """Put the latest sample in a device's registers. Left until someone asks, since most steps are not watched."""
        latest = self.sample if side == "meter" else self._status
        if latest is self._shown[side]:
            return
        self._shown[side] = latest
        if isinstance(latest, BatteryStatus):
            self.battery.show(latest)
        elif isinstance(self.meter, ModbusMeter):
            self.meter.show(latest)

    def advance(self) -> None:
        """Catch up with the clock."""
        until_s = self.clock.monotonic() - self._started_s
        while self.now_s < until_s - EPSILON_S:
            self._step(until_s)

    def _step(self, until_s: float) -> None:
        """Run to the next event, which is the next whole second at the latest."""
        physics, battery, faults = self._physics, self.battery, self.faults("battery")
        next_second_s = math.floor(self.now_s + EPSILON_S) + 1
        next_sample_s = (self._sample_count + 1) * self.meter_period_s
        self._look_at_home()
        next_demand_s = physics.demand(self._demand_w(faults), self.now_s)
        end_s = min(until_s, next_second_s, next_sample_s, next_demand_s, self._schedule.next_change_s)
        physics.step(end_s - self.now_s, self._use_w, self._sun_w, on_grid=Fault.POWER_CUT not in faults)
        self.now_s = battery.now_s = end_s
        battery.soc_percent = physics.soc_percent
        if end_s >= battery.expires_s:
            battery.fall_back()
        if end_s >= next_sample_s - EPSILON_S:
            self._sample_count += 1
            if Fault.FROZEN not in self.faults("meter"):
                self._old_samples.append((end_s, self._take_sample()))
        if end_s >= next_second_s - EPSILON_S:
            if Fault.FROZEN not in faults:
                self._old_statuses.append((end_s, self._take_status()))
            if Fault.SECOND_CONTROLLER in faults:
                battery.obey_other_controller(faults[Fault.SECOND_CONTROLLER])
        if sample := self._aged(self._old_samples, "meter"):
            self.sample = sample
            if self.is_alive("meter"):
                self.recent_samples.append(sample)
        self._status = self._aged(self._old_statuses, "battery") or self._status
        if end_s >= self._schedule.next_change_s:
            self._apply_faults()

    def _aged(self, readings: deque[tuple[float, Reading]], side: Side) -> Reading | None:
        """The newest reading that has come through by now, as from behind a proxy."""
        reading = None
        while readings and readings[0][0] + self.faults(side).get(Fault.OLD_READINGS, 0.0) <= self.now_s + EPSILON_S:
            reading = readings.popleft()[1]
        return reading

    def _look_at_home(self) -> None:
        load_w, sun_w = self._home.load_w(self.now_s + EPSILON_S), self._home.solar_w(self.now_s + EPSILON_S)
        self._in_gap = math.isnan(load_w + sun_w)
        if not self._in_gap:
            faults = self.faults("battery")
            is_hob_on = Fault.HOB in faults and (self.now_s + EPSILON_S) / faults[Fault.HOB] % 1 < 0.5
            self._use_w = load_w + self._hardware.idle_loss_w + HOB_W * is_hob_on + faults.get(Fault.CAR, 0.0)
            self._sun_w = sun_w + faults.get(Fault.SUN, 0.0)

    def _demand_w(self, faults: dict[Fault, float]) -> float:
        if Fault.CALIBRATION in faults:
            return self._hardware.max_charge_w
        if Fault.IGNORES_COMMANDS in faults or Fault.REBOOT in faults:
            return 0.0
        if self.now_s + EPSILON_S >= self._accepted_s + faults.get(Fault.SLOW_COMMANDS, 0.0):
            self._accepted, self._accepted_s = self.battery.order, self.now_s
        order, surplus_w = self._accepted, self._sun_w - self._use_w
        if order is None:
            return surplus_w
        return order.watts + surplus_w if order.is_grid_target else order.watts

    def _apply_faults(self) -> None:
        for episode in self._schedule.move_to(self.now_s):
            if episode.fault == Fault.CHARGE_JUMP:
                self._physics.jump_charge(episode.amount)
                self.battery.jumped_s = self.now_s
            elif episode.fault in (Fault.REBOOT, Fault.DROPS_CONTROL) and "battery" in episode.sides:
                self.battery.fall_back()
        faults = self.faults("battery")
        self._physics.derating = faults.get(Fault.DERATING, 1.0)
        self._physics.cap_w = faults.get(Fault.POWER_CAP, math.inf)
        floor_percent = faults.get(Fault.OWN_FLOOR, self._hardware.own_min_soc_percent)
        self._physics.window_percent = (floor_percent, faults.get(Fault.OWN_CEILING, 100.0))
        self.battery.ignores_writes = Fault.IGNORES_WRITES in faults

    def _take_sample(self) -> MeterSample:
        flows, faults = self._physics.flows, self.faults("meter")
        load_w = 0.0 if Fault.POWER_CUT in faults else flows.load_w
        l2_w, l3_w = load_w * PHASE_SHARES[1], load_w * PHASE_SHARES[2]
        sign = -1 if Fault.REVERSED_METER in faults or (Fault.UNSIGNED_METER in faults and flows.grid_w < 0) else 1
        phases_w = (sign * (flows.grid_w - l2_w - l3_w), sign * l2_w, sign * l3_w)
        volts = 229 + self._sample_count * 7 % 20 / 10  # Never the same twice running, like the real mains.
        return MeterSample(self._sample_count, phases_w, volts, valid=Fault.SENTINELS not in faults)

    def _take_status(self) -> BatteryStatus:
        physics, faults = self._physics, self.faults("battery")
        return BatteryStatus(
            ac_w=-physics.flows.battery_w if Fault.REVERSED_BATTERY in faults else physics.flows.battery_w,
            soc_percent=min(physics.soc_percent, 100.0),
            solar_w=physics.flows.solar_w,
            max_charge_w=self._hardware.max_charge_w * physics.derating,
            max_discharge_w=self._hardware.max_discharge_w * physics.derating,
            grid_down=Fault.POWER_CUT in faults,
            calibrating=Fault.CALIBRATION in faults,
            valid=Fault.SENTINELS not in faults,
        )
