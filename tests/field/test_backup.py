import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from controller.commands import main
from controller.field import backup
from controller.service.handover import DONE_FILE, PENDING_FILE
from controller.service.state_copy import StateCopy
from controller.service.state_dir import INSTANCE_LOCK, StateDir
from controller.service.store import Row, Store, read_events, read_history
from sim.loop.bench import MONDAY_S

ROWS = [Row(MONDAY_S + 1800 * number, 1800, 0.3, 0.25, 2.0, 1.0) for number in range(50)]
MORE = """
[tariff]
price = 0.3
dynamic_prices = "prices/day.csv"
[mqtt]
url = "mqtts://broker.invalid"
ca_file = "ca.pem"
"""
FILES = {"mine.toml": 'extends = "eastron-sdm630"\n', "prices/day.csv": "time,price\n", "ca.pem": "certificate"}


def change(folder, rows=(), **fields):
    with closing(Store(StateDir(folder / "state"))) as store:
        for name, value in fields.items():
            setattr(store.persistent, name, value)
        assert store.save(rows)
        return store.persistent


@pytest.fixture
def made(config_path, loadveil, tmp_path):
    """A backup, made while a service has the state open and holds the battery."""
    config = config_path.read_text().replace('"eastron-sdm630"', '"mine.toml"') + MORE
    config_path.write_bytes(config.replace("\n", "\r\n").encode("utf-16"))
    (state := StateDir(tmp_path / "state")).create()
    for name, text in (
        FILES | {"state/prices.json": "{}", f"state/{PENDING_FILE}": "{}", f"state/{DONE_FILE}": "{}"}
    ).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    change(tmp_path, lag_s=4.5, paused=True, writes={"mode": 30}, budget_day_s=80_000, running_at_s=1e9)
    with closing(Store(state)) as store:
        store.save(ROWS)
        assert loadveil("backup", "--out", tmp_path / "backup")[0] == 0
    return tmp_path / "backup"


def test_a_bare_gateway_comes_to_the_same_point(made, tmp_path):
    bare = tmp_path / "bare/etc"
    assert made.stat().st_mode & 0o777 == 0o600
    assert main(["restore", str(made), "--config", str(bare / "config.toml")]) == 0
    assert all((bare / name).read_bytes() == (tmp_path / name).read_bytes() for name in [*FILES, "config.toml"])
    assert main(["check", "--config", str(bare / "config.toml")]) == 0
    assert read_history(StateDir(bare / "state")) == ROWS
    assert change(bare) == change(tmp_path, running_at_s=None)
    assert {path.name for path in (bare / "state").glob("*.json")} == {"prices.json"}
    assert [(event.kind, event.time_s) for event in read_events(StateDir(bare / "state"))] == [("restore", 1e9)]
    assert not any(path.stat().st_mode & 0o007 for path in bare.rglob("*") if path.is_file())


def test_nothing_is_overwritten_unasked_and_then_nothing_is_lost_or_refilled(made, loadveil, config_path, tmp_path):
    assert loadveil("backup", "--out", made)[0] == 2
    later = Row(MONDAY_S - 1800, 1800, 1, 1)
    change(tmp_path, [later], writes={"mode": 3, "limit": 47}, budget_day_s=100)
    config_path.write_text("edited")
    status, said = loadveil("restore", made)
    assert (status, config_path.read_text()) == (2, "edited") and "state.db" in said and "config.toml" in said

    status, said = loadveil("restore", made, "--overwrite")
    assert status == 0 and "config.toml.set-aside-1" in said
    assert (tmp_path / "config.toml.set-aside-1").read_text() == "edited"
    assert StateCopy.read(StateDir(tmp_path / "state"), "state.db.set-aside-1").intervals == len(ROWS) + 1
    assert (change(tmp_path).writes, change(tmp_path).budget_day_s) == ({"mode": 30, "limit": 47}, 100)
    assert (tmp_path / "state" / PENDING_FILE).exists()  # This gateway's own record is not stale.


def test_a_running_service_is_not_restored_over(made, loadveil, tmp_path):
    with StateDir(tmp_path / "state").try_lock(INSTANCE_LOCK):
        status, said = loadveil("restore", made, "--overwrite")
    assert status == 1 and "systemctl stop" in said and not list(tmp_path.rglob("*set-aside*"))


def test_a_file_outside_the_configs_folder_is_put_back_but_never_replaced(config_path, loadveil, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("system")
    (ca := elsewhere / "ca.pem").write_text("old")
    config_path.write_text(config_path.read_text() + f'[mqtt]\nurl = "mqtts://b.invalid"\nca_file = "{ca}"')
    assert loadveil("backup", "--out", elsewhere / "backup")[0] == 0
    ca.write_text("renewed")
    assert "stays" in loadveil("restore", elsewhere / "backup", "--overwrite")[1] and ca.read_text() == "renewed"
    ca.unlink()
    assert loadveil("restore", elsewhere / "backup")[0] == 0 and ca.read_text() == "old"


def test_a_backup_of_format_1_is_restored_whole(config_path, loadveil, tmp_path):
    (state := StateDir(tmp_path / "state")).create()
    shutil.copy(Path(__file__).parents[1] / "service/state-format-1.db", state.path / "state.db")
    rows = read_history(state)
    assert loadveil("backup", "--out", tmp_path / "backup")[0] == 0
    assert StateCopy.read(state).format_number == 1
    shutil.rmtree(state.path)
    assert loadveil("restore", tmp_path / "backup")[0] == 0
    assert (read_history(state), change(tmp_path).key) == (rows, 2**255 + 1)


def rewritten(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return backup._zipped(members | changes)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: b"", "damaged"),
        (lambda path: path.read_bytes()[:-100], "damaged"),
        (lambda path: path.read_bytes()[:700] + b"spoilt" + path.read_bytes()[706:], "damaged"),
        (lambda path: rewritten(path, **{"state/state.db": b"SQLite format 3\0" * 300}), "damaged"),
        (lambda path: rewritten(path, **{"manifest.json": b'{"format": 2, "version": "9"}'}), "upgrade first"),
        (lambda path: rewritten(path, padding=bytes(64_000_000)), "too much"),
    ],
)
def test_a_spoilt_backup_restores_nothing(made, tmp_path, capsys, spoil, cause):
    made.write_bytes(spoil(made))
    assert main(["restore", str(made), "--config", str(tmp_path / "bare/config.toml")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "bare").exists()


def test_the_archive_cannot_choose_where_a_file_goes(made, tmp_path):
    made.write_bytes(rewritten(made, **{"../stray": b"", "state/stray": b"", f"state/{PENDING_FILE}": b"{}"}))
    assert main(["restore", str(made), "--config", str(tmp_path / "bare/config.toml")]) == 0
    assert not list(tmp_path.rglob("stray")) and not (tmp_path / "bare/state" / PENDING_FILE).exists()
