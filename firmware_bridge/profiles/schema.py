"""What a profile file may say. docs/devices.md explains it to technicians."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator

from firmware_bridge import formula
from firmware_bridge.address import BROKER_SCHEMES, Address, BrokerAddress, Line, parse_address
from firmware_bridge.devices import Storage
from firmware_bridge.errors import SetupError

Formula = Annotated[formula.Formula, PlainValidator(formula.Formula)]
Word = Annotated[int, Field(ge=0, le=0xFFFF, strict=True)]
Seconds = Annotated[float, Field(ge=0, le=3600)]

SETPOINT = "setpoint_w"
"""The name under which a `command` formula sees the setpoint."""

SCHEMES = {
    "modbus": ("tcp", "rtu", "rtu-tcp"),
    "p1": ("serial", "tcp"),
    "sml": ("serial", "tcp"),
    "mqtt": BROKER_SCHEMES,
}

RISKS = {
    "flash-wear": "the maker does not say that its setpoint may be written often, so writes may wear out its flash",
    "stuck-setpoint": "it has no timeout, so if the gateway dies it keeps charging, or discharging into the grid",
}


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Register(Table):
    address: Word
    """Zero-based, as on the wire. With `models`, the offset from the SunSpec model's ID register."""
    type: Literal["u16", "i16", "u32", "i32", "f32"] = "u16"
    table: Literal["holding", "input"] = "holding"
    scale: float = Field(1.0, ge=1e-9, le=1e9)
    models: tuple[Word, ...] = ()
    """The SunSpec models that have this register. The first one found on the device is used."""
    scale_factor: Word | None = None
    """The address of a power of ten, which is always read in the same request."""
    optional: bool = False
    """Some devices of this kind lack it."""
    every_s: Seconds = 0.0
    """How long a value may be reused, to spare a slow bus."""
    storage: Storage = Storage.UNKNOWN

    @property
    def size(self) -> int:
        return 1 if self.type.endswith("16") else 2

    @model_validator(mode="after")
    def _fits_one_request(self) -> Self:
        if self.address + self.size > 0x10000:
            raise ValueError("it runs past the last address")
        if self.scale_factor is not None and abs(self.scale_factor - self.address) > 120:
            raise ValueError("scale_factor is too far from address to be read in the same request")
        return self


class Requirement(Table):
    holds: Formula
    otherwise: str


class Profile(Table):
    name: str
    text: str = Field(repr=False)
    """The file's text, from which `parse_profile` rebuilds the profile when the file is gone."""
    extends: str | None = None
    title: str
    sources: tuple[str, ...] = ()
    setup: str = ""
    """What the installer has to do on the device."""
    protocol: Literal["modbus", "p1", "sml", "mqtt"] = "modbus"
    unit_id: int = Field(1, ge=0, le=255)
    baud: int = Field(9600, ge=300, le=230400)
    bits: Literal[7, 8] = 8
    parity: Literal["N", "E", "O"] = "N"
    word_order: Literal["high-first", "low-first"] = "high-first"
    reply_timeout_s: float = Field(1.0, ge=0.05, le=5)
    request_gap_s: float = Field(0.0, ge=0, le=1)
    reconnect_gap_s: float = Field(0.0, ge=0, le=5)
    max_read: int = Field(100, ge=2, le=125)
    """The most registers in one request."""
    max_skip: int = Field(0, ge=0, le=123)
    """The most unused registers that one request may read across."""
    registers: dict[str, Register] = Field(default_factory=dict, max_length=64)
    require: dict[str, Requirement] = Field(default_factory=dict)
    """Settings of the device without which it must not be used."""

    @property
    def required_names(self) -> frozenset[str]:
        return frozenset(name for requirement in self.require.values() for name in requirement.holds.names)

    def address(self, url: str) -> Address:
        """Parse `url`, with this device's serial defaults, and check that it can carry this device's protocol."""
        address = parse_address(url, Line(self.baud, self.bits, self.parity))
        if address.scheme not in (schemes := SCHEMES[self.protocol]):
            allowed = " or ".join(f"{scheme}://" for scheme in schemes)
            raise SetupError(f"{self.name} cannot be reached by {address.scheme}://; use {allowed}")
        if isinstance(address, BrokerAddress) and not address.topic:
            raise SetupError(f"name the device's topic, as in {address.scheme}://{address}/home/meter")
        return address

    def _check_names(self, names: Iterable[str]) -> None:
        if unknown := sorted(set(names) - set(self.registers)):
            raise ValueError(f"[registers] does not define {', '.join(unknown)}")


