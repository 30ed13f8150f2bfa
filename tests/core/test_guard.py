import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.core.battery import Batteries, BatterySpec
from controller.core.guard import Guard
from controller.core.settings import Site
from controller.core.snapshot import Limit, Pulsing, Snapshot

BATTERY = BatterySpec(capacity_kwh=5, charge_kw=2, discharge_kw=3, efficiency=0.81, headroom_kwh=0.45)
ON_L2 = (0.0, 1.0, 0.0)


def command_for(wanted_kw, battery=BATTERY, site=None, balancing=False, hold_s=3600.0, export_kw=0.0, **readings):
    pulsing = Pulsing(*np.array(readings.pop("pulsing"), dtype=float)[:, None]) if "pulsing" in readings else None
    readings = {"load_kw": 4.0, "stored_kwh": 2.5, "battery_kw": 0.0, "time_s": 0.0, "utc_offset_s": 0.0} | readings
    arrays = {name: np.array([value], dtype=float) for name, value in readings.items()}
    guard, now = Guard(Batteries.of([battery]), site or Site()), Snapshot(hold_s=hold_s, pulsing=pulsing, **arrays)
    return guard.check(np.array([wanted_kw], dtype=float), now, balancing, export_kw)


def check(*args, **conditions):
    command = command_for(*args, **conditions)
    return command.battery_kw[0], Limit(int(command.binding[0])), Limit(int(command.yielded[0]))


@pytest.mark.parametrize(
    ("wanted_kw", "conditions", "power_kw", "binding"),
    [
        (1, {}, 1, 0),
        (9, {}, 2, Limit.RATING),
        (-9, {"stored_kwh": 5}, -3, Limit.RATING),
        (9, {"charge_limit_kw": 0.7}, 0.7, Limit.RATING),
        (-9, {"discharge_limit_kw": 0.6}, -0.6, Limit.RATING),
        (9, {"charge_limit_kw": math.nan}, 2, Limit.RATING),
        (9, {"charge_limit_kw": -1}, 0, Limit.RATING),
        (-9, {"site": Site(inverter_kw=5), "solar_kw": 4.5}, -0.5, Limit.RATING),
        (-9, {"site": Site(inverter_kw=5), "solar_kw": 6}, 0, Limit.RATING),
        (9, {"site": Site(inverter_kw=1)}, 1, Limit.RATING),
        (9, {"site": Site(inverter_kw=1), "solar_kw": math.nan}, 1, Limit.RATING),
        (-9, {"discharge_limit_kw": -1}, 0, Limit.RATING),
        (9, {"stored_kwh": 4.55}, 0.5, Limit.CHARGE_WINDOW),
        (9, {"stored_kwh": 4.55, "balancing": True}, 1, Limit.CHARGE_WINDOW),
        (9, {"stored_kwh": 5.2}, 0, Limit.CHARGE_WINDOW),
        (-9, {"stored_kwh": 1}, -0.9, Limit.CHARGE_WINDOW),
        (-9, {"stored_kwh": -0.1}, 0, Limit.CHARGE_WINDOW),
        (-9, {"battery": BatterySpec(efficiency=1, reserve_kwh=2)}, -0.5, Limit.RESERVE),
        (-9, {"load_kw": 0.4}, -0.4, Limit.NO_EXPORT),
        (-9, {"load_kw": -1}, 0, Limit.NO_EXPORT),
        (
            -9,
            {"site": Site(battery_phases=ON_L2, meter_nets_phases=False), "phase_load_kw": [3, 0.2, 0.8]},
            -0.2,
            Limit.NO_EXPORT,
        ),
        (9, {"site": Site(fuse_kw=5)}, 1, Limit.FUSE),
        (0, {"site": Site(fuse_kw=3)}, -1, Limit.FUSE),
        (0, {"site": Site(fuse_kw=3), "load_kw": -4}, 1, Limit.FUSE),
        (9, {"site": Site(fuse_kw=3.5, battery_phases=ON_L2), "phase_load_kw": [0.5, 3, 0.5]}, 0.5, Limit.FUSE),
        (9, {"site": Site(fuse_kw=3.5, battery_phases=(1 / 3,) * 3), "phase_load_kw": [0, 3.2, 0.8]}, 0.9, Limit.FUSE),
        (0, {"site": Site(export_limit_kw=3), "load_kw": -4}, 1, Limit.EXPORT_LIMIT),
        (9, {"site": Site(grid_charging=False)}, 0, Limit.NO_GRID_CHARGING),
        (9, {"site": Site(grid_charging=False), "load_kw": -0.3}, 0.3, Limit.NO_GRID_CHARGING),
        (-9, {"load_kw": 0.4, "export_kw": 0.3}, -0.7, Limit.NO_EXPORT),
        (-9, {"load_kw": 0.4, "export_kw": 0.3, "site": Site(export_limit_kw=0.1)}, -0.5, Limit.EXPORT_LIMIT),
        (-9, {"load_kw": 2.3, "pulsing": (-1, -2, 0)}, -0.3, Limit.NO_EXPORT),
        (9, {"site": Site(fuse_kw=3), "load_kw": 0.3, "pulsing": (1, 0, 2)}, 0.7, Limit.FUSE),
        (9, {"site": Site(fuse_kw=3), "phase_load_kw": [0.3], "pulsing": (1, 0, 2)}, 0.7, Limit.FUSE),
        (9, {"site": Site(grid_charging=False), "load_kw": -2.5, "pulsing": (1, 0, 2)}, 0.5, Limit.NO_GRID_CHARGING),
        (1, {"load_kw": math.nan}, 0, Limit.NO_DATA),
        (1, {"stored_kwh": math.nan}, 0, Limit.NO_DATA),
        (math.nan, {}, 0, Limit.NO_DATA),
    ],
)
def test_each_limit_holds_and_is_named(wanted_kw, conditions, power_kw, binding):
    assert check(wanted_kw, **conditions) == (pytest.approx(power_kw), binding, 0)
    command = command_for(wanted_kw, **conditions)
    assert command.lowest_kw <= command.battery_kw <= command.highest_kw
    assert (command.lowest_kw, command.highest_kw) == tuple(check(kw, **conditions)[0] for kw in (-99, 99)) or (
        math.isnan(wanted_kw)
    )


