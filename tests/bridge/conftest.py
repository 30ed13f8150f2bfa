import math
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from firmware_bridge.bridge import Bridge
from firmware_bridge.errors import NoSampleYetError
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile
from sim.plant import Hardware, Home, Plant, Rig, SimulatedClock, connect


@dataclass
class Site:
    """A plant and the drivers that reach it."""

    clock: SimulatedClock
    plant: Plant
    rig: Rig
    bridge: Bridge
    meter_profile: MeterProfile
    battery_profile: BatteryProfile

    def open_meter(self, url=None, **options):
        return self.bridge.meter(self.meter_profile, url or self.rig.meter_url, **options)

    def open_battery(self, budget=lambda *_: True, **options):
        return self.bridge.battery(self.battery_profile, self.rig.battery_url, budget=budget, **options)

    def tick(self):
        self.clock.sleep(math.floor(self.clock.monotonic()) + 1 - self.clock.monotonic())

    def watch(self, meter, seconds):
        """Read the meter once a second, and give the readings."""
        readings = []
        for _ in range(seconds):
            self.tick()
            try:
                readings.append(meter.read())
            except NoSampleYetError:
                continue
        return readings

    def steer(self, battery, setpoint_w, seconds=8):
        """Command the battery once a second, and give the last reading. A slow battery is given its pace too."""
        for _ in range(seconds + int(self.battery_profile.command_period_s)):
            battery.command(setpoint_w)
            self.tick()
            reading = battery.read()
        return reading

    def steered_battery(self, setpoint_w, **options):
        battery = self.open_battery(**options)
        settings = battery.owner_settings()
        battery.take_control()
        self.steer(battery, setpoint_w)
        return battery, settings


@pytest.fixture
def make_site():
    with ExitStack() as stack:

        def make(
            meter="eastron-sdm630",
            battery="kostal-plenticore",
            *,
            wiring="memory",
            load_w=800.0,
            solar_w=0.0,
            one_bus=False,
            emulators=None,
            **hardware,
        ):
            clock = SimulatedClock()
            home = Home(load_w if callable(load_w) else lambda _: load_w, lambda _: solar_w)
            plant = Plant(home, clock, meter, battery, Hardware(**hardware))
            vars(plant).update(emulators or {})
            rig = stack.enter_context(connect(plant, wiring, one_bus=one_bus))
            bridge = stack.enter_context(Bridge(clock, rig.open_port))
            profiles = load_profile(MeterProfile, meter), load_profile(BatteryProfile, battery)
            return Site(clock, plant, rig, bridge, *profiles)

        yield make
