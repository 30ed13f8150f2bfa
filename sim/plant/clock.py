"""A clock that moves only when someone sleeps on it."""


class SimulatedClock:
    def __init__(self, start_unix_s: float = 0.0) -> None:
        self._elapsed_s = 0.0
        self._epoch_s = start_unix_s

    def monotonic(self) -> float:
        return self._elapsed_s

    def time(self) -> float:
        return self._epoch_s + self._elapsed_s

    def sleep(self, seconds: float, /) -> None:
        self._elapsed_s += max(seconds, 0.0)

    def step_wall(self, seconds: float) -> None:
        """Set the wall clock, as a time sync does. The monotonic clock is untouched."""
        self._epoch_s += seconds
