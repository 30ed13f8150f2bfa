"""Plain tables: as the contract spells them, and as people save them."""

import gzip
import io
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from controller.errors import InputError
from sim.recordings import read_recordings
from sim.recordings.spreadsheet import as_text

START = datetime(2024, 1, 13, 22, tzinfo=UTC)
KWH = [0.25, 1.125, -0.5, 0.0, 2.0, 0.75]
TIMES = [START + timedelta(minutes=30 * row) for row in range(len(KWH))]
READINGS = list(zip(TIMES, KWH, strict=True))
ISO = "%Y-%m-%dT%H:%M:%S"


def table(header="time,kwh", row="{t},{v}", time=ISO, scale=1):
    return [header, *(row.format(t=f"{at:{time}}", v=kwh * scale) for at, kwh in READINGS)]


def assert_is_the_clean_home(homes):
    (home,) = homes
    assert (home.start_s, home.step_s) == (START.timestamp(), 1800)
    assert home.load_kwh == pytest.approx(KWH)


CLEAN = table()
VARIANTS = {
    "clean": CLEAN,
    "gzipped": gzip.compress("\n".join(CLEAN).encode()),
    "byte-order mark and CRLF": "\r\n".join(CLEAN).encode("utf-8-sig"),
    "old Mac line ends": "\r".join(CLEAN).encode(),
    "semicolons and decimal commas": [line.replace(",", ";").replace(".", ",") for line in CLEAN],
    "quoted decimal commas": [line.replace(".", ",") for line in table(row='"{t}","{v}"')],
    "tabs": [line.replace(",", "\t") for line in CLEAN],
    "spaces and case": table(" TIME , KWh ", " {t} , {v} "),
    "quotes after spaces": table('"time", "kwh"', '"{t}", "{v}"'),
    "titles": ["sep=,", "My usage", "From,2024-01-13", "To,2024-01-14", "", *CLEAN],
    "empty rows and a total": [*CLEAN[:3], "", ",", *CLEAN[3:], "Total,3.625"],
    "header repeated": [*CLEAN[:3], CLEAN[0], *CLEAN[3:]],
    "row of units": ["time,energy", ",Wh", *table(scale=1000)[1:]],
    "newest first": [CLEAN[0], *CLEAN[:0:-1]],
    "rows repeated": [*CLEAN, *CLEAN[2:4]],
    "columns reversed, with extras": table("note,cost,kwh,time,", "ok,9.5,{v},{t},"),
    "a frame's index": table(",kwh"),
    "watts": table("time,power_w", scale=2000),
    "kilowatts": table("Timestamp,Load (kW)", scale=2),
    "camel case": table("readingTime,usageWh", scale=1000),
    "unit in a column": table("time,value,unit", "{t},{v},Wh", scale=1000),
    "unit in the cells": table("time,value", "{t},{v} kWh"),
    "thousands marks": [CLEAN[0].replace("kwh", "wh"), *(f'{at:{ISO}},"{kwh * 1000:,.1f}"' for at, kwh in READINGS)],
    "day first": table(time="%d/%m/%Y %H:%M"),
    "month first, AM and PM": table(time="%m/%d/%y %I:%M %p"),
    "dots": table(time="%d.%m.%Y %H:%M"),
    "month names": table(time="%d %b %Y %H:%M"),
    "weekdays": table(row='"{t}",{v}', time="%a, %d %B %Y %H:%M"),
    "ranges": table("Date,Time,Interval kWh", time="%Y-%m-%d,%H:%M-23:59"),
    "a row counter": ["id,time,kwh", *(f"{row},{line}" for row, line in enumerate(CLEAN[1:]))],
    "digits only": table(time="%Y%m%d%H%M"),
    "date and time apart": table("Date,Start time,End time,kWh", time="%Y-%m-%d,%H:%M,23:59"),
    "Z": table(time=ISO + ".000Z"),
    "an offset": ["time,kwh", *(f"{at.astimezone(ZoneInfo('Asia/Kolkata'))},{kwh}" for at, kwh in READINGS)],
    "Unix milliseconds": ["time,kwh", *(f"{at.timestamp() * 1000:.0f},{kwh}" for at, kwh in READINGS)],
    "serial numbers": ["time,kwh", *(f"{at.timestamp() / 86400 + 25569:.5f},{kwh}" for at, kwh in READINGS)],
    "stamps at the end": ["interval end,kwh", *(f"{at + timedelta(minutes=30)},{kwh}" for at, kwh in READINGS)],
    "a logger's jitter": [CLEAN[0], CLEAN[1], CLEAN[2].replace(":00,", ":02,"), *CLEAN[3:]],
    "import and export": [
        "time,import_kwh,export_kwh,power_w",
        *(f"{at},{max(kwh, 0)},{max(-kwh, 0)},7" for at, kwh in READINGS),
    ],
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_way_a_file_is_saved_changes_nothing(read, name):
    assert_is_the_clean_home(read(VARIANTS[name]))


def test_a_workbook_with_a_cover_sheet(read):
    from xlsxwriter import Workbook

    with Workbook(packed := io.BytesIO()) as book:
        book.add_worksheet("About").write(0, 0, "Your usage")
        days, clocks = [at.date() for at in TIMES], [at.time() for at in TIMES]
        pl.DataFrame({"Date": days, "Time": clocks, "kWh": KWH}).write_excel(book, position="B3")
    assert_is_the_clean_home(read(packed.getvalue(), "home.xlsx"))


def test_long_and_wide_give_the_same_homes(read):
    long = read([*table("meter_id,time,kwh", "007,{t},{v}"), *table(row="b,{t},{v}", scale=2)[1:]])
    wide = read(["time,007,b", *(f"{at},{kwh},{2 * kwh}" for at, kwh in READINGS)])
    for homes in (long, wide):
        assert [(home.meter_id, home.load_kwh.sum()) for home in homes] == [("007", 3.625), ("b", 7.25)]


@pytest.mark.parametrize("header", ["time,home,office", "time,house_1,house_2", "time,Flat A (kWh),Flat B (kWh)"])
def test_homes_in_a_wide_table_may_have_any_name(read, header):
    assert [home.meter_id for home in read(table(header, "{t},{v},{v}"))] == header.split(",")[1:]


@pytest.mark.parametrize(("cell", "meter_id"), [("=cmd|' /C calc'!A0", None), ("a;b", None), ('"""a"", b"', '"a", b')])
def test_an_odd_meter_id_is_kept_as_it_is(read, cell, meter_id):
    assert read(table("meter_id,time,kwh", cell + ",{t},{v}"))[0].meter_id == (meter_id or cell)


def test_a_row_for_each_day(read):
    clocks = [f"{hour % 24}:00" for hour in range(1, 25)]
    (home,) = read([f"date,{','.join(clocks)}", f"2024-01-13,{','.join(['1'] * 23)},5"], unit="kWh")
    assert (home.start_s, home.load_kwh[-1], len(home.load_kwh)) == (START.timestamp() - 22 * 3600, 5, 24)


def test_missing_rows_and_cells_stay_gaps(read):
    (home,) = read([*CLEAN[:2], CLEAN[3].replace("-0.5", "n/a"), *CLEAN[4:]])
    assert np.isnan(home.load_kwh).tolist() == [False, True, True, False, False, False]


@pytest.mark.parametrize(
    ("lines", "message", "options"),
    [
        (table("time,value"), "no unit.*--unit", {"unit": "kWh"}),
        (table("time,power", scale=2000), "no unit.*--unit", {"unit": "W"}),
        (table()[1:], "no unit.*--unit", {"unit": "kWh"}),
        (table("time,grid_kwh,load_kwh", "{t},1,{v}"), "which of.*--column", {"columns": ("load_kwh",)}),
    ],
)
def test_an_open_question_names_the_option_that_settles_it(read, lines, message, options):
    with pytest.raises(InputError, match=message):
        read(lines)
    assert_is_the_clean_home(read(lines, **options))


def test_an_aggregate_too_small_for_watts_is_asked_about(read):
    with pytest.raises(InputError, match="--unit"):
        read(table("time,aggregate"))


def test_day_and_month_are_not_guessed(read):
    lines = ["time,kwh", "01/02/2024 00:00,1", "01/02/2024 00:30,2"]
    with pytest.raises(InputError, match=r"line 2: '01/02/2024'.*--date-order"):
        read(lines)
    assert read(lines, date_order="mdy")[0].start_s == datetime(2024, 1, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("cell", "decimal", "watts"), [("1,020", "point", 1020), ("1.020", "comma", 1020)])
def test_a_thousands_mark_is_not_guessed(read, cell, decimal, watts):
    lines = ["time;power_w", "2024-01-01 00:00;980", f"2024-01-01 01:00;{cell}"]
    with pytest.raises(InputError, match=r"line 3.*--decimal"):
        read(lines)
    assert read(lines, decimal=decimal)[0].load_kwh * 1000 == pytest.approx([980, watts])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2024-01-13T23:00:00,lots", "'lots' in 'kwh' is not a number"),
        ("2024-01-13T23:00:00,inf", "not a number"),
        ("2024-01-13T23:00:00,1e300", "over 20,000 kW"),
        ("2024-01-13T23:00:00,0,5", "more cells than the header"),
        ("2024-02-30T23:00:00,1", "not a date"),
        ("2024-01-13T25:00:00,1", "not a time of day"),
        ("2024-01-13T23:07:00,1", "off the 30 min grid"),
        ("9999-01-13T23:00:00,1", "years 1970 to 2099"),
        ("2042-01-13T23:00:00,1", "more than 10 years"),
        ("2024-01-13T22:00:00,1", "a different reading .* line 2"),
        ("soon,1", "'soon' in 'time' is not a time"),
        (",1", "an empty cell"),
    ],
)
def test_a_bad_row_is_named_by_file_line_and_cause(read, line, cause):
    with pytest.raises(InputError, match=rf"home\.csv, line 4: .*{cause}"):
        read([*CLEAN[:3], line, *CLEAN[4:]])


