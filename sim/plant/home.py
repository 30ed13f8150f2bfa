"""What the home draws and makes, as functions of the seconds since the plant started."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from models.arrays import Floats
    from sim.recordings.recording import Recording


@dataclass(frozen=True)
class Home:
    load_w: Callable[[float], float]
    """Consumption, before solar. NaN is a gap, in which the meter is silent and the last load goes on."""
    solar_w: Callable[[float], float] = lambda _: 0.0
    """What the panels could give."""

    @classmethod
    def from_recording(cls, recording: "Recording") -> Self:
        """Load is constant within a row, and the recording starts over at its end."""
        solar_kwh = recording.channels_kwh.get("solar")
        if solar_kwh is None:
            return cls(_playback(recording.load_kwh, recording.step_s))
        return cls(_playback(recording.load_kwh + solar_kwh, recording.step_s), _playback(solar_kwh, recording.step_s))


def _playback(energies_kwh: "Floats", step_s: int) -> Callable[[float], float]:
    powers_w = energies_kwh * 3.6e6 / step_s
    return lambda elapsed_s: float(powers_w[int(elapsed_s // step_s) % len(powers_w)])