class MeterFormulas(Table):
    power_w: Formula
    phases_w: tuple[Formula, ...] = Field((), max_length=3)


class MeterProfile(Profile):
    kind: Literal["meter"]
    period_s: float = Field(1.0, gt=0, le=60)
    """How often the meter makes a new sample, at its slowest."""
    read: MeterFormulas | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.read is None) == (self.protocol == "modbus"):
            raise ValueError("a Modbus meter needs a [read] table, and no other meter has one")
        self._check_names(self.required_names)
        if self.read:
            self._check_names(self.read.power_w.names.union(*(phase.names for phase in self.read.phases_w)))
        return self


class BatteryFormulas(Table):
    power_w: Formula
    soc_percent: Formula
    max_charge_w: Formula | None = None
    max_discharge_w: Formula | None = None
    solar_w: Formula | None = None
    grid_down: Formula | None = None
    calibrating: Formula | None = None

    @property
    def names(self) -> set[str]:
        return {name for _, formula in self if formula for name in formula.names}


class Write(Table):
    to: str
    value: Formula
    verify: bool = True
    """Whether the register reads back what was written."""
    repeat: bool = False
    """In `command`: write it every `refresh_s`, changed or not."""
    restore: bool = False
    """In `hand_back`: write the owner's value, and `value` only if that is not known."""


class BatteryProfile(Profile):
    kind: Literal["battery"]
    protocol: Literal["modbus", "mqtt"] = "modbus"
    takes: Literal["battery-power", "grid-target"]
    side: Literal["ac", "dc"]
    """Where the device measures battery power. The driver converts, so its callers see AC alone."""
    inverter_efficiency: float = Field(0.96, ge=0.5, le=1)
    timeout_s: float | None = Field(None, gt=0, le=3600)
    """About how long the device keeps a setpoint that is not refreshed. None if it keeps it for ever."""
    refresh_s: float = Field(10.0, gt=0, le=3600)
    plug_in: bool = False
    write_function: Literal[6, 16] = 16
    read: BatteryFormulas | None = None
    take_control: tuple[Write, ...] = ()
    command: tuple[Write, ...] = ()
    hand_back: tuple[Write, ...] = ()

    @property
    def setpoint_may_wear(self) -> bool:
        """Whether commands need a deadband and a daily budget."""
        return any(self.registers[write.to].storage.may_wear for write in self.command)

    @property
    def risks(self) -> dict[str, str]:
        """What a config must accept, by name, before this profile may run; each with its reason."""
        applies = {
            "flash-wear": self.setpoint_may_wear,
            "stuck-setpoint": self.timeout_s is None and self.takes == "battery-power",
        }
        return {name: reason for name, reason in RISKS.items() if applies[name]}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        writes = (*self.take_control, *self.command, *self.hand_back)
        if self.protocol == "mqtt":
            if self.read or writes or not self.timeout_s or self.takes != "battery-power":
                raise ValueError("an MQTT battery has no registers, takes battery power, and needs timeout_s")
            return self
        if self.read is None:
            raise ValueError("a Modbus battery needs a [read] table")
        self._check_names(self.read.names | self.required_names)
        self._check_names(write.to for write in writes)
        self._check_names(name for write in (*self.take_control, *self.hand_back) for name in write.value.names)
        self._check_names(name for write in self.command for name in write.value.names - {SETPOINT})
        if any(self.registers[write.to].table == "input" for write in writes):
            raise ValueError("an input register cannot be written")
        if not any(SETPOINT in write.value.names for write in self.command):
            raise ValueError(f"no [[command]] uses {SETPOINT}")
        if not any(write.verify for write in self.hand_back):
            raise ValueError("no [[hand_back]] can be verified")
        if self.timeout_s and (self.refresh_s > self.timeout_s / 2 or not any(w.repeat for w in self.command)):
            raise ValueError("timeout_s needs a [[command]] with repeat = true, and a refresh_s of at most half of it")
        return self
