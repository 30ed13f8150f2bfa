"""An export in any layout is read right, or refused with an option that reads it right."""

import json
import random
import re
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest

from controller.errors import InputError
from controller.tables.table import AmbiguousError
from sim.commands import main
from tests.recordings.made_up import Home, written

EXPORTS = tomllib.loads(Path(__file__).with_name("exports.toml").read_text(encoding="utf-8"))

CONFIG = """
site = { timezone = "Australia/Sydney" }
meter = { profile = "eastron-sdm630", url = "tcp://127.0.0.1:5020" }
[battery]
profile = "kostal-plenticore"
url = "tcp://127.0.0.1:5021"
capacity_kwh = 5
max_charge_kw = 2
max_discharge_kw = 2
"""

# Time, start, end, import, export, consumption, solar, battery, temperature. The reader knows no Turkish.
LANGUAGES = [
    "Timestamp|Start|End|Import|Export|Consumption|Generation|Battery|Temperature",
    "Date/Time|From|To|Delivered|Received|Usage|PV|Storage|Outside °C",
    "Zeitpunkt|Von|Bis|Netzbezug|Einspeisung|Verbrauch|Erzeugung|Akku|Außentemperatur",
    "Datum|Van|Tot|Levering|Teruglevering|Verbruik|Opwek|Batterij|Temperatuur",
    "Horodatage|Début|Fin|Soutirage|Injection|Consommation|Production|Batterie|Température",
    "Fecha|Inicio|Fin|Importada|Vertida|Consumo|Generación|Batería|Temperatura",
    "Data|Início|Fim|Importação|Injeção|Consumo|Produção|Bateria|Temperatura",
    "Data|Inizio|Fine|Prelievo|Immissione|Consumo|Produzione|Batteria|Temperatura",
    "Czas|Od|Do|Pobór|Oddanie|Zużycie|Produkcja|Bateria|Temperatura",
    "Tidpunkt|Från|Till|Köpt|Såld|Förbrukning|Produktion|Batteri|Temperatur",
    "Tidspunkt|Fra|Til|Køb|Salg|Forbrug|Produktion|Batteri|Temperatur",
    "Aika|Alkuaika|Loppuaika|Osto|Myynti|Kulutus|Tuotanto|Akku|Lämpötila",
    "Time|Start|End|1-0:1.29.0|1-0:2.29.0|Load|Solar|Battery|Temp",
    "Zaman|Ilk|Bitiş|Çekiş|Veriş|Tüketim|Üretim|Battery|Derece",
]
STAMPS = ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H.%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"]
UNITS = {"kWh": "", "Wh": ".wh", "kW": ".kw", "W": ".w"}


