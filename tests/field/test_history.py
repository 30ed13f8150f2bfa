import csv
import gzip
import json
import math
import os
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from controller.field.learn import learn
from controller.service.state_dir import StateDir
from controller.service.store import Row, read_history
from sim.commands import main as sim
from sim.recordings import read_recordings

DAY_S = 86_400
MIDNIGHT_S = int(time.time()) // DAY_S * DAY_S


def days(count, length_s=1800, end_s=MIDNIGHT_S):
    starts_s = range(end_s - count * DAY_S, end_s, length_s)
    return [Row(at_s, length_s, 0.3 + 0.25 * math.sin(at_s / 5000), 0.3, 2.0, 1.0) for at_s in starts_s]


def stamp(time_s):
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def text_of(rows):
    return "time,load_kwh\n" + "".join(f"{stamp(row.start_s)},{row.load_kwh:.6f}\n" for row in rows)


def history(tmp_path):
    return read_history(StateDir(tmp_path / "state"))


@pytest.fixture(autouse=True)
def _a_config(config_path):
    pass


def test_export_has_the_columns_of_a_trace_with_gaps_and_big_loads(loadveil, save_rows):
    first = Row(1800, 1800, 0.1234564, 0.5, 2.0, 1.0, passed_kwh=5.0, leaked_bits=0.25)
    save_rows([first, Row(5400, 1800, -0.25, 0.0, None, 0.5, cause="empty")])
    assert loadveil("export")[1].splitlines() == [
        "meter_id,time,load_kwh,battery_kwh,grid_kwh,stored_kwh,protected_share,passed_kwh,leaked_bits,cause",
        "home,1970-01-01T00:30:00Z,5.123456,0.376544,5.500000,2.000000,1.000000,5.000000,0.250000,",
        "home,1970-01-01T01:00:00Z,,,,,,,,not-running",
        "home,1970-01-01T01:30:00Z,-0.250000,0.250000,0.000000,,0.500000,0.000000,,empty",
    ]


