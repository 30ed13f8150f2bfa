"""The batteries, each from its maker's register list. How they behave beyond their registers is inferred."""

from sim.plant.battery import BatteryStatus, EmulatedBattery, RegisterOrder
from sim.plant.device import ILLEGAL_VALUE, RefusalError, lay_out_sunspec, sunspec_exponent
from sim.plant.hardware import Hardware


class KostalPlenticore(EmulatedBattery):
    unit_id = 71
    low_word_first = True
    write_functions = (16,)
    volatile = frozenset({1034, 1035})
    TIMEOUT_S = 60
    FEEDING_IN, BACKUP = 6, 17

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.reserve(0, 600)
        self.holding.reserve(1024, 1082)
        self.holding[5] = 0 if self.low_word_first else 1
        self.holding[1080] = 2
        self._steered = False

    def show(self, status: BatteryStatus) -> None:
        put = self.holding.put
        put(56, "I", self.BACKUP if status.grid_down else self.FEEDING_IN)
        put(104, "I", 2 if status.calibrating else 0)
        put(210, "f", status.shown(status.soc_percent))
        put(514, "H", status.shown(status.soc_percent))
        put(582, "h", status.shown(-self.to_dc(status.ac_w)))
        put(1038, "f", self.to_dc(status.max_charge_w))
        put(1040, "f", -self.to_dc(-status.max_discharge_w))
        put(1066, "f", status.solar_w)

    def after_write(self, addresses: range) -> None:
        self._steered = True
        self.start_timer(self.TIMEOUT_S)

    def read_order(self) -> RegisterOrder | None:
        return RegisterOrder(self.to_ac(-self.holding.number(1034, "f"))) if self._steered else None

    def reset_registers(self) -> None:
        self._steered = False
        self.holding.put(1034, "f", 0)

    def set_registers_for(self, watts: float) -> None:
        self.holding.put(1034, "f", -self.to_dc(watts))
        self.after_write(range(1034, 1036))


class KostalBigEndian(KostalPlenticore):
    low_word_first = False


class VictronEss(EmulatedBattery):
    unit_id = 100
    volatile = frozenset({2716, 2717})
    in_flash = frozenset({2700, 2900, 2901, 2902})
    GRID, NOT_CONNECTED = 1, 240
    KEEP_CHARGED, SELF_CONSUMPTION, DISCHARGED, RECHARGING = 9, 10, 11, 12
    RESUME_PERCENT = 3

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.input = self.holding
        for first, last in ((808, 813), (840, 846), (850, 851), (2700, 2700), (2716, 2717), (2900, 2903), (5400, 5400)):
            self.holding.reserve(first, last)
        self.holding.update({2900: self.SELF_CONSUMPTION, 2902: 1, 5423: 0})
        self.holding.put(2901, "H", hardware.own_min_soc_percent * 10)

    def show(self, status: BatteryStatus) -> None:
        put = self.holding.put
        put(811, "H", status.solar_w)
        put(826, "H", self.NOT_CONNECTED if status.grid_down else self.GRID)
        put(842, "h", status.shown(self.to_dc(status.ac_w)))
        put(843, "H", status.shown(status.soc_percent))
        state, above_percent = self.holding[2900], status.soc_percent - self.holding[2901] / 10
        is_discharged = above_percent <= (self.RESUME_PERCENT if state == self.DISCHARGED else 1e-6)
        if state != self.KEEP_CHARGED:
            usual = self.DISCHARGED if is_discharged else self.SELF_CONSUMPTION
            self.holding[2900] = self.RECHARGING if status.calibrating else usual

    def read_order(self) -> RegisterOrder | None:
        target_w = self.holding.number(2716, "i") or self.holding.number(2700, "h")
        return RegisterOrder(target_w, is_grid_target=True) if target_w else None

    def reset_registers(self) -> None:
        self.holding.put(2716, "i", 0)

    def set_registers_for(self, watts: float) -> None:
        self.holding.put(2716, "i", watts)


