"""Modbus inverters that are not known to drop an order by themselves, so these keep it for ever."""

from sim.plant.battery import BatteryStatus, EmulatedBattery, RegisterOrder
from sim.plant.device import ILLEGAL_VALUE, RefusalError, RegisterTable
from sim.plant.hardware import Hardware


class Sma(EmulatedBattery):
    unit_id = 3
    write_functions = (16,)
    SETPOINT, CONTROL = 40149, 40151
    ACTIVE, INACTIVE = 802, 803
    volatile = frozenset(range(SETPOINT, CONTROL + 2))

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.input = self.holding
        self.reset_registers()

    def show(self, status: BatteryStatus) -> None:
        self.holding.put(30775, "i", status.shown(-status.ac_w))
        self.holding.put(30845, "I", status.shown(status.soc_percent))

    def read(self, table: RegisterTable, address: int, count: int) -> list[int]:
        words = super().read(table, address, count)
        return [0xFFFF] * count if address in self.volatile else words

    def after_write(self, addresses: range) -> None:
        if len(addresses) % 2 or self.holding.number(self.CONTROL, "I") not in (self.ACTIVE, self.INACTIVE):
            raise RefusalError(ILLEGAL_VALUE)

    def read_order(self) -> RegisterOrder | None:
        is_active = self.holding.number(self.CONTROL, "I") == self.ACTIVE
        return RegisterOrder(-self.holding.number(self.SETPOINT, "i")) if is_active else None

    def reset_registers(self) -> None:
        self.holding.put(self.SETPOINT, "i", 0)
        self.holding.put(self.CONTROL, "I", self.INACTIVE)

    def set_registers_for(self, watts: float) -> None:
        self.holding.put(self.SETPOINT, "i", -watts)
        self.holding.put(self.CONTROL, "I", self.ACTIVE)


class GoodWe(EmulatedBattery):
    unit_id = 247
    MODE, POWER = 47511, 47512
    AUTO, STANDBY, CHARGE, DISCHARGE = 1, 8, 11, 12
    in_flash = frozenset({MODE, POWER})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.reserve(35103, 35187)
        self.reset_registers()

    def show(self, status: BatteryStatus) -> None:
        put = self.holding.put
        put(35105, "I", status.solar_w)
        put(35117, "I", None)  # A string that is not fitted.
        put(35182, "i", status.shown(-self.to_dc(status.ac_w)))
        put(35187, "H", 2 if status.grid_down else 1)
        put(37007, "H", status.shown(status.soc_percent))

    def after_write(self, addresses: range) -> None:
        if self.holding[self.POWER] > 10000:
            raise RefusalError(ILLEGAL_VALUE)

    def read_order(self) -> RegisterOrder | None:
        sign = {self.STANDBY: 0, self.CHARGE: 1, self.DISCHARGE: -1}.get(self.holding[self.MODE])
        return None if sign is None else RegisterOrder(self.to_ac(sign * self.holding[self.POWER]))

    def reset_registers(self) -> None:
        self.holding.update({self.MODE: self.AUTO, self.POWER: 0})

    def set_registers_for(self, watts: float) -> None:
        self.holding[self.MODE] = self.CHARGE if watts > 0 else self.DISCHARGE
        self.holding.put(self.POWER, "H", abs(self.to_dc(watts)))


