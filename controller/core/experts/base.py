"""What an expert is."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from models.arrays import Floats, Ints
from models.habits import Outlook
from models.steering import Position


class Curve(NamedTuple):
    """The roughness still to come after a reading `y`: `stiffness * (y - centre)²`, up to a constant."""

    stiffness: Floats
    centre_kwh: Floats

    def best_kwh(self, last_reading_kwh: Floats) -> Floats:
        """The reading that this expert would choose alone, once the step to it is counted too."""
        return (last_reading_kwh + self.stiffness * self.centre_kwh) / (1 + self.stiffness)


class Expert(ABC):
    @abstractmethod
    def future(self, slot: Ints, at: Position, outlook: Outlook) -> Curve:
        """`at` holds several positions for each home, as (positions, homes), and so does the answer."""

    def observe(self, slot: Ints, load_kwh: Floats) -> None:  # noqa: B027 - an expert need not learn
        """Learn from a finished interval. NaN is a gap."""
