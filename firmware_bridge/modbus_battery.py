"""A battery that is steered over Modbus, as its profile says.

- A register is written only if it is not known to hold the value already, or if the profile repeats it and it is due.
- A write that may wear flash is first cleared with the budget. Hand-back never asks.
- Whatever we wrote is read back, so a device that fell back, or a second controller, shows in the next reading.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, BatteryReading, Control, Settings, WriteBudget
from firmware_bridge.errors import BudgetError, HandBackError, NotReadyError, ReadingError, RefusedError
from firmware_bridge.formula import Formula
from firmware_bridge.profiles.schema import SETPOINT, BatteryFormulas, BatteryProfile, Write
from firmware_bridge.registers import Registers

READ_BACK_LAG_S = 5.0
"""Dongles answer from a cache, so a register may show its previous value for this long after a write."""
CONFIRM_WAITS_S = (0.0, 0.5, 1.5)


@dataclass(frozen=True)
class Written:
    value: float
    at_s: float
    earlier: tuple[tuple[float, float], ...] = ()
    """The values that it replaced lately, each with the time of its replacement."""

    def explains(self, value: float, now_s: float) -> bool:
        return _same(value, self.value) or any(
            _same(value, earlier) and now_s - until_s < READ_BACK_LAG_S for earlier, until_s in self.earlier
        )


class ModbusBattery:
    def __init__(
        self,
        profile: BatteryProfile,
        formulas: BatteryFormulas,
        registers: Registers,
        budget: WriteBudget,
        clock: Clock,
    ) -> None:
        self._formulas = formulas
        self._profile = profile
        self._registers = registers
        self._budget = budget
        self._clock = clock
        self._efficiency = profile.inverter_efficiency if profile.side == "dc" else 1.0
        steering = (*profile.take_control, *profile.command)
        self._verified = frozenset(write.to for write in steering if write.verify)
        self._polled = frozenset(formulas.names) | _names(steering)
        self._values: Mapping[str, float] = {}
        self._written: dict[str, Written] = {}
        self._in_control = False

    def read(self) -> BatteryReading:
        values = self._values = self._registers.poll(self._polled)
        formulas = self._formulas
        power_w, soc_percent = formulas.power_w(values), formulas.soc_percent(values)
        if power_w is None or soc_percent is None:
            raise self._registers.no_value("battery power" if power_w is None else "the state of charge")
        if not (abs(power_w) <= PLAUSIBLE_POWER_W and 0 <= soc_percent <= 100):
            raise self._registers.implausible("battery power or state of charge")
        return BatteryReading(
            power_w=self._to_ac(power_w),
            soc_percent=soc_percent,
            control=self._control(values),
            max_charge_w=_watts(formulas.max_charge_w, values, 1 / self._efficiency),
            max_discharge_w=_watts(formulas.max_discharge_w, values, self._efficiency),
            solar_w=_watts(formulas.solar_w, values),
            grid_down=_flag(formulas.grid_down, values),
            calibrating=_flag(formulas.calibrating, values),
        )

    def owner_settings(self) -> Settings:
        self._check_requirements()
        restored = frozenset(write.to for write in self._profile.hand_back if write.restore)
        settings = self._registers.read(restored)
        if missing := sorted(restored - settings.keys()):
            raise self._registers.no_value(missing[0])
        return settings

    def take_control(self) -> None:
        self._check_requirements()
        values = self._values = self._registers.read(self._polled)
        self._written = {name: Written(values[name], -math.inf) for name in self._verified if name in values}
        self._send(self._profile.take_control, values)
        self._in_control = True

    def command(self, setpoint_w: float) -> None:
        if not self._in_control:
            raise NotReadyError("control of the battery has not been taken")
        if not abs(setpoint_w) <= PLAUSIBLE_POWER_W:
            raise ValueError("a setpoint must be a plausible number of watts")
        if self._profile.takes == "battery-power":
            setpoint_w = self._to_device_side(setpoint_w)
        elif self._profile.timeout_s is None:
            # This target may stand for ever, so it must never ask for export. 0 would mean "no target" on a Victron.
            setpoint_w = max(setpoint_w, 1.0)
        self._send(self._profile.command, {**self._values, SETPOINT: round(setpoint_w)})

    def hand_back(self, settings: Settings) -> None:
        # A cached read-back may not show our latest writes yet, so what we steered is undone whatever it reads.
        steered, self._written = self._written.keys(), {}
        self._in_control = False
        names = _names(self._profile.hand_back)
        values = self._registers.read(names)
        steps = [(write, self._handed_back(write, settings, values)) for write in self._profile.hand_back]
        goal = {write.to: value for write, value in steps if write.verify}
        if not (steered or _differing(goal, values)):
            return
        for write, value in steps:
            if write.restore:  # An earlier write may have changed it: a Marstek's "stop" sets its work mode.
                with suppress(ReadingError, RefusedError):
                    values = self._registers.read(names)
            if value is not None and (write.to in steered or not _same(values.get(write.to), value)):
                with suppress(RefusedError):  # The later writes may still free the battery; the read-back decides.
                    self._registers.write({write.to: value}, self._profile.write_function)
                    values[write.to] = value
        for wait_s in CONFIRM_WAITS_S:
            self._clock.sleep(wait_s)
            if not (stuck := _differing(goal, self._registers.read(names))):
                return
        raise HandBackError(
            f"{self._registers} did not take back its {', '.join(stuck)}",
            "a second controller is steering it",
            "control over Modbus was switched off on the device",
        )

    def _check_requirements(self) -> None:
        self._registers.check_requirements(self._registers.read(self._profile.required_names))

    def _send(self, writes: Iterable[Write], values: Mapping[str, float]) -> None:
        now_s = self._clock.monotonic()
        wanted = {write.to: (write, self._value(write, values)) for write in writes}
        due = {name: value for name, (write, value) in wanted.items() if self._is_due(write, value, now_s)}
        for name in due:
            storage = self._profile.registers[name].storage
            if storage.may_wear and not self._budget(name, storage):
                raise BudgetError(f"the write budget of {name} is spent")
        # Until a write is answered, the register may hold either value, so nothing is assumed of it.
        replaced = {name: self._written.pop(name) for name in due if name in self._written}
        self._registers.write(due, self._profile.write_function)
        for name, value in due.items():
            earlier = (*old.earlier, (old.value, now_s)) if (old := replaced.get(name)) else ()
            self._written[name] = Written(value, now_s, tuple(e for e in earlier if now_s - e[1] < READ_BACK_LAG_S))

    def _is_due(self, write: Write, value: float, now_s: float) -> bool:
        written = self._written.get(write.to)
        if written is None or not _same(written.value, value):
            return True
        return write.repeat and now_s - written.at_s >= self._profile.refresh_s

    def _value(self, write: Write, values: Mapping[str, float]) -> float:
        value = write.value(values)
        if value is None or not math.isfinite(value):
            raise self._registers.no_value(write.value.text)
        return self._registers.rounded(write.to, value)

    def _handed_back(self, write: Write, settings: Settings, values: Mapping[str, float]) -> float | None:
        """None if the device withholds what the value rests on. That must not hold up the other writes."""
        try:
            if write.restore and write.to in settings:
                return self._registers.rounded(write.to, settings[write.to])
            return self._value(write, values)
        except ReadingError:
            return None

    def _control(self, values: Mapping[str, float]) -> Control:
        if not self._in_control:
            return Control.FREE
        now_s = self._clock.monotonic()
        changed = [
            name
            for name in self._verified & self._written.keys() & values.keys()
            if not self._written[name].explains(values[name], now_s)
        ]
        if not changed:
            return Control.HELD
        return Control.LOST if all(self._is_fallback(name, values) for name in changed) else Control.OVERWRITTEN

    def _is_fallback(self, name: str, values: Mapping[str, float]) -> bool:
        """Whether the register holds what a timeout or a restart would leave in it."""
        defaults = [write.value(values) for write in self._profile.hand_back if write.to == name]
        return any(_same(fallback, values[name]) for fallback in (0.0, *defaults))

    def _to_ac(self, power_w: float) -> float:
        return power_w / self._efficiency if power_w > 0 else power_w * self._efficiency

    def _to_device_side(self, ac_power_w: float) -> float:
        return ac_power_w * self._efficiency if ac_power_w > 0 else ac_power_w / self._efficiency


def _names(writes: Iterable[Write]) -> frozenset[str]:
    """The registers that must be read in order to make and verify these writes."""
    names: set[str] = set()
    for write in writes:
        names |= write.value.names - {SETPOINT}
        if write.verify:
            names.add(write.to)
    return frozenset(names)


def _same(value: float | None, other: float | None) -> bool:
    return value is not None and other is not None and math.isclose(value, other, rel_tol=1e-6, abs_tol=1e-6)


def _differing(goal: Mapping[str, float | None], values: Mapping[str, float]) -> list[str]:
    return [name for name, value in goal.items() if not _same(values.get(name), value)]


def _watts(formula: Formula | None, values: Mapping[str, float], efficiency: float = 1.0) -> float | None:
    watts = formula(values) if formula else None
    return max(watts, 0.0) * efficiency if watts is not None and abs(watts) <= PLAUSIBLE_POWER_W else None


def _flag(formula: Formula | None, values: Mapping[str, float]) -> bool | None:
    value = formula(values) if formula else None
    return None if value is None else bool(value)
