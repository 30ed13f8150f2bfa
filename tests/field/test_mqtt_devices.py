import json
import re
import subprocess
import sys
import threading
import time
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from controller.config import load_config
from controller.field.findings import Grade
from controller.field.probe import Probe
from controller.service.handover import PENDING_FILE, ControlHandover
from controller.service.state_dir import StateDir
from firmware_bridge.bridge import Bridge
from firmware_bridge.devices import Control
from firmware_bridge.errors import DeviceError, HandBackError, LinkError, NoSampleYetError, ReadingError
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile, parse_profile
from sim.plant import Hardware, Home, Plant, SimulatedClock
from sim.plant.live import Place, listen
from sim.plant.server import serve_all

METER, BATTERY = load_profile(MeterProfile, "mqtt"), load_profile(BatteryProfile, "mqtt")


def outcome(action):
    try:
        return action()
    except DeviceError as error:
        return error


@pytest.fixture
def receive(broker, eventually):
    """Publishes until the meter has something to say, since it subscribes in its own time."""
    device = broker.join("nothing")

    def receive(meter, payload, topic="home/meter"):
        def attempt():
            device.publish(topic, payload)
            return not isinstance(result := outcome(meter.read), NoSampleYetError) and result

        return eventually(attempt)

    return receive


@contextmanager
def adapter(broker, *, lets_go=True):
    """A battery that does at once what it is told, and a meter in a home that uses 500 W."""
    client, stopped = broker.join("home/battery/command"), threading.Event()

    def report():
        while not stopped.wait(0.03):
            asked_w = json.loads(client.heard[-1][1])["power_w"] if client.heard else None
            state = {"power_w": asked_w or 0, "soc_percent": 55.5, "steered": asked_w is not None or not lets_go}
            client.publish("home/battery/state", json.dumps(state))
            client.publish("home/meter", 500 + state["power_w"])

    (thread := threading.Thread(target=report)).start()
    try:
        yield client
    finally:
        stopped.set()
        thread.join()


def ready(battery):
    with suppress(DeviceError):
        return battery.read()


@pytest.mark.parametrize(
    ("option", "payload", "phases_w"),
    [
        ("", "-431.5", ()),
        ("", '{"power_w": -431.5, "phases_w": [1, 2, -434.5], "other": 1}', (1, 2, -434.5)),
        ("?field=ENERGY.Power", '{"ENERGY": {"Power": -431.5}}', ()),
        ("?field=phases.1.1-0:16.7.0", '{"phases": [0, {"1-0:16.7.0": "-431.5"}]}', ()),
        ("?scale=-1000", "0.4315", ()),
        ("?field=in&export_field=out&scale=0.5", '{"in": 0, "out": 863}', ()),
    ],
)
def test_a_meter_reads_each_form(broker, receive, option, payload, phases_w):
    with Bridge(SimulatedClock()) as bridge:
        reading = receive(bridge.meter(METER, f"{broker.url}/home/meter{option}"), payload)
    assert (reading.power_w, reading.phases_w, reading.fresh) == (-431.5, phases_w, True)


@pytest.mark.parametrize(
    "payload", ["unavailable", "NaN", "70777", '{"power": 777}', b"\xff\xfe\xfd", "[" * 9000], ids=len
)
def test_a_bad_message_is_named_but_not_quoted(broker, receive, payload):
    with Bridge(SimulatedClock()) as bridge:
        error = receive(bridge.meter(METER, f"{broker.url}/home/meter"), payload)
    assert isinstance(error, ReadingError)
    assert "777" not in f"{error} {error.causes}"


def test_import_and_export_may_have_a_topic_each(broker, receive):
    with Bridge(SimulatedClock()) as bridge:
        meter = bridge.meter(METER, f"{broker.url}/home/meter?export_topic=home/returned&scale=1000")
        device = broker.join("nothing")
        publishing = SimpleNamespace(read=lambda: device.publish("home/returned", "1.25") and meter.read())
        assert receive(publishing, "0.25").power_w == -1000


def test_a_tasmota_at_its_fastest_meets_its_profiles_rate(broker, receive, eventually):
    with Bridge(clock := SimulatedClock()) as bridge:
        meter = bridge.meter(load_profile(MeterProfile, "tasmota-mqtt"), f"{broker.url}/home/meter")
        assert receive(meter, '{"Time": "2027-01-04T12:00:00", "SML": {"Power_curr": -20}}').power_w == -20
        clock.sleep(21)  # One message is lost.
        assert meter.read().power_w == -20


def test_a_profile_gives_a_battery_its_own_paths_scales_and_sign(broker, receive):
    text = """
        extends = "mqtt"
        fields.power = { path = "ess.kw", scale = 1000 }
        fields.soc = { path = "ess.soc", scale = 100 }
        read.power_w = "-power"
    """
    with Bridge(SimulatedClock()) as bridge:
        battery = bridge.battery(parse_profile(BatteryProfile, "mine.toml", text), f"{broker.url}/home")
        reading = receive(battery, '{"ess": {"kw": 1.5, "soc": 0.5}, "steered": false}', "home/state")
    assert (reading.power_w, reading.soc_percent) == (-1500, 50)


