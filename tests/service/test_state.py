import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from controller.errors import RunError
from controller.service import budget, store
from controller.service.budget import Budget
from controller.service.faults import Cause
from controller.service.state_dir import StateDir
from controller.service.store import BillSoFar, Row, Store, read_history
from firmware_bridge.devices import Storage
from sim.loop.bench import MONDAY_S
from sim.plant import SimulatedClock

MINUTES = {"privacy": {"policy": "best-effort", "interval_minutes": 1}}
ROWS = [Row(MONDAY_S + 1800 * number, 1800, 0.3, 0.25, 2.0, 1.0) for number in range(300)]


@pytest.fixture
def state(tmp_path):
    return StateDir(tmp_path)


def save(state, rows):
    with closing(Store(state)) as opened:
        assert opened.save(rows)
        return opened.persistent


def test_history_cost_and_pause_survive_a_restart(site):
    bench = site(tables=MINUTES | {"tariff": {"price": 0.5}})
    with bench.start() as loop:
        bench.run(loop, 125)
        loop.set_paused(True)
    first, second = read_history(bench.state)
    assert (second.start_s, second.protected_share) == (MONDAY_S + 60, 1)
    assert second.load_kwh == pytest.approx(2.1 / 60, rel=0.01)
    with bench.start() as loop:
        status = bench.run(loop, 2)[-1].status
    assert status.mode == "paused"
    assert status.cost.bill == pytest.approx(0.5 * (first.grid_kwh + second.grid_kwh))
    assert status.cost.bill_without_battery == pytest.approx(0.5 * (first.load_kwh + second.load_kwh - 0.03 / 30))


def test_a_restart_carries_on_from_the_last_reading(site):
    bench = site(lambda _: 2100)
    save(bench.state, [Row(MONDAY_S - 1800, 1800, 0.3, 0.3)])
    with bench.start() as loop:
        assert bench.run(loop, 12)[-1].plant.grid_w == pytest.approx(600, abs=20)


def test_saves_are_rare_and_a_crash_loses_at_most_a_quarter_of_an_hour(site, monkeypatch):
    bench, saves, real_save = site(tables=MINUTES), [], Store.save
    loop = bench.start()
    monkeypatch.setattr(Store, "save", lambda *args: (saves.append(bench.clock.monotonic()), real_save(*args))[1])
    for _ in range(400):
        loop.tick()
        bench.clock.sleep(5)
    assert saves == pytest.approx([900, 1800], abs=6)
    assert len(read_history(bench.state)) == 30


def test_only_the_owner_can_read_the_state(site):
    bench = site()
    with bench.start() as loop:
        bench.run(loop, 2)
        assert {path.stat().st_mode & 0o077 for path in [bench.state.path, *bench.state.path.iterdir()]} == {0}


def test_the_history_is_bounded_and_never_overwritten(state):
    save(state, rows := [ROWS[0]._replace(start_s=MONDAY_S + 1800 * number) for number in range(40_200)])
    save(state, [rows[-1]._replace(load_kwh=9)])
    assert read_history(state) == rows[-40_000:]


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_database_is_set_aside_whole(state, seed):
    save(state, ROWS)
    rng, content = random.Random(seed), bytearray((state.path / "state.db").read_bytes())
    start = rng.randrange(len(content) if seed % 2 else 4096)
    content[start : start + 300] = rng.randbytes(300) if seed % 3 else b""
    (state.path / "state.db").write_bytes(content)
    save(state, ROWS[:1])
    aside = list(state.path.glob("state.db.set-aside-1"))
    assert [path.read_bytes() for path in aside] in ([content], [])
    assert len(read_history(state)) == (1 if aside else len(ROWS))


def test_a_newer_format_is_left_alone(state):
    save(state, ROWS)
    with closing(sqlite3.connect(state.path / "state.db")) as database:
        database.execute(f"PRAGMA user_version = {store.VERSION + 1}")
    with pytest.raises(RunError, match="newer Loadveil"):
        Store(state)


