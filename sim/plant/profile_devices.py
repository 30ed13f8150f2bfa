"""Devices that are emulated from a profile's own text, so that a technician's profile can be tried before a visit.

Such a device does whatever its profile says. It shows that the profile is consistent, and that the service can steer
by it. It cannot show that the real device has these registers, signs or timeouts.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from firmware_bridge.errors import SetupError
from firmware_bridge.formula import Value, Values
from firmware_bridge.json_path import as_text
from firmware_bridge.profiles import BatteryProfile, MeterProfile
from firmware_bridge.profiles.schema import SETPOINTS, Profile, Register
from sim.plant.battery import BatteryStatus, EmulatedBattery, RegisterOrder
from sim.plant.device import ModbusDevice, RegisterTable, lay_out_sunspec
from sim.plant.hardware import Hardware
from sim.plant.inversion import Inversion, commanded_w, holds, outcome, with_setpoint
from sim.plant.meters import InverterMeter, MeterSample
from sim.plant.telegram_meters import HanMeter, P1Meter, SmlMeter, TelegramMeter
from sim.plant.web import BAD_REQUEST, NOT_FOUND, WebDevice, WebRequest, WebResponse

LETTERS = {"u16": "H", "i16": "h", "u32": "I", "i32": "i", "f32": "f"}
TRIAL_POWER_W = 1000.0


class RegisterMap:
    """A profile's registers in a device's tables. SunSpec scale factors are all 0."""

    def __init__(self, profile: Profile, device: ModbusDevice) -> None:
        self._registers = profile.registers
        self._device = device
        device.unit_id, device.baud, device.max_read = profile.unit_id, profile.baud, 125
        device.holding, device.input = (
            RegisterTable(low_word_first=profile.word_order == "low-first") for _ in range(2)
        )
        offsets: dict[int, list[int]] = {}
        for register in (each for each in profile.registers.values() if each.models):
            offsets.setdefault(register.models[0], [0]).extend((register.address, register.scale_factor or 0))
        lengths = {model: max(each) - min(each) for model, each in offsets.items()}
        starts = lay_out_sunspec(device.holding, lengths) if lengths else {}
        self.addresses: dict[str, range] = {}
        for name, register in profile.registers.items():
            address = register.address
            if register.models:
                address += starts[register.models[0]] + (2 + lengths[register.models[0]]) * (address < 0)
            elif register.scale_factor is not None:
                self._table(register)[register.scale_factor] = 0
            self.addresses[name] = range(address, address + register.size)

    def put(self, values: Values, names: Iterable[str], *, valid: bool = True) -> None:
        for name in names:
            register, value = self._registers[name], values.get(name)
            count = value / register.scale if valid and isinstance(value, int | float) else None
            self._table(register).put(self.addresses[name].start, LETTERS[register.type], count)

    def take(self, addresses: range, names: Iterable[str]) -> dict[str, float]:
        """The values that a write has just left in the holding table."""
        written = {name: self._registers[name] for name in names if self.addresses[name].start in addresses}
        number = self._device.holding.number
        return {name: number(self.addresses[name].start, LETTERS[r.type]) * r.scale for name, r in written.items()}

    def _table(self, register: Register) -> RegisterTable:
        return self._device.holding if register.table == "holding" else self._device.input


def documents(profile: Profile, values: Values) -> dict[str, Any]:
    """The JSON that holds `values`, by request or by topic."""
    pages: dict[str, Any] = {}
    for name, field in profile.fields.items():
        place = field.topic if profile.protocol == "mqtt" else field.get or "/"
        if name in values and not field.write_only:
            path, value = field.path, values[name]
            for reference in field.references:
                path = path.replace(f"{{{reference}}}", as_text(values.get(reference, "")))
            raw = value if isinstance(value, str) else value / field.scale
            pages[place] = _with(pages.get(place), path.split(".") if path else [], raw)
        elif not field.write_only:
            pages.setdefault(place, {})
    return pages


def _with(node: Any, steps: list[str], value: Value) -> Any:
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    key, is_match, wanted = step.partition("=")
    if not (is_match or step == "*" or step.isdecimal()):
        return (node := node if isinstance(node, dict) else {}) | {step: _with(node.get(step), rest, value)}
    items: list[Any] = node if isinstance(node, list) else []
    if is_match and not any(item.get(key) == wanted for item in items):
        items.append({key: wanted})
    position = [item.get(key) for item in items].index(wanted) if is_match else 0 if step == "*" else int(step)
    items += [{}] * (position + 1 - len(items))
    items[position] = _with(items[position], rest, value)
    return items


def _login(profile: Profile) -> str:
    return profile.needs_login * ("any-token" if profile.login == "token" else "any:password")


class MqttDevice:
    """A device that speaks MQTT."""

    def messages(self, grid: MeterSample) -> Mapping[str, object]:
        """By topic, in which `{topic}` stands for the device's own."""
        raise NotImplementedError

    def receive(self, command: bytes) -> None:
        """Take a message from its command topic."""


