"""Int8 networks that were trained across many homes to choose readings, and so have learnt to keep a reserve."""

from collections.abc import Mapping

import numpy as np

from controller.core.experts.base import Curve, Experts
from models.arrays import Floats, Ints
from models.habits import Outlook
from models.steering import Network, Position, nearest_reading, position_features, proposed_reading

STIFFNESS = 3.0
"""A network gives only the best reading. Its curve is the parabola of this stiffness that leads there."""


class Networks(Experts):
    def __init__(self, networks: Mapping[str, Network]) -> None:
        self.names = tuple(networks)
        self._networks = tuple(networks.values())

    def future(self, slot: Ints, at: Position, outlook: Outlook) -> Curve:
        held_kwh = nearest_reading(at.last_reading, at)
        features, shared = position_features(at, held_kwh, outlook), outlook.context.shape[-1]
        inputs = np.empty((*at.load.shape, shared + features.shape[-1]), dtype=np.float32)
        inputs[..., :shared], inputs[..., shared:] = outlook.context, features
        batches = inputs.reshape(len(inputs), -1, inputs.shape[-1])
        outputs = np.array([network(batch) for network, batch in zip(self._networks, batches, strict=True)])
        best_kwh: Floats = proposed_reading(outputs.reshape(*at.load.shape, -1), at, held_kwh, outlook)
        return Curve(np.full(best_kwh.shape, STIFFNESS), best_kwh + (best_kwh - at.last_reading) / STIFFNESS)
