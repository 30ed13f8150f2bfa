"""HTTP devices, against the standard library's server and against the plant."""

import hashlib
import json
import logging
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from controller.service.handover import ControlHandover
from firmware_bridge import json_path
from firmware_bridge.bridge import Bridge
from firmware_bridge.devices import Control
from firmware_bridge.errors import DeviceError, LinkError, NoSampleYetError, NotReadyError, ReadingError, SetupError
from firmware_bridge.http import DigestLogin, Request
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile, parse_profile
from sim.loop.bench import open_bench
from sim.plant import Fault, Hardware, Home, Plant
from sim.plant.live import Place, listen
from sim.plant.server import serve_all

SECRET = "s3cr3t-token"
HOMEWIZARD = load_profile(MeterProfile, "homewizard-p1")
WEB_BATTERIES = pytest.mark.parametrize("name", ["sessy", "sonnen-batterie", "zendure-solarflow-ac"])


def hasty(name, timeout_s=0.4):
    return parse_profile(MeterProfile, name, f'extends = "{name}"\nreply_timeout_s = {timeout_s}')


def reply(document, status=200):
    def answer(handler):
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        handler.send_response(status)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)

    return answer


@pytest.fixture
def serve():
    """A function that serves on loopback with `answer`, and gives the host, the port and the requests seen."""
    with ExitStack() as stack:

        def serve(answer, certificate=None):
            seen = []

            class Handler(BaseHTTPRequestHandler):
                protocol_version = "HTTP/1.1"

                def do_GET(self):
                    seen.append((self.path, self.headers))
                    with suppress(OSError):
                        answer(self)

                def log_message(self, *_):
                    pass

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(certificate, certificate.with_suffix(".key"))
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_port}", seen

        yield serve


def first_reading(profile, url):
    with Bridge() as bridge:
        meter = bridge.meter(profile, url)
        while True:
            with suppress(NoSampleYetError):
                return meter.read()


@pytest.mark.parametrize(
    ("name", "url", "document", "target"),
    [
        ("homewizard-p1", "http://{}", {"active_power_w": -543, "active_power_l1_w": -676}, "/api/v1/data"),
        ("homewizard-p1", "http://{}/api/v1/data", {"active_power_w": -543}, "/api/v1/data"),
        ("tasmota", "http://{}?field=MT175.P", {"StatusSNS": {"MT175": {"P": -543}}}, "/cm?cmnd=Status%208"),
        (
            "tasmota",
            "http://admin:a%26b@{}?field=StatusSNS.E.in&export_field=E.out",
            {"StatusSNS": {"E": {"in": 7, "out": 550}}},
            "/cm?cmnd=Status%208&user=admin&password=a%26b",
        ),
        ("evcc-charging", "http://{}", {"result": {"loadpoints": [{"chargePower": -543}]}}, "/api/state"),
        ("http", "http://{}/flow?Scope=System&field=Site.P&scale=-1000", {"Site": {"P": 0.543}}, "/flow?Scope=System"),
    ],
)
def test_a_meter_is_read_from_a_real_server(serve, name, url, document, target):
    place, seen = serve(reply(document))
    assert first_reading(load_profile(MeterProfile, name), url.format(place)).power_w == pytest.approx(-543)
    assert seen[0][0] == target


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (reply({}, 401), "login is wrong"),
        (reply({}, 404), "wrong profile"),
        (reply({}, 302), "https://"),
        (reply({}, 503), "busy"),
        (reply(b"<html>777</html>"), "not JSON"),
        (reply(b"[" * 99999), "not JSON"),
        (reply(b" " * 2_000_001), "over 2 MB"),
        (reply({"StatusSNS": {"SML": {"Power_curr": None}}}), "no value for power"),
        (reply({"StatusSNS": {"SML": {"Power_curr": 77777}}}), "impossible power"),
        (lambda handler: handler.wfile.write(f"{handler.path}\r\n".encode()), "no valid HTTP reply"),
        (lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\nodd\r\nContent-Length: 0\r\n\r\n"), "answer"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_reply_is_explained_and_neither_login_nor_reading_is_told(serve, caplog, answer, message):
    caplog.set_level(logging.DEBUG)
    place, _ = serve(answer)
    profile = hasty("tasmota") if message == "answer" else load_profile(MeterProfile, "tasmota")
    with pytest.raises(DeviceError) as failure:
        first_reading(profile, f"http://admin:{SECRET}@{place}")
    told = f"{failure.value} {failure.value.causes} {caplog.text}".replace(place, "")
    assert message in told
    assert SECRET not in told
    assert "777" not in told


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [
        ("homewizard-p1-v2", "https://host", "TOKEN@host"),
        ("homewizard-p1-v2", f"https://user:{SECRET}@host", "TOKEN@host"),
        ("shelly-3em-http", f"http://{SECRET}@host", "USER:PASSWORD@host"),
        ("enphase-iq-gateway", f"https://host?token={SECRET}", "TOKEN@"),
        ("enphase-iq-gateway", "https://host?field=a", "only scale"),
        ("enphase-iq-gateway", f"htps://{SECRET}@host?token={SECRET}", "write it like"),
        ("dsmr-encrypted", f"serial:///dev/ttyUSB0?key={SECRET}", "32 hexadecimal"),
        ("dsmr-encrypted", f"serial:///dev/ttyUSB0?aes={SECRET}", "not one of the options"),
        ("sml", f"serial:///dev/ttyUSB0?key={'0' * 32}", "takes no key"),
    ],
)
def test_a_wrong_url_is_explained_without_its_secret(name, url, message):
    with pytest.raises(SetupError, match=message) as failure:
        load_profile(MeterProfile, name).address(url)
    assert SECRET not in str(failure.value)