class Sigenergy(EmulatedBattery):
    """Its limits start as all ones, for "none"."""

    unit_id = 247
    REMOTE, MODE, CHARGE_LIMIT, DISCHARGE_LIMIT = 40029, 40031, 40032, 40034
    IDLE, CHARGING, DISCHARGING = 1, (3, 4), (5, 6)
    in_flash = frozenset({REMOTE, *range(MODE, DISCHARGE_LIMIT + 2)})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.update(dict.fromkeys(self.in_flash, 0xFFFF) | {self.REMOTE: 0, self.MODE: 0})
        self._rated_w = {
            self.CHARGE_LIMIT: round(self.to_dc(hardware.max_charge_w)),
            self.DISCHARGE_LIMIT: round(-self.to_dc(-hardware.max_discharge_w)),
        }
        self.input.put(30068, "I", self._rated_w[self.CHARGE_LIMIT])
        self.input.put(30070, "I", self._rated_w[self.DISCHARGE_LIMIT])

    def show(self, status: BatteryStatus) -> None:
        put = self.input.put
        put(30009, "H", status.grid_down)
        put(30014, "H", status.shown(status.soc_percent * 10))
        put(30035, "i", status.solar_w)
        put(30037, "i", status.shown(self.to_dc(status.ac_w)))
        put(30047, "I", self.to_dc(status.max_charge_w))
        put(30049, "I", -self.to_dc(-status.max_discharge_w))

    def after_write(self, addresses: range) -> None:
        if addresses.start in self._rated_w and len(addresses) != 2:
            raise RefusalError(ILLEGAL_VALUE)

    def read_order(self) -> RegisterOrder | None:
        mode = self.holding[self.MODE]
        if not self.holding[self.REMOTE] or mode not in (self.IDLE, *self.CHARGING, *self.DISCHARGING):
            return None
        limit, sign = (self.CHARGE_LIMIT, 1) if mode in self.CHARGING else (self.DISCHARGE_LIMIT, -1)
        dc_w = sign * min(self.holding.number(limit, "I"), self._rated_w[limit])
        return RegisterOrder(0.0 if mode == self.IDLE else self.to_ac(dc_w))

    def reset_registers(self) -> None:
        self.holding[self.REMOTE] = 0

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.REMOTE: 1, self.MODE: 3 if watts > 0 else 5})
        self.holding.put(self.CHARGE_LIMIT if watts > 0 else self.DISCHARGE_LIMIT, "I", abs(self.to_dc(watts)))


class Growatt(EmulatedBattery):
    """An order has a duration, but that has been seen not to end it."""

    AUTHORITY, REMOTE, MINUTES, PERCENT, FROM_GRID = 30100, 30407, 30408, 30409, 30410
    ON_GRID, OFF_GRID = 6, 8
    volatile = frozenset({REMOTE, MINUTES, PERCENT})
    in_flash = frozenset({AUTHORITY, FROM_GRID})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self._rating_w = max(hardware.max_charge_w, -self.to_dc(-hardware.max_discharge_w))
        self.holding.reserve(30400, 30410)
        self.holding.update({self.AUTHORITY: 0, 30404: 100})
        self.holding.put(30405, "H", hardware.own_min_soc_percent)
        self.holding.put(30026, "I", self._rating_w * 10)
        self.input.reserve(31200, 31218)

    def show(self, status: BatteryStatus) -> None:
        self.input[31000] = self.OFF_GRID if status.grid_down else self.ON_GRID
        self.input.put(31058, "i", status.solar_w * 10)
        self.input.put(31200, "i", status.shown(self.to_dc(status.ac_w) * 10))
        self.input.put(31217, "H", status.shown(status.soc_percent))

    def after_write(self, addresses: range) -> None:
        if abs(self.holding.number(self.PERCENT, "h")) > 100 or self.holding[self.MINUTES] > 1440:
            raise RefusalError(ILLEGAL_VALUE)

    def read_order(self) -> RegisterOrder | None:
        if not (self.holding[self.AUTHORITY] and self.holding[self.REMOTE]):
            return None
        return RegisterOrder(self.to_ac(self.holding.number(self.PERCENT, "h") / 100 * self._rating_w))

    def reset_registers(self) -> None:
        self.holding.update(dict.fromkeys(self.volatile, 0))

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.AUTHORITY: 1, self.REMOTE: 1})
        self.holding.put(self.PERCENT, "h", 100 * self.to_dc(watts) / self._rating_w)