class MeterValues(Inversion):
    def __init__(self, profile: MeterProfile) -> None:
        super().__init__(profile)
        assert profile.read, "only a telegram meter has no formulas"
        self._formulas = profile.read
        self.meet_requirements()
        self._settings = profile.required_names
        used = self._formulas.power_w.names.union(self._settings, *(phase.names for phase in self._formulas.phases_w))
        self._signs_of_life = [name for name in profile.points if name not in used]
        self._has_sums = any("*" in field.path for field in profile.fields.values())
        if not all(self.show(MeterSample(0, (sign * TRIAL_POWER_W, 0, 0), 230)) for sign in (1, -1)):
            raise SetupError(f"no values make power_w of {profile.name} show both import and export")

    def show(self, sample: MeterSample) -> bool:
        formulas, solved = self._formulas, set(self._settings)
        phases_w = sample.phases_w if len(formulas.phases_w) == 3 else (sample.power_w, 0.0)
        for formula, watts in zip(() if self._has_sums else formulas.phases_w, phases_w, strict=False):
            self.solve(formula, watts, formula.names - solved)
            solved |= formula.names
        self.values |= {name: sample.volts for name in self._signs_of_life if self._fits(name, sample.volts)}
        free = formulas.power_w.names - solved or formulas.power_w.names - self._settings
        is_right = abs((formulas.power_w(self.values) or 1e9) - sample.power_w) < 2 and free <= solved
        return is_right or self.solve(formulas.power_w, sample.power_w, free)


class ModbusProfileMeter(InverterMeter):
    def __init__(self, profile: MeterProfile) -> None:
        super().__init__()
        self.period_s, self.mains_powered = profile.period_s, True
        self._profile, self._values, self._map = profile, MeterValues(profile), RegisterMap(profile, self)

    def show(self, sample: MeterSample) -> None:
        self._values.show(sample)
        self._map.put(self._values.values, self._profile.registers, valid=sample.valid)


class JsonProfileMeter:
    baud = 9600
    mains_powered = True

    def __init__(self, profile: MeterProfile) -> None:
        self.period_s, self.login = profile.period_s, _login(profile)
        self._profile, self._values = profile, MeterValues(profile)

    def messages(self, grid: MeterSample) -> Mapping[str, object]:
        self._values.show(grid)
        return documents(self._profile, self._values.values if grid.valid else {})


class MqttProfileMeter(JsonProfileMeter, MqttDevice):
    pass


class HttpProfileMeter(JsonProfileMeter, WebDevice):
    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        return _page(self.messages(grid), request)


def _page(pages: Mapping[str, object], request: WebRequest) -> WebResponse:
    target = re.sub(r"[?&]user=.*", "", request.target)
    return WebResponse(pages[target]) if request.method == "GET" and target in pages else NOT_FOUND


