"""Every real sample's energy against a total worked out here, with the standard library and no shared code."""

import csv
import gzip
import re
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest

from controller.errors import InputError
from sim.recordings import read_recordings


def rows_of(path, separator=","):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=separator))


def fluvius_kwh(path):
    rows = [row for row in rows_of(path, ";")[1:] if row[8]]
    return sum(float(row[8].replace(",", ".")) * (-1 if row[7].startswith("Inj") else 1) for row in rows)


def homewizard_kwh(path):
    first, *_, last = ([float(cell) for cell in row[1:]] for row in rows_of(path)[1:])
    return float(np.subtract(last, first) @ [1, 1, -1, -1])


def home_assistant_kwh(path):
    """January 2023 and a morning of 2024. The 3,391 kWh between them were not recorded."""
    states = [float(row[1]) for row in rows_of(path)[1:]]
    return sum(after - before for before, after in pairwise(states) if after - before < 100)


def nem12_kwh(path):
    total = 0.0
    for row in rows_of(path):
        if row[:1] == ["200"]:
            sign, count = {"E": 1, "B": -1}.get(row[4][0], 0), 1440 // int(row[8])
            scale = sign / (1000 if row[7].lower() == "wh" else 1)
        elif row[:1] == ["300"]:
            total += scale * sum(map(float, row[2 : 2 + count]))
    return total


def green_button_csv_kwh(path):
    """Of its blocks for export, import and net, the last."""
    return sum([float(row[1]) for row in rows_of(path) if " to " in "".join(row[:1])][96:])


SAMPLES = {
    "formats/esb_layout.csv": ("ESB Networks", "2013-01-01 00:00", lambda _: 52.726),
    "formats/octopus_layout.csv": ("Octopus Energy", "2023-10-24 23:00", lambda _: 52.726),
    "formats/enedis_layout.csv": ("Enedis", "2020-05-12 22:00", lambda _: 52.726),
    "formats/fluvius_en.csv": ("Fluvius", "2023-10-21 22:00", fluvius_kwh),
    "formats/fluvius_nl.csv": ("Fluvius", "2021-10-11 22:00", fluvius_kwh),
    "formats/homewizard_15min.csv": ("HomeWizard", "2022-08-31 22:00", homewizard_kwh),
    "formats/greenbutton_unitedpower_hourly.csv": ("Green Button CSV", "2025-10-19 00:00", green_button_csv_kwh),
    "formats/greenbutton_sdge.xml": ("Green Button XML", "2019-10-01 00:00", lambda _: 351.425),  # Its own summary.
    "formats/ausgrid_wide_3_lines.csv": (
        "Ausgrid solar homes",
        "2011-06-30 14:00",
        lambda path: sum(map(float, rows_of(path)[2][5:53])),
    ),
    "formats/lcl_datastore.csv": (
        "Low Carbon London",
        "2012-10-12 00:30",
        lambda path: sum({row[1]: float(row[2]) for row in rows_of(path)[1:] if row[2] != "Null"}.values()),
    ),
    "formats/smartstar_homeB.csv": (
        "Smart*",
        "2014-03-08 05:00",
        lambda path: sum(float(row[3]) for row in rows_of(path)[1:]) / 2,
    ),
    "formats/uci_household_power_2days.txt": (
        "UCI household",
        "2007-06-30 23:00",
        lambda path: sum(float(row[2]) for row in rows_of(path, ";")[1:]) / 60,
    ),
    "formats/redd_channel_readme_example.dat": (
        "REDD or UK-DALE channels",
        "2011-05-28 00:17",
        lambda path: sum(map(float, path.read_text().split()[1::2])) / 3.6e6,
    ),
    "homes/solar_net.csv.gz": (
        "Plain table",
        "2011-07-01 00:00",
        lambda path: sum(float(row[1]) for row in rows_of(path)[1:]),
    ),
    "homes/benchmark.csv.gz": (
        "Plain table",
        "2013-01-01 00:00",
        lambda path: sum(float(row[2]) for row in rows_of(path)[1:]),
    ),
    "homes/swiss.csv.gz": (
        "Plain table",
        "2018-10-29 00:00",
        lambda path: sum(float(cell) for row in rows_of(path)[1:] for cell in row[1:]),
    ),
    "minute/benchmark.csv.gz": (
        "Plain table",
        "2014-03-31 00:00",
        lambda path: sum(float(row[1]) for row in rows_of(path)[1:]) / 60_000,
    ),
    "minute/ideal_house175.csv.gz": (
        "REFIT-style table",
        "2018-01-01 00:00",
        lambda path: sum(float(row[1]) for row in rows_of(path)[1:]) / 60_000,
    ),
}


