"""What can go wrong. No message holds a reading, so every one of them may be logged."""

WRONG_PROFILE = "wrong profile, or firmware that lacks this register"


class SetupError(ValueError):
    """An address or a profile that the user has to correct."""


class DeviceError(Exception):
    """A device could not be read or steered. `causes` lists what to look at, the likeliest first."""

    def __init__(self, message: str, *causes: str) -> None:
        super().__init__(message)
        self.causes = causes


class LinkError(DeviceError):
    """No valid answer came."""


class PortError(LinkError):
    """The port would not open."""


class RefusedError(DeviceError):
    """The device answered with a Modbus exception or an HTTP error."""


class AbsentError(RefusedError):
    """The device does not have what was asked for, or not all of it."""


class ReadingError(DeviceError):
    """The answer holds a "no value" marker, or a value that cannot be true."""


class NoSampleYetError(DeviceError):
    """A meter that sends at its own pace has not had time to send since its port was opened."""


class NotReadyError(DeviceError):
    """A setting on the device rules out its use. The message says what the installer has to change."""


class BudgetError(DeviceError):
    """The write budget refused a write that may wear the device's flash. Nothing of the command was sent."""


class HandBackError(DeviceError):
    """The device does not confirm that it is back under its own control."""