def drip(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n")
    for _ in range(300):
        handler.wfile.write(b"X")
        time.sleep(0.05)


@pytest.mark.parametrize("answer", [drip, lambda handler: handler.rfile.read()], ids=["dripping", "hung"])
def test_a_hung_device_is_given_up_and_leaves_no_thread(serve, answer):
    place, _ = serve(answer)
    with Bridge() as bridge:
        meter = bridge.meter(hasty("homewizard-p1", timeout_s=1), f"http://{place}")
        with pytest.raises(NoSampleYetError):  # The first read came back while the request was still open.
            meter.read()
        time.sleep(1)
        with pytest.raises(LinkError, match="no answer"):
            meter.read()
    for thread in [thread for thread in threading.enumerate() if thread.name == "http"]:
        thread.join(5)
        assert not thread.is_alive()


def test_a_request_that_was_given_up_during_its_name_lookup_is_never_sent(serve, monkeypatch):
    (place, seen), resolved, look_up = serve(reply({})), threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: resolved.wait() and look_up(*args))
    with pytest.raises(LinkError, match="no answer"):
        first_reading(hasty("homewizard-p1"), f"http://{place}")
    resolved.set()
    for thread in [thread for thread in threading.enumerate() if thread.name == "http"]:
        thread.join(5)
    assert not seen


def test_a_device_may_close_the_connection_after_every_reply(serve):
    def answer(handler):
        reply({"active_power_w": len(seen)})(handler)
        handler.close_connection = True

    place, seen = serve(answer)
    with Bridge() as bridge:
        meter, powers_w = bridge.meter(HOMEWIZARD, f"http://{place}"), set()
        while len(powers_w) < 20:
            with suppress(NoSampleYetError):
                powers_w.add(meter.read().power_w)


def test_a_certificate_is_checked_as_the_profile_and_the_url_say(serve, program, tmp_path):
    pem = tmp_path / "device.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=envoy -days 2"
    files = ["-out", pem, "-keyout", pem.with_suffix(".key")]
    subprocess.run([program("openssl"), *command.split(), *files], check=True, capture_output=True)
    place, seen = serve(reply({"power_w": 12}), pem)
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem.read_text())).hexdigest()
    own, general = (load_profile(MeterProfile, name) for name in ("homewizard-p1-v2", "http"))
    for profile, url in [(own, f"{SECRET}@{place}?fingerprint={'0' * 64}"), (general, place)]:
        with pytest.raises(LinkError, match="not the trusted one"):
            first_reading(profile, f"https://{url}")
    assert not seen
    for profile, url in [
        (own, f"{SECRET}@{place}"),
        (general, f"{place}?fingerprint={fingerprint}"),
        (general, f"{place}?ca={pem}"),
    ]:
        assert first_reading(profile, f"https://{url}").power_w == 12
    assert (seen[0][1]["Authorization"], seen[0][1]["X-Api-Version"]) == (f"Bearer {SECRET}", "2")


def test_the_digest_login_gives_the_example_of_rfc_7616(monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda _: "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ")
    nonce = "7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"
    challenge = f'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=SHA-256, nonce="{nonce}"'
    header = DigestLogin(challenge, "Mufasa", "Circle of Life").header(Request("GET", "/dir/index.html"))
    assert 'response="753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"' in header


def test_a_digest_nonce_may_expire(make_site):
    site = make_site("shelly-3em-http")
    assert len(site.watch(site.open_meter(), 130)) == 130


@pytest.mark.parametrize(
    ("path", "expected"),
    [("a.0.b", 1), ("a.*.b", 3), ("a.k=y.b", 2), ("1.8.0", "x"), ("a.2.b", None), ("a.*.c", None), ("a", None)],
)
def test_json_paths(path, expected):
    assert json_path.find({"a": [{"b": 1, "c": 1}, {"k": "y", "b": 2}], "1.8.0": "x"}, path) == expected


