import base64
import json
import socket
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from controller.errors import RunError
from controller.service import faults
from controller.service.events import fault_event
from controller.service.state_dir import StateDir
from controller.service.status import Mode
from controller.service.store import Store
from controller.status.web import MAX_REQUEST_BYTES, MOST_CLIENTS

PASSWORD = "zwölf Böcke: 12"
PATHS = ("/", "/page.js", "/status.json", "/history.json", "/events.json", "/metrics", "/healthz")


@pytest.fixture
def get(free_port):
    def get(path, method="GET", **headers):
        with closing(HTTPConnection("127.0.0.1", free_port, timeout=30)) as connection:
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    return get


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def test_it_only_reads_and_only_what_it_knows(serve, get):
    host = serve()
    assert {get(path)[0] for path in PATHS} == {200}
    assert get("/healthz", "HEAD") == (200, "")
    assert {get(path)[0] for path in ("/../web.py", "/state.db", "/pause")} == {404}
    assert {get("/", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}
    assert host.requests == []


def test_the_host_header_is_checked(serve, get):
    serve()
    assert {get("/status.json", Host=name)[0] for name in ("localhost:9000", "[::1]:80", "LOCALHOST.")} == {200}
    assert {get("/status.json", Host=name)[0] for name in ("evil.example", "127.0.0.1.evil.example", "", "[")} == {403}


def test_a_password_guards_every_path(serve, get):
    serve(f'password = "{PASSWORD}"\nhostnames = ["Home.example"]')
    assert {get(path)[0] for path in PATHS} == {401}
    assert {get("/", Authorization=wrong)[0] for wrong in (basic(PASSWORD[:-1]), "Basic é")} == {401}
    assert {get(path, Authorization=basic(PASSWORD), Host="home.example")[0] for path in PATHS} == {200}


def test_metrics_tell_nothing_of_the_load_by_default(serve, get):
    serve()
    samples = [line for line in get("/metrics")[1].splitlines() if not line.startswith("#")]
    assert {line.partition("{")[0].split()[0] for line in samples} == {
        "loadveil_info",
        "loadveil_hand_back_owed",
        "loadveil_write_budget_low",
        "loadveil_healthy",
        "loadveil_warnings",
        "loadveil_mode",
        "loadveil_fault",
    }
    assert [line for line in samples if line.endswith(" 1")] == [
        'loadveil_info{version="1.2.3",policy="mask"} 1',
        "loadveil_healthy 1",
        'loadveil_mode{mode="steering"} 1',
    ]


def test_metrics_hold_readings_on_request(serve, get):
    serve("publish_readings = true")
    wanted = {
        "loadveil_load_watts 2345",
        "loadveil_battery_watts -1889",
        'loadveil_expert_weight{expert="network"} 0.75',
    }
    assert wanted <= set(get("/metrics")[1].splitlines())


def test_health_fails_on_a_fault_or_a_hung_loop_but_not_in_a_pause(serve, get):
    host = serve()
    host.show(mode=Mode.PAUSED)
    assert get("/healthz")[0] == 200
    host.age_s = 100
    assert get("/healthz")[0] == 503
    host.age_s = 0
    host.show(mode=Mode.STOOD_DOWN, fault=faults.METER_FROZEN)
    status, body = get("/healthz")
    assert (status, json.loads(body)["fault"]) == (503, "meter-frozen")


def test_clients_that_stall_hold_up_neither_the_others_nor_a_stop(serve, get, free_port):
    host = serve()
    with ExitStack() as stack:
        for _ in range(2 * MOST_CLIENTS):
            stack.enter_context(socket.create_connection(("127.0.0.1", free_port))).sendall(b"GET / HT")
        assert get("/healthz")[0] == 200
        host.stop()
        serve()
        assert get("/healthz")[0] == 200


def test_a_request_is_read_only_up_to_its_limit(serve, free_port):
    serve()
    with socket.create_connection(("127.0.0.1", free_port), timeout=30) as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(MAX_REQUEST_BYTES, b"x"))
        assert client.recv(100).startswith(b"HTTP/1.0 200")


def test_a_port_in_use_is_named(serve, free_port):
    with socket.create_server(("127.0.0.1", free_port)), pytest.raises(RunError, match="already in use"):
        serve()


def test_the_page_gets_the_last_weeks_events(serve, get, tmp_path):
    (state := StateDir(tmp_path / "state")).create()
    with closing(Store(state)) as store:
        for days_ago in (9, 2):
            store.add_event(fault_event(at_s := time.time() - days_ago * 86_400, faults.METER_FROZEN, at_s + 60))
        store.save()
    serve()
    (event,) = json.loads(get("/events.json")[1])
    assert (event["kind"], event["fault"]["cause"], event["end_s"]) == ("fault", "meter-frozen", at_s + 60)
