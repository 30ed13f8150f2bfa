"""A battery that is polled and steered, over Modbus or HTTP, as its profile says.

- A write is made only if its value is not known to be there already, or if the profile asks for it anyway.
- A write that may wear flash is first cleared with the budget. Hand-back never asks.
- Whatever reads back is checked, so a device that fell back, or a second controller, shows in the next reading.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, BatteryReading, Control, Settings, WriteBudget
from firmware_bridge.errors import BudgetError, DeviceError, HandBackError, NotReadyError, ReadingError, RefusedError
from firmware_bridge.formula import Formula, Value, Values
from firmware_bridge.points import PolledPoints, battery_reading, flag
from firmware_bridge.profiles.schema import AC_SETPOINT, SETPOINT, SETPOINTS, BatteryProfile, Write

READ_BACK_LAG_S = 5.0
"""Dongles answer from a cache, so a register may show its previous value for this long after a write."""
CONFIRM_POLL_S = 1.0


@dataclass(frozen=True)
class Written:
    value: Value
    at_s: float
    earlier: tuple[tuple[Value, float], ...] = ()
    """The values that it replaced lately, each with the time of its replacement."""

    def explains(self, value: Value, now_s: float) -> bool:
        return same(value, self.value) or any(
            same(value, earlier) and now_s - until_s < READ_BACK_LAG_S for earlier, until_s in self.earlier
        )

    def replaced_by(self, value: Value, now_s: float) -> "Written":
        earlier = (*self.earlier, (self.value, now_s))
        return Written(value, now_s, tuple(each for each in earlier if now_s - each[1] < READ_BACK_LAG_S))


@dataclass(frozen=True)
class PreparedWrite:
    """One of the profile's writes, with its values worked out."""

    write: Write
    values: Values


