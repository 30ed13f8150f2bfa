import csv
import gzip

import numpy as np
import pytest

from sim.commands import main

EXACT = ["--mechanism", "laplace", "--epsilon", "1e9", "--sensitivity", "2"]
LONG = "meter_id,time,kwh\n1007,2024-01-31T00:00,0.25\n1007,2024-01-31T00:30,\n1007,2024-01-31T01:00,7.5\n"


@pytest.fixture
def noise(tmp_path):
    def run(text, *options):
        (tmp_path / "in.csv").write_bytes(text.encode())
        status = main(["noise", str(tmp_path / "in.csv"), "--out", str(tmp_path / "out.csv"), *options])
        return list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) if status == 0 else status

    return run


def last_column(rows):
    return [round(float(row[-1]), 3) if row[-1] else None for row in rows]


def test_keeps_columns_ids_and_gaps_and_clips_the_input(noise, capsys):
    header, *rows = noise(LONG, *EXACT)
    assert header == ["meter_id", "time", "kwh"]
    assert rows[0][:2] == ["1007", "2024-01-31T00:00"]
    assert last_column(rows) == [0.25, None, 2]
    assert "1 of 2 readings were clipped" in capsys.readouterr().out


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + LONG.replace("\n", "\r\n"),
        LONG.replace(",", ";").replace(".", ","),
        LONG.replace("kwh\n", "kwh\n-,UTC,kWh\n") + "Total,,7.75\n",
        "My readings\nAccount,1007\n\n" + LONG,
        LONG.replace("00:30,", "00:30,n/a").replace(",", " , "),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_copy(noise, saved):
    assert noise(saved, *EXACT, "--seed", "1") == noise(LONG, *EXACT, "--seed", "1")


def test_every_home_of_a_wide_file_gets_noise_that_is_not_clipped(noise):
    wide = "time,1001,1002\n" + "2024-01-31 00:00,0.5,0.5\n" * 300
    header, *rows = noise(wide, "--mechanism", "staircase", "--epsilon", "1", "--sensitivity", "1")
    values = np.array([row[1:] for row in rows], dtype=float)
    assert header == ["time", "1001", "1002"]
    assert np.all(values.min(axis=0) < 0)
    assert np.all(values.max(axis=0) > 1)


def test_the_first_reading_of_a_file_without_a_header_is_protected_too(noise):
    assert last_column(noise("2024-01-31,9\n2024-02-01,0.5\n", *EXACT)) == [2, 0.5]


def test_column_chooses_what_gets_noise(noise):
    assert noise("slot,kwh\n35,9\n", *EXACT, "--column", "KWH")[1][0] == "35"


def test_formulas_stay_text(noise):
    assert noise("note,kwh\n=1+1,1\n-,1\nok,1\n", *EXACT)[1][0] == "'=1+1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,a,b\n2024-01-31,1,0.3 kWh\n", "line 2: '0.3 kWh'"),
        ("name,town\nAda,York\n", "no column of readings"),
        ("Ada,1\nBob,2\n", "--no-header"),
        ("", "empty"),
    ],
)
def test_readings_that_cannot_be_protected_stop_the_release(noise, tmp_path, capsys, text, cause):
    assert noise(text, *EXACT) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_never_overwrites_the_input_and_gzips_by_name(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text(LONG)
    assert main(["noise", str(source), "--out", str(source), *EXACT]) == 2
    assert source.read_text() == LONG
    assert main(["noise", str(source), "--out", str(tmp_path / "out.csv.gz"), *EXACT]) == 0
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).startswith(b"meter_id,time,kwh\n1007,")
