"""A profile's registers on one Modbus device: read in few requests, scaled, and written by name."""

import math
import struct
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from firmware_bridge.errors import WRONG_PROFILE, AbsentError, DeviceError, LinkError, ReadingError, RefusedError
from firmware_bridge.formula import Value, Values
from firmware_bridge.modbus import WRONG_UNIT, ModbusLink, Unit
from firmware_bridge.points import PolledPoints
from firmware_bridge.profiles.schema import Profile, Register

RETRY_ABSENT_S = 60.0
REFRESH_BUDGET_S = 0.25
"""Once a poll has spent this long on values that may be reused, the rest of them wait for the next poll."""
MOST_IN_A_REQUEST = 125
MAX_SCALE_FACTOR = 10
SMALLEST_TRUE_VALUE, LARGEST_TRUE_VALUE = 1e-9, 1e12
"""A float that is read with its words swapped is seldom within these."""

FORMATS = {"u16": ">H", "i16": ">h", "u32": ">I", "i32": ">i", "f32": ">f"}
NOT_IMPLEMENTED = {"u16": 0xFFFF, "i16": -0x8000, "u32": 0xFFFF_FFFF, "i32": -0x8000_0000}
"""SunSpec's markers, which most other makers use too."""
OVERFLOW_HIGH_WORD = 0x7FFF
"""Carlo Gavazzi's marker in a signed number. No true reading comes near it."""

SUNSPEC_MARKER = [0x5375, 0x6E53]  # "SunS"
SUNSPEC_BASES = (40000, 0, 50000)
SUNSPEC_END_IDS = (0xFFFF, 0)
MAX_MODELS = 64

Reader = Callable[[int, int], Sequence[int]]
"""Gives `count` holding registers from `address`."""


@dataclass
class Block:
    """Registers that are read in one request, so that no value is torn from its other word or its scale factor."""

    start: int
    end: int
    registers: dict[str, Register]
    due_s: float = -math.inf

    @property
    def first(self) -> Register:
        return next(iter(self.registers.values()))


class Registers(PolledPoints):
    def __init__(self, profile: Profile, link: ModbusLink, unit_id: int) -> None:
        super().__init__(profile)
        self._link = link
        self._unit = Unit(
            unit_id, profile.reply_timeout_s, profile.request_gap_s, profile.reconnect_gap_s, profile.connect_wait_s
        )
        self._located: dict[str, Register] = {}
        self._plans: dict[frozenset[str], list[Block]] = {}
        self._values: dict[str, Value] = {}
        self._steps: dict[str, float] = {}
        """What one count of each register is worth, by its latest scale factor."""

    def __str__(self) -> str:
        return f"unit {self._unit.id} at {self._link.address}"

    def poll(self, names: frozenset[str]) -> dict[str, Value]:
        clock = self._link.clock
        now_s = clock.monotonic()
        try:
            plan = self._plan(names)
            # Reusable values come first, the most overdue leading, so that the fast ones are the freshest.
            for block in sorted((b for b in plan if b.due_s <= now_s), key=lambda b: (not b.first.every_s, b.due_s)):
                may_wait = block.first.every_s and block.due_s > -math.inf
                if not (may_wait and clock.monotonic() - now_s > REFRESH_BUDGET_S):
                    self._read(block, plan, now_s)
        except DeviceError:
            self.forget()
            raise
        return {name: self._values[name] for name in names if name in self._values}

    def read(self, names: frozenset[str]) -> dict[str, Value]:
        for block in self._plan(names):
            block.due_s = -math.inf
        return self.poll(names)

    def rounded(self, name: str, value: Value) -> Value:
        """Its scale factor must have been read before."""
        register = self._profile.registers[name]
        markers = () if register.write_only else register.no_value
        number = decode(register.type, self._encode(name, value), self._profile.word_order, markers)
        if number is None:
            raise self._cannot_hold(name)
        return number * self._step(name)

    def joins(self, name: str, following: str) -> bool:
        first, second = (self._locate().get(each) for each in (name, following))
        if not (first and second) or first.write_function or second.write_function:
            return False
        return self._profile.write_function == 16 and first.address + first.size == second.address

    def write(self, values: Values) -> None:
        located = self._locate()
        if missing := [name for name in values if name not in located]:
            raise self.no_value(missing[0])
        first = located[next(iter(values))]
        words = [word for name, value in values.items() for word in self._encode(name, value)]
        try:
            self._link.write(self._unit, first.address, words, first.write_function or self._profile.write_function)
        except LinkError:
            self.forget()
            raise
        self._values.update(values)

    def forget(self) -> None:
        """Its SunSpec models may be elsewhere, too."""
        self._located = {}
        self._plans.clear()
        self._values.clear()

    def implausible(self, what: str) -> ReadingError:
        error = super().implausible(what)
        return ReadingError(str(error), f"the device's word order is not {self._profile.word_order}", *error.causes)

    def _wrong_settings(self) -> tuple[str, ...]:
        return WRONG_PROFILE, WRONG_UNIT

    def _locate(self) -> dict[str, Register]:
        if not self._located:
            registers = self._profile.registers
            models = discover_models(self._read_holding) if any(r.models for r in registers.values()) else {}
            self._located = {name: at for name, r in registers.items() if (at := _at_its_address(r, models))}
        return self._located

    def _read_holding(self, address: int, count: int) -> Sequence[int]:
        return self._link.read(self._unit, "holding", address, count)

    def _plan(self, names: frozenset[str]) -> list[Block]:
        if names not in self._plans:
            wanted = [(name, register) for name, register in self._locate().items() if name in names]
            self._plans[names] = _blocks(wanted, self._profile.max_read, self._profile.max_skip)
        return self._plans[names]

    def _read(self, block: Block, plan: list[Block], now_s: float) -> None:
        for name in block.registers:
            self._values.pop(name, None)
        try:
            words = self._link.read(self._unit, block.first.table, block.start, block.end - block.start)
        except RefusedError as error:
            if isinstance(error, AbsentError) and len(block.registers) > 1:  # It may lack just one, or a gap.
                singles = [Block(*_span(register), {name: register}) for name, register in block.registers.items()]
                plan.remove(block)
                plan += singles
                for single in singles:
                    self._read(single, plan, now_s)
            elif not block.first.optional:
                raise
            block.due_s = now_s + RETRY_ABSENT_S
            return
        block.due_s = now_s + block.first.every_s
        for name, register in block.registers.items():
            self._decode(name, register, words, block.start)

    def _decode(self, name: str, register: Register, words: Sequence[int], start: int) -> None:
        own_words = words[register.address - start :][: register.size]
        number = decode(register.type, own_words, self._profile.word_order, register.no_value)
        step = register.scale
        if register.scale_factor is not None:
            exponent = decode("i16", [words[register.scale_factor - start]], "high-first")
            if exponent is None or abs(exponent) > MAX_SCALE_FACTOR:
                return
            step = self._steps[name] = step * 10**exponent
        if number and not SMALLEST_TRUE_VALUE < abs(number) < LARGEST_TRUE_VALUE:
            raise self.implausible(name)
        if number is not None:
            self._values[name] = number * step

    def _step(self, name: str) -> float:
        register = self._profile.registers[name]
        if register.scale_factor is None:
            return register.scale
        if name not in self._steps:
            raise self.no_value(f"the scale factor of {name}")
        return self._steps[name]

    def _encode(self, name: str, value: Value) -> tuple[int, ...]:
        if isinstance(value, str):
            raise self._cannot_hold(name)
        try:
            return encode(self._profile.registers[name].type, value / self._step(name), self._profile.word_order)
        except ValueError:
            raise self._cannot_hold(name) from None

    def _cannot_hold(self, name: str) -> DeviceError:
        return DeviceError(f"the value for {name} does not fit its register", "the configured power is too high")


