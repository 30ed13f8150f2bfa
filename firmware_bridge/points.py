"""A profile's named values on one device. See `registers` for Modbus, `http_fields` and `mqtt_devices`."""

from abc import ABC, abstractmethod

from firmware_bridge.errors import NotReadyError, ReadingError
from firmware_bridge.formula import Value, Values
from firmware_bridge.profiles.schema import Profile, Requirement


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
