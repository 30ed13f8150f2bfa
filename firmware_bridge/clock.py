"""Time, passed in so that drivers run unchanged on a simulated clock. The `time` module itself is a `Clock`."""

from typing import Protocol


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
