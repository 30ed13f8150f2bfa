"""The batteries that are steered over HTTP. None of them is known to drop an order by itself.

Their settings are kept in numbered slots, as a Modbus battery's are in registers, so that writes are scored alike.
"""

import re
from collections.abc import Mapping

from sim.plant.battery import BatteryStatus, EmulatedBattery, RegisterOrder
from sim.plant.device import ILLEGAL_VALUE, RefusalError
from sim.plant.hardware import Hardware
from sim.plant.meters import MeterSample
from sim.plant.web import BAD_REQUEST, NOT_FOUND, UNAUTHORIZED, WebDevice, WebRequest, WebResponse


class WebBattery(EmulatedBattery, WebDevice):
    status: BatteryStatus

    def show(self, status: BatteryStatus) -> None:
        self.status = status

    def change(self, slot: int, *values: object) -> WebResponse:
        numbers = [value for value in values if type(value) is int]
        if len(numbers) != len(values):
            self.violations["refused-write"] += 1
            return BAD_REQUEST
        try:
            self.write(slot, numbers)
        except RefusalError:
            return BAD_REQUEST
        return WebResponse({"status": "ok"})


class Sonnen(WebBattery):
    """Its two setpoints are kept apart, and it rests while both are set."""

    login = "0f6a1c52-plant-token"
    MODE, CHARGE, DISCHARGE = range(3)
    MANUAL, SELF_CONSUMPTION = 1, 2
    in_flash = frozenset({MODE, CHARGE, DISCHARGE})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.reset_registers()

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        status, mode = self.status, str(self.holding[self.MODE])
        if (request.method, request.target) == ("GET", "/api/v2/status"):
            return WebResponse(
                {"Pac_total_W": status.shown(round(-status.ac_w)), "USOC": status.shown(round(status.soc_percent))}
                | {"Production_W": round(status.solar_w), "GridFeedIn_W": grid.shown(-grid.power_w)}
                | {"OperatingMode": mode, "SystemStatus": "OffGrid" if status.grid_down else "OnGrid"}
                | {"Uac": round(grid.volts)}
            )
        if request.headers.get("auth-token") != self.login:
            return UNAUTHORIZED
        match request.method, request.target, request.document:
            case "GET", "/api/v2/configurations", _:
                return WebResponse({"EM_OperatingMode": mode, "EM_USOC": "0"})
            case "PUT", "/api/v2/configurations", {"EM_OperatingMode": "1" | "2" | "10" as wanted}:
                return self.change(self.MODE, int(wanted))
            case "POST", target, _ if asked := re.fullmatch(r"/api/v2/setpoint/(dis)?charge/(\d+)", target):
                return self.change(self.DISCHARGE if asked[1] else self.CHARGE, int(asked[2]))
        return NOT_FOUND

    def after_write(self, addresses: range) -> None:
        if self.MODE not in addresses and self.holding[self.MODE] != self.MANUAL:
            raise RefusalError(ILLEGAL_VALUE)

    def read_order(self) -> RegisterOrder | None:
        charge_w, discharge_w = self.holding[self.CHARGE], self.holding[self.DISCHARGE]
        order = RegisterOrder(0 if charge_w and discharge_w else charge_w - discharge_w)
        return order if self.holding[self.MODE] == self.MANUAL else None

    def reset_registers(self) -> None:
        self.holding.update({self.MODE: self.SELF_CONSUMPTION, self.CHARGE: 0, self.DISCHARGE: 0})

    def set_registers_for(self, watts: float) -> None:
        powers_w = {self.CHARGE: round(max(watts, 0)), self.DISCHARGE: round(max(-watts, 0))}
        self.holding.update({self.MODE: self.MANUAL, **powers_w})