def random_layout(rng):
    """A home, the lines of its file, and the options that no file could do without."""
    time, start, end, imp, exp, use, pv, battery, temperature = rng.choice(LANGUAGES).split("|")
    kind, flows = rng.choice(
        [
            ("plain", {use: "use"}),
            ("plain", {f"{imp} T1": "use.day", f"{imp} T2": "use.night"}),
            ("solar", {imp: "imp", exp: "exp"}),
            ("solar", {use: "imp", exp: rng.choice(["exp", "exp.neg"])}),
            ("solar", {use: "use", pv: "pv"}),
            ("solar", {use: "use", pv: "pv", imp: "imp", exp: "exp"}),
            ("battery", {imp: "imp", exp: "exp", battery: rng.choice(["bat", "bat.neg"])}),
            ("battery", {use: "use", pv: "pv", imp: "imp", exp: "exp", battery: rng.choice(["bat", "bat.neg"])}),
        ]
    )
    zone, first_day = (
        rng.choice(["Europe/Berlin", "Australia/Sydney"]),
        rng.choice(["06-17", "03-29", "10-25", "02-01"]),
    )
    home = Home(kind, rng.choice([15, 30, 60]), zone, f"2025-{first_day}", seed=rng.randrange(1000))
    unit, unit_place = rng.choice(list(UNITS)), rng.choice(["name", "name", "title", "row", "cell", "nowhere"])
    is_register = unit.endswith("h") and kind != "battery" and "exp.neg" not in flows.values() and rng.random() < 0.3
    stamp, edge = rng.choice(STAMPS), rng.choice(["start", "end"])
    columns = rng.choice([{time: f"{{{edge}:{stamp}}}"}, {start: f"{{start:{stamp}}}", end: f"{{end:{stamp}}}"}])
    is_after = len(columns) == 2 or edge == "end"
    view = ("" if not is_register else ".after" if is_after else ".before") + UNITS[unit]
    cells = {
        name + f" [{unit}]" * (unit_place == "name"): f"{{{flow}{view}:.4f}}" + f" {unit}" * (unit_place == "cell")
        for name, flow in rng.sample(sorted(flows.items()), len(flows))
    }
    extras = rng.sample([(temperature, "{temp}"), ("Status", "OK"), ("EUR", "{use.quarter}")], rng.randrange(3))
    separator, times = rng.choice(",;\t"), len(columns)
    if len(flows) > 1 and rng.random() < 0.3 and unit_place != "row":
        header = [*columns, "Type", "Value"]
        template = "\n".join(separator.join([*columns.values(), name, cell]) for name, cell in cells.items())
    else:
        columns |= cells | dict(extras)
        header, template = list(columns), separator.join(columns.values())
    lines = [f"sep={separator}", "My data export"][: rng.randrange(3)] + [f"Unit{separator}{unit}"] * (
        unit_place == "title"
    )
    lines += [separator.join(header)] + [separator * times + separator.join([unit] * len(cells))] * (
        unit_place == "row"
    )
    rows = home.rows(template, comma=separator != "," and rng.random() < 0.6)
    return home, lines + rows[:: rng.choice([1, 1, -1])], f"--timezone {zone}"


def outcome(home, read, options, questions=0):
    """`right`, `settled` by the options that the refusals offer, `refused`, or `misread`."""
    try:
        is_right = home.is_read_as(read(options).homes)
    except AmbiguousError as error:
        ends = {outcome(home, read, f"{options} {each}", questions + 1) for each in error.readings if questions < 3}
        return "settled" if ends & {"right", "settled"} else "refused"
    except InputError:
        return "refused"
    return "right" if is_right else "misread"


@pytest.mark.parametrize("name", EXPORTS)
def test_a_real_layout_gives_its_load(save, read_as_typed, name):
    export = EXPORTS[name]
    home, lines = written(export)
    dataset = read_as_typed(save(lines), f"--timezone {export['zone']} {export.get('options', '')}")
    assert home.is_read_as(dataset.homes, export.get("load", "net")), dataset


def test_one_load_in_random_layouts_comes_back_or_is_refused(save, read_as_typed):
    outcomes = Counter()
    for seed in range(150):
        home, lines, options = random_layout(random.Random(seed))
        path = save(lines)
        outcomes[found := outcome(home, lambda options, path=path: read_as_typed(path, options), options)] += 1
        assert found != "misread", (seed, lines[:5])
    assert outcomes["right"] > outcomes.total() / 2