class FroniusGen24(EmulatedBattery):
    HOLDING, TESTING = 6, 7

    def __init__(self, hardware: Hardware, inverter_model: tuple[int, int] = (103, 50), strings: int = 2) -> None:
        """A Verto has three strings."""
        super().__init__(hardware)
        self.may_charge_from_grid = True
        self._string_count = strings
        models = dict(
            [(1, 65), inverter_model, (120, 26), (121, 30), (122, 44), (123, 24), (160, 48 + 20 * strings), (124, 24)]
        )
        starts = lay_out_sunspec(self.holding, models)
        self._strings, storage = starts[160], starts[124]
        self._rating, self._mode, self._soc, self._state = storage + 2, storage + 5, storage + 8, storage + 11
        self._out_rate, self._in_rate, self._revert_s = storage + 12, storage + 13, storage + 15
        self._grid_charging = storage + 17
        self.in_flash = frozenset({self._mode, self._out_rate, self._in_rate, self._revert_s, self._grid_charging})
        self.holding[self._strings + 8] = strings + 2
        self.holding.put(self._rating, "H", max(hardware.max_charge_w, -self.to_dc(-hardware.max_discharge_w)))
        self.holding.put(storage + 22, "h", -2)
        self.holding.put(storage + 25, "h", -2)
        self.holding[self._out_rate] = self.holding[self._in_rate] = 10000

    def show(self, status: BatteryStatus) -> None:
        dc_w = self.to_dc(status.ac_w)
        strings_w = (status.solar_w, 0.0) if self._string_count == 2 else (status.solar_w / 3,) * 3
        modules_w = (*strings_w, max(dc_w, 0.0), max(-dc_w, 0.0))
        exponent = sunspec_exponent(modules_w, limit=65000)
        self.holding.put(self._strings + 4, "h", exponent)
        for module, watts in enumerate(modules_w):
            self.holding.put(self._strings + 10 + 20 * module + 11, "H", status.shown(watts / 10**exponent))
        self.holding.put(self._soc, "H", status.shown(status.soc_percent * 100))
        self.holding[self._state] = self.TESTING if status.calibrating else self.HOLDING

    def after_write(self, addresses: range) -> None:
        most_in, most_out = self._rates_percent()
        if most_in < -most_out or max(abs(most_in), abs(most_out)) > 100:
            raise RefusalError(ILLEGAL_VALUE)
        if self._grid_charging in addresses and not self.may_charge_from_grid:
            raise RefusalError(ILLEGAL_VALUE)
        if {self._mode, self._out_rate, self._in_rate} & set(addresses):
            self.start_timer(self.holding[self._revert_s])

    def read_order(self) -> RegisterOrder | None:
        """Only a window that has closed to one power is modelled as an order."""
        most_in, most_out = self._rates_percent()
        if self.holding[self._mode] != 3 or most_in != -most_out:
            return None
        ac_w = self.to_ac(most_in / 100 * self.holding[self._rating])
        return RegisterOrder(ac_w if self.holding[self._grid_charging] else min(ac_w, 0.0))

    def reset_registers(self) -> None:
        self.holding[self._mode] = 0

    def set_registers_for(self, watts: float) -> None:
        rate = 10000 * self.to_dc(watts) / self.holding[self._rating]
        self.holding.put(self._in_rate, "h", rate)
        self.holding.put(self._out_rate, "h", -rate)
        self.holding.update({self._mode: 3, self._grid_charging: 1})
        self.start_timer(self.holding[self._revert_s])

    def _rates_percent(self) -> tuple[float, float]:
        return self.holding.number(self._in_rate, "h") / 100, self.holding.number(self._out_rate, "h") / 100


class SungrowSh(EmulatedBattery):
    low_word_first = True
    MODE, DIRECTION, POWER, HEARTBEAT = 13049, 13050, 13051, 13079
    OWN, FORCED, EXTERNAL = 0, 2, 3
    CHARGE, DISCHARGE, STOP = 170, 187, 204
    RUNNING, EMERGENCY_CHARGING, OFF_GRID, OFF_GRID_CHARGING = 0x40, 0x4001, 0x1000, 0x41
    VOLTS = 50
    volatile = frozenset({HEARTBEAT})
    in_flash = frozenset({MODE, DIRECTION, POWER})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.reserve(13049, 13079)
        self.holding.update({self.DIRECTION: self.STOP, 13057: 1000, 33046: 1060, 33047: 1060})
        self.holding.put(13058, "H", hardware.own_min_soc_percent * 10)

    def show(self, status: BatteryStatus) -> None:
        put = self.input.put
        put(5016, "I", status.solar_w)
        put(5213, "i", status.shown(-self.to_dc(status.ac_w)))
        put(5634, "H", self.to_dc(status.max_charge_w) // self.VOLTS)
        put(5635, "H", -self.to_dc(-status.max_discharge_w) // self.VOLTS)
        off_grid = self.OFF_GRID_CHARGING if status.ac_w > 0 else self.OFF_GRID
        put(
            12999,
            "H",
            off_grid if status.grid_down else self.EMERGENCY_CHARGING if status.calibrating else self.RUNNING,
        )
        put(13019, "H", self.VOLTS * 10)
        put(13021, "H", abs(self.to_dc(status.ac_w)))  # Older firmware: no sign.
        highest, lowest = self.holding[13057], self.holding[13058]
        put(13022, "H", status.shown(min(1000 * (status.soc_percent * 10 - lowest) / (highest - lowest), 1000)))

    def after_write(self, addresses: range) -> None:
        if self.holding[self.DIRECTION] not in (self.CHARGE, self.DISCHARGE, self.STOP):
            raise RefusalError(ILLEGAL_VALUE)
        if self.holding[self.MODE] != self.EXTERNAL:
            self.start_timer(0)
        elif self.HEARTBEAT in addresses or self.MODE in addresses:
            self.start_timer(self.holding[self.HEARTBEAT] or 1)

    def read_order(self) -> RegisterOrder | None:
        if self.holding[self.MODE] == self.OWN:
            return None
        sign = {self.CHARGE: 1, self.DISCHARGE: -1, self.STOP: 0}[self.holding[self.DIRECTION]]
        cap_w = 10 * self.holding[33046 if sign > 0 else 33047]
        return RegisterOrder(self.to_ac(sign * min(self.holding[self.POWER], cap_w)))

    def reset_registers(self) -> None:
        self.holding.update({self.MODE: self.OWN, self.HEARTBEAT: 0})

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.MODE: self.FORCED, self.DIRECTION: self.CHARGE if watts > 0 else self.DISCHARGE})
        self.holding.put(self.POWER, "H", abs(self.to_dc(watts)))
        self.start_timer(0)


