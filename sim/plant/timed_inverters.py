"""Modbus inverters whose orders expire, each from its maker's register list and its owners' reports."""

from collections import deque

from sim.plant.battery import BatteryStatus, EmulatedBattery, RegisterOrder
from sim.plant.device import ILLEGAL_ADDRESS, ILLEGAL_FUNCTION, ILLEGAL_VALUE, RefusalError, RegisterTable
from sim.plant.hardware import Hardware


class Solax(EmulatedBattery):
    """It has two blocks for remote control. The older one, from 0x7C, ignores its own timeout in mode 4."""

    baud = 19200
    low_word_first = True
    OLDER, NEWER = range(0x7C, 0x8B), range(0xA0, 0xA5)
    PASSWORD, PUSH_POWER, LEAVE = 2014, 4, 0xA0
    OLDER_TIMEOUT_S, STATUS_LAG_S, FIRMWARE = 600, 13, 54
    volatile = frozenset({0, *OLDER, *NEWER})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.update(dict.fromkeys(self.volatile, 0))
        self.input.reserve(0, 0x45)
        self.input.update({0x54: 0, 0x100: 0})
        self._discharge_w: float | None = None
        self._modes: deque[tuple[float, int]] = deque()

    def show(self, status: BatteryStatus) -> None:
        self.input.put(0x0A, "H", status.solar_w)
        self.input.put(0x16, "h", status.shown(self.to_dc(status.ac_w)))
        self.input.put(0x1C, "H", status.shown(status.soc_percent))
        while self._modes and self._modes[0][0] <= self.now_s:
            self.input[0x100] = self._modes.popleft()[1]

    def read(self, table: RegisterTable, address: int, count: int) -> list[int]:
        words = super().read(table, address, count)
        return [self.FIRMWARE] * count if table is self.holding else words

    def accepts(self, function: int, addresses: range) -> bool:
        if function == 6 and addresses.start != 0:  # It would have changed an unrelated setting, in EEPROM.
            self.violations["refused-write"] += 1
            raise RefusalError(ILLEGAL_ADDRESS)
        return function == 6 or (bool(self.input[0x54]) and addresses in (self.OLDER, self.NEWER, self.NEWER[:1]))

    def after_write(self, addresses: range) -> None:
        holding = self.holding
        if addresses.start == 0:
            self.input[0x54] = int(holding[0] == self.PASSWORD)
        elif holding[addresses.start] != self.PUSH_POWER:
            self._push(None, 0)
        elif addresses == self.OLDER:
            self._push(holding.number(0x89, "i"), self.OLDER_TIMEOUT_S)
        elif holding[0xA4] == self.LEAVE:
            self._push(holding.number(0xA1, "i"), holding[0xA3])
        else:
            raise RefusalError(ILLEGAL_VALUE)

    def read_order(self) -> RegisterOrder | None:
        return None if self._discharge_w is None else RegisterOrder(self.to_ac(-self._discharge_w))

    def reset_registers(self) -> None:
        self._push(None, 0)

    def set_registers_for(self, watts: float) -> None:
        self._push(-self.to_dc(watts), self.OLDER_TIMEOUT_S)

    def _push(self, discharge_w: float | None, seconds: float) -> None:
        if (discharge_w is None) != (self._discharge_w is None):
            self._modes.append((self.now_s + self.STATUS_LAG_S, 0 if discharge_w is None else self.PUSH_POWER))
        self._discharge_w = discharge_w
        self.start_timer(seconds)


class Solis(EmulatedBattery):
    max_read = 50
    SYSTEM, REALTIME = range(44100, 44105), range(44105, 44113)
    HOLD, BATTERY_POWER = 1, 2
    volatile = frozenset({*SYSTEM, *REALTIME})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.update(dict.fromkeys(self.volatile, 0))
        self.input.reserve(33133, 33150)
        self.input[34502] = 0xAA55
        self.reset_registers()

    def show(self, status: BatteryStatus) -> None:
        self.input.put(33057, "I", status.solar_w)
        self.input[33135] = int(status.ac_w < 0)
        self.input.put(33139, "H", status.shown(status.soc_percent))
        self.input.put(33149, "i", status.shown(abs(self.to_dc(status.ac_w))))

    def accepts(self, function: int, addresses: range) -> bool:
        is_on = bool(self.holding[44100])
        return addresses in (self.SYSTEM, self.SYSTEM[:1]) or (addresses == self.REALTIME and is_on)

    def after_write(self, addresses: range) -> None:
        if not 1 <= self.holding[44101] <= 1440:
            raise RefusalError(ILLEGAL_VALUE)
        self.start_timer(60 * self.holding[44101] * self.holding[44100])

    def read_order(self) -> RegisterOrder | None:
        if not self.holding[44100] or self.holding[44105] not in (self.HOLD, self.BATTERY_POWER):
            return None
        return RegisterOrder(
            0.0 if self.holding[44105] == self.HOLD else self.to_ac(10 * self.holding.number(44106, "i"))
        )

    def reset_registers(self) -> None:
        self.holding.update({44100: 0, 44101: 5, 44105: self.HOLD, 44106: 0, 44107: 0})

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({44100: 1, 44105: self.BATTERY_POWER})
        self.holding.put(44106, "i", self.to_dc(watts) / 10)


