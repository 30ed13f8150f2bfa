import json
import time

import jinja2
import pytest

from controller.errors import RunError
from controller.field.probe import check_broker
from controller.service import faults
from controller.service.control import ControlRequest
from controller.service.status import LiveReadings, Mode, Protection
from controller.service.store import BillSoFar
from controller.status.mqtt import publishing
from controller.status.views import published


def entities(client):
    """What Home Assistant would show, by name."""
    latest = dict(client.heard)
    announced = [json.loads(payload) for topic, payload in latest.items() if topic.endswith("/config") and payload]
    return {
        each["name"]: jinja2.Template(each["value_template"], undefined=jinja2.StrictUndefined).render(
            value_json=json.loads(latest[each["state_topic"]])
        )
        for each in announced
        if latest.get(each["availability_topic"]) == "online" and each["state_topic"] in latest
    }


def test_the_default_view_is_the_same_whatever_the_load(make_host):
    host = make_host("")
    before = published(host.answer(), with_readings=False)
    host.show(
        protection=Protection.PARTIAL,
        reason="the battery is empty",
        limit="CHARGE_WINDOW",
        readings=LiveReadings(9000, 9000, 0, 10, 0),
        weights={"network": 1},
        cost=BillSoFar(since_s=0, bill=1, bill_without_battery=2),
        meter_period_s=3,
        tick_s=0.2,
    )
    assert published(host.answer(), with_readings=False) == before


def test_home_assistant_finds_the_entities_and_can_pause(broker, make_host, eventually):
    host, assistant = make_host(f'[mqtt]\nurl = "{broker.url}"'), broker.join()
    assistant.publish("loadveil/pause/set", "OFF", qos=1, retain=True).wait_for_publish()
    with publishing(host):
        shown = eventually(lambda: entities(assistant))
        assert shown == {
            "Pause": "OFF",
            "Mode": "steering",
            "Problem": "OFF",
            "Fault": "no fault",
            "Version": "1.2.3",
            "Policy": "mask",
        }
        switch = json.loads(dict(assistant.heard)["homeassistant/switch/loadveil/pause/config"])
        for payload in ("lend", "ON"):
            assistant.publish(switch["command_topic"], payload)
        assert eventually(lambda: host.requests) == [ControlRequest.PAUSE]
        host.show(mode=Mode.PAUSED, fault=faults.METER_FROZEN)
        eventually(lambda: entities(assistant)["Pause"] == entities(assistant)["Problem"] == "ON")
    eventually(lambda: dict(assistant.heard)["loadveil/availability"] == "offline")
    assert not any(secret in str(assistant.heard) for secret in ("2345", "456", "1889", "67", "discharging"))


def test_opting_in_adds_readings_and_opting_out_leaves_nothing_behind(broker, make_host, eventually):
    tables, assistant = f'[mqtt]\nurl = "{broker.url}"\ntopic = "flat/2"\n', broker.join()
    with publishing(make_host(tables + "publish_readings = true")):
        shown = eventually(lambda: entities(assistant))
    assert (shown["Home load"], shown["Battery charge"], shown["Protection"]) == ("2345", "67.0", "full")
    assistant = broker.join()
    with publishing(make_host(tables)):
        assert len(eventually(lambda: entities(assistant))) == 6
    assert "2345" not in str(assistant.heard)


def test_a_broker_that_starts_late_or_restarts_is_told_everything_again(broker, make_host, eventually):
    host = make_host(f'[mqtt]\nurl = "{broker.url}"')
    broker.stop()
    with publishing(host):
        for request, payload in ((ControlRequest.PAUSE, "ON"), (ControlRequest.RESUME, "OFF")):
            assert "MQTT" in eventually(lambda: host.warnings.get("mqtt"))
            broker.start()
            assistant = broker.join()
            assert len(eventually(lambda: entities(assistant))) == 6  # noqa: B023
            assistant.publish("loadveil/pause/set", payload)
            eventually(lambda: request in host.requests and not host.warnings["mqtt"])  # noqa: B023
            broker.stop()
    broker.start()


def test_tls_and_a_login(broker, make_host, eventually):
    broker.guard("loadveil", "correct horse")
    right = (
        f'[mqtt]\nurl = "mqtts://127.0.0.1:{broker.guarded_port}"\nusername = "loadveil"\npassword = "correct horse"\n'
    )
    trust = f'ca_file = "{broker.ca_file}"'
    assistant = broker.join()
    with publishing(make_host(right + trust)):
        assert eventually(lambda: entities(assistant))["Mode"] == "steering"
    for tables, cause in [
        (right + trust, "lets us in"),
        (right.replace("horse", "mule") + trust, "wrong username or password"),
        (right, "the broker's own authority"),
        (right.replace("127.0.0.1", "localhost") + trust, "the name on its certificate"),
        (right.replace("mqtts:", "mqtt:"), "needs mqtts://"),
        (right.replace(str(broker.guarded_port), str(broker.port)), "needs mqtt://"),
    ]:
        (finding,) = check_broker(make_host(tables).config, time)
        assert cause in str(finding)
    with pytest.raises(RunError, match="cannot read certificates"), publishing(make_host(right + 'ca_file = "no.pem"')):
        pass
