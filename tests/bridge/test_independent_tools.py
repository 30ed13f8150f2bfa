"""Encodings as mbpoll (libmodbus) and pysunspec2 see them. Neither shares code with the drivers or the emulators."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sunspec2.device import Model
from sunspec2.modbus.client import SunSpecModbusClientDeviceTCP

from firmware_bridge.address import SerialAddress, parse_address
from sim.plant.device import lay_out_sunspec
from sim.plant.meters import ModbusMeter, SunSpecMeter
from sim.plant.server import open_endpoint, serve_all
from sim.plant.wire import Bus

IDLE = {"max_charge_w": 0.0, "max_discharge_w": 0.0}


def visit(site, side, client, *, serial=False):
    """Serve one device to `client(address)`, while the plant's clock stands still."""
    bus = Bus(site.plant, (side,), is_rtu=serial)
    with open_endpoint(bus, on_terminal=serial) as endpoint, ThreadPoolExecutor(1) as pool:
        result = pool.submit(client, parse_address(endpoint.url))
        while not result.done():
            serve_all([endpoint], 0.01)
        return result.result()


@pytest.fixture
def mbpoll(program):
    """mbpoll's tables: 3 is input, 4 is holding. It takes the low word first unless told -B."""

    def poll(site, side, options, value=None, serial=False):
        def client(address):
            if isinstance(address, SerialAddress):
                target = ["-m", "rtu", "-P", "none", "-b", str(address.line.baud), address.path]
            else:
                target = ["-p", str(address.port), address.host]
            command = [program("mbpoll"), "-0", "-1", "-o", "10", *options.split(), *target]
            written = [] if value is None else ["--", str(value)]
            return subprocess.run([*command, *written], capture_output=True, text=True, check=True).stdout

        numbers = re.findall(
            r"^\[\d+\]:\s+(?:\d+ \()?(-?[\d.]+)", visit(site, side, client, serial=serial), re.MULTILINE
        )
        return float(numbers[0]) if numbers else None

    return poll


def with_sunspec(site, side, unit_id, action):
    def client(address):
        with closing(SunSpecModbusClientDeviceTCP(unit_id, address.host, address.port, timeout=10)) as device:
            device.scan()
            return action(device.models)

    return visit(site, side, client)


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("eastron-sdm630", "-a 1 -t 3:float -B -r 52", -1234.5),
        ("eastron-sdm72", "-a 1 -t 3:float -B -r 52", -1234.5),
        ("eastron-sdm120", "-a 1 -t 3:float -B -r 12", -1234.5),
        ("gavazzi-em24", "-a 1 -t 3:int -r 40", -12345),
        ("gavazzi-em24-e1", "-a 1 -t 4:int -r 40", -12345),
        ("gavazzi-em340", "-a 1 -t 3:int -r 40", -12345),
        ("shelly-pro-3em", "-a 1 -t 3:float -r 1013", -1234.5),
        ("victron-gx", "-a 100 -t 4 -r 820", -617),
    ],
)
def test_mbpoll_reads_what_the_meter_driver_reads(make_site, mbpoll, name, options, expected, serial):
    site = make_site(name, load_w=-1234.5, **IDLE)
    assert mbpoll(site, "meter", options, serial=serial) == expected
    assert site.open_meter().read().power_w == pytest.approx(-1234.5, abs=1)


@pytest.mark.parametrize(
    ("name", "setpoint_w", "expected"),
    [
        ("kostal-plenticore", 1000, {"-t 4:float -r 1034": -960, "-t 4 -r 582": -960, "-t 4:float -r 210": 50}),
        ("kostal-plenticore-big-endian", -960, {"-t 4:float -B -r 1034": 1000, "-t 4 -r 582": 1000}),
        ("victron-ess", 1800, {"-t 4:int -B -r 2716": 1800, "-t 4 -r 842": 960, "-t 4 -r 843": 50}),
        (
            "sungrow-sh",
            1000,
            {"-t 4 -r 13049": 3, "-t 4 -r 13050": 170, "-t 4 -r 13051": 960, "-t 3:int -r 5213": -960},
        ),
        ("marstek-venus", -700, {"-t 4 -r 42010": 2, "-t 4 -r 42021": 700, "-t 4:int -B -r 32202": 700}),
        ("marstek-venus-v3", 700, {"-t 4 -r 42020": 700, "-t 4 -r 30006": -700, "-t 4 -r 34002": 500}),
    ],
)
def test_mbpoll_reads_what_the_battery_driver_wrote(make_site, mbpoll, name, setpoint_w, expected):
    site = make_site(battery=name)
    site.steered_battery(setpoint_w)
    unit = f"-a {site.battery_profile.unit_id} "
    assert {options: mbpoll(site, "battery", unit + options) for options in expected} == pytest.approx(
        expected, abs=0.1
    )


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "value", "battery_w"),
    [
        ("kostal-plenticore", "-a 71 -t 4:float -r 1034", -960, 1000),
        ("victron-ess", "-a 100 -t 4:int -B -r 2716", 300, -500),
    ],
)
def test_mbpoll_steers_the_emulator(make_site, mbpoll, name, options, value, battery_w, serial):
    site = make_site(battery=name)
    mbpoll(site, "battery", options, value, serial)
    site.clock.sleep(8)
    assert site.plant.state().battery_w == pytest.approx(battery_w)


@pytest.mark.parametrize("model", [201, 202, 203, 204, 211, 212, 213, 214])
def test_pysunspec2_reads_the_emulated_meter(make_site, model):
    site = make_site("sunspec-meter", load_w=-2345.0, emulators={"meter": SunSpecMeter(model)}, **IDLE)
    watts, volts = with_sunspec(
        site, "meter", 200, lambda found: (found[model][0].W.cvalue, found[model][0].PhVphA.cvalue)
    )
    assert (watts, volts) == pytest.approx((-2345, 229))


@pytest.mark.parametrize("model_id", [203, 204, 213, 214])
def test_the_driver_reads_a_meter_that_pysunspec2_encoded(make_site, model_id):
    model = Model(model_id)
    if "W_SF" in model.points:
        model.W_SF.value = 1
    model.W.cvalue, model.WphA.cvalue, model.WphB.cvalue, model.WphC.cvalue = -4500, -5000, 200, 300
    image = model.get_mb()
    meter = ModbusMeter()
    meter.unit_id, meter.show = 200, lambda _: None
    start = lay_out_sunspec(meter.holding, {1: 66, model_id: len(image) // 2 - 2})[model_id]
    meter.holding.update({start + at // 2: int.from_bytes(image[at : at + 2]) for at in range(4, len(image), 2)})
    reading = make_site("sunspec-meter", emulators={"meter": meter}).open_meter().read()
    assert (reading.power_w, reading.phases_w) == (-4500, (-5000, 200, 300))


def test_pysunspec2_reads_what_the_driver_wrote_to_a_fronius(make_site):
    site = make_site(battery="fronius-gen24", solar_w=2000.0)
    site.steered_battery(1000)
    storage, strings = with_sunspec(site, "battery", 1, lambda found: (found[124][0], found[160][0]))
    assert (storage.StorCtl_Mod.value, storage.ChaGriSet.value, storage.InOutWRte_RvrtTms.value) == (3, 1, 120)
    assert storage.InWRte.cvalue == -storage.OutWRte.cvalue == pytest.approx(96000 / storage.WChaMax.cvalue, abs=0.01)
    assert storage.ChaState.cvalue == pytest.approx(site.plant.state().soc_percent, abs=0.01)
    assert [module.DCW.cvalue for module in strings.module] == pytest.approx([2000, 0, 960, 0], abs=1)