def test_the_plant_serves_mqtt_profiles_through_a_broker(broker, eventually, capsys):
    plant = Plant(Home(lambda _: 700.0), time, "tasmota-mqtt", "mqtt", Hardware(lag_s=0, meter_period_s=0.2))
    places = {"meter": Place("tasmota-mqtt", 0, None), "battery": Place("mqtt", 0, None)}
    with listen(plant, "tcp", places, broker.url) as endpoints, Bridge() as bridge:
        urls = {side: table["url"] for side, table in tomllib.loads(capsys.readouterr().out).items()}
        meter = bridge.meter(load_profile(MeterProfile, "tasmota-mqtt"), urls["meter"])
        battery = bridge.battery(BATTERY, urls["battery"])
        eventually(lambda: serve_all(endpoints, 0) or ready(battery))
        battery.take_control()
        battery.command(-200)
        eventually(lambda: serve_all(endpoints, 0) or ((now := ready(meter)) and round(now.power_w) == 500))


def test_a_retained_reading_is_not_used(broker, receive):
    broker.join("nothing").publish("home/meter", "9999", qos=1, retain=True).wait_for_publish()
    with Bridge(SimulatedClock()) as bridge:
        assert isinstance(receive(bridge.meter(METER, f"{broker.url}/home/meter"), "no number"), ReadingError)


def test_a_silent_meter_becomes_an_error(broker, receive, eventually):
    with Bridge(clock := SimulatedClock()) as bridge:
        meter = bridge.meter(METER, f"{broker.url}/home/meter")
        receive(meter, "100")
        eventually(lambda: not meter.read().fresh)
        eventually(lambda: clock.sleep(16) or isinstance(outcome(meter.read), LinkError))
        assert "wrong topic" in outcome(meter.read).causes


def test_a_meter_logs_in_over_tls(broker, receive):
    broker.guard("meter", "p@ss/word")
    url = f"mqtts://meter:p%40ss%2Fword@127.0.0.1:{broker.guarded_port}/home/meter?ca={broker.ca_file}"
    with Bridge() as bridge, adapter(broker):
        assert receive(bridge.meter(METER, url), "500").power_w == 500


def test_commands_expire_are_not_retained_and_survive_a_restart_of_the_broker(broker, eventually):
    with Bridge() as bridge:
        battery = bridge.battery(BATTERY, f"{broker.url}/home/battery")
        with adapter(broker) as device:
            assert eventually(lambda: ready(battery)).control is Control.FREE
            battery.take_control()
            battery.command(-400.4)
            eventually(lambda: battery.read().power_w == -400)
            assert json.loads(device.heard[0][1])["expires_in_s"] == 15
            latecomer = broker.join("home/battery/#")
            assert eventually(lambda: latecomer.heard)[0][0] == "home/battery/state"
        broker.stop()
        eventually(lambda: isinstance(outcome(lambda: battery.command(2000)), LinkError))
        broker.start()
        with adapter(broker) as device:
            eventually(lambda: ready(battery))
            battery.command(300)
            eventually(lambda: battery.read().power_w == 300)
            assert battery.read().control is Control.HELD
            battery.hand_back({})
            assert [json.loads(payload)["power_w"] for _, payload in device.heard][:2] == [300, None]


def test_a_second_controller_is_noticed(broker, eventually):
    with Bridge() as bridge, adapter(broker) as device:
        battery = bridge.battery(BATTERY, f"{broker.url}/home/battery")
        eventually(lambda: ready(battery))
        battery.take_control()
        device.publish("home/battery/command", '{"power_w": 1000}')
        eventually(lambda: battery.read().control is Control.OVERWRITTEN)


def test_a_hand_back_that_is_not_confirmed_fails(broker):
    with Bridge() as bridge, adapter(broker, lets_go=False), pytest.raises(HandBackError):
        bridge.battery(BATTERY, f"{broker.url}/home/battery").hand_back({})


def move_devices_to(broker, config_path, tables=""):
    text = config_path.read_text().replace("eastron-sdm630", "mqtt").replace("kostal-plenticore", "mqtt")
    config_path.write_text(text.replace("tcp://", f"{broker.url}/home/").replace(".invalid", "") + tables)


def test_the_service_with_everything_on_steers_pauses_and_stays_small(broker, config_path, free_port, eventually):
    move_devices_to(broker, config_path, f'[status]\nport = {free_port}\n[mqtt]\nurl = "{broker.url}"')
    assistant, run = broker.join("loadveil/state"), "import controller.commands as c; raise SystemExit(c.main())"
    with (
        adapter(broker) as device,
        subprocess.Popen([sys.executable, "-c", run, "run", "--config", config_path]) as service,
    ):
        try:
            eventually(lambda: assistant.heard and '"steering"' in assistant.heard[-1][1])
            with urlopen(f"http://127.0.0.1:{free_port}/status.json") as page:
                assert json.load(page)["readings"]["soc_percent"] == 55.5
            assistant.publish("loadveil/pause/set", "ON")
            eventually(lambda: '"paused"' in assistant.heard[-1][1])
            assert json.loads(device.heard[-1][1])["power_w"] is None
            peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]
            assert int(peak_kib) < 100 * 1024
        finally:
            service.terminate()
    assert service.returncode == 0


def test_probe_and_release_work_over_mqtt(broker, config_path, loadveil, eventually):
    move_devices_to(broker, config_path)
    config, state = load_config(config_path), StateDir(config_path.parent / "state")
    state.create()
    with adapter(broker) as device:
        assert {finding.grade for finding in Probe(config, time, print).findings(1)} == {Grade.OK}
        with Bridge() as crashed:
            battery = crashed.battery(BATTERY, config.battery.url)
            eventually(lambda: ready(battery))
            ControlHandover(state, crashed, config.battery).take(battery)
            battery.command(700)
            eventually(lambda: device.heard)
        assert loadveil("release")[0] == 0
        assert json.loads(device.heard[-1][1])["power_w"] is None
    assert not (state.path / PENDING_FILE).exists()
