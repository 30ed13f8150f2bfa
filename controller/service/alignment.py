"""Works out the home's load from a meter and a battery that are not sampled at the same instant.

The load is grid power less battery power. While the battery moves, a skew of a second or two between the two readings
looks like a change of load; answering it moves the battery again, and the loop rings. The skew is not known, but the
range that the battery's power was in is: its recent readings, stretched towards the commands that are on their way.
So the estimate moves only as far as a meter sample forces it to, and a move of the battery alone never moves it.
"""

from collections import deque
from dataclasses import dataclass

SKEW_S = 2.0
"""How much later than the other one device may report, on top of the meter's own period."""
RAMP_S = 8.0
"""How long a battery may take to reach a command once it has set off."""
MEMORY_S = 60.0


class Recent:
    """The last minute of a power."""

    def __init__(self) -> None:
        self._values: deque[tuple[float, float]] = deque()

    def add(self, now_s: float, power_w: float) -> None:
        self._values.appendleft((now_s, power_w))
        while self._values[-1][0] < now_s - MEMORY_S:
            self._values.pop()

    def since(self, start_s: float) -> list[float]:
        """Newest first, down to the value that stood at `start_s`."""
        powers_w = []
        for at_s, power_w in self._values:
            powers_w.append(power_w)
            if at_s <= start_s:
                break
        return powers_w

    def clear(self) -> None:
        self._values.clear()


@dataclass(frozen=True, slots=True)
class Estimate:
    load_w: float
    doubt_w: float
    """The width of the range that the load lies in. It is near 0 once the battery has settled."""


class Aligner:
    def __init__(self, lag_s: float) -> None:
        self._lag_s = lag_s
        self._load_w: float | None = None
        self.measured = Recent()
        self.commanded = Recent()

    def estimate(self, grid_w: float, now_s: float, period_s: float) -> Estimate:
        """Take in a fresh meter sample, which tells of some time in the last `period_s`."""
        measured_w = self.measured.since(now_s - period_s - SKEW_S)
        latest_w, low_w, high_w = measured_w[0], min(measured_w), max(measured_w)
        if commanded_w := self.commanded.since(now_s - self._lag_s - SKEW_S):
            # A battery that cannot reach a steady command is not on its way there.
            lately_w = self.commanded.since(now_s - self._lag_s - SKEW_S - RAMP_S)
            moved_w = max(lately_w) - min(lately_w)
            low_w = min(low_w, max(min(commanded_w), latest_w - moved_w))
            high_w = max(high_w, min(max(commanded_w), latest_w + moved_w))
        previous_w = grid_w - latest_w if self._load_w is None else self._load_w
        self._load_w = min(max(previous_w, grid_w - high_w), grid_w - low_w)
        return Estimate(self._load_w, high_w - low_w)