def read_home(save, read_as_typed, home, header, row, options=""):
    return read_as_typed(save([header, *home.rows(row)]), options)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Time,Grid (W),Battery (W),SoC (%)", "{grid.w},{bat.neg.w},{soc}"),
        ("Time,Grid (W),Battery (W),PV (W)", "{grid.neg.w},{bat.w},{pv.w}"),
        ("Time,Import kWh,Export kWh,Charge kWh,Discharge kWh,PV kWh", "{imp},{exp},{chg},{dis},{pv}"),
        ("Time,Load kW,Solar kW,Battery kW", "{use.kw},{pv.kw},{bat.neg.kw}"),
    ],
)
def test_the_load_is_free_of_the_battery_which_is_a_channel(save, read_as_typed, header, row):
    home = Home("battery")
    homes = read_home(save, read_as_typed, home, header, "{start:%F %R}," + row).homes
    assert home.is_read_as(homes)
    expected = {"battery_kwh": home.flows["bat"].kwh} | ({"solar": home.flows["pv"].kwh} if "pv" in row else {})
    assert homes[0].channels_kwh.keys() == expected.keys()
    for name, kwh in expected.items():
        np.testing.assert_allclose(homes[0].channels_kwh[name], kwh, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "header", "row", "question"),
    [
        ("plain", "Date,Usage (kWh)", "{start:%F %R},{use.wh}", "which no home does"),
        ("plain", "Date,Foo (kWh),Bar (kWh)", "{start:%F %R},{use.day},{use.night}", "which of"),
        ("plain", "Date,Export (kWh)", "{start:%F %R},{use}", "flows at night"),
        ("solar", "Date,Import (kWh),Export (kWh)", "{start:%F %R},{exp},{imp}", "as generation does"),
        ("solar", "Date,Grid (W)", "{start:%F %R},{net.neg.w}", "signs"),
        (
            "battery",
            "Date,Import kWh,Export kWh,Load kWh,PV kWh",
            "{start:%F %R},{imp},{exp},{use},{pv}",
            "do not add up",
        ),
    ],
)
def test_a_refusal_shows_the_readings_and_one_of_its_options_works(save, read_as_typed, kind, header, row, question):
    home = Home(kind)
    with pytest.raises(AmbiguousError, match=rf"(?s){question}.*(\n  --.*kWh a day){{2}}"):
        read_home(save, read_as_typed, home, header, row)
    assert outcome(home, lambda options: read_home(save, read_as_typed, home, header, row, options), "") == "settled"


def test_stamps_that_may_be_ends_are_asked_about(save, read_as_typed):
    path = save(["Date,Usage (kWh)", *(home := Home()).rows("{end:%F %R},{use}")[:-9]])
    with pytest.raises(AmbiguousError, match=r"start: the first begins at 0:15:00\n.*end: the first begins at 0:00:00"):
        read_as_typed(path)
    assert read_as_typed(path, "--stamps end").homes[0].start_s == home.edges[0].timestamp()


@pytest.mark.parametrize("row", ["{use},{use.after}", "{use.day},{use.night}", "{use},{pv}"])
def test_columns_that_behave_as_one_home_are_not_homes_unless_the_user_says_so(save, read_as_typed, row):
    home = Home("solar")
    with pytest.raises(AmbiguousError):
        read_home(save, read_as_typed, home, "time,foo,bar", "{start:%F %R}," + row)
    homes = read_home(
        save, read_as_typed, home, "time,foo,bar", "{start:%F %R}," + row, "--wide --unit kWh --no-cumulative"
    ).homes
    assert [each.meter_id for each in homes] == ["foo", "bar"]


@pytest.mark.parametrize(
    "header",
    [
        "time,night_owl,solar_flat",
        "time,load_1,load_2",
        "Date,70001,70002",
        "Date,Flat 1,Flat 2",
    ],
)
def test_the_wide_form_needs_the_column_time_or_names_of_homes(save, read_as_typed, header):
    homes = read_home(save, read_as_typed, Home(), header, "{start:%F %R},{use},{use.half}").homes
    assert [home.meter_id for home in homes] == header.split(",")[1:]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Time,kWh", "{start:%F},{end:%R}"),
        ("Year,Month,Day,Hour,Minute,kWh", "{start:%Y,%m,%d,%H,%M}"),
        ("Date,Interval,kWh", "{start:%F},{number}"),
        ("Date,Time,kWh", "{start:%F,%H%M}"),
        ("Date,kWh", "{start:%y-%m-%d %R}"),
        ("Date,kWh", '"{start:%B %d, %Y at %I:%M%p}"'),
    ],
)
def test_other_ways_to_write_the_time(save, read_as_typed, header, row):
    home = Home()
    assert home.is_read_as(read_home(save, read_as_typed, home, header, row + ",{use}").homes)


