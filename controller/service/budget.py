"""The daily budget for writes that may wear a device's flash.

Its day is 24 hours of the service's running time, so no change of the wall clock refills it. Writes are booked on
disk before they are made, so a crash can only cost budget.
"""

from collections import Counter

from controller.service.store import Store
from firmware_bridge.clock import Clock
from firmware_bridge.devices import Storage
from models.days import DAY_S

DAILY_WRITES = {Storage.STORED: 48, Storage.UNKNOWN: 5_000}
"""For each register. A setpoint's keep-alives alone can take 1,440."""
BOOKED_AT_ONCE = {Storage.STORED: 1, Storage.UNKNOWN: 250}
LOW_AT = 0.8
"""Only this threshold is published. The count itself would tell of the load, since a setpoint moves with it."""


class Budget:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._spent = Counter(store.persistent.writes)
        self._counted_to_s = clock.monotonic()
        self.is_low = False

    def __call__(self, register: str, storage: Storage) -> bool:
        """Count one write, or refuse it."""
        self.keep_time()
        persistent, spent = self._store.persistent, self._spent[register]
        self.is_low |= spent + 1 >= LOW_AT * DAILY_WRITES[storage]
        if spent >= DAILY_WRITES[storage]:
            return False
        if spent >= persistent.writes.get(register, 0):
            persistent.writes[register] = spent + BOOKED_AT_ONCE[storage]
            if not self._store.save():
                persistent.writes[register] = spent
                return False
        self._spent[register] += 1
        return True

    @property
    def lead(self) -> float:
        """How far the busiest setpoint is ahead of an even pace, as a share of its day's writes."""
        busiest = max(self._spent.values(), default=0)
        return busiest / DAILY_WRITES[Storage.UNKNOWN] - self._store.persistent.budget_day_s / DAY_S

    def keep_time(self) -> None:
        persistent, now_s = self._store.persistent, self._clock.monotonic()
        persistent.budget_day_s += now_s - self._counted_to_s
        self._counted_to_s = now_s
        if persistent.budget_day_s >= DAY_S:
            persistent.budget_day_s, persistent.writes = 0.0, {}
            self._spent.clear()
            self.is_low = False

    def settle(self) -> None:
        """Return what was booked and not used, before the last save."""
        self._store.persistent.writes = dict(self._spent)
