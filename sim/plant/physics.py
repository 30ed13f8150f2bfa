"""Power flows in the home, one short step at a time. Signs as everywhere: + is import, + is charging."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from sim.plant.hardware import Hardware

JOULES_PER_KWH = 3.6e6
EPSILON_S = 1e-6


class Flows(NamedTuple):
    """Mean powers over a step. `grid_w = load_w + battery_w`, except in a power cut."""

    load_w: float = 0.0
    """Net of solar, with the inverter's idle loss."""
    solar_w: float = 0.0
    battery_w: float = 0.0
    grid_w: float = 0.0
    curtailed_w: float = 0.0


@dataclass
class Totals:
    load_kwh: float = 0.0
    battery_kwh: float = 0.0
    import_kwh: float = 0.0
    export_kwh: float = 0.0
    battery_export_kwh: float = 0.0
    """The part of the export that came out of the battery."""
    curtailed_kwh: float = 0.0

    def add(self, flows: Flows, seconds: float) -> None:
        kwh_per_w = seconds / JOULES_PER_KWH
        self.load_kwh += flows.load_w * kwh_per_w
        self.battery_kwh += flows.battery_w * kwh_per_w
        self.curtailed_kwh += flows.curtailed_w * kwh_per_w
        if flows.grid_w >= 0:
            self.import_kwh += flows.grid_w * kwh_per_w
        else:
            self.export_kwh -= flows.grid_w * kwh_per_w
            self.battery_export_kwh += max(min(-flows.grid_w, -flows.battery_w), 0.0) * kwh_per_w


class Physics:
    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._one_way_efficiency = math.sqrt(hardware.round_trip_efficiency)
        self._demands: deque[tuple[float, float]] = deque()
        """Powers that the inverter has decided on, each with the time at which its lag is over."""
        self._demand_w = 0.0
        self.stored_kwh = hardware.capacity_kwh * hardware.soc_percent / 100
        self.derating = 1.0
        self.cap_w = math.inf
        self.window_percent = (hardware.own_min_soc_percent, 100.0)
        self.flows = Flows()
        self.totals = Totals()

    @property
    def soc_percent(self) -> float:
        return 100 * self.stored_kwh / self._hardware.capacity_kwh

    def jump_charge(self, percent: float) -> None:
        self.stored_kwh = self._hardware.capacity_kwh * min(max(self.soc_percent + percent, 0.0), 100.0) / 100

    def demand(self, power_w: float, now_s: float) -> float:
        """Ask for a battery power from now on. Returns the time at which an earlier demand next takes effect."""
        demands = self._demands
        if power_w != (demands[-1][1] if demands else self._demand_w):
            demands.append((now_s + self._hardware.lag_s, power_w))
        while demands and demands[0][0] <= now_s + EPSILON_S:
            self._demand_w = demands.popleft()[1]
        return demands[0][0] if demands else math.inf

    def step(self, seconds: float, use_w: float, sun_w: float, *, on_grid: bool) -> None:
        hardware = self._hardware
        if on_grid:
            reach_w = hardware.ramp_w_per_s * seconds
            battery_w = min(max(self._demand_w, self.flows.battery_w - reach_w), self.flows.battery_w + reach_w)
        else:
            battery_w = sun_w - use_w
        battery_w = self._within_limits(battery_w, seconds, sun_w)
        export_limit_w = hardware.export_limit_w if on_grid else 0.0
        room_w = battery_w + min(hardware.inverter_limit_w, use_w + export_limit_w)
        solar_w = max(min(sun_w, room_w), 0.0)
        load_w = use_w - solar_w
        self.flows = Flows(load_w, solar_w, battery_w, load_w + battery_w if on_grid else 0.0, sun_w - solar_w)
        self.totals.add(self.flows, seconds)
        stored_w = battery_w * self._one_way_efficiency if battery_w > 0 else battery_w / self._one_way_efficiency
        self.stored_kwh += stored_w * seconds / JOULES_PER_KWH

    def _within_limits(self, battery_w: float, seconds: float, sun_w: float) -> float:
        hardware, w_per_kwh = self._hardware, JOULES_PER_KWH / seconds
        floor_kwh, ceiling_kwh = (hardware.capacity_kwh * percent / 100 for percent in self.window_percent)
        battery_w = min(max(battery_w, -self.cap_w), self.cap_w)
        if battery_w > 0:
            until_full_w = (ceiling_kwh - self.stored_kwh) * w_per_kwh / self._one_way_efficiency
            return max(min(battery_w, hardware.max_charge_w * self.derating, until_full_w), 0.0)
        until_empty_w = (self.stored_kwh - floor_kwh) * w_per_kwh * self._one_way_efficiency
        beside_solar_w = hardware.inverter_limit_w - sun_w
        return -max(min(-battery_w, hardware.max_discharge_w * self.derating, until_empty_w, beside_solar_w), 0.0)
