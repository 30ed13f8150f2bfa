import logging
import os
import socket
import time
from itertools import pairwise

import pytest

from firmware_bridge.address import parse_address
from firmware_bridge.bridge import Bridge, open_port
from firmware_bridge.errors import DeviceError, LinkError, RefusedError, SetupError
from firmware_bridge.modbus import ModbusLink, Unit
from firmware_bridge.ports import with_heartbeat
from sim.plant import Fault, SimulatedClock
from sim.plant.telegram_meters import crc16_modbus

RTU = pytest.mark.parametrize("wiring", ["pty", "rtu-tcp"])
ANY_WIRING = pytest.mark.parametrize("wiring", ["memory", "tcp", "rtu-tcp", "pty"])
KOSTAL = Unit(71)
ORDER, MANAGEMENT = 5, 1080  # Registers of one size that hold 0 and 2.


def battery_link(site):
    return ModbusLink(parse_address(site.rig.battery_url), site.clock, site.rig.open_port)


class ScriptedPort:
    """Answers the first request with the given chunks."""

    def __init__(self, *chunks):
        self.chunks, self.sent, self.closed = list(chunks), [], False

    def send(self, data):
        self.sent.append(data)

    def receive(self, timeout_s):
        return self.chunks.pop(0) if self.sent and self.chunks else b""

    def close(self):
        self.closed = True


def scripted_link(url, port):
    return ModbusLink(parse_address(url), SimulatedClock(), lambda _: port)


def rtu(text):
    return bytes.fromhex(text) + crc16_modbus(bytes.fromhex(text)).to_bytes(2, "little")


@ANY_WIRING
def test_fault_06_and_pymodbus_late_rtu_reply_is_not_taken_for_the_next_answer(make_site, wiring):
    site = make_site(wiring=wiring)
    link = battery_link(site)
    site.plant.inject(Fault.LATE_FRAMES, 0.5, amount=1.5)
    with pytest.raises(LinkError, match="no answer"):
        link.read(KOSTAL, "holding", MANAGEMENT, 1)
    assert list(link.read(KOSTAL, "holding", ORDER, 1)) == [0]
    assert list(link.read(KOSTAL, "holding", MANAGEMENT, 1)) == [2]
    link.close()


def test_fault_06_a_stale_tcp_reply_is_skipped():
    stale, right = bytes.fromhex("0063 0000 0005 01 03 02 1111"), bytes.fromhex("0001 0000 0005 01 03 02 2222")
    assert scripted_link("tcp://device", ScriptedPort(stale + right)).read(Unit(1), "holding", 0, 1) == [0x2222]


@pytest.mark.parametrize("stranger", ["02 03 02 1111", "01 04 02 1111", "01 03 04 1111 1111"])
def test_fault_07_an_rtu_reply_must_match_in_unit_function_and_size(stranger):
    with pytest.raises(LinkError, match="another request"):
        scripted_link("rtu-tcp://device:1", ScriptedPort(rtu(stranger))).read(Unit(1), "holding", 0, 1)
    port = ScriptedPort(rtu(stranger), rtu("01 03 02 2222"))
    assert scripted_link("rtu-tcp://device:1", port).read(Unit(1), "holding", 0, 1) == [0x2222]


def test_a_reply_may_come_byte_by_byte():
    port = ScriptedPort(*(bytes([byte]) for byte in rtu("01 03 04 0001 0002")))
    assert scripted_link("rtu-tcp://device:1", port).read(Unit(1), "holding", 0, 2) == [1, 2]


def test_fault_08_a_foreign_transaction_id_is_named_with_its_cure(make_site):
    site = make_site(wiring="tcp")
    site.plant.inject(Fault.WRONG_TRANSACTION_ID)
    with pytest.raises(LinkError, match="another transaction id") as failure:
        site.open_meter().read()
    assert "rtu-tcp://" in failure.value.causes[0]


def test_fault_09_a_half_open_socket_fails_within_the_timeout_and_is_replaced():
    port = ScriptedPort()
    with pytest.raises(LinkError, match="no answer"):
        scripted_link("tcp://device", port).write(Unit(1), 0, [1])
    assert port.closed
    assert len(port.sent) == 1  # A write is never repeated behind the caller's back.


