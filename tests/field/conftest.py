import socket
import subprocess
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from controller.commands import main
from controller.config import parse_config
from controller.service.control import ControlRequest
from controller.service.state_dir import StateDir
from controller.service.status import LiveReadings, Mode, Protection, Status
from controller.service.store import Store
from controller.status.web import serving_page
from sim.loop.bench import open_bench
from sim.plant import Hardware, Home

PATIENCE_S = 60
CONFIG = """
[meter]
profile = "eastron-sdm630"
url = "tcp://meter.invalid"

[battery]
profile = "kostal-plenticore"
url = "tcp://battery.invalid"
capacity_kwh = 5.0
max_charge_kw = 2.5
max_discharge_kw = 2.5

[site]
timezone = "Europe/Berlin"

[service]
state_dir = "state"
"""


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def eventually():
    """A function that waits until its argument returns something true, and returns that."""
    return wait_until


@pytest.fixture
def free_port():
    return unused_port()


@pytest.fixture
def config_path(tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)
    return tmp_path / "config.toml"


@pytest.fixture
def loadveil(capsys, tmp_path):
    """Runs a command on the config in `tmp_path`, and gives its exit status and all that it printed."""

    def run(command, *words):
        status = main([command, "--config", str(tmp_path / "config.toml"), *map(str, words)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def save_rows(tmp_path):
    def save(rows):
        (state := StateDir(tmp_path / "state")).create()
        with closing(Store(state)) as store:
            assert store.save(rows)

    return save


@pytest.fixture
def make_bench(tmp_path):
    with ExitStack() as stack:

        def make(load_w=600.0, hardware=None, **options):
            home = Home(load_w if callable(load_w) else lambda _: load_w)
            return stack.enter_context(open_bench(home, Hardware(**hardware or {}), tmp_path / "state", **options))

        yield make


class FakeHost:
    """A service whose status the test sets."""

    def __init__(self, config):
        self.config = config
        self.requests, self.warnings = [], {}
        self.status = Status(
            time_s=0.0,
            mode=Mode.STEERING,
            protection=Protection.FULL,
            reason="the battery is discharging to keep the meter on its target",
            readings=LiveReadings(load_w=2345.0, grid_w=456.0, battery_w=-1889.0, soc_percent=67.0, command_w=-1890.0),
            weights={"network": 0.75, "scenarios": 0.25},
            version="1.2.3",
            policy="mask",
        )
        self.age_s = 0.0

    def answer(self, request=ControlRequest.STATUS):
        if request is not ControlRequest.STATUS:
            self.requests.append(request)
        return replace(self.status, time_s=time.time() - self.age_s)

    def warn(self, topic, warning):
        self.warnings[topic] = warning

    def show(self, **changes):
        self.status = replace(self.status, **changes)


@pytest.fixture
def make_host(config_path):
    return lambda tables: FakeHost(parse_config(CONFIG + tables, config_path))


@pytest.fixture
def serve(make_host, free_port):
    with ExitStack() as stack:

        def serve(keys=""):
            host = make_host(f"[status]\nport = {free_port}\n{keys}")
            stack.enter_context(serving_page(host))
            host.stop = stack.close
            return host

        yield serve


class Broker:
    """A real Mosquitto on loopback, which keeps nothing over a restart."""

    def __init__(self, program, folder: Path):
        self._program, self._folder = program, folder
        self._process = None
        self._clients = []
        self.port, self.guarded_port = unused_port(), unused_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.ca_file = folder / "certificate.pem"
        self._settings = (
            f"user root\nper_listener_settings true\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n"
        )

    def guard(self, username, password):
        """Also listen on `guarded_port`, with TLS and a login."""
        key, logins = self._folder / "key.pem", self._folder / "logins"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.ca_file]
        subprocess.run([self._program("openssl"), *request.split(), *files], check=True, capture_output=True)
        subprocess.run([self._program("mosquitto_passwd"), "-b", "-c", logins, username, password], check=True)
        self._settings += (
            f"listener {self.guarded_port} 127.0.0.1\ncertfile {self.ca_file}\nkeyfile {key}\npassword_file {logins}\n"
        )
        self.stop()
        self.start()

    def start(self):
        (settings := self._folder / "mosquitto.conf").write_text(self._settings)
        self._process = subprocess.Popen([self._program("mosquitto"), "-c", settings], stderr=subprocess.PIPE)
        assert any(line.endswith(b" running\n") for line in self._process.stderr)

    def stop(self):
        for client in self._clients:
            client.disconnect()
        self._process.kill()
        self._process.communicate()

    def join(self, topic="#"):
        """A client, whose `heard` lists the topics and payloads that it gets."""
        client, subscribed = Client(CallbackAPIVersion.VERSION2), []
        client.heard = []
        client.on_message = lambda _, __, message: client.heard.append((message.topic, message.payload.decode()))
        client.on_subscribe = lambda *_: subscribed.append(topic)
        client.connect("127.0.0.1", self.port)
        client.subscribe(topic)
        client.loop_start()
        self._clients.append(client)
        wait_until(lambda: subscribed)
        return client


@pytest.fixture
def broker(program, tmp_path):
    broker = Broker(program, tmp_path)
    broker.start()
    yield broker
    broker.stop()
