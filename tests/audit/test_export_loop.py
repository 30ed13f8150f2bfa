"""The real controller at 1 Hz with a lagging battery exports only what the lag forces, as the audit assumes."""

from collections import deque

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.controller import Controller
from controller.core.policy import Homes, Policy
from controller.core.settings import Settings
from controller.core.snapshot import Snapshot
from sim.audit.export import exported_kwh
from sim.replay.trace import Rows

INTERVAL_S = 900
TARGET_KW = 0.6


class Level(Policy):
    def decide(self, now):
        return np.array([TARGET_KW * INTERVAL_S / 3600])


def battery_kw_for(load_kw, lag_s):
    homes = Homes(Batteries.of([BatterySpec(5, 5, 5)]), Settings(interval_s=INTERVAL_S, lag_s=lag_s), [0])
    controller, on_the_way, battery_kw = Controller(homes, Level()), deque([0.0] * lag_s), []
    for second, now_kw in enumerate(load_kw):
        battery_kw.append(on_the_way.popleft())
        time_s, offset_s, *state = np.array([[second], [0.0], [now_kw], battery_kw[-1:], [2.5]])
        on_the_way.append(controller.tick(Snapshot(time_s, offset_s, 1.0, *state)).command.battery_kw[0])
    return np.array(battery_kw)


@pytest.mark.parametrize("lag_s", [1, 3])
def test_a_switch_off_exports_for_the_lag_and_no_longer(lag_s):
    load_kw = np.full(INTERVAL_S, 0.3)
    load_kw[120:300] = 3.3
    battery_kw = battery_kw_for(load_kw, lag_s)
    exports_kwh = np.maximum(-load_kw - battery_kw, 0) / 3600
    assert np.flatnonzero(exports_kwh).tolist() == list(range(300, 300 + lag_s))

    minutes_kwh = load_kw.reshape(-1, 60).sum(axis=1) / 3600
    modelled_kwh = exported_kwh(Rows(60, minutes_kwh, TARGET_KW / 60 - minutes_kwh), lag_s)
    assert exports_kwh.sum() == pytest.approx(modelled_kwh.sum(), rel=0.05)
