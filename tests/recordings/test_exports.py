"""The traps of real exports that the samples do not show."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from controller.errors import InputError
from sim.recordings import read_recordings

START = datetime(2024, 1, 13, tzinfo=UTC)
NAN = float("nan")


def hourly(values, row="{t},{v}"):
    return [row.format(t=START + timedelta(hours=hour), v=value) for hour, value in enumerate(values)]


def assert_load(homes, expected_kwh):
    (home,) = homes
    assert home.load_kwh == pytest.approx(expected_kwh, nan_ok=True)


@pytest.mark.parametrize("first_day", [datetime(2024, 3, 30, tzinfo=UTC), datetime(2024, 10, 26, tzinfo=UTC)])
def test_esb_with_export_rows_over_a_clock_change(read, first_day):
    lines = ["MPRN,Meter Serial Number,Read Value,Read Type,Read Date and End Time"]
    for row in reversed(range(96)):
        end = (first_day + timedelta(minutes=30 * (row + 1))).astimezone(ZoneInfo("Europe/Dublin"))
        lines += [f"1,0,{row % 5},Active Import Interval (kWh),{end:%d-%m-%Y %H:%M}"]
        lines += [f"1,0,0.5,Active Export Interval (kW),{end:%d-%m-%Y %H:%M}"]
    assert_load(homes := read(lines), [row % 5 - 0.25 for row in range(96)])
    assert homes[0].start_s == first_day.timestamp()


def test_ausgrid_adds_controlled_load_and_takes_off_solar(read):
    clocks = [f"{minute // 60 % 24}:{minute % 60:02}" for minute in range(30, 1441, 30)]
    lines = [f"Customer,Postcode,Consumption Category,date,{','.join(clocks)}"]
    lines += [
        f"7,2076,{kind},1/07/2011,{','.join([kwh] * 48)}" for kind, kwh in (("GC", "1"), ("CL", "2"), ("GG", "4"))
    ]
    assert_load(homes := read(lines), [-1] * 48)
    assert homes[0].channels_kwh["solar"].sum() == 192


def test_london_with_its_other_header(read):
    assert_load(
        read(["LCLid,tstp,energy(kWh/hh)", "M1,2013-06-01 00:00:00, 0.1 ", "M1,2013-06-01 00:30:00,0.2"]), [0.1, 0.2]
    )


def test_an_american_utility_table_with_gas_beside_electricity(read):
    lines = ["Name,A PERSON", "", "TYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST"]
    for hour in range(3):
        lines += [f"Electric usage,2024-01-13,0{hour}:00,0{hour}:59,0.{hour + 1},kWh,$0.10"]
        lines += [f"Natural gas usage,2024-01-13,0{hour}:00,0{hour}:59,9,therms,$1.00"]
    assert_load(read(lines), [0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("states", "expected_kwh"),
    [
        ([100, 101, 103, 104], [1, 2, 1]),
        ([100, 101, 103, 104, 0.5, 1.5], [1, 2, 1, 0.5, 1]),
        ([100, 101, 103, 104, 40, 41], [1, 2, 1, NAN, 1]),
        ([100, 101, "unavailable", "unknown", 104, 105], [1, NAN, NAN, NAN, 1]),
        ([100, 101, 0, 103, 104, 105], [1, NAN, NAN, 1, 1]),
    ],
    ids=["plain", "reset", "meter replaced", "offline", "dropout to zero"],
)
def test_home_assistant_registers(read, states, expected_kwh):
    assert_load(read(["entity_id,state,last_changed", *hourly(states, "sensor.energy,{v},{t}")]), expected_kwh)


def test_home_assistant_nets_its_tariffs_and_ignores_other_entities(read):
    entities = {"energy_import_t1": 1, "energy_import_t2": 2, "energy_export_t1": 0.5, "gas": 9, "power": 70}
    lines = ["entity_id,state,last_changed"]
    for name, rise in entities.items():
        lines += hourly([100 + rise * hour for hour in range(4)], f"sensor.p1_{name},{{v}},{{t}}")
    assert_load(read(lines), [2.5] * 3)
    assert_load(read(lines, columns=("sensor.p1_energy_import_t2",)), [2] * 3)


def test_home_assistant_does_not_guess_between_entities_or_units(read):
    header = "entity_id,state,last_changed"
    with pytest.raises(InputError, match="--column"):
        read([header, *hourly([1, 2], "sensor.house,{v},{t}"), *hourly([1, 4], "sensor.garage,{v},{t}")])
    watts = [header, *hourly([300, 900, 200, 700, 100], "sensor.house,{v},{t}")]
    with pytest.raises(InputError, match="--unit"):
        read(watts)
    assert_load(read(watts, unit="W"), [0.3, 0.9, 0.2, 0.7, 0.1])


def test_a_plain_register_is_told_by_its_size_or_else_asked_about(read):
    assert_load(read(["time,kwh", *hourly([8000, 8001, 8003])]), [1, 2])
    from_zero = ["time,energy_kwh", *hourly([hour / 4 for hour in range(60)])]
    with pytest.raises(InputError, match="--cumulative"):
        read(from_zero)
    assert_load(read(from_zero, cumulative=True), [0.25] * 59)


def test_an_export_register_that_stands_still_is_a_register_like_its_import(read):
    assert_load(read(["time,Import kWh,Export kWh", *hourly([8000, 8001, 8003], "{t},{v},3")]), [1, 2])


def test_refit_samples_are_held_but_not_across_an_outage(read):
    seconds = np.cumsum(np.resize([7, 8, 14, 2], 400))
    seconds[200:] += 3600
    (home,) = read(["Time,Unix,Aggregate,Appliance1,Issues", *(f"x,{1_400_000_000 + at},3600,360,0" for at in seconds)])
    known = ~np.isnan(home.load_kwh)
    assert np.median(home.load_kwh[known]) == pytest.approx(home.step_s / 1000)
    assert known.sum() * home.step_s == pytest.approx(seconds[-1] - 3600, abs=4 * home.step_s), (
        "a row at each of 4 ends"
    )
    assert np.nansum(home.channels_kwh["Appliance1"]) == pytest.approx(np.nansum(home.load_kwh) / 10)


def test_redd_adds_its_two_mains_and_keeps_circuits_as_channels(save, tmp_path):
    save(["1 mains", "2 mains", "3 oven"], "house_1/labels.dat")
    for number, step_s in ((1, 1), (2, 1), (3, 3)):
        save([f"{1_300_000_000 + at} {3600 * number}" for at in range(0, 60, step_s)], f"house_1/channel_{number}.dat")
    homes = read_recordings([tmp_path]).homes
    assert_load(homes, [0.003] * 60)
    assert homes[0].meter_id == "house_1"
    assert homes[0].channels_kwh["oven_3"] == pytest.approx([0.003] * 60)


def test_nem12_null_intervals_are_gaps(read):
    day = ",".join(["1"] * 24)
    lines = ["200,N1,E1,1,E1,,,kWh,60,", f"300,20240101,{day},V", "400,1,4,N", "400,5,24,A", f"300,20240102,{day},N"]
    assert_load(read(lines), [NAN] * 4 + [1] * 20 + [NAN] * 24)


def test_green_button_nets_two_directions_each_with_its_own_multiplier(read):
    def stream(number, direction, power_of_ten, value):
        readings = "".join(
            f"<IntervalReading><timePeriod><duration>900</duration><start>{1_700_000_100 + 900 * row}</start>"
            f"</timePeriod><value>{value}</value></IntervalReading>"
            for row in range(2)
        )
        return f"""
        <entry><link rel="self" href="T/{number}"/><content><ReadingType><uom>72</uom>
          <flowDirection>{direction}</flowDirection><powerOfTenMultiplier>{power_of_ten}</powerOfTenMultiplier>
        </ReadingType></content></entry>
        <entry><link rel="self" href="M/{number}"/><link rel="related" href="T/{number}"/>
          <content><MeterReading/></content></entry>
        <entry><link rel="self" href="M/{number}/B/1"/>
          <content><IntervalBlock>{readings}</IntervalBlock></content></entry>"""

    assert_load(read(["<feed>", stream(1, 1, 0, 500), stream(10, 19, -3, 100_000), "</feed>"], "a.xml"), [0.4, 0.4])