def test_a_row_of_units_leaves_the_homes_their_names(save, read_as_typed):
    home = Home()
    first, _ = read_home(save, read_as_typed, home, "time,a,b\n-,Wh,Wh", "{start:%F %R},{use.wh},{use.half.wh}").homes
    assert first.meter_id == "a"
    assert home.is_read_as([first])


def test_a_feed_in_meter_is_taken_off_the_only_other_one(save, read_as_typed):
    home, row = Home("solar"), "1,{start:%F %R},{imp}\n2,{start:%F %R},{exp}"
    assert home.is_read_as(read_home(save, read_as_typed, home, "EAN,Date,kWh", row).homes)


def test_the_description_names_every_column(save, read_as_typed):
    header, row = "Von,Bis,Bezug [Wh],Einspeisung [Wh],Temperatur", "{start:%F %R},{end:%F %R},{imp.wh},{exp.wh},{temp}"
    assert read_home(save, read_as_typed, Home("solar"), header, row).notes == (
        "Used 'Von' as each interval's start; 'Bezug [Wh]' (Wh) as import, 'Einspeisung [Wh]' (Wh) as export.",
        "Left out 'Bis', 'Temperatur'.",
    )


@pytest.mark.parametrize(
    ("header", "zone"),
    [
        ("Messzeitpunkt,Verbrauch (kWh)", "Europe/Vienna"),
        ("Aika,Kulutus kWh", "Europe/Helsinki"),
        ("Time (Asia/Tokyo),kWh", "Asia/Tokyo"),
        ("Date,kWh", "UTC"),
    ],
)
def test_bare_stamps_take_the_clock_of_the_layout_or_language(save, read_as_typed, header, zone):
    home = Home(zone=zone)
    homes = read_home(save, read_as_typed, home, header, "{end:%F %R},{use}").homes
    assert home.is_read_as(homes)
    assert homes[0].timezone == zone


def test_an_outage_of_the_house_s_meter_is_a_gap_though_the_sun_goes_on(save, read_as_typed):
    home = Home("solar")
    rows = home.rows("{start:%F %R},{use},{pv}")
    rows[96:192] = home.rows("{start:%F %R},,{pv}")[96:192]
    (found,) = read_as_typed(save(["Date,Consumption kWh,Solar kWh", *rows])).homes
    assert np.flatnonzero(np.isnan(found.load_kwh)).tolist() == list(range(96, 192))


@pytest.mark.parametrize(
    ("header", "row"),
    [("time,kwh", "{utc:%F %R},{use}"), ("time,kwh", "{utc:%FT%RZ},{use}"), ("Date,kWh", "{start:%F %R},{use}")],
)
def test_a_config_gives_the_home_its_clock_and_plain_stamps_stay_utc(save, capsys, header, row):
    home = Home(zone="Australia/Sydney")
    config = save([CONFIG], "config.toml")
    arguments = ["replay", str(save([header, *home.rows(row)])), "--config", str(config), "--policy", "none", "--json"]
    assert main(arguments) == 0
    facts = json.loads(capsys.readouterr().out)["input"]
    assert (facts["timezones"], facts["start"]) == (["Australia/Sydney"], "2025-06-16T14:00:00Z")


def test_the_reader_has_no_import_circle():
    root, graph = Path(__file__).parents[2], {}
    for path in (*root.glob("sim/recordings/**/*.py"), *root.glob("controller/tables/*.py")):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        graph[module] = re.findall(r"(?m)^\s*from ([\w.]+) import", path.read_text(encoding="utf-8"))
    assert set(TopologicalSorter(graph).static_order()) > set(graph)
