"""The export register of a real home whose battery lags by 3 s, with each three hours as a row of one batch."""

from collections import deque

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.controller import Controller
from controller.core.policies import build_policy
from controller.core.policy import Homes
from controller.core.settings import Settings
from controller.core.snapshot import Snapshot
from sim.recordings import read_recordings

LAG_S = 3
RAMP_KW_PER_S = 1.0
MINUTES = 180


def exports_wh(loads_kw, *, is_covered):
    """In each half hour but the first."""
    rows = len(loads_kw)
    settings = Settings(policy="best-effort", lag_s=LAG_S, cover_exports=is_covered)
    homes = Homes(Batteries.of([BatterySpec()] * rows), settings, range(rows))
    controller, zeros = Controller(homes, build_policy(homes)), np.zeros(rows)
    on_the_way, load_kw, battery_kw, stored_kwh = deque([zeros] * LAG_S), loads_kw[:, 0], zeros, zeros + 2.5
    totals_wh = np.zeros((rows, MINUTES // 30))
    for second in range(60 * MINUTES):
        now = Snapshot(zeros + second, zeros, 13.0, load_kw, battery_kw, stored_kwh)
        on_the_way.append(controller.tick(now).command.battery_kw)
        battery_kw = battery_kw + np.clip(on_the_way.popleft() - battery_kw, -RAMP_KW_PER_S, RAMP_KW_PER_S)
        load_kw, stored_kwh = loads_kw[:, second // 60], stored_kwh + battery_kw / 3600
        totals_wh[:, second // 1800] += np.maximum(-load_kw - battery_kw, 0) / 3.6
    return totals_wh[:, 1:].ravel()


@pytest.mark.parametrize(("is_covered", "marked", "kwh_a_day"), [(False, (0.5, 1), 0.02), (True, (0, 0.1), 0.25)])
def test_no_threshold_on_the_export_register_marks_big_loads(shared_data, is_covered, marked, kwh_a_day):
    (home,) = read_recordings([shared_data / "minute" / "benchmark.csv.gz"]).homes
    loads_kw = 60 * home.load_kwh[: len(home.load_kwh) // MINUTES * MINUTES].reshape(-1, MINUTES)
    loads_kw = loads_kw[~np.isnan(loads_kw).any(axis=1)]
    is_big = (loads_kw.reshape(len(loads_kw), -1, 30).max(axis=2) > 1.5)[:, 1:].ravel()
    exported_wh = exports_wh(loads_kw, is_covered=is_covered)
    is_above = exported_wh >= np.arange(0.5, 30, 0.25)[:, None]
    assert marked[0] <= (is_above[:, is_big].mean(axis=1) - is_above[:, ~is_big].mean(axis=1)).max() <= marked[1]
    assert exported_wh.mean() * 48 / 1000 == pytest.approx(kwh_a_day, abs=0.02)
