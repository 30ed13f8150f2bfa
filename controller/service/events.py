"""What happened to the service, and when. No event holds a reading, or comes of the load."""

from dataclasses import dataclass
from enum import StrEnum

from controller.service.faults import ActiveFault


class EventKind(StrEnum):
    START = "start"
    STOPPED = "stopped"
    CRASHED = "crashed"
    LENT = "lent"
    FAULT = "fault"
    PAUSE = "pause"
    RELOAD = "reload"
    CLOCK = "clock"
    RESTORE = "restore"
    ROLLBACK = "rollback"


@dataclass(frozen=True, slots=True)
class Event:
    time_s: float
    end_s: float | None
    """None while it lasts. For a moment, `time_s`."""
    kind: EventKind
    message: str
    fault: ActiveFault | None = None
    """Retries that fail are part of one fault."""

    @property
    def cause(self) -> str:
        return self.fault.cause if self.fault else self.kind


def fault_event(time_s: float, fault: ActiveFault, end_s: float | None = None) -> Event:
    return Event(time_s, end_s, EventKind.FAULT, fault.message, fault)


def moment(time_s: float, kind: EventKind, message: str) -> Event:
    return Event(time_s, time_s, kind, message)