@ANY_WIRING
def test_fault_27_an_unplugged_port_is_closed_and_found_again_by_name(make_site, wiring):
    site = make_site(wiring=wiring)
    meter = site.open_meter()
    meter.read()
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for _ in range(5):
        site.plant.inject(Fault.UNPLUGGED, 10, device="meter")
        for _ in range(2):
            with pytest.raises(LinkError):
                meter.read()
        site.clock.sleep(10)
        assert meter.read().fresh
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 1  # noqa: PTH208


@ANY_WIRING
def test_corrupt_frames_never_give_a_wrong_reading_or_a_log_line(make_site, wiring, caplog):
    caplog.set_level(logging.DEBUG)
    site = make_site(wiring=wiring, load_w=1234.0, max_discharge_w=0.0)
    site.plant.inject(Fault.CORRUPT_FRAMES, amount=0.3)
    meter, powers_w = site.open_meter(), []
    for _ in range(60):
        try:
            powers_w.append(meter.read().power_w)
        except DeviceError:
            continue
    assert set(powers_w) == {1234}
    assert 15 < len(powers_w) < 45, "each outcome has a quarter of the reads, so both were put to the test"
    assert not caplog.records


@ANY_WIRING
def test_a_wrong_unit_id_is_the_first_suspect(make_site, wiring):
    with pytest.raises(LinkError) as failure:
        make_site(wiring=wiring).open_meter(unit_id=7).read()
    assert failure.value.causes[0] == "wrong unit_id"


def test_marsteks_overlong_exception_frame_is_understood():
    port = ScriptedPort(bytes.fromhex("0001 0000 0004 01 83 02"))
    with pytest.raises(RefusedError, match="illegal address"):
        scripted_link("tcp://device", port).read(Unit(1), "holding", 0, 1)


@RTU
def test_meter_and_battery_share_one_bus(make_site, wiring):
    site = make_site(wiring=wiring, one_bus=True)
    meter = site.open_meter()
    site.steered_battery(1000)
    assert meter.read().power_w == pytest.approx(1800)


def test_a_victron_gx_is_meter_and_battery_under_one_unit_id(make_site):
    site = make_site("victron-gx", "victron-ess", wiring="tcp", one_bus=True)
    site.steered_battery(300)
    assert site.open_meter().read().power_w == pytest.approx(300, abs=1)


def test_one_bus_cannot_have_two_baud_rates(make_site, tmp_path):
    site = make_site(battery="marstek-venus")
    (tmp_path / "by-id").symlink_to(tmp_path / "tty")
    bridge = Bridge()
    bridge.meter(site.meter_profile, f"rtu://{tmp_path}/tty")
    with pytest.raises(SetupError, match="9600 8N1 and 115200 8N1"):
        bridge.battery(site.battery_profile, f"rtu://{tmp_path}/by-id")


def test_requests_keep_the_gap_that_a_device_needs(make_site):
    site = make_site()
    link = battery_link(site)
    for _ in range(5):
        link.read(Unit(71, request_gap_s=0.15), "holding", ORDER, 1)
    assert site.clock.monotonic() == pytest.approx(0.6)


def test_a_port_that_will_not_open_is_explained(tmp_path):
    def causes(url):
        with pytest.raises(LinkError) as failure:
            open_port(parse_address(url))
        return " ".join(failure.value.causes)

    assert "unplugged" in causes(f"rtu://{tmp_path}/absent")
    (tmp_path / "file").touch()
    assert "not a serial port" in causes(f"rtu://{tmp_path}/file")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "wrong port" in causes(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    ours, theirs = os.openpty()
    holder = open_port(parse_address(f"rtu://{os.ttyname(theirs)}"))
    assert "another program" in causes(f"rtu://{os.ttyname(theirs)}")
    holder.close()
    os.close(ours)
    os.close(theirs)


def test_a_silent_server_times_out_on_the_real_clock():
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = ModbusLink(parse_address(f"tcp://127.0.0.1:{server.getsockname()[1]}"), time, open_port)
        with pytest.raises(LinkError, match="no answer"):
            link.read(Unit(1, reply_timeout_s=0.05), "holding", 0, 1)


def test_a_slow_device_keeps_the_heartbeat_going_through_a_long_tick(make_site):
    site, beats_s = make_site(battery="huawei-luna2000"), []
    site.plant.inject(Fault.LATE_FRAMES, amount=4.9)
    site.bridge = Bridge(site.clock, with_heartbeat(lambda: beats_s.append(site.clock.monotonic()), site.rig.open_port))
    site.open_battery().read()
    assert site.clock.monotonic() > 30
    assert max(later - earlier for earlier, later in pairwise(beats_s)) < 5
