"""What a profile file may say. docs/devices.md explains it to technicians."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator

from firmware_bridge import formula, json_path
from firmware_bridge.address import (
    BROKER_SCHEMES,
    WEB_OPTIONS,
    WEB_SCHEMES,
    Address,
    BrokerAddress,
    Line,
    Selection,
    WebAddress,
    parse_address,
)
from firmware_bridge.devices import Storage
from firmware_bridge.errors import SetupError

Formula = Annotated[formula.Formula, PlainValidator(formula.Formula)]
Word = Annotated[int, Field(ge=0, le=0xFFFF, strict=True)]
Seconds = Annotated[float, Field(ge=0, le=3600)]

SETPOINT, AC_SETPOINT = "setpoint_w", "ac_setpoint_w"
SETPOINTS = frozenset({SETPOINT, AC_SETPOINT})
"""The names under which a `command` formula sees the setpoint: on the profile's `side`, and on the AC side."""

TELEGRAM_PROTOCOLS = ("p1", "sml", "han")
SCHEMES = {
    "modbus": ("tcp", "rtu", "rtu-tcp"),
    "http": WEB_SCHEMES,
    "mqtt": BROKER_SCHEMES,
} | dict.fromkeys(TELEGRAM_PROTOCOLS, ("serial", "tcp"))

RISKS = {
    "flash-wear": "the maker does not say that its setpoint may be written often, so writes may wear out its flash",
    "stuck-setpoint": "it has no timeout, so if the gateway dies it keeps charging, or discharging into the grid",
}


class ProfileSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Point(ProfileSection):
    """One value on the device."""

    scale: float = Field(1.0, ge=1e-9, le=1e9)
    optional: bool = False
    """Some devices of this kind lack it."""
    every_s: Seconds = 0.0
    """How long a value may be reused, to spare a slow link."""
    storage: Storage = Storage.UNKNOWN
    write_only: bool = False
    """It is never read: it cannot be, or it does not show what was written."""


class Register(Point):
    address: Annotated[int, Field(ge=-0xFF, le=0xFFFF, strict=True)]
    """Zero-based, as on the wire. With `models`, the offset from the model's ID register or, if negative, its end."""
    type: Literal["u16", "i16", "u32", "i32", "f32"] = "u16"
    table: Literal["holding", "input"] = "holding"
    models: tuple[Word, ...] = ()
    """The SunSpec models that have this register. The first one found on the device is used."""
    scale_factor: Word | None = None
    """The address of a power of ten, which is always read in the same request."""
    no_value: tuple[int, ...] | None = None
    """The raw numbers that stand for "no value", in place of the usual ones."""
    write_function: Literal[6, 16] | None = None
    """Written with this function, and never in one request with its neighbour."""

    @property
    def size(self) -> int:
        return 1 if self.type.endswith("16") else 2

    @model_validator(mode="after")
    def _fits_one_request(self) -> Self:
        if self.address < 0 and not self.models:
            raise ValueError("only an offset in a SunSpec model can be negative")
        if self.address + self.size > 0x10000:
            raise ValueError("it runs past the last address")
        if self.scale_factor is not None and abs(self.scale_factor - self.address) > 120:
            raise ValueError("scale_factor is too far from address to be read in the same request")
        return self


