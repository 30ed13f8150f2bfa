"""A profile's registers on one device: read in few requests, scaled, and written by name."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from firmware_bridge.errors import DeviceError, LinkError, NotReadyError, ReadingError, RefusedError
from firmware_bridge.modbus import WRONG_PROFILE, WRONG_UNIT, ModbusLink, Unit
from firmware_bridge.profiles.schema import Profile, Register
from firmware_bridge.sunspec import discover_models
from firmware_bridge.words import decode, encode

RETRY_ABSENT_S = 60.0
MAX_SCALE_FACTOR = 10
SMALLEST_TRUE_VALUE, LARGEST_TRUE_VALUE = 1e-9, 1e12
"""A float that is read with its words swapped is seldom within these."""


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


class Registers:
    def __init__(self, profile: Profile, link: ModbusLink, unit_id: int) -> None:
        self._profile = profile
        self._link = link
        self._unit = Unit(unit_id, profile.reply_timeout_s, profile.request_gap_s, profile.reconnect_gap_s)
        self._located: dict[str, Register] = {}
        self._plans: dict[frozenset[str], list[Block]] = {}
        self._values: dict[str, float] = {}
        self._steps: dict[str, float] = {}
        """What one count of each register is worth, by its latest scale factor."""

    def __str__(self) -> str:
        return f"unit {self._unit.id} at {self._link.address}"

    def poll(self, names: frozenset[str]) -> dict[str, float]:
        """The values of `names`, reusing those whose `every_s` has not passed. One without a value is left out."""
        now_s = self._link.clock.monotonic()
        try:
            for block in self._plan(names):
                if block.due_s <= now_s:
                    self._read(block, now_s)
        except DeviceError:
            self.forget()
            raise
        return {name: self._values[name] for name in names if name in self._values}

    def read(self, names: frozenset[str]) -> dict[str, float]:
        """Like `poll`, but everything comes from the device now."""
        for block in self._plan(names):
            block.due_s = -math.inf
        return self.poll(names)

    def check_requirements(self, values: Mapping[str, float]) -> None:
        """A requirement on an optional register that this device lacks is met."""
        for requirement in self._profile.require.values():
            holds = requirement.holds(values)
            is_optional = any(self._profile.registers[name].optional for name in requirement.holds.names)
            if not holds and not (holds is None and is_optional):
                self.forget()
                raise NotReadyError(f"{self} is not set up: {requirement.otherwise}")

    def rounded(self, name: str, value: float) -> float:
        """What the register will read after `value` is written. Its scale factor must have been read before."""
        register = self._profile.registers[name]
        number = decode(register.type, self._encode(name, value), self._profile.word_order)
        if number is None:
            raise self._cannot_hold(name)
        return number * self._step(name)

    def write(self, values: Mapping[str, float], function: int) -> None:
        """Write in order. With function 16, neighbours go in one request, so they take effect together."""
        located = self._locate()
        requests: list[tuple[int, list[int]]] = []
        for name, value in values.items():
            if name not in located:
                raise self.no_value(name)
            address, words = located[name].address, self._encode(name, value)
            if function == 16 and requests and requests[-1][0] + len(requests[-1][1]) == address:
                requests[-1][1].extend(words)
            else:
                requests.append((address, list(words)))
        try:
            for address, run in requests:
                self._link.write(self._unit, address, run, function)
        except LinkError:
            self.forget()
            raise
        self._values.update(values)

    def forget(self) -> None:
        """Assume nothing any more: the device may have restarted, with its SunSpec models elsewhere."""
        self._located = {}
        self._plans.clear()
        self._values.clear()

    def no_value(self, what: str) -> ReadingError:
        """The error for something that had to be there. The next request starts afresh."""
        self.forget()
        causes = ("the device is starting, or has lost its sensor or battery", WRONG_PROFILE, WRONG_UNIT)
        return ReadingError(f"{self} has no value for {what}", *causes)

    def implausible(self, what: str) -> ReadingError:
        self.forget()
        word_order = f"the device's word order is not {self._profile.word_order}"
        return ReadingError(f"{self} gives an impossible {what}", word_order, WRONG_PROFILE, WRONG_UNIT)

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

    def _read(self, block: Block, now_s: float) -> None:
        for name in block.registers:
            self._values.pop(name, None)
        try:
            words = self._link.read(self._unit, block.first.table, block.start, block.end - block.start)
        except RefusedError:
            if not block.first.optional:
                raise
            block.due_s = now_s + RETRY_ABSENT_S
            return
        block.due_s = now_s + block.first.every_s
        for name, register in block.registers.items():
            self._decode(name, register, words, block.start)

    def _decode(self, name: str, register: Register, words: Sequence[int], start: int) -> None:
        offset = register.address - start
        number = decode(register.type, words[offset : offset + register.size], self._profile.word_order)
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

    def _encode(self, name: str, value: float) -> tuple[int, ...]:
        try:
            return encode(self._profile.registers[name].type, value / self._step(name), self._profile.word_order)
        except ValueError:
            raise self._cannot_hold(name) from None

    def _cannot_hold(self, name: str) -> DeviceError:
        return DeviceError(f"the value for {name} does not fit its register", "the configured power is too high")


def _at_its_address(register: Register, models: Mapping[int, int]) -> Register | None:
    if not register.models:
        return register
    base = next((models[model] for model in register.models if model in models), None)
    if base is None or base + _span(register)[1] > 0x10000:
        return None
    scale_factor = None if register.scale_factor is None else base + register.scale_factor
    return register.model_copy(update={"address": base + register.address, "scale_factor": scale_factor})


def _span(register: Register) -> tuple[int, int]:
    factor = register.address if register.scale_factor is None else register.scale_factor
    return min(register.address, factor), max(register.address + register.size, factor + 1)


def _blocks(registers: Iterable[tuple[str, Register]], max_read: int, max_skip: int) -> list[Block]:
    def manner(register: Register) -> tuple[float, bool, str]:
        return register.every_s, register.optional, register.table

    blocks: list[Block] = []
    for name, register in sorted(registers, key=lambda item: (manner(item[1]), _span(item[1]))):
        start, end = _span(register)
        last = blocks[-1] if blocks and manner(blocks[-1].first) == manner(register) else None
        if last and start - last.end <= max_skip and end - last.start <= max_read:
            last.end = max(last.end, end)
            last.registers[name] = register
        else:
            blocks.append(Block(start, end, {name: register}))
    return blocks