def test_where_one_phase_needs_relief_and_another_exports_too_much_no_import_is_added():
    site = Site(fuse_kw=3, battery_phases=(1 / 3,) * 3)
    assert check(0, site=site, phase_load_kw=[3.2, -3.2, 2], load_kw=2) == (pytest.approx(-0.6), Limit.FUSE, 0)


def test_a_later_limit_yields_to_an_earlier_one():
    assert check(0, site=Site(fuse_kw=3), stored_kwh=0) == (0, Limit.CHARGE_WINDOW, Limit.FUSE)
    assert check(0, site=Site(export_limit_kw=1), load_kw=-4) == (2, Limit.RATING, Limit.EXPORT_LIMIT)


@settings(max_examples=300, deadline=None)
@given(
    wanted_kw=st.floats(-50, 50),
    phases_kw=st.lists(st.floats(-8, 8), min_size=3, max_size=3),
    stored_kwh=st.floats(-0.5, 5.5),
    reserve_kwh=st.floats(0, 4),
    hold_s=st.floats(1, 3600),
    fuse_kw=st.floats(2, 10),
    export_limit_kw=st.floats(0, 10),
    shares=st.sampled_from([ON_L2, (1 / 3,) * 3]),
)
def test_no_command_breaks_a_limit_that_an_idle_battery_keeps(
    wanted_kw, phases_kw, stored_kwh, reserve_kwh, hold_s, fuse_kw, export_limit_kw, shares
):
    battery = BatterySpec(5, 2, 3, 0.81, reserve_kwh)
    site = Site(fuse_kw=fuse_kw, battery_phases=shares, export_limit_kw=export_limit_kw)
    load_kw, slack = sum(phases_kw), 1e-9
    power_kw, _, yielded = check(
        wanted_kw, battery, site, hold_s=hold_s, load_kw=load_kw, phase_load_kw=phases_kw, stored_kwh=stored_kwh
    )
    after_kwh = stored_kwh + power_kw * hold_s / 3600 * (0.9 if power_kw > 0 else 1 / 0.9)
    assert -min(3, max(load_kw, 0)) - slack <= power_kw <= 2
    assert min(stored_kwh, reserve_kwh) - slack <= after_kwh <= max(stored_kwh, 5) + slack
    if max(map(abs, phases_kw)) <= fuse_kw:
        assert np.abs(phases_kw + power_kw * np.array(shares)).max() <= fuse_kw + slack
        assert load_kw + power_kw >= min(load_kw, -export_limit_kw) - slack
    if load_kw + power_kw < -export_limit_kw - 1e-6:
        assert Limit.EXPORT_LIMIT in yielded


@settings(max_examples=200, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(-9, 9) | st.just(math.nan)] * 3), min_size=2, max_size=3),
    site=st.sampled_from([Site(), Site(fuse_kw=3, export_limit_kw=1, grid_charging=False)]),
)
def test_a_home_alone_gets_the_command_that_it_gets_in_a_batch(rows, site):
    """One is worked out in floats, and the other in arrays."""
    battery, (wanted_kw, load_kw, stored_kwh) = BatterySpec(5, 2, 3, 0.81, 1), np.transpose(rows)
    zeros = np.zeros(len(rows))
    guard, now = (
        Guard(Batteries.of([battery] * len(rows)), site),
        Snapshot(zeros, zeros, 3600, load_kw, zeros, stored_kwh),
    )
    alone = [command_for(wanted, battery, site, load_kw=load, stored_kwh=stored) for wanted, load, stored in rows]
    assert np.array_equal(guard.check(wanted_kw, now), np.hstack(alone), equal_nan=True)