class ProfileBattery(EmulatedBattery):
    """It follows the setpoint that explains what has been written, for as long as the profile's timeout allows."""

    def __init__(self, profile: BatteryProfile, hardware: Hardware) -> None:
        super().__init__(hardware)
        self._profile, self._inversion = profile, Inversion(profile)
        steering = (*profile.take_control, *profile.command)
        writes = (*steering, *profile.hand_back)
        self._writable = list(dict.fromkeys(name for write in writes for name in write.formulas))
        inputs = {name for write in writes for name in write.inputs} - SETPOINTS
        # What a command is worked out from, other than solar, is taken for a rating.
        ratings = inputs - set(self._writable) - (profile.read.solar_w.names if profile.read.solar_w else set())
        rating_w = max(profile.from_ac(hardware.max_charge_w), -profile.from_ac(-hardware.max_discharge_w))
        is_text = {name for name, field in profile.fields.items() if field.text}
        self._values |= {name: "plant" if name in is_text else 0.0 for name in self._writable}
        self._values |= {name: "plant" if name in is_text else float(round(rating_w)) for name in ratings}
        self._values |= {name: v for name, v in outcome(profile.hand_back, self._values).items() if v is not None}
        self._inversion.meet_requirements()
        self._settings = profile.required_names | ratings | set(self._writable)
        self._at_rest = {name: self._values[name] for name in self._writable}
        varying = {name for w in profile.command for name, formula in w.formulas.items() if formula and formula.names}
        certain = outcome((write for write in steering if not (write.when or write.if_refused)), self._values)
        self._modes = {name: value for name, value in certain.items() if name not in varying}
        self._is_commanded, self._valid = False, True
        for ac_w in (TRIAL_POWER_W, -TRIAL_POWER_W):
            if not self._tell(BatteryStatus(ac_w, 50, 0, rating_w, rating_w, False, False, True)):
                raise SetupError(f"no values make [read] of {profile.name} show both directions and a charge")

    @property
    def _values(self) -> dict[str, Value]:
        return self._inversion.values

    @_values.setter
    def _values(self, values: dict[str, Value]) -> None:
        self._inversion.values = values

    def show(self, status: BatteryStatus) -> None:
        self._valid = status.valid
        self._tell(status)

    def read_order(self) -> RegisterOrder | None:
        profile, inversion = self._profile, self._inversion
        if not (self._is_commanded and holds(self._modes, inversion)):
            return None
        watts, is_grid_target = commanded_w(profile, inversion), profile.takes == "grid-target"
        is_handed_back = holds(outcome((w for w in profile.hand_back if not w.restore), self._values), inversion)
        if watts is None:
            return None if is_handed_back else self.order  # A command of several writes is under way.
        is_at_rest = is_grid_target and not profile.timeout_s and holds(self._at_rest, inversion)
        return None if is_at_rest else RegisterOrder(watts, is_grid_target)

    def reset_registers(self) -> None:
        self._is_commanded = False
        self._change(self._at_rest)

    def set_registers_for(self, watts: float) -> None:
        values = with_setpoint(self._profile, self._values, watts)
        wanted = outcome((*self._profile.take_control, *self._profile.command), values)
        self._written({name: value for name, value in wanted.items() if value is not None})

    def _written(self, values: Values) -> None:
        self._change(values)
        commands = [write for write in self._profile.command if values.keys() & write.formulas.keys()]
        self._is_commanded |= bool(commands)
        if any(write.repeat for write in commands):
            self.start_timer(self._profile.timeout_s or 0)

    def _change(self, values: Values) -> None:
        self._values = self._values | dict(values)

    def _sort_by_storage(self, slots: Mapping[str, Iterable[int]]) -> None:
        wears = {name: self._profile.points[name].storage.may_wear for name in self._writable}
        self.in_flash = frozenset(slot for name in wears if wears[name] for slot in slots[name])
        self.volatile = frozenset(slot for name in wears if not wears[name] for slot in slots[name])

    def _tell(self, status: BatteryStatus) -> bool:
        """Work out the values that show `status`. Say whether its power and its charge can be shown."""
        profile, read, solved = self._profile, self._profile.read, set(self._settings)
        is_shown = True
        for formula, target in (
            (read.max_soc_percent, 100.0),
            (read.min_soc_percent, self.hardware.own_min_soc_percent),
            (read.power_w, profile.from_ac(status.ac_w)),
            (read.soc_percent, status.soc_percent),
            (read.solar_w, status.solar_w),
            (read.max_charge_w, profile.from_ac(status.max_charge_w)),
            (read.max_discharge_w, -profile.from_ac(-status.max_discharge_w)),
        ):
            if formula:
                is_solved = self._inversion.solve(formula, target, formula.names - solved)
                is_shown &= is_solved or formula not in (read.power_w, read.soc_percent)
                solved |= formula.names
        flags = (read.grid_down, status.grid_down), (read.calibrating, status.calibrating), (read.steered, self.order)
        for formula, truth in sorted(flags, key=lambda flag: bool(flag[1])):  # Two flags may share a state.
            if formula:
                self._inversion.choose(formula, is_true=bool(truth), free=formula.names - solved)
        return is_shown


