"""A profile's named values on one device, and the readings that its formulas make of them.

`registers`, `http_fields` and `mqtt_devices` fetch the values.
"""

from abc import ABC, abstractmethod

from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, BatteryReading, MeterReading
from firmware_bridge.errors import NotReadyError, ReadingError
from firmware_bridge.formula import Formula, Value, Values
from firmware_bridge.profiles import MeterProfile
from firmware_bridge.profiles.schema import BatteryProfile, MeterFormulas, Profile, Requirement


class DevicePoints:
    """`str` of it says where the device is."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def forget(self) -> None:
        """Assume nothing any more: the device may have restarted."""

    def unmet_requirement(self, values: Values, ignored: frozenset[str] = frozenset()) -> Requirement | None:
        """A requirement is met if it rests on `ignored` names, or on an optional one that this device lacks."""
        for requirement in self._profile.require.values():
            names = requirement.holds.names
            if names & ignored or (holds := requirement.holds(values)):
                continue
            if holds is not None or not any(self._profile.points[name].optional for name in names):
                return requirement
        return None

    def check_requirements(self, values: Values, ignored: frozenset[str] = frozenset()) -> None:
        if requirement := self.unmet_requirement(values, ignored):
            self.forget()
            raise NotReadyError(f"{self} is not set up: {requirement.otherwise}")

    def no_value(self, what: str) -> ReadingError:
        """The error for something that had to be there. The next request starts afresh."""
        self.forget()
        causes = ("the device is starting, or has lost its sensor or battery", *self._wrong_settings())
        return ReadingError(f"{self} has no value for {what}", *causes)

    def implausible(self, what: str) -> ReadingError:
        self.forget()
        return ReadingError(f"{self} gives an impossible {what}", *self._wrong_settings())

    def _wrong_settings(self) -> tuple[str, ...]:
        return ("wrong profile, or a wrong path or scale in it or in the URL",)


class PolledPoints(DevicePoints, ABC):
    @abstractmethod
    def poll(self, names: frozenset[str]) -> dict[str, Value]:
        """The values of `names`, reusing those whose `every_s` has not passed. One without a value is left out."""

    @abstractmethod
    def read(self, names: frozenset[str]) -> dict[str, Value]:
        """Like `poll`, but everything comes from the device now."""

    @abstractmethod
    def rounded(self, name: str, value: Value) -> Value:
        """What the device will hold after `value` is written."""

    @abstractmethod
    def write(self, values: Values) -> None:
        """Make one request, and wait for its answer."""

    def joins(self, name: str, following: str) -> bool:
        """Whether two writes in a row can go in one request, and so take effect together."""
        return False

    def start_write(self, values: Values) -> None:
        """Like `write`, but the answer may be left to `has_settled`."""
        self.write(values)

    def has_settled(self) -> bool:
        """Whether every started write has been answered. Raises the failure of one, once."""
        return True


def meter_reading(formulas: MeterFormulas, values: Values, device: DevicePoints) -> MeterReading:
    device.check_requirements(values)
    power_w = formulas.power_w(values)
    if power_w is None:
        raise device.no_value("power")
    phases_w = [watts for formula in formulas.phases_w if (watts := formula(values)) is not None]
    if not all(abs(watts) <= PLAUSIBLE_POWER_W for watts in (power_w, *phases_w)):
        raise device.implausible("power")
    return MeterReading(power_w, tuple(phases_w) if len(phases_w) == len(formulas.phases_w) else ())


def battery_reading(profile: BatteryProfile, values: Values, device: DevicePoints) -> BatteryReading:
    formulas = profile.read
    power_w, soc_percent = formulas.power_w(values), formulas.soc_percent(values)
    if power_w is None or soc_percent is None:
        # A requirement may tell why, if it rests only on what has been read.
        device.check_requirements(values, ignored=profile.required_names - (formulas.names & values.keys()))
        raise device.no_value("battery power" if power_w is None else "the state of charge")
    if not (abs(power_w) <= PLAUSIBLE_POWER_W and 0 <= soc_percent <= 100):
        raise device.implausible("battery power or state of charge")
    lowest, highest = _percent(formulas.min_soc_percent, values), _percent(formulas.max_soc_percent, values)
    most_in_w, most_out_w = _watts(formulas.max_charge_w, values), _watts(formulas.max_discharge_w, values)
    is_full, is_empty = highest is not None and soc_percent >= highest, lowest is not None and soc_percent <= lowest
    return BatteryReading(
        power_w=profile.to_ac(power_w),
        soc_percent=soc_percent,
        max_charge_w=0.0 if is_full else most_in_w and profile.to_ac(most_in_w),
        max_discharge_w=0.0 if is_empty else most_out_w and -profile.to_ac(-most_out_w),
        solar_w=_watts(formulas.solar_w, values),
        grid_down=flag(formulas.grid_down, values),
        calibrating=flag(formulas.calibrating, values),
        min_soc_percent=lowest,
        max_soc_percent=highest,
    )


def flag(formula: Formula | None, values: Values) -> bool | None:
    value = formula(values) if formula else None
    return None if value is None else bool(value)


def _watts(formula: Formula | None, values: Values) -> float | None:
    watts = formula(values) if formula else None
    return max(watts, 0.0) if watts is not None and abs(watts) <= PLAUSIBLE_POWER_W else None


def _percent(formula: Formula | None, values: Values) -> float | None:
    """A limit of 0 is none: it is also what a register reads that the firmware does not use."""
    percent = formula(values) if formula else None
    return percent if percent and 0 < percent <= 100 else None


class PolledMeter:
    def __init__(self, profile: MeterProfile, points: PolledPoints, clock: Clock) -> None:
        assert profile.read, "every polled meter has formulas"
        self._formulas = profile.read
        self._points = points
        # These may go beyond the formulas: a voltage shows that the meter is alive while power stands still.
        self._names = frozenset(name for name, point in profile.points.items() if not point.write_only)
        self._clock = clock
        self._sample: Values = {}
        self._sampled_s = 0.0

    def read(self) -> MeterReading:
        values = self._points.poll(self._names)
        reading = meter_reading(self._formulas, values, self._points)
        now_s = self._clock.monotonic()
        if fresh := values != self._sample:
            self._sample, self._sampled_s = values, now_s
        return MeterReading(reading.power_w, reading.phases_w, fresh, now_s - self._sampled_s)
