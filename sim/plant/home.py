"""What the home draws and makes, as functions of the seconds since the plant started."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    car_w: Callable[[float], float] = lambda _: 0.0
    """The part of `load_w` that a car's own meter sees."""

    @classmethod
    def from_recording(cls, recording: "Recording", skip_s: float = 0.0) -> Self:
        """Load is constant within a row, and the recording starts over at its end."""

        def playback(energies_kwh: "Floats") -> Callable[[float], float]:
            powers_w = energies_kwh * JOULES_PER_KWH / recording.step_s
            return lambda elapsed_s: float(powers_w[int((skip_s + elapsed_s) // recording.step_s) % len(powers_w)])

        solar_kwh, car_kwh = (recording.channels_kwh.get(name) for name in ("solar", "car"))
        home = cls(playback(recording.load_kwh + (0.0 if solar_kwh is None else solar_kwh)))
        home = home if solar_kwh is None else replace(home, solar_w=playback(solar_kwh))
        return home if car_kwh is None else replace(home, car_w=playback(car_kwh))
