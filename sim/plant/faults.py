"""What can be made to go wrong or be awkward, and when."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self

Side = Literal["meter", "battery"]
SIDES: tuple[Side, ...] = ("meter", "battery")


class Fault(StrEnum):
    DROPPED_FRAMES = "dropped-frames"
    LATE_FRAMES = "late-frames"
    CORRUPT_FRAMES = "corrupt-frames"
    WRONG_TRANSACTION_ID = "wrong-transaction-id"
    SENTINELS = "sentinels"
    FROZEN = "frozen"
    UNPLUGGED = "unplugged"
    REBOOT = "reboot"
    REVERSED_METER = "reversed-meter"
    UNSIGNED_METER = "unsigned-meter"
    REVERSED_BATTERY = "reversed-battery"
    CHARGE_JUMP = "charge-jump"
    DERATING = "derating"
    DROPS_CONTROL = "drops-control"
    IGNORES_COMMANDS = "ignores-commands"
    IGNORES_WRITES = "ignores-writes"
    SECOND_CONTROLLER = "second-controller"
    CALIBRATION = "calibration"
    POWER_CUT = "power-cut"
    OLD_READINGS = "old-readings"
    SLOW_COMMANDS = "slow-commands"
    POWER_CAP = "power-cap"
    OWN_FLOOR = "own-floor"
    OWN_CEILING = "own-ceiling"
    HOB = "hob"
    CAR = "car"
    SUN = "sun"
    WRONG_CAR_METER = "wrong-car-meter"


EITHER_DEVICE = {
    Fault.DROPPED_FRAMES,
    Fault.LATE_FRAMES,
    Fault.CORRUPT_FRAMES,
    Fault.WRONG_TRANSACTION_ID,
    Fault.SENTINELS,
    Fault.FROZEN,
    Fault.UNPLUGGED,
    Fault.REBOOT,
    Fault.OLD_READINGS,
}
AMOUNTS = {  # The usual, the lowest and the highest.
    Fault.DROPPED_FRAMES: (1.0, 0.0, 1.0),  # share of frames
    Fault.CORRUPT_FRAMES: (1.0, 0.0, 1.0),  # share of frames
    Fault.LATE_FRAMES: (1.5, 0.0, 600.0),  # seconds
    Fault.CHARGE_JUMP: (-20.0, -100.0, 100.0),  # percentage points
    Fault.DERATING: (0.5, 0.0, 1.0),  # share of the ratings that is left
    Fault.SECOND_CONTROLLER: (1000.0, -30000.0, 30000.0),  # watts that it asks for
    Fault.OLD_READINGS: (6.0, 0.0, 600.0),  # seconds; of the meter, unless the battery is named
    Fault.SLOW_COMMANDS: (15.0, 1.0, 600.0),  # seconds between the commands that the battery accepts
    Fault.POWER_CAP: (100.0, 0.0, 30000.0),  # watts each way, which no register tells of
    Fault.OWN_FLOOR: (35.0, 0.0, 100.0),  # percent of charge, likewise
    Fault.OWN_CEILING: (80.0, 0.0, 100.0),
    Fault.HOB: (10.0, 2.0, 600.0),  # seconds in a cycle, for half of which it draws HOB_W
    Fault.CAR: (7400.0, 0.0, 30000.0),  # watts
    Fault.SUN: (10000.0, 0.0, 30000.0),  # watts of solar, which end as suddenly as under a cloud
    Fault.WRONG_CAR_METER: (3000.0, -30000.0, 30000.0),  # watts that the car's meter reads too many
}
HOB_W = 2000.0
REBOOT_S = 20.0
"""How long a reboot takes if no duration is given. Other faults then last for ever."""


@dataclass(frozen=True)
class Episode:
    fault: Fault
    start_s: float
    end_s: float
    sides: tuple[Side, ...]
    amount: float

    @classmethod
    def of(
        cls, fault: Fault, start_s: float, duration_s: float | None, device: Side | None, amount: float | None
    ) -> Self:
        """Fill in what is not given. Raises ValueError for what does not suit the fault."""
        if device and fault not in EITHER_DEVICE and device != ("meter" if fault.endswith("meter") else "battery"):
            raise ValueError(f"{fault} cannot be aimed at the {device}")
        usual, lowest, highest = AMOUNTS.get(fault, (1.0, 1.0, 1.0))
        if amount is not None and not lowest <= amount <= highest:
            allowed = f"an amount from {lowest:g} to {highest:g}" if fault in AMOUNTS else "no amount"
            raise ValueError(f"{fault} takes {allowed}")
        if duration_s is None:
            duration_s = REBOOT_S if fault == Fault.REBOOT else math.inf
        device = device or ("meter" if fault == Fault.OLD_READINGS else None)
        sides = (device,) if device and fault in EITHER_DEVICE else SIDES
        return cls(fault, start_s, start_s + duration_s, sides, usual if amount is None else amount)


class FaultSchedule:
    def __init__(self) -> None:
        self.active: dict[Side, dict[Fault, float]] = {side: {} for side in SIDES}
        """The amount of each fault that is present now."""
        self.next_change_s = math.inf
        self._waiting: list[Episode] = []
        self._running: list[Episode] = []

    def add(self, episode: Episode) -> None:
        self._waiting.append(episode)
        self.next_change_s = min(self.next_change_s, episode.start_s)

    def move_to(self, now_s: float) -> list[Episode]:
        """Bring `active` up to date, and give the episodes that have just begun."""
        begun = [episode for episode in self._waiting if episode.start_s <= now_s]
        self._waiting = [episode for episode in self._waiting if episode.start_s > now_s]
        self._running = [episode for episode in self._running + begun if episode.end_s > now_s]
        for side in SIDES:
            self.active[side] = {episode.fault: episode.amount for episode in self._running if side in episode.sides}
        changes_s = [episode.start_s for episode in self._waiting] + [episode.end_s for episode in self._running]
        self.next_change_s = min(changes_s, default=math.inf)
        return begun

    def clear(self, fault: Fault, now_s: float) -> None:
        self._running = [episode for episode in self._running if episode.fault != fault]
        self.next_change_s = now_s