class JsonField(Point):
    path: str = Field("", max_length=200)
    """Where it is in the JSON, as `json_path` says. `{name}` stands for the value of an earlier field."""
    get: Annotated[str, Field(pattern=r"^/[!-~]*$")] | None = None
    """HTTP: the request whose reply holds it. By default the URL's own."""
    set: Annotated[str, Field(pattern=r"^(GET|POST|PUT|PATCH) /[!-~]*$")] | None = None
    """HTTP: the request that writes it, in place of `{value}` or else at `path` in a JSON body."""
    text: bool = False
    """It is text, not a number."""
    topic: Annotated[str, Field(pattern=r"^[^+#]+$")] = "{topic}"
    """MQTT: where it is published. `{topic}` stands for the URL's."""

    @property
    def references(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    def value_in(self, document: object, earlier: formula.Values) -> formula.Value | None:
        """`earlier` holds the values that its path may refer to."""
        path = self.path
        for name in self.references:
            if name not in earlier:
                return None
            path = path.replace(f"{{{name}}}", json_path.as_text(earlier[name]))
        value = json_path.find(document, path)
        if self.text:
            return None if value is None else json_path.as_text(value)
        number = json_path.as_number(value)
        return None if number is None else number * self.scale


class Requirement(ProfileSection):
    holds: Formula
    otherwise: str


class Profile(ProfileSection):
    name: str
    text: str = Field(repr=False)
    """The file's text, from which `parse_profile` rebuilds the profile when the file is gone."""
    extends: str | None = None
    title: str
    sources: tuple[str, ...] = ()
    setup: str = ""
    """What the installer has to do on the device."""
    protocol: Literal["modbus", "http", "mqtt", "p1", "sml", "han"] = "modbus"
    unit_id: int = Field(1, ge=0, le=255)
    baud: int = Field(9600, ge=300, le=230400)
    bits: Literal[7, 8] = 8
    parity: Literal["N", "E", "O"] = "N"
    word_order: Literal["high-first", "low-first"] = "high-first"
    reply_timeout_s: float = Field(1.0, ge=0.05, le=5)
    request_gap_s: float = Field(0.0, ge=0, le=1)
    reconnect_gap_s: float = Field(0.0, ge=0, le=5)
    connect_wait_s: float = Field(0.0, ge=0, le=5)
    """How long after connecting the first request may come."""
    write_function: Literal[6, 16] = 16
    max_read: int = Field(100, ge=2, le=125)
    """The most registers in one request."""
    max_skip: int = Field(0, ge=0, le=123)
    """The most unused registers that one request may read across."""
    login: Literal["basic", "digest", "query", "token"] = "basic"
    """HTTP: how the URL's login is sent."""
    needs_login: bool = False
    token_header: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    """HTTP: the header that carries the bare token. By default it is a bearer token."""
    headers: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    own_certificate: bool = False
    """HTTPS: no public authority signs its certificate, so that is checked only if the URL says against what."""
    registers: dict[str, Register] = Field(default_factory=dict, max_length=64)
    fields: dict[str, JsonField] = Field(default_factory=dict, max_length=64)
    require: dict[str, Requirement] = Field(default_factory=dict)
    """Settings of the device without which it must not be used."""

    @property
    def points(self) -> Mapping[str, Point]:
        return self.registers if self.protocol == "modbus" else self.fields

    @property
    def required_names(self) -> frozenset[str]:
        return frozenset(name for requirement in self.require.values() for name in requirement.holds.names)

    def address(self, url: str) -> Address:
        """Parse `url`, with this device's serial defaults, and check that it can carry this device's protocol."""
        address = parse_address(url, Line(self.baud, self.bits, self.parity))
        if address.scheme not in (schemes := SCHEMES[self.protocol]):
            allowed = " or ".join(f"{scheme}://" for scheme in schemes)
            raise SetupError(f"{self.name} cannot be reached by {address.scheme}://; use {allowed}")
        if address.key and self.protocol not in ("p1", "han"):
            raise SetupError(f"{self.name} takes no key: that is for encrypted P1 and HAN ports")
        if isinstance(address, BrokerAddress) and not address.topic:
            raise SetupError(f"name the device's topic, as in {address.scheme}://{address}/home/meter")
        if isinstance(address, BrokerAddress | WebAddress):
            self._check_selection(address.selection)
        return self._web_address(address) if isinstance(address, WebAddress) else address

    def _web_address(self, address: WebAddress) -> WebAddress:
        login = "TOKEN" if self.login == "token" else "USER:PASSWORD"
        is_misspelt = address.username is not None and (address.password is None) != (self.login == "token")
        if is_misspelt or (self.needs_login and not address.username):
            raise SetupError(f"give the login of {self.name} as in {address.scheme}://{login}@{address}")
        requests = {field.get for field in self.fields.values() if not field.write_only}
        if None not in requests and address.target not in ("/", *requests):
            raise SetupError(
                f"{self.name} knows its own paths: give the host, any login as {login}@ before it, "
                f"and no options but {', '.join(WEB_OPTIONS)}"
            )
        is_checked = address.ca_file or address.fingerprint or not self.own_certificate
        return replace(address, trusts_any_certificate=not is_checked)

    def _check_selection(self, selection: Selection) -> None:
        if selection != Selection():
            raise SetupError("field, export_field, export_topic and scale are for meters; a battery needs a profile")

    def _check_names(self, names: Iterable[str], *, are_read: bool = True) -> None:
        wanted, table = set(names), "registers" if self.protocol == "modbus" else "fields"
        if unknown := sorted(wanted - set(self.points)):
            raise ValueError(f"[{table}] does not define {', '.join(unknown)}")
        if are_read and (unreadable := sorted(name for name in wanted if self.points[name].write_only)):
            raise ValueError(f"a formula cannot use {', '.join(unreadable)}, which is write_only")

    @model_validator(mode="after")
    def _has_the_right_points(self) -> Self:
        if self.fields and self.protocol not in ("http", "mqtt"):
            raise ValueError('[fields] needs protocol = "http" or "mqtt"')
        earlier: set[str] = set()
        for name, field in self.fields.items():
            if not earlier.issuperset(field.references):
                raise ValueError(f"the path of {name} may refer only to fields above it")
            earlier.add(name)
        self._check_names(self.required_names)
        return self


class MeterFormulas(ProfileSection):
    power_w: Formula
    phases_w: tuple[Formula, ...] = Field((), max_length=3)


class MeterProfile(Profile):
    kind: Literal["meter"]
    period_s: float = Field(1.0, gt=0, le=60)
    """How often the meter makes a new sample, at its slowest."""
    read: MeterFormulas | None = None
    field_root: str = ""
    """What the path in a URL's `field` starts from."""

    def selecting(self, selection: Selection) -> Self:
        """This profile, with the paths and the scale that a URL gives. Its field `power` is their pattern."""
        assert self.read, "every JSON meter has formulas"
        fields, power, phases = self.fields, self.read.power_w.text, [phase.text for phase in self.read.phases_w]
        if replace(selection, scale=1.0) != Selection():
            fields, power, phases = {"power": self._field_at(selection.field)}, "power", []
        if selection.export_field or selection.export_topic:
            export = self._field_at(selection.export_field or selection.field)
            fields["export"] = export.model_copy(update={"topic": selection.export_topic or export.topic})
            power = "power - abs(export)"
        if selection.scale != 1:
            power, *phases = (f"({text}) * {selection.scale!r}" for text in (power, *phases))
        read = MeterFormulas.model_validate({"power_w": power, "phases_w": phases})
        return self.model_copy(update={"fields": fields, "read": read})

    def _field_at(self, path: str | None) -> JsonField:
        if path is None:
            return self.fields["power"]
        root = self.field_root and f"{self.field_root}."
        return self.fields["power"].model_copy(update={"path": root + path.removeprefix(root), "optional": False})

    def _check_selection(self, selection: Selection) -> None:
        power = self.fields.get("power")
        if replace(selection, scale=1.0) != Selection() and (power is None or power.references or self.require):
            raise SetupError(f"{self.name} knows where its power is, so of those options it takes only scale")
        try:
            self.selecting(selection)
        except ValueError:
            raise SetupError(f"the formulas of {self.name} are too long to be scaled: scale them in its file") from None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.read is None) != (self.protocol in TELEGRAM_PROTOCOLS):
            raise ValueError("a Modbus or HTTP meter needs a [read] table, and a P1, SML or HAN meter has none")
        if self.read:
            self._check_names(self.read.power_w.names.union(*(phase.names for phase in self.read.phases_w)))
        return self


