"""An int8 network that was trained across many homes to choose readings, and so has learnt to keep a reserve."""

import numpy as np

from controller.core.experts.base import Curve, Expert
from models.arrays import Floats, Ints
from models.habits import Outlook
from models.steering import Network, Position, position_features, proposed_reading

STIFFNESS = 3.0
"""A network gives only the best reading. Its curve is the parabola of this stiffness that leads there."""


class NetworkExpert(Expert):
    def __init__(self, network: Network) -> None:
        self._network = network

    def future(self, slot: Ints, at: Position, outlook: Outlook) -> Curve:
        features, known = position_features(at, outlook), outlook.context.shape[-1]
        inputs = np.empty((*at.load.shape, known + features.shape[-1]))
        inputs[..., :known], inputs[..., known:] = outlook.context, features
        outputs = self._network(inputs.reshape(at.load.size, -1)).reshape(*at.load.shape, -1)
        best_kwh: Floats = proposed_reading(outputs, at, outlook)
        return Curve(np.full_like(best_kwh, STIFFNESS), best_kwh + (best_kwh - at.last_reading) / STIFFNESS)
