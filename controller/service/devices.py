"""The devices that a config names."""

from dataclasses import dataclass
from typing import Self

from controller.config import Config
from controller.config.devices import MeterSection
from controller.errors import InputError
from firmware_bridge.bridge import Bridge, refuse_wear
from firmware_bridge.devices import Battery, Meter, WriteBudget
from firmware_bridge.errors import SetupError


@dataclass(frozen=True)
class Devices:
    meter: Meter
    battery: Battery
    big_load_meter: Meter | None = None

    @classmethod
    def open(cls, config: Config, bridge: Bridge, budget: WriteBudget = refuse_wear) -> Self:
        """This does no I/O."""

        def meter(section: MeterSection) -> Meter:
            return bridge.meter(section.profile, section.url, section.unit_id, reverse=section.reverse)

        try:
            battery = bridge.battery(config.battery.profile, config.battery.url, config.battery.unit_id, budget=budget)
            return cls(meter(config.meter), battery, meter(config.big_load_meter) if config.big_load_meter else None)
        except SetupError as error:
            raise InputError(str(error)) from None
