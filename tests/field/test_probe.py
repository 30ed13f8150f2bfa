import pytest

from controller.field.findings import Grade
from controller.field.probe import Probe
from firmware_bridge.address import parse_address
from firmware_bridge.bridge import open_port
from sim.plant import Fault, catalogue


def probe(bench, opener=None, **tables):
    """The findings as text, after changing keys of the config's tables. Nothing may be written."""
    changed = {name: getattr(bench.config, name).model_copy(update=keys) for name, keys in tables.items()}
    said = []
    findings = Probe(
        bench.config.model_copy(update=changed), bench.clock, said.append, opener or bench.bridge._open_port
    ).findings(3)
    assert bench.plant.writes == 0
    return [str(finding) for finding in findings if finding.grade is not Grade.OK], "\n".join(said)


@pytest.mark.parametrize(
    "devices",
    [{"meter": name} for name in catalogue.METERS] + [{"battery": name} for name in catalogue.BATTERIES],
    ids=str,
)
def test_a_sound_site_shows_values_and_no_problem(make_bench, devices):
    findings, said = probe(make_bench(lambda seconds: 4000 + seconds % 7, {"soc_percent": 5}, **devices))
    assert not [finding for finding in findings if finding.startswith("FIX")]
    assert "meter  +400" in said
    assert "battery     +0 W, 5.0 %" in said


def test_a_grid_that_the_battery_balances_reads_as_zero(make_bench):
    bench = make_bench(lambda _: 123.456)
    bench.clock.sleep(20)
    findings, said = probe(bench)
    assert findings == []
    assert "meter     +0 W" in said


def test_a_wrong_unit_id_is_found(make_bench):
    (finding,), _ = probe(make_bench(), battery={"unit_id": 1})
    assert "wrong unit id" in finding
    assert "unit_id = 71" in finding


def test_the_battery_on_the_same_bus_is_not_taken_for_the_meter(make_bench):
    bench = make_bench()
    (finding,), _ = probe(bench, meter={"url": bench.config.battery.url})
    assert "wrong port" in finding
    assert "answers as" not in finding


@pytest.mark.parametrize(("meter", "right"), [("eastron-sdm120", 2400), ("dsmr-5", 115200)])
def test_a_wrong_baud_rate_is_found(make_bench, meter, right):
    bench = make_bench(meter=meter, wiring="pty")
    (finding,), _ = probe(bench, meter={"url": bench.config.meter.url.replace(f"={right}", "=19200")})
    assert "wrong baud rate" in finding
    assert f"?baud={right}&" in finding


def test_a_wrong_baud_rate_and_unit_id_together_are_found(make_bench):
    bench = make_bench(wiring="pty")
    (finding,), _ = probe(bench, meter={"url": bench.config.meter.url.replace("=9600", "=2400"), "unit_id": 9})
    assert "baud=9600" in finding
    assert "unit_id = 1" in finding


def test_wrong_framing_is_found(make_bench):
    bench = make_bench(wiring="rtu-tcp")
    (finding,), _ = probe(bench, meter={"url": bench.config.meter.url.removeprefix("rtu-")})
    assert f'write url = "{bench.config.meter.url}"' in finding


def test_a_wrong_word_order_is_found(make_bench):
    bench = make_bench(4000.0)
    swapped = bench.config.meter.profile.model_copy(update={"word_order": "low-first"})
    (finding,), _ = probe(bench, meter={"profile": swapped})
    assert 'word_order = "high-first"' in finding


def test_a_battery_that_is_not_set_up_says_what_to_change(make_bench):
    big_endian = make_bench(battery="kostal-plenticore-big-endian")
    (finding,), _ = probe(big_endian, battery={"profile": make_bench().config.battery.profile})
    assert "use the profile kostal-plenticore-big-endian" in finding


def test_a_closed_port_is_named(make_bench):
    (finding,), said = probe(make_bench(), battery={"url": "tcp://battery.invalid:5021"})
    assert "wrong port" in finding
    assert "trying other settings" not in said


def test_a_serial_port_that_is_missing_or_in_use_is_named(make_bench, tmp_path):
    bench = make_bench(wiring="pty")
    other_program = open_port(parse_address(bench.config.meter.url))
    (meter, battery), _ = probe(bench, open_port, battery={"url": f"rtu://{tmp_path}/ttyUSB9"})
    other_program.close()
    assert "another program has the port open" in meter
    assert "wrong port, or the adapter is unplugged" in battery


@pytest.mark.parametrize(("period_s", "start"), [(10, "note"), (15, "FIX"), (60, "FIX")])
def test_a_slow_meter_is_named(make_bench, period_s, start):
    (finding,), _ = probe(make_bench(hardware={"meter_period_s": period_s}))
    assert finding.startswith(start)
    assert ("too slow to control from" in finding) == (start == "FIX")


@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
@pytest.mark.parametrize(("excess_w", "named"), [(0, ""), (1500, "more than the whole home"), (-9000, "backwards")])
def test_a_second_meter_that_cannot_be_right_is_named(make_bench, battery, excess_w, named):
    bench = make_bench(battery=battery, car_meter="eastron-sdm120")
    bench.plant.inject(Fault.CAR)
    bench.plant.inject(Fault.WRONG_CAR_METER, amount=excess_w)
    bench.clock.sleep(10)
    problems = [finding for finding in probe(bench)[0] if finding.startswith("FIX")]
    assert [named in problem for problem in problems] == [True] * bool(named)


def test_a_reversed_meter_is_suspected(make_bench):
    bench = make_bench(4000.0)
    bench.plant.inject(Fault.REVERSED_METER)
    (finding,), _ = probe(bench)
    assert "the meter is reversed" in finding