def _at_its_address(register: Register, models: Mapping[int, range]) -> Register | None:
    if not register.models:
        return register
    model = next((models[each] for each in register.models if each in models), None)
    if model is None:
        return None
    address = register.address + (model.stop if register.address < 0 else model.start)
    scale_factor = None if register.scale_factor is None else model.start + register.scale_factor
    located = register.model_copy(update={"address": address, "scale_factor": scale_factor})
    start, end = _span(located)
    return located if model.start <= start and end <= min(start + MOST_IN_A_REQUEST, 0x10000) else None


def _span(register: Register) -> tuple[int, int]:
    factor = register.address if register.scale_factor is None else register.scale_factor
    return min(register.address, factor), max(register.address + register.size, factor + 1)


def _blocks(registers: Iterable[tuple[str, Register]], max_read: int, max_skip: int) -> list[Block]:
    def access(register: Register) -> tuple[float, bool, str]:
        return register.every_s, register.optional, register.table

    blocks: list[Block] = []
    for name, register in sorted(registers, key=lambda item: (access(item[1]), _span(item[1]))):
        start, end = _span(register)
        last = blocks[-1] if blocks and access(blocks[-1].first) == access(register) else None
        if last and start - last.end <= max_skip and end - last.start <= max_read:
            last.end = max(last.end, end)
            last.registers[name] = register
        else:
            blocks.append(Block(start, end, {name: register}))
    return blocks


def decode(kind: str, words: Sequence[int], word_order: str, markers: Container[float] | None = None) -> float | None:
    """`markers` stand for "no value" in place of the usual ones."""
    ordered = words if word_order == "high-first" else words[::-1]
    (number,) = struct.unpack(FORMATS[kind], struct.pack(f">{len(words)}H", *ordered))
    if markers is None:
        is_marker = number == NOT_IMPLEMENTED.get(kind) or (kind.startswith("i") and ordered[0] == OVERFLOW_HIGH_WORD)
    else:
        is_marker = number in markers
    return None if is_marker or not math.isfinite(number) else float(number)


def encode(kind: str, number: float, word_order: str) -> tuple[int, ...]:
    """Raises ValueError rather than let a number wrap around."""
    try:
        packed = struct.pack(FORMATS[kind], number if kind == "f32" else round(number))
    except (struct.error, OverflowError) as error:
        raise ValueError(f"out of range for {kind}") from error
    words = struct.unpack(f">{len(packed) // 2}H", packed)
    return words if word_order == "high-first" else words[::-1]


def discover_models(read: Reader) -> dict[int, range]:
    """The addresses of each SunSpec model, which move with firmware and settings. Where one repeats, the first."""
    address = _find_marker(read) + len(SUNSPEC_MARKER)
    models: dict[int, range] = {}
    with suppress(RefusedError):  # Some devices end the chain without an end marker.
        for _ in range(MAX_MODELS):
            model, length = read(address, 2)
            if model in SUNSPEC_END_IDS or address + 2 + length > 0xFFFE:
                break
            models.setdefault(model, range(address, address + 2 + length))
            address += 2 + length
    return models


def _find_marker(read: Reader) -> int:
    for base in SUNSPEC_BASES:
        with suppress(RefusedError):
            if list(read(base, len(SUNSPEC_MARKER))) == SUNSPEC_MARKER:
                return base
    raise ReadingError("found no SunSpec marker", "wrong unit_id", "SunSpec is switched off on the device")