class ModbusProfileBattery(ProfileBattery):
    def __init__(self, profile: BatteryProfile, hardware: Hardware) -> None:
        super().__init__(profile, hardware)
        self._map = RegisterMap(profile, self)
        self._sort_by_storage(self._map.addresses)
        self.holding.update(dict.fromkeys(self.in_flash | self.volatile, 0))
        self._map.put(self._values, profile.registers)

    def show(self, status: BatteryStatus) -> None:
        super().show(status)
        self._map.put(self._values, self._profile.registers.keys() - self._settings, valid=status.valid)

    def after_write(self, addresses: range) -> None:
        self._written(self._map.take(addresses, self._writable))

    def _change(self, values: Values) -> None:
        super()._change(values)
        self._map.put(values, values)


class HttpProfileBattery(ProfileBattery, WebDevice):
    def __init__(self, profile: BatteryProfile, hardware: Hardware) -> None:
        super().__init__(profile, hardware)
        self.login = _login(profile)
        self._sort_by_storage({name: [slot] for slot, name in enumerate(self._writable)})
        self.holding.reserve(0, len(self._writable))

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        if not (values := self._asked(request)):
            shown = self._values if self._valid else {}
            return BAD_REQUEST if request.document else _page(documents(self._profile, shown), request)
        if not self.ignores_writes:
            self._written(values)
        for name in values:
            self.write(self._writable.index(name), [0])
        return WebResponse({})

    def _asked(self, request: WebRequest) -> dict[str, Value]:
        values: dict[str, Value] = {}
        for name in self._writable:
            field = self._profile.fields[name]
            pattern = re.escape(field.set or "").replace(re.escape("{value}"), "([^/&]+)") + "(?:[?&]user=.*)?"
            if asked := re.fullmatch(pattern, f"{request.method} {request.target}"):
                in_target = field.model_copy(update={"path": ""})
                value = (
                    in_target.value_in(unquote(asked[1]), {})
                    if asked.groups()
                    else field.value_in(request.document, {})
                )
                values |= {} if value is None else {name: value}
        return values


class MqttProfileBattery(ProfileBattery, MqttDevice):
    def messages(self, grid: MeterSample) -> Mapping[str, object]:
        return documents(self._profile, self._values if self._valid else {})

    def receive(self, command: bytes) -> None:
        self.writes += 1
        try:
            message = json.loads(command)
            power_w, seconds = message["power_w"], float(message["expires_in_s"])
            self.order = None if power_w is None else RegisterOrder(self._profile.to_ac(float(power_w)))
        except (ValueError, LookupError, TypeError):
            self.violations["refused-write"] += 1
        else:
            self.start_timer(seconds)

    def read_order(self) -> RegisterOrder | None:
        return self.order

    def reset_registers(self) -> None:
        self.order = None

    def set_registers_for(self, watts: float) -> None:
        self.order = RegisterOrder(watts)


def meter_from(profile: MeterProfile) -> ModbusProfileMeter | JsonProfileMeter | TelegramMeter:
    match profile.protocol:
        case "p1":
            return P1Meter("1-3:0.2.8(50)", profile.period_s, profile.baud)
        case "sml":
            return SmlMeter(profile.period_s, profile.baud)
        case "han":
            return HanMeter("kamstrup", baud=profile.baud)
        case "modbus":
            return ModbusProfileMeter(profile)
    return HttpProfileMeter(profile) if profile.protocol == "http" else MqttProfileMeter(profile)


def battery_from(profile: BatteryProfile, hardware: Hardware) -> EmulatedBattery:
    kinds = {"modbus": ModbusProfileBattery, "http": HttpProfileBattery, "mqtt": MqttProfileBattery}
    return kinds[profile.protocol](profile, hardware)