class Sessy(WebBattery):
    login = "PLANT123:STICKER9"
    STRATEGY, SETPOINT = range(2)
    STRATEGIES = tuple(f"POWER_STRATEGY_{name}" for name in ("NOM", "API", "ROI", "ECO", "IDLE", "SESSY_CONNECT"))
    NOM, API = 0, 1
    in_flash = frozenset({STRATEGY, SETPOINT})

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.reset_registers()

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        if not self.has_basic_login(request):
            return UNAUTHORIZED
        status = self.status
        match request.method, request.target, request.document:
            case "GET", "/api/v1/power/status", _:
                charge, power_w = status.shown(round(status.soc_percent / 100, 3)), status.shown(round(-status.ac_w))
                return WebResponse({"status": "ok", "sessy": {"state_of_charge": charge, "power": power_w}})
            case "GET", "/api/v1/power/active_strategy", _:
                return WebResponse({"status": "ok", "strategy": self.STRATEGIES[self.holding[self.STRATEGY]]})
            case "POST", "/api/v1/power/active_strategy", {"strategy": strategy} if strategy in self.STRATEGIES:
                return self.change(self.STRATEGY, self.STRATEGIES.index(strategy))
            case "POST", "/api/v1/power/setpoint", {"setpoint": setpoint}:
                return self.change(self.SETPOINT, setpoint)
        return NOT_FOUND

    def read_order(self) -> RegisterOrder | None:
        return RegisterOrder(-self.holding[self.SETPOINT]) if self.holding[self.STRATEGY] == self.API else None

    def reset_registers(self) -> None:
        self.holding.update({self.STRATEGY: self.NOM, self.SETPOINT: 0})

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.STRATEGY: self.API, self.SETPOINT: round(-watts)})


class Zendure(WebBattery):
    """The settings in its flash stand for its own control here. A restart brings them back."""

    SERIAL = "0012345678"
    PROPERTIES = ("acMode", "inputLimit", "outputLimit", "smartMode")
    AC_MODE, INPUT, OUTPUT, SMART_MODE = range(4)
    volatile = frozenset(range(4))

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(hardware)
        self.flash: Mapping[int, int] = {self.AC_MODE: 2, self.INPUT: 0, self.OUTPUT: 0, self.SMART_MODE: 0}
        self.reset_registers()

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        status, settings = self.status, dict(zip(self.PROPERTIES, self.holding.values(), strict=True))
        match request.method, request.target, request.document:
            case "GET", "/properties/report", _:
                flows_w = {"gridInputPower": status.ac_w, "outputHomePower": -status.ac_w}
                flows_w |= {"outputPackPower": self.to_dc(status.ac_w), "packInputPower": -self.to_dc(status.ac_w)}
                properties = {name: status.shown(round(max(watts, 0))) for name, watts in flows_w.items()} | settings
                properties |= {"electricLevel": status.shown(round(status.soc_percent)), "socSet": 1000}
                properties |= {"minSoc": 10 * self.hardware.own_min_soc_percent, "socStatus": int(status.calibrating)}
                return WebResponse({"sn": self.SERIAL, "properties": properties})
            case "POST", "/properties/write", {"sn": self.SERIAL, "properties": dict(asked)}:
                response = self.change(0, *(settings | asked).values())
                if not self.holding[self.SMART_MODE]:
                    self.flash = dict(self.holding)
                    self.flash_writes.update(self.PROPERTIES.index(name) for name in asked if name != "smartMode")
                return response
        return BAD_REQUEST if request.method == "POST" else NOT_FOUND

    def read_order(self) -> RegisterOrder | None:
        is_charging = self.holding[self.AC_MODE] == 1
        is_owners = all(self.holding[slot] == self.flash[slot] for slot in self.volatile)
        return (
            None
            if is_owners
            else RegisterOrder(self.holding[self.INPUT] if is_charging else -self.holding[self.OUTPUT])
        )

    def reset_registers(self) -> None:
        self.holding.update(self.flash)

    def set_registers_for(self, watts: float) -> None:
        self.holding.update({self.AC_MODE: 1 if watts > 0 else 2, self.SMART_MODE: 1})
        self.holding[self.INPUT if watts > 0 else self.OUTPUT] = round(abs(watts))
