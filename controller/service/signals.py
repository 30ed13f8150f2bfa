"""What the estimate is made from, besides the present readings: the recent past, and what the battery was sent."""

import math
from collections import deque
from dataclasses import dataclass

from controller.service.faults import ActiveFault
from firmware_bridge.profiles import BatteryProfile


@dataclass(frozen=True, slots=True)
class Setpoint:
    value_w: float
    """The number that the device was sent: battery power, or a grid target."""
    power_w: float
    """The battery power that it stands for."""
    is_test: bool = False
    """Whether it has just been moved to test the devices."""


@dataclass(frozen=True, slots=True)
class Sent:
    """What a tick did to the battery."""

    setpoint: Setpoint | None = None
    """None if the battery is not being steered."""
    fault: ActiveFault | None = None
    """Why it could not be."""


def may_ask_for_export(profile: BatteryProfile) -> bool:
    """A grid target below zero would outlive a dead gateway, unless the battery times out."""
    return profile.takes != "grid-target" or profile.timeout_s is not None


class PowerHistory:
    """The last `memory_s` of a power."""

    def __init__(self, memory_s: float) -> None:
        self._memory_s = memory_s
        self._samples: deque[tuple[float, float]] = deque()

    def add(self, now_s: float, power_w: float) -> None:
        self._samples.appendleft((now_s, power_w))
        while self._samples[-1][0] < now_s - self._memory_s:
            self._samples.pop()

    def samples_since(self, start_s: float) -> list[tuple[float, float]]:
        """Times and powers, oldest first, from the one that stood at `start_s`."""
        samples = []
        for sample in self._samples:
            samples.append(sample)
            if sample[0] <= start_s:
                break
        return samples[::-1]

    def since(self, start_s: float, until_s: float = math.inf) -> list[float]:
        """Oldest first, from the power that stood at `start_s`. If there was none by `until_s`, the first there was."""
        samples = self.samples_since(start_s)
        return [power_w for at_s, power_w in samples if at_s <= until_s] or [power_w for _, power_w in samples[:1]]

    def at(self, time_s: float) -> float:
        return self.samples_since(time_s)[0][1]

    def clear(self) -> None:
        self._samples.clear()