class BatteryFormulas(ProfileSection):
    power_w: Formula
    soc_percent: Formula
    max_charge_w: Formula | None = None
    max_discharge_w: Formula | None = None
    min_soc_percent: Formula | None = None
    max_soc_percent: Formula | None = None
    solar_w: Formula | None = None
    grid_down: Formula | None = None
    calibrating: Formula | None = None
    steered: Formula | None = None
    """Whether the device says that it follows commands, for one whose commands do not read back."""

    @property
    def names(self) -> set[str]:
        return {name for _, formula in self if formula for name in formula.names}


class Write(ProfileSection):
    to: str | None = None
    value: Formula | None = None
    block: dict[str, Formula] = {}
    """In place of `to` and `value`: several values that always go together, in one request."""
    when: Formula | None = None
    """The write is left out while this is false."""
    verify: bool = True
    """Whether what was written reads back."""
    repeat: bool = False
    """In `command`: write it every `refresh_s`, changed or not."""
    always: bool = False
    """Write it even if it seems to be there already. In `command`: whenever any other write is made."""
    restore: bool = False
    """In `hand_back`: write the owner's value, and `value` only if that is not known."""
    wait_s: float = Field(0.0, ge=0, le=2)
    """The pause that the device needs after it."""
    if_refused: str | None = None
    """The device may refuse it. The rest then goes on, with this warning."""

    @property
    def formulas(self) -> Mapping[str, formula.Formula | None]:
        return {self.to: self.value} if self.to else self.block

    @property
    def inputs(self) -> set[str]:
        """The names that its values are worked out from."""
        return {name for formula in self.formulas.values() if formula for name in formula.names}

    @model_validator(mode="after")
    def _names_a_value(self) -> Self:
        if bool(self.to) == bool(self.block) or (self.block and self.value):
            raise ValueError("give either to and value, or block")
        if self.to and not (self.value or self.restore):
            raise ValueError("value is missing")
        return self


