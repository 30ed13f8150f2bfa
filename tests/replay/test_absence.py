from dataclasses import replace

import pytest

from controller.core.battery import BatterySpec
from controller.core.settings import Settings
from controller.core.tariff import Tariff
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.synthetic import demo_home

DAYS_AT_HOME, DAYS_AWAY = 7, 28
NIGHT_RATE = Tariff(((0, 0.12), (7 * 3600, 0.32)))


def away(seed, load_w):
    home = demo_home(seed, DAYS_AT_HOME + DAYS_AWAY, 1800)
    load_kwh = home.load_kwh.copy()
    load_kwh[48 * DAYS_AT_HOME :] = load_w / 2000
    return replace(home, meter_id=str(seed), load_kwh=load_kwh)


@pytest.mark.parametrize("tariff", [None, NIGHT_RATE], ids=["flat", "night rate"])
def test_a_long_absence_leaves_the_battery_near_half(tariff):
    """20 W take four days to bring a full battery down to half, since it may not feed the grid."""
    battery = BatterySpec(4.25, headroom_kwh=0.25)
    setup = Setup(Settings(tariff=tariff, balance_every_days=14, rest_when_away=True), battery, idle_w=0)
    for trace in replay([away(seed, load_w) for seed, load_w in enumerate([20, 20, 20, 40, 60])], setup):
        assert trace.stored_kwh[48 * (DAYS_AT_HOME + 8) :] / battery.capacity_kwh == pytest.approx(0.5, abs=0.1)