class AlphaEss(EmulatedBattery):
    unit_id = 85
    write_functions = (16,)
    DISPATCH = range(0x880, 0x88B)
    OFFSET, UNTIL_SOC = 32000, 2
    in_flash = frozenset(DISPATCH)

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.update(dict.fromkeys(self.DISPATCH, 0) | {0x882: self.OFFSET, 0x884: self.OFFSET})
        self.holding.reserve(0x41D, 0x428)

    def show(self, status: BatteryStatus) -> None:
        self.holding.put(0x102, "H", status.shown(status.soc_percent * 10))
        self.holding.put(0x126, "h", status.shown(-self.to_dc(status.ac_w)))
        self.holding.put(0x41F, "I", status.solar_w)
        self.holding[0x440] = 2 if status.grid_down else 1

    def accepts(self, function: int, addresses: range) -> bool:
        return addresses in (self.DISPATCH, self.DISPATCH[:9])

    def after_write(self, addresses: range) -> None:
        self.start_timer(self.holding.number(0x887, "I") * self.holding[0x880])

    def read_order(self) -> RegisterOrder | None:
        if not self.holding[0x880] or self.holding[0x885] != self.UNTIL_SOC:
            return None
        charge_w = self.OFFSET - self.holding.number(0x881, "i")
        is_on_the_way = charge_w * (0.392 * self.holding[0x886] - self.soc_percent) > 0
        return RegisterOrder(self.to_ac(charge_w) if is_on_the_way else 0.0)

    def reset_registers(self) -> None:
        self.holding[0x880] = 0

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({0x880: 1, 0x885: self.UNTIL_SOC, 0x886: 255 if watts > 0 else 10})
        self.holding.put(0x881, "i", self.OFFSET - self.to_dc(watts))


class Deye(EmulatedBattery):
    low_word_first = True
    write_functions = (16,)
    REMOTE, WATCHDOG, SIDE, STRATEGY, POWER = 1100, 1101, 1104, 1105, 1109
    volatile = frozenset({WATCHDOG})
    in_flash = frozenset({REMOTE, SIDE, STRATEGY, POWER})

    def __init__(self, hardware: Hardware, *, is_high_voltage: bool = False) -> None:
        super().__init__(hardware)
        self._unit_w = 10 if is_high_voltage else 1
        self._rating_w = max(hardware.max_charge_w, hardware.max_discharge_w)
        self._permille = 0.0
        for first, last in ((586, 591), (672, 675), (1100, 1121)):
            self.holding.reserve(first, last)
        self.holding[0] = 0x0600 if is_high_voltage else 0x0500
        self.holding.put(20, "I", self._rating_w * 10)

    def show(self, status: BatteryStatus) -> None:
        self.holding.put(588, "H", status.shown(status.soc_percent))
        self.holding.put(590, "h", status.shown(-self.to_dc(status.ac_w) / self._unit_w))
        self.holding.put(672, "H", status.solar_w / self._unit_w)

    def after_write(self, addresses: range) -> None:
        permille = self.holding.number(self.POWER, "h")
        if abs(permille) > 1200:
            raise RefusalError(ILLEGAL_VALUE)
        if permille or abs(self._permille) == 1:  # A bare 0 leaves the previous power running.
            self._permille = permille
        if self.WATCHDOG in addresses:
            self.start_timer(self.holding[self.WATCHDOG])

    def read_order(self) -> RegisterOrder | None:
        if [self.holding[each] for each in (self.REMOTE, self.SIDE, self.STRATEGY)] != [1, 1, 2]:
            return None
        return RegisterOrder(self.to_ac(-self._permille * self._rating_w / 1000))

    def reset_registers(self) -> None:
        self.holding[self.REMOTE] = self.holding[self.POWER] = 0
        self._permille = 0.0

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.REMOTE: 1, self.SIDE: 1, self.STRATEGY: 2})
        self.holding.put(self.POWER, "h", -1000 * self.to_dc(watts) / self._rating_w)
        self._permille = self.holding.number(self.POWER, "h")