class BatteryProfile(Profile):
    kind: Literal["battery"]
    protocol: Literal["modbus", "http", "mqtt"] = "modbus"
    takes: Literal["battery-power", "grid-target"]
    side: Literal["ac", "dc"]
    """Where the device measures battery power. The driver converts, so its callers see AC alone."""
    inverter_efficiency: float = Field(0.96, ge=0.5, le=1)
    timeout_s: float | None = Field(None, gt=0, le=3600)
    """About how long the device keeps a setpoint that is not refreshed. None if it keeps it for ever."""
    refresh_s: float = Field(10.0, gt=0, le=3600)
    command_period_s: float = Field(0.0, ge=0, le=30)
    """The least time between commands, for a battery that cannot take one each second."""
    confirm_s: float = Field(2.0, ge=0, le=15)
    """How long the device may take to show that it was handed back."""
    plug_in: bool = False
    read: BatteryFormulas
    take_control: tuple[Write, ...] = ()
    command: tuple[Write, ...] = ()
    hand_back: tuple[Write, ...] = ()

    @property
    def setpoint_may_wear(self) -> bool:
        """Whether commands need a deadband and a daily budget."""
        return any(self.points[name].storage.may_wear for write in self.command for name in write.formulas)

    @property
    def risks(self) -> dict[str, str]:
        """What a config must accept, by name, before this profile may run; each with its reason."""
        applies = {
            "flash-wear": self.setpoint_may_wear,
            "stuck-setpoint": self.timeout_s is None and self.takes == "battery-power",
        }
        return {name: reason for name, reason in RISKS.items() if applies[name]}

    def verified(self, write: Write) -> list[str]:
        """The names of `write` that read back."""
        return [name for name in write.formulas if write.verify and not self.points[name].write_only]

    def to_ac(self, power_w: float) -> float:
        efficiency = self.inverter_efficiency if self.side == "dc" else 1.0
        return power_w / efficiency if power_w > 0 else power_w * efficiency

    def from_ac(self, ac_power_w: float) -> float:
        efficiency = self.inverter_efficiency if self.side == "dc" else 1.0
        return ac_power_w * efficiency if ac_power_w > 0 else ac_power_w / efficiency

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self._check_names(self.read.names)
        if self.protocol == "mqtt":
            if self.take_control or self.command or self.hand_back or self.takes != "battery-power":
                raise ValueError("an MQTT battery has no writes, and takes battery power")
            if not (self.timeout_s and self.read.steered):
                raise ValueError("an MQTT battery needs timeout_s, and steered in [read]")
            return self
        for write in (*self.take_control, *self.hand_back):
            self._check_write(write, given=frozenset())
        for write in self.command:
            self._check_write(write, given=SETPOINTS)
        if not all(formula for write in (*self.take_control, *self.command) for formula in write.formulas.values()):
            raise ValueError("only a [[hand_back]] can restore")
        if not any(SETPOINTS & write.inputs for write in self.command):
            raise ValueError(f"no [[command]] uses {SETPOINT}")
        if not any(self.verified(write) or write.always for write in self.hand_back):
            raise ValueError("no [[hand_back]] can be verified, and none has always = true")
        longest_gap_s = max(self.refresh_s, self.command_period_s)
        if self.timeout_s and (longest_gap_s > self.timeout_s / 2 or not any(w.repeat for w in self.command)):
            raise ValueError("timeout_s needs a [[command]] with repeat = true, and a refresh_s of at most half of it")
        return self

    def _check_write(self, write: Write, given: frozenset[str]) -> None:
        self._check_names(write.formulas, are_read=False)
        self._check_names(write.inputs.union(write.when.names if write.when else ()) - given)
        if self.protocol == "http":
            requests = {self.fields[name].set for name in write.formulas}
            if None in requests or len(requests) > 1:
                raise ValueError(f"to be written, {', '.join(write.formulas)} must have one and the same set")
            return
        registers = [self.registers[name] for name in write.formulas]
        if any(register.table == "input" and not register.write_function for register in registers):
            raise ValueError("an input register cannot be written, unless it has a write_function")
        if any(a.address + a.size != b.address or a.models != b.models for a, b in pairwise(registers)):
            raise ValueError(f"the block {', '.join(write.formulas)} must be neighbours, in the order of the addresses")