def total_kwh(dataset):
    return sum(np.nansum(home.load_kwh) for home in dataset.homes)


@pytest.mark.parametrize("name", SAMPLES)
def test_format_start_and_energy(shared_data, name):
    layout, start, expected_kwh = SAMPLES[name]
    dataset = read_recordings([shared_data / name])
    assert dataset.format == layout
    assert f"{datetime.fromtimestamp(dataset.homes[0].start_s, UTC):%Y-%m-%d %H:%M}" == start
    assert total_kwh(dataset) == pytest.approx(expected_kwh(shared_data / name), rel=1e-9)


def test_home_assistant_loses_only_its_partly_logged_hours(shared_data):
    path = shared_data / "formats/homeassistant_history.csv"
    dataset = read_recordings([path])
    assert total_kwh(dataset) == pytest.approx(home_assistant_kwh(path), abs=0.2)
    assert np.nanmax(dataset.homes[0].load_kwh) < 20, "no home uses that in an hour, so a reset was taken for use"


def test_every_valid_nem12_file(shared_data):
    paths = sorted((shared_data / "formats/nem12").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        assert total_kwh(read_recordings([path])) == pytest.approx(nem12_kwh(path)), path.name


def test_broken_nem12_files_are_refused(shared_data):
    paths = [path for path in (shared_data / "formats/nem12/invalid").iterdir() if "missing_header" not in path.name]
    assert len(paths) == 8
    for path in paths:
        with pytest.raises(InputError, match=re.escape(path.name)):
            read_recordings([path])


def test_cer_layout_keeps_every_reading(shared_data):
    homes = read_recordings([shared_data / "homes/cer_layout.txt"]).homes
    assert [len(home.load_kwh) for home in homes] == [13_440] * 3
    assert [home.load_kwh.sum() for home in homes] == pytest.approx([2096.318, 7470.064, 5082.570])


def test_cer_slots_fall_where_the_published_calendar_puts_them(shared_data, read):
    calendar = rows_of(shared_data / "formats/cer_dst_slot_table.csv")[1:]
    (home,) = read([f"1000 {row[10]}{int(row[9]):02} {index}" for index, row in enumerate(calendar)], "File1.txt")
    expected_s = [datetime.fromisoformat(row[1]).timestamp() for row in calendar]
    assert home.times_s[~np.isnan(home.load_kwh)].tolist() == expected_s
    assert home.load_kwh[~np.isnan(home.load_kwh)].tolist() == list(range(len(calendar)))


def test_fluvius_keeps_both_passes_through_the_repeated_hour(shared_data):
    (home,) = read_recordings([shared_data / "formats/fluvius_en.csv"]).homes
    first_pass = (int(datetime(2023, 10, 29, tzinfo=UTC).timestamp()) - home.start_s) // 900
    assert home.load_kwh[[first_pass, first_pass + 4]] == pytest.approx([0.276, 0.261])


def test_uci_sub_meters_are_watt_hours(shared_data):
    (home,) = read_recordings([shared_data / "formats/uci_household_power_2days.txt"]).homes
    assert home.channels_kwh["Sub_metering_3"][0] == pytest.approx(0.018)


@pytest.mark.parametrize("name", ["formats/cer_dst_slot_table.csv", "homes/reference.csv", "tables/iris.csv"])
def test_tables_that_are_not_readings_are_refused(shared_data, name):
    with pytest.raises(InputError):
        read_recordings([shared_data / name])


def test_exports_in_other_layouts_give_their_total_and_first_stamp(shared_data, read_as_typed, subtests):
    expected = rows_of(shared_data / "failing/exports/expected.csv")[1:]
    assert len(expected) == 27
    for name, _, options, kwh, start in expected:
        with subtests.test(name):
            (home,) = read_as_typed(shared_data / "failing/exports" / name, options).homes
            assert home.load_kwh.sum() == pytest.approx(float(kwh), abs=1e-3)
            assert home.start_s == datetime.fromisoformat(start).timestamp()
