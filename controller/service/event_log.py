"""Turns what the loop sees into events, and ends those that an earlier run left open."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from controller.errors import RunError
from controller.service.events import Event, EventKind, fault_event
from controller.service.faults import ActiveFault
from controller.service.state_dir import StateDir
from controller.service.store import Store, read_events

FAULTS_IN_STATUS = 20
SAVED_EVERY_S = 60.0
"""At most, so that a fault that comes and goes does not wear the SD card."""

ABSENCES = {
    EventKind.STOPPED: "the service was stopped",
    EventKind.LENT: "a technician's command had the devices",
    EventKind.CRASHED: "the service was down, after a crash or a loss of power",
}


class EventLog:
    """For the holder of the owner lock. Events reach the disk with the store's next save."""

    def __init__(self, state: StateDir, store: Store) -> None:
        self._store = store
        stored = []
        with suppress(RunError):  # The store reports a disk that fails.
            stored = read_events(state)
        self._lasting = {event.cause: event for event in stored if event.end_s is None}
        self.latest_faults = tuple(event for event in stored if event.fault)[-FAULTS_IN_STATUS:]
        self._saved_s = -math.inf

    def begin_run(self, time_s: float) -> None:
        if (seen_s := self._store.persistent.running_at_s) is not None:  # The last run never got to `end_run`.
            self.end_run(seen_s, EventKind.CRASHED)
        self._end_all_but(time_s, {EventKind.PAUSE})
        self._store.persistent.running_at_s = time_s
        self._store.save()

    def track(self, time_s: float, faults: Iterable[ActiveFault | None], *, is_paused: bool) -> list[ActiveFault]:
        """Note what holds in this tick. Return the faults that have just begun."""
        present = [fault_event(time_s, fault) for fault in faults if fault]
        present += [Event(time_s, None, EventKind.PAUSE, "protection was paused")] * is_paused
        self._end_all_but(time_s, {event.cause for event in present})
        begun = {event.cause: event for event in present if event.cause not in self._lasting}
        for event in begun.values():
            self.add(event)
        self._store.persistent.running_at_s = time_s
        return [event.fault for event in begun.values() if event.fault]

    def end_run(self, time_s: float, absence: EventKind | None) -> None:
        """The `absence` lasts until the next run begins."""
        self._end_all_but(time_s, {EventKind.PAUSE})
        self._store.persistent.running_at_s = None
        if absence:
            self.add(Event(time_s, None, absence, ABSENCES[absence]))

    def add(self, event: Event) -> None:
        """Add an event, or give one that lasts its end."""
        self._store.add_event(event)
        if event.end_s is None:
            self._lasting[event.cause] = event
        if event.fault:
            faults = {(each.time_s, each.cause): each for each in (*self.latest_faults, event)}
            self.latest_faults = tuple(faults.values())[-FAULTS_IN_STATUS:]

    def wants_save(self, monotonic_s: float) -> bool:
        if is_due := bool(self._store.unsaved_events) and monotonic_s - self._saved_s >= SAVED_EVERY_S:
            self._saved_s = monotonic_s
        return is_due

    def _end_all_but(self, time_s: float, causes: set[str]) -> None:
        for cause in self._lasting.keys() - causes:
            event = self._lasting.pop(cause)
            self.add(replace(event, end_s=max(time_s, event.time_s)))  # The clock may have been stepped back.