class MarstekVenus(EmulatedBattery):
    baud = 115200
    write_functions = (6,)
    REMOTE, DIRECTION, CHARGE_W, DISCHARGE_W, WORK_MODE = 42000, 42010, 42020, 42021, 43000
    ON, OFF = 21930, 21947
    STANDBY, BACKUP = 1, 4
    in_flash = frozenset({REMOTE, DIRECTION, CHARGE_W, DISCHARGE_W, WORK_MODE})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.holding.update(dict.fromkeys(self.in_flash, 0) | {self.REMOTE: self.OFF, self.WORK_MODE: 1})

    def show(self, status: BatteryStatus) -> None:
        self.holding[35100] = self.BACKUP if status.grid_down else self.STANDBY
        self.show_power_and_charge(status)

    def show_power_and_charge(self, status: BatteryStatus) -> None:
        self.holding.put(32104, "H", status.shown(status.soc_percent))
        self.holding.put(32202, "i", status.shown(-status.ac_w))

    def after_write(self, addresses: range) -> None:
        is_locked = self.holding[self.REMOTE] != self.ON and self.REMOTE not in addresses
        if is_locked or max(self.holding[self.CHARGE_W], self.holding[self.DISCHARGE_W]) > 2500:
            raise RefusalError(ILLEGAL_VALUE)
        if self.DIRECTION in addresses:
            self.holding[self.WORK_MODE] = 0  # Manual. It stays so until someone restores it.

    def read_order(self) -> RegisterOrder | None:
        if self.holding[self.REMOTE] != self.ON:
            return None if self.holding[self.WORK_MODE] else RegisterOrder(0.0)
        watts = {1: self.holding[self.CHARGE_W], 2: -self.holding[self.DISCHARGE_W]}
        return RegisterOrder(watts.get(self.holding[self.DIRECTION], 0.0))

    def reset_registers(self) -> None:
        self.holding.update({self.REMOTE: self.OFF, self.DIRECTION: 0})

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.REMOTE: self.ON, self.DIRECTION: 1 if watts > 0 else 2})
        self.holding.put(self.CHARGE_W if watts > 0 else self.DISCHARGE_W, "H", abs(watts))


class MarstekVenusV3(MarstekVenus):
    """Only a write to the work mode ends remote control. That register reads 1 for anything but manual."""

    def __init__(self, hardware: Hardware, work_mode: int = 1) -> None:
        super().__init__(hardware)
        self.work_mode = work_mode
        self._is_remote = False
        self._show_modes()

    def after_write(self, addresses: range) -> None:
        if max(self.holding[self.CHARGE_W], self.holding[self.DISCHARGE_W]) > 2500:
            raise RefusalError(ILLEGAL_VALUE)
        if self.WORK_MODE in addresses:
            self.work_mode, self._is_remote = self.holding[self.WORK_MODE], False
        elif self.holding[self.REMOTE] == self.ON:
            self._is_remote = True
        self._show_modes()

    def reset_registers(self) -> None:
        super().reset_registers()
        self._is_remote = False
        self._show_modes()

    def set_registers_for(self, watts: float) -> None:
        super().set_registers_for(watts)
        self.after_write(range(0))

    def _show_modes(self) -> None:
        self.holding[self.REMOTE] = self.ON if self._is_remote else self.OFF
        self.holding[self.WORK_MODE] = int(self._is_remote or self.work_mode != 0)

    def show_power_and_charge(self, status: BatteryStatus) -> None:
        self.holding.put(34002, "H", status.shown(status.soc_percent * 10))
        self.holding.put(30006, "h", status.shown(-status.ac_w))