def test_daily_readings_are_too_coarse(read):
    with pytest.raises(InputError, match="Hourly or finer"):
        read(["date,kwh", "2024-01-13,8", "2024-01-14,9", "2024-01-15,7"])


@pytest.mark.parametrize("first_day", [datetime(2024, 3, 30, tzinfo=UTC), datetime(2024, 10, 26, tzinfo=UTC)])
@pytest.mark.parametrize("order", [1, -1])
def test_wall_clock_stamps_through_a_clock_change(read, first_day, order):
    kwh = [row % 7 / 4 for row in range(96)]
    local = [(first_day + timedelta(minutes=30 * row)).astimezone(ZoneInfo("Europe/Berlin")) for row in range(96)]
    rows = [f"{at:{ISO}},{value}" for at, value in zip(local, kwh, strict=True)]
    (home,) = read(["time,kwh", *rows[::order]], timezone="Europe/Berlin")
    assert (home.start_s, home.load_kwh.tolist()) == (first_day.timestamp(), kwh)


def test_a_reading_in_the_skipped_hour_means_another_clock(read):
    with pytest.raises(InputError, match=r"line 3: .*skipped"):
        read(["time,kwh", "2024-03-31 01:30,1", "2024-03-31 02:00,1"], timezone="Europe/Berlin")


