"""What an expert is."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from models.arrays import Floats, Ints
from models.habits import Outlook
from models.steering import Position


class Curve(NamedTuple):
    """The cost of a reading `y`: `stiffness * (y - centre)²`, up to a constant."""

    stiffness: Floats
    centre_kwh: Floats

    def best_kwh(self, last_reading_kwh: Floats) -> Floats:
        """The cheapest reading, once the squared step to it is counted too."""
        return (last_reading_kwh + self.stiffness * self.centre_kwh) / (1 + self.stiffness)


class Experts(ABC):
    """One or more experts of a kind, consulted together since they share most of the work."""

    names: tuple[str, ...]
    trust = 1.0
    """Each one's weight, relative to the others, before any has a record."""

    @abstractmethod
    def future(self, slot: Ints, at: Position, outlook: Outlook) -> Curve:
        """The roughness still to come. `at` and the answer are (experts, positions, homes)."""

    def observe(self, slot: Ints, load_kwh: Floats) -> None:  # noqa: B027 - an expert need not learn
        """Learn from a finished interval. NaN is a gap."""
