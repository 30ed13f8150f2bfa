"""Running a profile backwards: the values that make its formulas tell the truth, and the setpoint behind its writes.

Formulas are linear in pieces, so a short search finds both.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product

from firmware_bridge.formula import Formula, Value, Values
from firmware_bridge.profiles.schema import AC_SETPOINT, SETPOINT, SETPOINTS, BatteryProfile, Profile, Register, Write

MOST_TRIALS = 2000
AMPLE = 1000.0
"""Enough that a factor or a cap is out of the way of the value that is solved for."""
MOST_POWER_W = 60_000
COUNTS = {"u16": (0, 0xFFFE), "i16": (-0x7FFE, 0x7FFE), "u32": (0, 2**32 - 1), "i32": (-(2**31) + 1, 2**30)}


class Inversion:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        # A register always holds something. A JSON field can be left out.
        self.values: dict[str, Value] = dict.fromkeys(profile.registers, 0.0)

    def step(self, name: str) -> float:
        point = self._profile.points[name]
        return point.scale * (1 if isinstance(point, Register) and point.type != "f32" else 1e-3)

    def meet_requirements(self) -> None:
        for requirement in self._profile.require.values():
            self.choose(requirement.holds, is_true=True, free=requirement.holds.names)

    def choose(self, formula: Formula, *, is_true: bool, free: Iterable[str]) -> None:
        """Make a test come out as wanted, if the `free` names can."""
        if formula(self.values) != is_true:
            trials = self._trials(formula, sorted(free), is_test=True)
            self.values = next((each for each in trials if _truth(formula(each)) is is_true), self.values)

    def solve(self, formula: Formula, target: float, free: Iterable[str]) -> bool:
        """Make a formula give `target`, as nearly as one of the `free` names can. Say whether it could."""
        names = sorted(free)
        for trial, name, sign in ((t, n, s) for t in self._trials(formula, names) for n in names for s in (1, -1)):
            step, probe = self.step(name), sign * self._profile.points[name].scale
            near, far = (formula({**trial, name: probe * counts}) for counts in (10, 20))
            if near is None or far is None or near == far:
                continue
            slope = (far - near) / (10 * probe)
            value = round((10 * probe + (target - near) / slope) / step) * step
            result = formula({**trial, name: value})
            if self._fits(name, value) and result is not None and abs(result - target) <= abs(slope * step):
                self.values = {**trial, name: value}
                return True
        return False

    def _trials(self, formula: Formula, names: list[str], *, is_test: bool = False) -> Iterator[dict[str, Value]]:
        """The present values, with the free ones set to the plainest choices first. A test keeps what it can."""
        nudges = (0, 1, -1) if is_test else (0,)
        texts = [each for each in formula.constants if isinstance(each, str)]
        numbers = [each + nudge for nudge in nudges for each in formula.constants if not isinstance(each, str)]
        choices: list[Value | None] = [*[None] * bool(self._profile.fields), 0.0, 1.0, *numbers, *texts, AMPLE]
        by_name = [dict.fromkeys([self.values.get(name)] * is_test + choices) for name in names]
        for chosen in islice(product(*by_name), MOST_TRIALS):
            trial = self.values | dict(zip(names, chosen, strict=True))
            if all(self._fits(name, trial[name]) for name in names):
                yield {name: value for name, value in trial.items() if value is not None}

    def _fits(self, name: str, value: Value | None) -> bool:
        point = self._profile.points[name]
        if not isinstance(point, Register):
            return value is None or isinstance(value, str) == self._profile.fields[name].text
        lowest, highest = COUNTS.get(point.type, (-math.inf, math.inf))
        return isinstance(value, int | float) and lowest <= value / point.scale <= highest


def _truth(number: float | None) -> bool | None:
    return None if number is None else bool(number)


def outcome(writes: Iterable[Write], values: Values) -> dict[str, Value | None]:
    """What `writes` leave behind."""
    made = (write for write in writes if not write.when or write.when(values) != 0)
    return {name: formula.value(values) for write in made for name, formula in write.formulas.items() if formula}


def with_setpoint(profile: BatteryProfile, values: Values, ac_w: float) -> Values:
    is_power = profile.takes == "battery-power"
    return {**values, SETPOINT: profile.from_ac(ac_w) if is_power else ac_w, AC_SETPOINT: ac_w}


def holds(wanted: Mapping[str, Value | None], inversion: Inversion) -> bool:
    """Whether the device holds each value, to within its resolution."""

    def is_near(name: str, value: Value | None) -> bool:
        held = inversion.values.get(name)
        if isinstance(held, int | float) and isinstance(value, int | float):
            return abs(held - value) <= max(inversion.step(name) / 2, 0.02)
        return held == value

    return all(is_near(name, value) for name, value in wanted.items())


def commanded_w(profile: BatteryProfile, inversion: Inversion) -> float | None:
    """The AC setpoint whose command would have left the values as they are."""
    values, candidates = inversion.values, [0.0]
    for write, sign in product(profile.command, (1, -1)):
        for name, formula in write.formulas.items():
            if formula and formula.names & SETPOINTS and isinstance(held := values.get(name), int | float):
                candidates.append(sign * _crossing(profile, formula, held, values, sign))
    fitting = (w for w in candidates if holds(outcome(profile.command, with_setpoint(profile, values, w)), inversion))
    return next(fitting, None)


def _crossing(profile: BatteryProfile, formula: Formula, held: float, values: Values, sign: int) -> float:
    """By bisection, the least power in one direction at which `formula` reaches `held`."""

    def error(size_w: float) -> float:
        return (formula(with_setpoint(profile, values, sign * size_w)) or 0.0) - held

    low_w, high_w = 0.01, float(MOST_POWER_W)
    at_low = error(low_w)
    while high_w - low_w > 0.001:
        middle_w = (low_w + high_w) / 2
        low_w, high_w = (middle_w, high_w) if error(middle_w) * at_low > 0 else (low_w, middle_w)
    return high_w
