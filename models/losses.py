"""A battery's losses, for the controller, its training and its baselines. Each direction loses the same share.

The emulator in `sim.plant` has its own, so that it can disagree.
"""

from models.arrays import ARRAYS, Math, Number


def one_way(round_trip: Number) -> Number:
    return round_trip**0.5


def stored_change(flow: Number, one_way_efficiency: Number, xp: Math = ARRAYS) -> Number:
    """How the charge moves when `flow` goes in at the terminals."""
    return xp.minimum(flow * one_way_efficiency, flow / one_way_efficiency)
