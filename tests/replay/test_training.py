import numpy as np
import pytest

from models.networks import SHIPPED
from sim.recordings import Recording
from sim.training.augmentation import Augmentation, complete_days
from sim.training.recipes import RECIPES


def test_sim_train_makes_a_network_that_the_controller_can_load(sim, write_homes, tmp_path, monkeypatch):
    homes = write_homes(2, days=22)
    assert sim("train", homes, "--effort", 0.002, "--out", "mine")[0] == 0
    assert {path.name for path in (tmp_path / "mine").iterdir()} == {path.name for path in SHIPPED.iterdir()}
    monkeypatch.setattr("models.networks.SHIPPED", tmp_path / "mine")
    assert sim("replay", homes, "--to", "2024-01-02")[0] == 0


def test_too_little_data_is_refused(sim, write_homes):
    status, _, err = sim("train", write_homes(1))
    assert status == 2
    assert "21 days" in err


def test_days_start_at_local_midnight_and_have_no_gap():
    load_kwh = np.tile(np.arange(24.0), 30)
    load_kwh[100] = np.nan
    (days,) = complete_days([Recording("a", 0, 3600, load_kwh, "Asia/Tokyo")])
    assert days.shape == (28, 24)
    assert (days[:, 0] == 15).all()


@pytest.mark.parametrize("per_day", [24, 96, 144])
def test_resampling_keeps_each_hours_energy(per_day):
    days = np.random.default_rng(0).exponential(1, (3, 48))
    resampled = Augmentation([days], RECIPES["general"], np.random.default_rng(0))._resampled(days, per_day)
    assert resampled.reshape(72, -1).sum(axis=1) == pytest.approx(days.reshape(72, -1).sum(axis=1))
    assert resampled.min() >= 0