def test_a_meter_that_changes_its_interval(read):
    minutes = [*range(0, 600, 30), *range(600, 1200, 15)]
    (home,) = read(["time,power_w", *(f"{START + timedelta(minutes=minute)},1000" for minute in minutes)])
    assert (home.step_s, home.load_kwh.tolist()) == (1800, [0.5] * 40)


def test_choosing_meters_and_days(read):
    lines = [*table("meter_id,time,kwh", "a,{t},{v}"), *table(row="b,{t},oops")[1:]]
    (home,) = read(lines, meters=("a",), start=datetime(2024, 1, 13, 23), end=datetime(2024, 1, 14))
    assert home.load_kwh.tolist() == KWH[2:4]
    with pytest.raises(InputError, match="no readings of meter 'c'"):
        read(lines, meters=("a", "c"))


def test_a_folder_gives_a_home_a_file_and_joins_a_meter_over_files(save, tmp_path):
    long = table("meter_id,time,kwh", "m,{t},{v}")
    for name, lines in {
        "a.csv": CLEAN,
        "x/1.csv": long[:5],
        "x/2.csv": [long[0], *long[3:]],
        "notes.txt": ["Hi"],
    }.items():
        save(lines, name)
    dataset = read_recordings([tmp_path])
    assert [(home.meter_id, home.load_kwh.tolist()) for home in dataset.homes] == [("a", KWH), ("m", KWH)]
    assert "notes.txt" in dataset.describe()


def test_a_trace_reads_back_with_its_channels(read):
    header, row = "meter_id,time,load_kwh,battery_kwh,grid_kwh,stored_kwh,policy", as_text("=1+1") + ",{t},{v},"
    one = table(header, row + "0.5,1.5,2.5,smooth", ISO + "Z")
    assert_is_the_clean_home(homes := read(one))
    assert homes[0].meter_id == "=1+1"
    assert {name: kwh[0] for name, kwh in homes[0].channels_kwh.items()} == {
        "battery_kwh": 0.5,
        "grid_kwh": 1.5,
        "stored_kwh": 2.5,
    }
    assert read(one, columns=("grid_kwh",))[0].load_kwh.tolist() == [1.5] * 6

    assert_is_the_clean_home(homes := read([*one, *table(header, row + "0,7,0,none", ISO + "Z")[1:]]))
    assert [homes[0].channels_kwh[f"{policy}/grid_kwh"][0] for policy in ("smooth", "none")] == [1.5, 7]