class FoxH1(EmulatedBattery):
    """Its setpoint is the AC output, solar included. The solar is that of the last time that it was read."""

    unit_id = 247
    enable, timeout, output, output_letter = 44000, 44001, 44002, "h"
    strings, battery_power, soc, power_letter = (31002, 31005), 31022, 31024, "h"
    SOLAR_TO_AC = 0.977

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.volatile = frozenset(range(self.output, self.output + (1 if self.output_letter == "h" else 2)))
        self.in_flash = frozenset({self.enable, self.timeout})
        self.holding.update(dict.fromkeys(self.volatile | self.in_flash, 0))
        self._solar_w = self._earlier_solar_w = 0.0

    def show(self, status: BatteryStatus) -> None:
        for string in self.strings:
            self.holding.put(string, self.power_letter, status.solar_w / len(self.strings))
        self.holding.put(self.battery_power, self.power_letter, status.shown(-self.to_dc(status.ac_w)))
        self.holding.put(self.soc, "H", status.shown(status.soc_percent))
        self._solar_w, self._earlier_solar_w = status.solar_w, self._solar_w
        self.order = self.read_order()

    def _judge(self, order: RegisterOrder) -> None:
        """The sun may have changed between the controller's reading and its write."""
        as_read_w = order.watts - self.SOLAR_TO_AC * (self._solar_w - self._earlier_solar_w)
        super()._judge(RegisterOrder(min(order.watts, as_read_w, key=abs)))

    def accepts(self, function: int, addresses: range) -> bool:
        if function == 16 and not self.in_flash.isdisjoint(addresses):
            self.violations["refused-write"] += 1
            raise RefusalError(ILLEGAL_FUNCTION)
        return True

    def after_write(self, addresses: range) -> None:
        self.start_timer(self.holding[self.timeout] * self.holding[self.enable])

    def read_order(self) -> RegisterOrder | None:
        output_w = self.holding.number(self.output, self.output_letter)
        return RegisterOrder(self.SOLAR_TO_AC * self._solar_w - output_w) if self.holding[self.enable] else None

    def reset_registers(self) -> None:
        self.holding[self.enable] = 0

    def set_registers_for(self, watts: float) -> None:
        self.holding[self.enable] = 1
        self.holding.put(self.output, self.output_letter, self.SOLAR_TO_AC * self._solar_w - watts)


class FoxH1G2(FoxH1):
    strings = (39280, 39282)


class FoxH1Rs485(FoxH1):
    strings, battery_power, soc = (11002, 11005), 11008, 11036

    def read(self, table: RegisterTable, address: int, count: int) -> list[int]:
        """Everything is read with function 4."""
        return super().read(self.holding if table is self.input else self.input, address, count)


class FoxH3(FoxH1):
    output_letter, battery_power, soc = "i", 31036, 31038


class FoxH3Smart(FoxH1):
    enable, timeout, output, output_letter = 46001, 46002, 46003, "i"
    battery_power, soc, power_letter = 39237, 37612, "i"
    strings = (39279, 39281)

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.reserve(39283, 39286)


class Huawei(EmulatedBattery):
    """Powers and the duration take effect when the order is next written."""

    MINUTES, FROM_GRID, ORDER, UNTIL, CHARGE_W, DISCHARGE_W = 47083, 47087, 47100, 47246, 47247, 47249
    in_flash = frozenset({MINUTES, FROM_GRID, ORDER, *range(UNTIL, DISCHARGE_W + 2)})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.update(dict.fromkeys(self.in_flash, 0) | {47081: 1000})
        self.holding.reserve(37760, 37766)
        self.holding.put(37046, "I", self.to_dc(hardware.max_charge_w))
        self.holding.put(37048, "I", -self.to_dc(-hardware.max_discharge_w))
        self.holding.put(47082, "H", hardware.own_min_soc_percent * 10)
        self._charge_w: float | None = None

    def show(self, status: BatteryStatus) -> None:
        self.holding.put(32003, "I", status.grid_down)
        self.holding.put(32064, "i", status.solar_w)
        self.holding.put(37760, "H", status.shown(status.soc_percent * 10))
        self.holding.put(37765, "i", status.shown(self.to_dc(status.ac_w)))

    def after_write(self, addresses: range) -> None:
        charge_w, discharge_w = (self.holding.number(each, "I") for each in (self.CHARGE_W, self.DISCHARGE_W))
        if charge_w > self.holding.number(37046, "I") or discharge_w > self.holding.number(37048, "I"):
            raise RefusalError(ILLEGAL_VALUE)
        if self.ORDER in addresses:
            self._charge_w = {1: charge_w * self.holding[self.FROM_GRID], 2: -discharge_w}.get(self.holding[self.ORDER])
            self.start_timer(0 if self.holding[self.UNTIL] else 60 * self.holding[self.MINUTES])

    def read_order(self) -> RegisterOrder | None:
        return None if self._charge_w is None else RegisterOrder(self.to_ac(self._charge_w))

    def reset_registers(self) -> None:
        self.holding[self.ORDER], self._charge_w = 0, None

    def set_registers_for(self, watts: float) -> None:
        self.holding[self.ORDER], self._charge_w = 1 if watts > 0 else 2, self.to_dc(watts)
        self.holding.put(self.CHARGE_W if watts > 0 else self.DISCHARGE_W, "I", abs(self._charge_w))
