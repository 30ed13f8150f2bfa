"""What the home draws and makes, as functions of the seconds since the plant started."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from sim.plant.physics import JOULES_PER_KWH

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
    def from_recording(cls, recording: "Recording", skip_s: float = 0.0) -> Self:
        """Load is constant within a row, and the recording starts over at its end."""

        def playback(energies_kwh: "Floats") -> Callable[[float], float]:
            powers_w = energies_kwh * JOULES_PER_KWH / recording.step_s
            return lambda elapsed_s: float(powers_w[int((skip_s + elapsed_s) // recording.step_s) % len(powers_w)])

        if (solar_kwh := recording.channels_kwh.get("solar")) is None:
            return cls(playback(recording.load_kwh))
        return cls(playback(recording.load_kwh + solar_kwh), playback(solar_kwh))
