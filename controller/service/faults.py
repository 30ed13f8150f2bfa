"""Why the service is not steering. No text here holds a reading, so all of it may be logged and published."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from firmware_bridge.errors import DeviceError


class Cause(StrEnum):
    STARTING = "starting"
    METER_SILENT = "meter-silent"
    METER_FROZEN = "meter-frozen"
    METER_SLOW = "meter-slow"
    METER_BLIND = "meter-blind"
    BATTERY_SILENT = "battery-silent"
    POWER_CUT = "power-cut"
    CALIBRATING = "calibrating"
    NOT_READY = "not-ready"
    REFUSED = "refused"
    WRONG_SIGN = "wrong-sign"
    NOT_FOLLOWING = "not-following"
    SECOND_CONTROLLER = "second-controller"
    CONTROL_LOST = "control-lost"
    BUDGET_SPENT = "budget-spent"
    DISK = "disk"
    HAND_BACK_FAILED = "hand-back-failed"


@dataclass(frozen=True)
class ActiveFault:
    cause: Cause
    message: str
    hints: tuple[str, ...] = ()
    """What to look at, the likeliest first."""

    @classmethod
    def of(cls, cause: Cause, subject: str, error: Exception) -> Self:
        return cls(
            cause, f"{subject}: {error}", tuple(filter(None, error.causes)) if isinstance(error, DeviceError) else ()
        )

    def __str__(self) -> str:
        return f"{self.message} (check: {'; '.join(self.hints)})" if self.hints else self.message


STARTING = ActiveFault(Cause.STARTING, "waiting for the first readings")
METER_FROZEN = ActiveFault(
    Cause.METER_FROZEN,
    "the meter's reading has stopped changing",
    ("a gateway or proxy that answers from its cache", "the battery is not behind this meter"),
)
METER_SLOW = ActiveFault(
    Cause.METER_SLOW,
    "the meter is too slow to steer by",
    ("it must give a new reading at least every 10 s", "a gateway or proxy that answers from its cache"),
)
POWER_CUT = ActiveFault(Cause.POWER_CUT, "the grid is down, or has been back for less than five minutes")
CALIBRATING = ActiveFault(Cause.CALIBRATING, "the battery is running its own calibration")
METER_REVERSED = ActiveFault(
    Cause.WRONG_SIGN,
    "wrong sign: the meter moves against the battery",
    ("the meter is wired backwards: change meter.reverse", "the meter shows export without a sign"),
)
METER_BLIND = ActiveFault(
    Cause.METER_BLIND,
    "the meter does not show the battery's moves",
    ("the battery is not behind this meter", "its readings are more than 12 s old", "wrong current transformer ratio"),
)
BATTERY_REVERSED = ActiveFault(
    Cause.WRONG_SIGN,
    "wrong sign: the battery's power is the opposite of the command",
    ("its firmware has changed a register's sign", "wrong battery profile", "a second controller"),
)
NOT_FOLLOWING = ActiveFault(
    Cause.NOT_FOLLOWING,
    "the battery does not follow its commands",
    ("a schedule or the maker's cloud overrules them", "it is switched off, or too cold"),
)
SECOND_CONTROLLER = ActiveFault(
    Cause.SECOND_CONTROLLER,
    "a second controller is writing to the battery",
    ("switch off battery control in evcc, Home Assistant or the maker's energy manager",),
)
CONTROL_LOST = ActiveFault(
    Cause.CONTROL_LOST,
    "the battery keeps leaving remote control",
    ("a second controller resets it", "its timeout is shorter than the profile says"),
)
SECOND_METER_DOUBTED = "the big load's meter reads more than the whole home uses, and is ignored: run `loadveil probe`"
