import json
import time
from contextlib import closing
from importlib.metadata import version

import pytest

from controller.field.status_report import summary
from controller.service import faults
from controller.service.control import ControlRequest, serving
from controller.service.events import fault_event
from controller.service.handover import PENDING_FILE
from controller.service.state_dir import StateDir
from controller.service.store import BillSoFar, Row, Store
from sim.plant import Fault


@pytest.fixture
def service(make_host, tmp_path):
    host, state = make_host(""), StateDir(tmp_path / "state")
    state.create()
    with serving(state, host.answer):
        yield host


@pytest.fixture(autouse=True)
def _no_journal(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("site", "fault", "words"),
    [
        ({}, None, ["Protected: ", "none binds", "Experts"]),
        ({"load_w": lambda seconds: 500 + 5000 * (seconds > 20)}, None, ["Partly protected: ", "beyond the battery's"]),
        (
            {"hardware": {"soc_percent": 10, "charge_window_percent": (10, 95)}},
            None,
            ["battery is empty", "charge window"],
        ),
        ({"meter": "dsmr-4"}, None, ["Partly protected: the meter is slow"]),
        ({}, Fault.UNPLUGGED, ["Not protected: the battery", "Check", "Fault"]),
    ],
)
def test_the_summary_says_how_well_the_real_loop_protects(make_bench, site, fault, words):
    bench = make_bench(**site)
    if fault:
        bench.plant.inject(fault)
    with bench.start() as loop:
        text = summary(list(bench.ticks(loop, 50))[-1])
    assert all(word in text for word in words), text


def test_json_has_the_same_facts(loadveil, service):
    told = json.loads(loadveil("status", "--json")[1])
    assert (told["running"], told["protection"], told["limit"]) == (True, "full", None)
    assert (told["readings"]["load_w"], told["weights"]["network"]) == (2345, 0.75)


def test_a_stopped_service_that_still_holds_the_battery_is_reported(loadveil, config_path):
    installed = f"  Version   Loadveil {version('loadveil')}, with the policy smooth\n"
    assert loadveil("status") == (0, "Not protected: the service is not running.\n" + installed)
    state = config_path.parent / "state"
    assert not state.exists()
    state.mkdir()
    (state / PENDING_FILE).touch()
    assert "loadveil release" in loadveil("status")[1]


def test_a_hung_loop_is_not_called_protected(loadveil, service):
    service.age_s = 100
    assert loadveil("status")[1].startswith("Not protected: the service has stopped ticking")


def test_a_bad_edit_does_not_hide_the_service(loadveil, service, config_path):
    config_path.write_text(config_path.read_text() + "[oops")
    status, said = loadveil("status")
    assert (status, said.startswith("Protected"), "loadveil check" in said) == (0, True, True)


def test_pause_and_resume_reach_the_service(loadveil, service):
    assert [loadveil("pause")[0], loadveil("resume")[0]] == [0, 0]
    assert service.requests == [ControlRequest.PAUSE, ControlRequest.RESUME]


def test_a_stopped_service_starts_paused(loadveil, config_path, make_bench):
    loadveil("pause")
    with make_bench().start() as loop:
        assert loop.tick().mode == "paused"


def test_probe_leaves_a_steering_service_alone(loadveil, service):
    status, said = loadveil("probe", "--seconds", 1)
    assert (status, service.requests) == (0, [])
    assert "meter   +456 W   battery  -1889 W, 67.0 %" in said


SECRETS = """
[big_load_meter]
profile = "mqtt"
url = "mqtt://SECRET-user:SECRET-word@broker.invalid/car?token=SECRET"
[tariff]
price = 0.3
dynamic_prices = "https://prices.invalid/SECRET/now.csv?key=SECRET"
[status]
password = "SECRET-0123456789"  # was SECRET
[mqtt]
url = "mqtt://me:SECRET/more@broker.invalid"
password = 1357924680
pasword = "SECRET"
"""


@pytest.mark.parametrize("ending", ["", "SECRET = = ="], ids=["wrong", "unreadable"])
def test_a_support_file_has_no_secret_and_no_reading(loadveil, service, config_path, save_rows, tmp_path, ending):
    config_path.write_text(config_path.read_text() + SECRETS + ending)
    save_rows([Row(1800, 1800, 0.987654, 0.876543)])
    service.show(
        cost=BillSoFar(since_s=0, bill=31.4159), events=(fault_event(time.time() // 1e4, faults.METER_FROZEN),)
    )
    with closing(Store(StateDir(tmp_path / "state"))) as store:
        store.add_event(fault_event(0, faults.POWER_CUT, 60))
        store.save()
    out = tmp_path / "support.json"
    assert loadveil("support", "--out", out)[0] == 0
    text = out.read_text()
    bundle = json.loads(text)
    for secret in ("SECRET", "1357924680", "2345", "1889", "987654", "876543", "31.4159", "discharging", "0.75"):
        assert secret not in text.replace(str(tmp_path), "")
    assert bundle["mistakes"]
    assert bundle["events"][0].startswith("1970-01-01 00:00:00 UTC  power-cut")
    assert bundle["service"]["stored_intervals"] == 1
    assert bundle["service"]["events"][0]["fault"]["cause"] == "meter-frozen"
    assert ending or bundle["config"]["meter"] == {"profile": "eastron-sdm630", "url": "tcp://meter.invalid"}