def test_a_state_of_format_1_opens_whole(state):
    shutil.copy(Path(__file__).parent / "state-format-1.db", state.path / "state.db")
    persistent = save(state, [])
    assert (persistent.key, persistent.lag_s, persistent.paused) == (2**255 + 1, 2.5, True)
    assert (persistent.budget_day_s, persistent.writes) == (3600, {"mode": 4})
    assert persistent.cost == BillSoFar(since_s=MONDAY_S, bill=1.25, bill_without_battery=1.0)
    assert read_history(state) == [
        Row(MONDAY_S, 1800, 0.5, 0.25, 2.0, 1.0, 5.5),
        Row(MONDAY_S + 1800, 1800, -0.25, -0.25, None, None, 0.0),
    ]


def test_a_full_disk_keeps_the_history_in_memory_and_the_battery_steered(site):
    bench = site(tables=MINUTES)
    with bench.start() as loop:
        bench.run(loop, 65)
        loop._store._database.execute("PRAGMA query_only = ON")
        loop._recorder.save(None)
        status = bench.run(loop, 2)[-1].status
        loop._store._database.execute("PRAGMA query_only = OFF")
    assert (status.mode, len(read_history(bench.state))) == ("steering", 1)
    assert "cannot be saved" in status.warnings[0]


@pytest.mark.parametrize("storage", [Storage.STORED, Storage.UNKNOWN])
def test_crashes_and_clock_steps_never_refill_the_write_budget(state, storage):
    clock, granted = SimulatedClock(), 0
    for _ in range(25):
        with closing(Store(state)) as opened:
            allows = Budget(opened, clock)
            granted += sum(allows("mode", storage) for _ in range(240))
        clock.step_wall(86_400)
    assert 0.9 * budget.DAILY_WRITES[storage] <= granted <= budget.DAILY_WRITES[storage]
    with closing(Store(state)) as opened:
        allows = Budget(opened, clock)
        clock.sleep(86_400)
        assert allows("mode", storage)


def test_a_spent_budget_hands_back(site):
    """Late in the budget's day, since earlier the deadband would widen to spare the last writes."""
    bench = site(lambda at_s: 600 + 100 * at_s, battery="marstek-venus")
    with closing(Store(bench.state)) as opened:
        opened.persistent.writes = {write.to: 4_997 for write in bench.config.battery.profile.command}
        opened.persistent.budget_day_s = 86_000
        opened.save()
    with bench.start() as loop:
        *earlier, last = bench.run(loop, 20)
    assert any(moment.plant.forced for moment in earlier)
    assert (last.status.fault.cause, last.plant.forced) == (Cause.BUDGET_SPENT, False)


def test_a_setpoint_that_may_wear_flash_has_a_deadband(site):
    bench = site(lambda at_s: 600 if at_s < 3 else 1500 + int(at_s) % 4 * 12, battery="marstek-venus")
    with bench.start() as loop:
        bench.run(loop, 25)
        writes = bench.plant.writes
        bench.run(loop, 30)
        assert bench.plant.writes == writes


@pytest.mark.parametrize(("start_s", "step_s"), [(MONDAY_S, 20), (MONDAY_S, -3610), (7, MONDAY_S)])
def test_intervals_realign_after_a_clock_step_or_a_boot_without_a_clock(site, start_s, step_s):
    bench = site(tables=MINUTES, start_s=start_s)
    with bench.start() as loop:
        moments = bench.run(loop, 30)
        bench.clock.step_wall(step_s)
        moments += bench.run(loop, 125)
    assert moments.is_steering
    last = read_history(bench.state, until_s=bench.clock.time())[-1]
    assert last.start_s == bench.clock.time() // 60 * 60 - 60
    assert last.load_kwh == pytest.approx(2.1 / 60, rel=0.01)


@pytest.mark.parametrize("change", [datetime(2027, 3, 28, 1, tzinfo=UTC), datetime(2027, 10, 31, 1, tzinfo=UTC)])
def test_a_change_of_the_clocks_loses_no_interval(site, change):
    start_s = change.timestamp() - 60
    bench = site(tables=MINUTES | {"site": {"timezone": "Europe/Berlin"}}, start_s=start_s)
    with bench.start() as loop:
        bench.run(loop, 122)
    assert [row.start_s - start_s for row in read_history(bench.state)] == [0, 60]