def test_an_enphase_whose_clamp_measures_the_load_is_refused(make_site):
    site = make_site("enphase-iq-gateway")
    site.plant.meter.measures = "total-consumption"
    with pytest.raises(NotReadyError, match="net consumption"):
        site.open_meter().read()


def test_a_null_is_no_zero(make_site):
    site = make_site("homewizard-p1")
    site.plant.inject(Fault.SENTINELS)
    with pytest.raises(ReadingError):
        site.open_meter().read()


@WEB_BATTERIES
@pytest.mark.parametrize("delay_s", [0.6, 1.5])
def test_a_slow_battery_is_steered_without_holding_up_a_tick(make_site, name, delay_s):
    site = make_site(battery=name)
    battery, settings = site.steered_battery(100)
    site.plant.inject(Fault.LATE_FRAMES, amount=delay_s)
    for second in range(90):
        site.tick()
        started_s = site.clock.monotonic()
        reading = battery.read()
        battery.command(-700 if second > 60 else 10 * second)
        assert site.clock.monotonic() - started_s <= 0.5 + 1e-6
        assert reading.control == Control.HELD
    assert reading.power_w == -700
    battery.hand_back(settings)
    site.clock.sleep(10)
    assert not site.plant.state().forced


@WEB_BATTERIES
def test_a_command_that_fails_in_the_background_is_raised_and_sent_again(make_site, name):
    site = make_site(battery=name)
    battery, _ = site.steered_battery(100)
    site.plant.inject(Fault.UNPLUGGED, 2)
    with pytest.raises(LinkError):
        battery.command(-700)
    site.clock.sleep(3)
    assert site.steer(battery, -700).power_w == -700


@WEB_BATTERIES
@pytest.mark.parametrize(("fault", "amount"), [(Fault.LATE_FRAMES, 2.95), (Fault.DROPPED_FRAMES, 1)])
def test_no_tick_nears_the_watchdog_however_slow_the_devices_are(tmp_path, name, fault, amount):
    home, longest_s = Home(lambda at_s: 600 + at_s % 7), 0
    with open_bench(home, Hardware(), tmp_path, meter="homewizard-p1", battery=name) as bench, bench.start() as loop:
        bench.plant.inject(fault, after_s=10, amount=amount)
        for paused in (False, True, False, True):
            loop.set_paused(paused)
            longest_s = max(longest_s, *(status.tick_s for status in bench.ticks(loop, 60)))
    assert longest_s < 25  # The watchdog is 30 s.


def test_a_battery_that_has_moved_is_handed_back_with_its_recorded_login(tmp_path):
    with open_bench(Home(lambda _: 600.0), Hardware(), tmp_path, battery="sessy") as bench:
        list(bench.ticks(bench.start(), 5))
        assert bench.plant.state().forced
        ControlHandover(bench.state, bench.bridge, None).hand_back("http://battery.invalid")
        assert not bench.plant.state().forced


def test_other_devices_load_no_http_client_and_no_cipher():
    code = "import sys, controller.service.daemon; sys.exit(bool({'urllib3', 'Crypto'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_service_steers_over_real_http_from_an_encrypted_meter_and_stays_small(tmp_path, capsys):
    plant = Plant(Home(lambda _: 700.0), time, "dsmr-encrypted", "sonnen-batterie", Hardware(meter_period_s=0.5))
    places = {"meter": Place("dsmr-encrypted", 0, None), "battery": Place("sonnen-batterie", 0, None)}
    risks = json.dumps(list(load_profile(BatteryProfile, "sonnen-batterie").risks))
    with listen(plant, "tcp", places) as endpoints, socket.create_server(("127.0.0.1", 0)) as spare:
        battery = f"capacity_kwh = 5\nmax_charge_kw = 2.5\nmax_discharge_kw = 2.5\naccept_risks = {risks}\n"
        rest = f'[service]\nstate_dir = "state"\n[status]\nport = {spare.getsockname()[1]}\n'
        (config := tmp_path / "config.toml").write_text(capsys.readouterr().out + battery + rest)
        spare.close()
        run = [sys.executable, "-c", "import controller.commands as c; raise SystemExit(c.main())", "run"]
        with subprocess.Popen([*run, "--config", config], stderr=subprocess.PIPE, text=True) as service:
            while plant.writes < 3 and service.poll() is None and plant.now_s < 120:
                serve_all(endpoints, 0.02)
            was_steered, memory = plant.state().forced, Path(f"/proc/{service.pid}/status").read_text()
            service.terminate()
            while service.poll() is None:
                serve_all(endpoints, 0.02)
            log = service.stderr.read()
    assert (was_steered, plant.state().forced, service.returncode) == (True, False, 0), log
    assert int(re.search(r"VmHWM:\s*(\d+)", memory)[1]) < 100 * 1024
    assert plant.battery.login not in log
