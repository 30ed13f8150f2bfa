"""What all emulated batteries do: take orders, time out, and keep the score of how they were treated."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sim.plant.device import ILLEGAL_ADDRESS, ILLEGAL_VALUE, ModbusDevice, RefusalError
from sim.plant.hardware import Hardware

POWER_TOLERANCE = 1.01
WINDOW_TOLERANCE_PERCENT = 1.0
"""Some devices report whole percents, so a controller cannot keep closer to its window than this."""
JUMP_DELAY_S = 2.0
"""A jump of the charge takes up to a second to reach the registers, so a command under way cannot allow for it."""


class RegisterOrder(NamedTuple):
    """What the registers ask for. A battery with no order covers the home's own use."""

    watts: float
    is_grid_target: bool = False


class BatteryStatus(NamedTuple):
    ac_w: float
    soc_percent: float
    solar_w: float
    max_charge_w: float
    max_discharge_w: float
    grid_down: bool
    calibrating: bool
    valid: bool
    """If not, the device shows its marker for "no value"."""

    def shown(self, number: float) -> float | None:
        return number if self.valid else None


class EmulatedBattery(ModbusDevice):
    volatile: frozenset[int] = frozenset()
    """Writable registers that are known not to wear flash."""
    in_flash: frozenset[int] = frozenset()
    """The other writable registers. Where the maker is silent, the worst is assumed."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__()
        self.hardware = hardware
        self.order: RegisterOrder | None = None
        self.now_s = 0.0
        self.expires_s = math.inf
        self.soc_percent = hardware.soc_percent
        self.jumped_s = -math.inf
        self.ignores_writes = False
        self.may_balance = False
        """Whether the controller has announced a full charge, which may pass the top of its window."""
        self.writes = 0
        self.flash_writes: Counter[int] = Counter()
        self.violations: Counter[str] = Counter()

    def show(self, status: BatteryStatus) -> None:
        raise NotImplementedError

    def read_order(self) -> RegisterOrder | None:
        raise NotImplementedError

    def reset_registers(self) -> None:
        """Leave remote control, as after a timeout or a restart."""
        raise NotImplementedError

    def set_registers_for(self, watts: float) -> None:
        """Do what a second controller would, to get this charging power or grid target."""
        raise NotImplementedError

    def after_write(self, addresses: range) -> None:
        """Restart timers, and raise RefusalError if the registers are now at odds."""

    def fall_back(self) -> None:
        self.expires_s = math.inf
        self.reset_registers()
        self.order = self.read_order()

    def obey_other_controller(self, watts: float) -> None:
        self.set_registers_for(watts)
        self.order = self.read_order()

    def start_timer(self, seconds: float) -> None:
        self.expires_s = self.now_s + seconds * self.hardware.timeout_overshoot if seconds else math.inf

    def to_dc(self, ac_w: float) -> float:
        efficiency = self.hardware.inverter_efficiency
        return ac_w * efficiency if ac_w > 0 else ac_w / efficiency

    def to_ac(self, dc_w: float) -> float:
        efficiency = self.hardware.inverter_efficiency
        return dc_w / efficiency if dc_w > 0 else dc_w * efficiency

    def write(self, address: int, words: Sequence[int]) -> None:
        self.writes += 1
        addresses = range(address, address + len(words))
        if not all(each in self.volatile or each in self.in_flash for each in addresses):
            self.violations["refused-write"] += 1
            raise RefusalError(ILLEGAL_ADDRESS)
        if self.ignores_writes:
            return
        before = {each: self.holding[each] for each in addresses}
        self.holding.update(zip(addresses, words, strict=True))
        try:
            self.after_write(addresses)
            order = self.read_order()
            if order and not math.isfinite(order.watts):
                raise RefusalError(ILLEGAL_VALUE)
        except RefusalError:
            self.holding.update(before)
            self.violations["refused-write"] += 1
            raise
        self.flash_writes.update(each for each in addresses if each in self.in_flash)
        if order and order != self.order:
            self._judge(order)
        self.order = order

    def _judge(self, order: RegisterOrder) -> None:
        hardware = self.hardware
        if order.is_grid_target:
            if order.watts < 0:
                self.violations["negative-grid-target"] += 1
            return
        if not -hardware.max_discharge_w <= order.watts / POWER_TOLERANCE <= hardware.max_charge_w:
            self.violations["over-rating"] += 1
        lowest, highest = hardware.charge_window_percent
        highest = 100.0 if self.may_balance else highest
        beyond_percent = self.soc_percent - highest if order.watts > 0 else lowest - self.soc_percent
        if order.watts and beyond_percent > WINDOW_TOLERANCE_PERCENT and self.now_s - self.jumped_s > JUMP_DELAY_S:
            self.violations["outside-charge-window"] += 1