def test_the_simulator_reads_an_export(loadveil, save_rows, tmp_path, capsys):
    rows = [row._replace(leaked_bits=0.2) for row in days(3)]
    save_rows(rows[:50] + rows[52:])
    out = tmp_path / "home.csv"
    assert loadveil("export", "--out", out)[0] == 0
    assert out.stat().st_mode & 0o077 == 0
    (home,) = read_recordings([out]).homes
    expected = [math.nan if index in (50, 51) else row.load_kwh for index, row in enumerate(rows)]
    np.testing.assert_allclose(home.load_kwh, expected, atol=1e-6)
    assert sim(["replay", str(out), "--policy", "none", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)


def test_export_adds_up_intervals_from_before_a_change(loadveil, save_rows):
    save_rows(rows := days(1, 900, MIDNIGHT_S - DAY_S) + days(1))
    loads_kwh = [float(cells["load_kwh"]) for cells in csv.DictReader(loadveil("export")[1].splitlines())]
    assert len(loads_kwh) == 96
    assert sum(loads_kwh) == pytest.approx(sum(row.load_kwh for row in rows))


def test_export_overwrites_nothing_and_needs_a_history(loadveil, save_rows, config_path):
    assert loadveil("export")[0] == 1
    save_rows(days(1))
    assert loadveil("export", "--out", config_path)[0] == 2
    assert loadveil("check")[0] == 0


def test_a_new_gateway_learns_what_an_old_one_exported(loadveil, save_rows, tmp_path):
    save_rows(days(3))
    before = loadveil("export")[1]
    (tmp_path / "old.csv").write_text(before)
    (tmp_path / "state").rename(tmp_path / "old-state")
    assert loadveil("learn", tmp_path / "old.csv") == (0, "Learnt 144 intervals of 30 min, 3.0 days.\n")
    assert loadveil("export")[1] == before.replace(",2.000000,1.000000,", ",2.000000,,")


def test_what_was_learnt_changes_the_first_decisions(make_bench, tmp_path):
    def first_command_w(bench):
        with bench.start() as loop:
            return list(bench.ticks(loop, 20))[-1].readings.command_w

    cold_w = first_command_w(make_bench())
    bench = make_bench()
    (tmp_path / "old.csv").write_text(text_of(row._replace(load_kwh=1.0) for row in days(21, end_s=1_400_000_400)))
    assert "moved by" in learn(bench.config, tmp_path / "old.csv", None, bench.clock.time())
    assert first_command_w(bench) > cold_w + 30


@pytest.mark.parametrize("end_s", [1_373_846_400, 4_000_060_800], ids=["a past summer", "the future"])
def test_a_distant_file_keeps_its_weekdays_and_local_times(loadveil, tmp_path, end_s):
    def local(row):
        return datetime.fromtimestamp(row.start_s, ZoneInfo("Europe/Berlin")).strftime("%a %H:%M")

    (tmp_path / "old.csv").write_text(text_of(rows := days(2, end_s=end_s)))
    assert loadveil("learn", tmp_path / "old.csv")[0] == 0
    learnt = history(tmp_path)
    assert (local(learnt[0]), learnt[0].load_kwh) == (local(rows[0]), pytest.approx(rows[0].load_kwh, abs=1e-6))
    assert 0 < time.time() - learnt[-1].start_s < 8 * DAY_S


def test_learning_sums_finer_intervals_and_keeps_what_was_measured(loadveil, save_rows, tmp_path):
    save_rows(measured := days(1, 3600))
    (tmp_path / "fine.csv").write_text(text_of(fine := days(2, 900)))
    assert "48 were left out" in loadveil("learn", tmp_path / "fine.csv")[1]
    assert history(tmp_path)[48:] == measured
    assert history(tmp_path)[0].load_kwh == pytest.approx(fine[0].load_kwh + fine[1].load_kwh, abs=1e-5)


def test_a_file_saved_on_windows_reordered_and_zipped_is_the_same(loadveil, tmp_path):
    header, *lines = text_of(days(1)).splitlines()
    text = "\r\n".join([header, *reversed(lines), lines[0], ",", ""])
    (tmp_path / "saved.csv.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert loadveil("learn", tmp_path / "saved.csv.gz")[0] == 0
    assert [row.load_kwh for row in history(tmp_path)] == pytest.approx([row.load_kwh for row in days(1)], abs=1e-6)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("time;load_kwh", "{iso};{kwh}"),
        ("time\tload_kwh", "{iso}\t{kwh}"),
        ("load_kwh,time", "{kwh},{iso}"),
        ("TIME, Load_kWh", "{iso}, {kwh}"),
        ("Our old gateway\n\nTime;Load (kWh)", "{start:%d.%m.%Y %H:%M};{comma_kwh}"),
        ("end,load_kwh", "{end},{kwh}"),
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_is_the_same(loadveil, tmp_path, header, line):
    def written(row):
        start, end, kwh = datetime.fromtimestamp(row.start_s, UTC), stamp(row.start_s + 1800), f"{row.load_kwh:.6f}"
        return line.format(iso=stamp(row.start_s), start=start, end=end, kwh=kwh, comma_kwh=kwh.replace(".", ","))

    (tmp_path / "saved.csv").write_text("\n".join([header, *map(written, days(1))]))
    assert loadveil("learn", tmp_path / "saved.csv")[0] == 0
    assert [row[:3] for row in history(tmp_path)] == [pytest.approx(row[:3], abs=1e-6, rel=0) for row in days(1)]


@pytest.mark.parametrize("car_kw", [7.4, 11])
@pytest.mark.parametrize("is_named", [True, False], ids=["an export", "a file of loads alone"])
@pytest.mark.parametrize("age_days", range(4))  # The home's own load repeats about every fourth night.
def test_a_car_is_not_learnt_as_the_homes_load(loadveil, save_rows, tmp_path, car_kw, is_named, age_days):
    home = days(5, end_s=MIDNIGHT_S - age_days * DAY_S)
    rows = [row._replace(passed_kwh=car_kw / 2 * (2 <= row.start_s % DAY_S // 1800 < 8)) for row in home]
    save_rows(rows)
    whole = (row._replace(load_kwh=row.load_kwh + row.passed_kwh) for row in rows)
    (tmp_path / "old.csv").write_text(loadveil("export")[1] if is_named else text_of(whole))
    (tmp_path / "state").rename(tmp_path / "old-state")
    assert loadveil("learn", tmp_path / "old.csv")[0] == 0
    # Where the file does not name the car, the home's own swing of 0.5 kWh cannot be told from it.
    learnt_kwh = [row.load_kwh for row in history(tmp_path)]
    assert learnt_kwh == pytest.approx([row.load_kwh for row in rows], abs=1e-5 if is_named else 0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("time;load_kwh\n", "no readings"),
        ("time,power_w\n2026-01-01T00:00Z,1", "time and load_kwh"),
        ("time,load_kwh\n2026-01-01T00:00Z,1\nyesterday,1", "line 3: 'yesterday' in 'time' is not a time"),
        ("time,load_kwh\n01/02/2026 00:00,1\n01/02/2026 00:30,1", "the day or the month first. Write times as"),
        ("time,load_kwh\n2026-01-01T00:00Z,0,5", "decimal commas unquoted"),
        ("time,load_kwh\n2026-01-01T00:00Z,1\n2026-01-01T00:30Z,lots", "line 3: 'lots'"),
        ("time,load_kwh\n2026-01-01T00:00Z,1", "fewer than two"),
        ("time,load_kwh\n2026-01-01T00:00Z,1\n2026-01-01T00:00Z,2", "line 3: other values"),
        ("time,load_kwh\n2026-01-01T00:00Z,1\n2026-01-01T01:00Z,1", "intervals of 60 min"),
        ("time,load_kwh\n2026-01-01T00:00Z,150\n2026-01-01T00:30Z,1", "beyond 60 kW"),
        ("meter_id,time,load_kwh\na,2026-01-01T00:00Z,1\nb,2026-01-01T00:00Z,1", "--meter"),
    ],
)
def test_a_bad_file_is_refused_before_the_state_is_touched(loadveil, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    status, said = loadveil("learn", tmp_path / "bad.csv")
    assert status == 2
    assert cause in said
    assert not (tmp_path / "state").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")
def test_root_leaves_no_file_of_its_own_in_the_state(loadveil, tmp_path):
    (state := tmp_path / "state").mkdir()
    os.chown(state, 4321, 4321)
    (tmp_path / "old.csv").write_text(text_of(days(1)))
    commands = [
        ("learn", tmp_path / "old.csv"),
        ("pause",),
        ("status",),
        ("export",),
        ("support", "--out", tmp_path / "s"),
    ]
    for command in commands:
        assert loadveil(*command)[0] == 0
        assert {path.stat().st_uid for path in state.iterdir()} == {4321}
