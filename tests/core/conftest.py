import numpy as np
import pytest

from controller.core.policy import Interval, Situation


@pytest.fixture
def situation():
    def make(slot, load_kwh, last_kwh=0.3, stored_kwh=2.5, **more):
        slot, *energies = np.broadcast_arrays(np.atleast_1d(slot), load_kwh, last_kwh, stored_kwh, -9.0, 9.0)
        return Situation(slot * 1800.0, slot, *energies, **more)

    return make


@pytest.fixture
def interval():
    def make(slot, load_kwh, grid_kwh=0.3, stored_kwh=2.5):
        slot, *energies = np.broadcast_arrays(np.atleast_1d(slot), load_kwh, grid_kwh, stored_kwh)
        return Interval(slot * 1800.0, slot, *energies)

    return make