class PolledBattery:
    def __init__(self, profile: BatteryProfile, points: PolledPoints, budget: WriteBudget, clock: Clock) -> None:
        self._profile = profile
        self._points = points
        self._budget = budget
        self._clock = clock
        steering = (*profile.take_control, *profile.command)
        self._verified = frozenset(name for write in steering for name in profile.verified(write))
        self._judged = self._verified - {name for write in steering if write.if_refused for name in write.formulas}
        watched = {name for name in profile.required_names if profile.points[name].every_s}
        self._polled = self._names_to_read(steering).union(profile.read.names, watched)
        self._unwatched = (profile.required_names - self._polled).union(*(write.formulas for write in steering))
        """The requirements on these are not checked while steering: they are not read, or hold our own values."""
        self._values: Values = {}
        self._owner_settings: Settings = {}
        self._written: dict[str, Written] = {}
        self._touched: set[str] = set()
        """What may have been changed since the last hand-back."""
        self._warnings: tuple[str, ...] = ()
        self._in_control = self._has_said_steered = False
        self._commanded_s, self._commanded_w = -math.inf, 0.0

    def read(self) -> BatteryReading:
        values = self._values = self._points.poll(self._polled)
        reading = battery_reading(self._profile, values, self._points)
        return replace(reading, control=self._control(values), warnings=self._warnings)

    def owner_settings(self) -> Settings:
        points = self._profile.points
        restored = {name for write in self._profile.hand_back if write.restore for name in write.formulas}
        restored = {name for name in restored if not points[name].write_only}
        values = self._points.read(self._profile.required_names | restored)
        self._points.check_requirements(values)
        if missing := sorted(name for name in restored - values.keys() if not points[name].optional):
            raise self._points.no_value(missing[0])
        self._owner_settings = {name: values[name] for name in sorted(restored & values.keys())}
        return self._owner_settings

    def take_control(self) -> None:
        profile = self._profile
        values = self._points.read(
            self._names_to_read((*profile.take_control, *profile.command)) | profile.required_names
        )
        # When control is armed again, what we steer still holds our own values.
        self._points.check_requirements(values, ignored=frozenset(self._touched))
        self._values = {**self._values, **values}
        self._written = {name: Written(values[name], -math.inf) for name in self._verified if name in values}
        self._warnings, self._has_said_steered, self._commanded_s = (), False, -math.inf
        self._send(self._due_steps(profile.take_control, values, is_command=False), is_command=False)
        self._in_control = True

    def command(self, setpoint_w: float) -> None:
        if not self._in_control:
            raise NotReadyError("control of the battery has not been taken")
        if not abs(setpoint_w) <= PLAUSIBLE_POWER_W:
            raise ValueError("a setpoint must be a plausible number of watts")
        profile, now_s = self._profile, self._clock.monotonic()
        is_stop = not setpoint_w and self._commanded_w
        if not self._has_settled() or (now_s - self._commanded_s < profile.command_period_s and not is_stop):
            return
        if profile.takes == "battery-power":
            device_w = profile.from_ac(setpoint_w)
        else:
            # A target that may stand for ever must never ask for export. 0 would mean "no target" on a Victron.
            device_w = setpoint_w = max(setpoint_w, 1.0) if profile.timeout_s is None else setpoint_w
        values = {**self._values, SETPOINT: float(round(device_w)), AC_SETPOINT: float(round(setpoint_w))}
        if steps := self._due_steps(profile.command, values, is_command=True):
            self._send(steps, is_command=True)
            self._commanded_s, self._commanded_w = now_s, setpoint_w
            self._has_settled()

    def hand_back(self, settings: Settings) -> None:
        profile = self._profile
        self._in_control, self._written, self._warnings = False, {}, ()
        names = self._names_to_read(profile.hand_back).union(profile.read.steered.names if profile.read.steered else ())
        values = self._points.read(names)
        writes = [write for write in profile.hand_back if flag(write.when, values) is not False]
        steps = [(write, self._handed_back(write, settings, values)) for write in writes]
        goal = {name: wanted[name] for write, wanted in steps for name in profile.verified(write) if name in wanted}
        # A cached read-back may not show our latest writes yet, so what we steered is undone whatever it reads.
        touched, self._touched = self._touched, set()
        if not (touched or any(write.always for write in writes) or self._not_handed_back(goal, values)):
            return
        refused: list[str] = []
        has_written = False
        for write, wanted in steps:
            if write.restore and has_written and not write.always:  # An earlier write may have changed it.
                with suppress(ReadingError, RefusedError):
                    values = self._points.read(names)
            known = {name: value for name, value in wanted.items() if value is not None}
            is_there = not (write.always or touched & known.keys() or _differing(known, values))
            if is_there or len(known) < len(write.formulas):
                continue
            has_written = True
            try:
                self._points.write(known)
            except RefusedError:  # The later writes may still free the battery; the read-back decides.
                if write.if_refused:
                    goal = {name: value for name, value in goal.items() if name not in known}
                elif write.always:
                    refused += list(known)
            else:
                values.update(known)
                self._clock.sleep(write.wait_s)
        if stuck := self._confirm(goal, names) or [name for name in refused if name not in goal]:
            raise HandBackError(
                f"{self._points} did not take back its {', '.join(stuck)}",
                "a second controller is steering it",
                "remote control was switched off on the device",
            )

    def _confirm(self, goal: Mapping[str, Value | None], names: frozenset[str]) -> list[str]:
        """What is still not handed back once the device has had its time."""
        deadline_s = self._clock.monotonic() + self._profile.confirm_s
        while (stuck := self._not_handed_back(goal, self._points.read(names))) and self._clock.monotonic() < deadline_s:
            self._clock.sleep(CONFIRM_POLL_S)
        return stuck

    def _not_handed_back(self, goal: Mapping[str, Value | None], values: Values) -> list[str]:
        return _differing(goal, values) + ["own control"] * bool(flag(self._profile.read.steered, values))

    def _handed_back(self, write: Write, settings: Settings, values: Values) -> dict[str, Value | None]:
        """None where the device withholds what a value rests on. That must not hold up the other writes."""
        wanted: dict[str, Value | None] = {}
        for name, formula in write.formulas.items():
            try:
                if write.restore and name in settings:
                    wanted[name] = self._points.rounded(name, settings[name])
                elif formula:
                    wanted[name] = self._value(name, formula, values)
            except ReadingError:
                wanted[name] = None
        return wanted

    def _due_steps(self, writes: Iterable[Write], values: Values, *, is_command: bool) -> list[PreparedWrite]:
        now_s = self._clock.monotonic()
        held = {name: written.value for name, written in self._written.items()}
        steps: list[tuple[PreparedWrite, bool]] = []
        for write in writes:
            if write.when and flag(write.when, {**values, **held}) is False:
                continue
            wanted = {name: self._value(name, formula, values) for name, formula in write.formulas.items() if formula}
            is_stale = write.repeat and any(
                now_s - self._written[name].at_s >= self._profile.refresh_s for name in wanted.keys() & self._written
            )
            steps.append((PreparedWrite(write, wanted), is_stale or bool(_differing(wanted, held))))
            held |= wanted
        is_any_due = not is_command or any(is_due for _, is_due in steps)
        return [step for step, is_due in steps if is_due or (step.write.always and is_any_due)]

    def _send(self, steps: Sequence[PreparedWrite], *, is_command: bool) -> None:
        for name in (name for step in steps for name in step.values):
            storage = self._profile.points[name].storage
            if storage.may_wear and not self._budget(name, storage):
                raise BudgetError(f"the write budget of {name} is spent")
        for step in self._joined(steps):
            try:
                self._write(step, may_answer_later=is_command and not (step.write.if_refused or step.write.wait_s))
            except RefusedError as error:
                if not step.write.if_refused:
                    causes = filter(None, (*error.causes, self._profile.setup))
                    raise RefusedError(f"cannot set {', '.join(step.values)}: {error}", *causes) from None
                self._touched -= step.values.keys()
                self._warnings = tuple(dict.fromkeys((*self._warnings, step.write.if_refused)))
            self._clock.sleep(step.write.wait_s)

    def _joined(self, steps: Iterable[PreparedWrite]) -> list[PreparedWrite]:
        """Plain writes to neighbours go in one request, so that they take effect together."""
        joined: list[PreparedWrite] = []
        for step in steps:
            if joined and self._can_join(joined[-1], step):
                joined[-1] = PreparedWrite(step.write, {**joined[-1].values, **step.values})
            else:
                joined.append(step)
        return joined

    def _can_join(self, first: PreparedWrite, second: PreparedWrite) -> bool:
        if first.write.wait_s or any(step.write.block or step.write.if_refused for step in (first, second)):
            return False
        return self._points.joins(list(first.values)[-1], next(iter(second.values)))

    def _write(self, step: PreparedWrite, *, may_answer_later: bool) -> None:
        now_s = self._clock.monotonic()
        # Until a write is answered, the device may hold either value, so nothing is assumed of it.
        replaced = {name: self._written.pop(name) for name in step.values if name in self._written}
        self._touched |= step.values.keys()
        (self._points.start_write if may_answer_later else self._points.write)(step.values)
        for name, value in step.values.items():
            self._written[name] = (
                replaced[name].replaced_by(value, now_s) if name in replaced else Written(value, now_s)
            )

    def _has_settled(self) -> bool:
        try:
            return self._points.has_settled()
        except DeviceError:
            for name in (name for write in self._profile.command for name in write.formulas):
                self._written.pop(name, None)
            self._commanded_s = -math.inf
            raise

    def _value(self, name: str, formula: Formula, values: Values) -> Value:
        value = formula.value(values)
        if value is None or not (isinstance(value, str) or math.isfinite(value)):
            raise self._points.no_value(formula.text)
        return self._points.rounded(name, value)

    def _control(self, values: Values) -> Control:
        if not self._in_control:
            return Control.FREE
        now_s = self._clock.monotonic()
        changed = [
            name
            for name in self._judged & self._written.keys() & values.keys()
            if not self._written[name].explains(values[name], now_s)
        ]
        if not all(self._is_fallback(name, values) for name in changed):
            return Control.OVERWRITTEN
        # The device's `steered` flag lags, so False means lost control only after it has been True.
        is_steered = flag(self._profile.read.steered, values)
        self._has_said_steered |= bool(is_steered)
        has_let_go = self._has_said_steered and is_steered is False
        # Taking control again names a setting that someone has changed meanwhile.
        is_lost = changed or has_let_go or self._points.unmet_requirement(values, self._unwatched)
        return Control.LOST if is_lost else Control.HELD

    def _is_fallback(self, name: str, values: Values) -> bool:
        """Whether the device holds what a timeout or a restart would leave there."""
        defaults = [formula.value(values) for write in self._profile.hand_back if (formula := write.formulas.get(name))]
        return any(same(fallback, values[name]) for fallback in (0.0, self._owner_settings.get(name), *defaults))

    def _names_to_read(self, writes: Iterable[Write]) -> frozenset[str]:
        """What must be read in order to make and verify these writes."""
        names: set[str] = set()
        for write in writes:
            names.update(write.inputs, self._profile.verified(write), write.when.names if write.when else ())
        return frozenset(names - SETPOINTS)


def same(value: Value | None, other: Value | None) -> bool:
    if value is None or other is None:
        return False
    if isinstance(value, str) or isinstance(other, str):
        return value == other
    return math.isclose(value, other, rel_tol=1e-6, abs_tol=1e-6)


def _differing(goal: Mapping[str, Value | None], values: Values) -> list[str]:
    return [name for name, value in goal.items() if not same(values.get(name), value)]
