import pytest

from firmware_bridge.errors import DeviceError, LinkError, NoSampleYetError, NotReadyError, ReadingError
from firmware_bridge.profiles import MeterProfile, parse_profile
from sim.plant import Fault, catalogue
from sim.plant.meters import SunSpecMeter

METERS = sorted(catalogue.METERS)
STREAMS = ["dsmr-2", "dsmr-5", "sml"]
WITHOUT_PHASES = (
    *("eastron-sdm72", "eastron-sdm120", "eastron-sdm230", "dsmr-2", "han", "shelly-em", "sessy", "evcc", "sonnen"),
    *("deye", "fox-ess-h1", "growatt", "huawei", "sma", "solax", "sungrow"),
)
IDLE = {"max_charge_w": 0.0, "max_discharge_w": 0.0}


@pytest.mark.parametrize("name", METERS)
@pytest.mark.parametrize(("wiring", "load_w"), [("tcp", 3450.0), ("pty", -1230.0), ("rtu-tcp", 0.0)])
def test_every_meter_reads_the_grid_power(make_site, name, wiring, load_w):
    site = make_site(name, wiring=wiring, load_w=load_w, **IDLE)
    reading = site.watch(site.open_meter(), 11)[-1]
    assert reading.power_w == pytest.approx(load_w, abs=1)
    assert not reading.phases_w or sum(reading.phases_w) == pytest.approx(load_w, abs=2)


@pytest.mark.parametrize("name", [name for name in METERS if not name.startswith(WITHOUT_PHASES)])
def test_three_phase_meters_keep_their_phases_in_order(make_site, name):
    site = make_site(name, load_w=1000.0, **IDLE)
    assert site.watch(site.open_meter(), 11)[-1].phases_w == pytest.approx((500, 300, 200))


@pytest.mark.parametrize("model", [201, 202, 203, 204, 211, 212, 213, 214])
@pytest.mark.parametrize("base", [40000, 0, 50000])
def test_sunspec_meters_are_found_wherever_they_are(make_site, model, base):
    site = make_site("sunspec-meter", load_w=-2500.0, emulators={"meter": SunSpecMeter(model, base)}, **IDLE)
    assert site.open_meter().read().power_w == pytest.approx(-2500)


def test_a_device_without_sunspec_is_named(make_site):
    site = make_site("sunspec-meter")
    site.plant.meter.holding[40000] = 0
    with pytest.raises(ReadingError, match="no SunSpec marker"):
        site.open_meter().read()


def test_reverse_undoes_reversed_wiring(make_site):
    site = make_site(load_w=1000.0, **IDLE)
    site.plant.inject(Fault.REVERSED_METER)
    assert site.open_meter().read().power_w == -1000
    reading = site.open_meter(reverse=True).read()
    assert (reading.power_w, reading.phases_w) == (1000, (500, 300, 200))


@pytest.mark.parametrize("load_w", [1000.0, 1234.56, -87.3])
def test_a_wrong_word_order_is_named(make_site, load_w):
    site = make_site(load_w=load_w, **IDLE)
    swapped = parse_profile(MeterProfile, "swapped.toml", 'extends = "eastron-sdm630"\nword_order = "low-first"')
    with pytest.raises(ReadingError) as failure:
        site.bridge.meter(swapped, site.rig.meter_url).read()
    assert "word order" in failure.value.causes[0]


def test_fault_02_a_meter_set_to_ignore_direction_is_refused(make_site):
    site = make_site("gavazzi-em340")
    meter = site.open_meter()
    site.plant.meter.holding[0x1103] = 0
    with pytest.raises(NotReadyError, match="mode to B"):
        meter.read()
    site.plant.meter.holding[0x1103] = 1
    assert meter.read().power_w == pytest.approx(800)


@pytest.mark.parametrize("name", ["eastron-sdm630", "gavazzi-em24", "shelly-pro-3em", "sunspec-meter"])
def test_fault_03_sentinels_are_rejected_before_scaling(make_site, name):
    site = make_site(name, **IDLE)
    meter = site.open_meter()
    site.plant.inject(Fault.SENTINELS, 3)
    with pytest.raises(ReadingError, match="no value for power"):
        site.watch(meter, 1)
    site.clock.sleep(3)
    assert site.watch(meter, 1)[-1].power_w == pytest.approx(800)


def test_fault_03_a_sentinel_scale_factor_is_rejected(make_site):
    site = make_site("sunspec-meter")
    meter = site.open_meter()
    meter.read()
    site.plant.meter.holding[40069 + 22] = 0x8000
    with pytest.raises(ReadingError):
        meter.read()


def test_fault_04_a_changing_scale_factor_is_never_cached(make_site):
    loads_w = [30.0, 3000.0, 45000.0, 300.0]
    site = make_site("sunspec-meter", load_w=lambda t: loads_w[int(t) % 4], **IDLE)
    assert [reading.power_w for reading in site.watch(site.open_meter(), 4)] == pytest.approx(loads_w)


@pytest.mark.parametrize("name", ["sunspec-meter", "gavazzi-em24", "eastron-sdm630"])
def test_fault_05_a_value_is_never_joined_from_two_samples(make_site, name):
    """Every reply is late enough for the meter to move on between requests."""
    site = make_site(name, load_w=lambda t: (-5.0, 7000.0)[int(t * 2) % 2], meter_period_s=0.5, **IDLE)
    site.plant.inject(Fault.LATE_FRAMES, amount=0.5)
    meter = site.open_meter()
    assert {round(meter.read().power_w) for _ in range(12)} <= {-5, 7000}


def test_fault_05_an_impossible_power_is_rejected(make_site):
    with pytest.raises(ReadingError, match="impossible power"):
        make_site(load_w=65530.0).open_meter().read()


def test_fault_09_a_frozen_modbus_meter_ages(make_site):
    site = make_site(**IDLE)
    meter = site.open_meter()
    assert all(reading.fresh and reading.age_s == 0 for reading in site.watch(meter, 5))
    site.plant.inject(Fault.FROZEN, device="meter")
    reading = site.watch(meter, 20)[-1]
    assert not reading.fresh
    assert reading.age_s == pytest.approx(20)


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("wiring", ["tcp", "pty"])
def test_fault_09_a_silent_stream_is_given_up_and_reopened(make_site, name, wiring):
    site = make_site(name, wiring=wiring, **IDLE)
    meter = site.open_meter()
    site.watch(meter, 11)
    site.plant.inject(Fault.DROPPED_FRAMES)
    with pytest.raises(LinkError, match="sends nothing"):
        site.watch(meter, 32)
    site.plant.clear(Fault.DROPPED_FRAMES)
    with pytest.raises(LinkError):
        meter.read()
    site.clock.sleep(site.plant.meter_period_s)
    assert meter.read().fresh


def test_fault_10_a_slow_meter_is_fresh_once_per_sample(make_site):
    site = make_site("dsmr-4", **IDLE)
    readings = site.watch(site.open_meter(), 29)
    assert [reading.fresh for reading in readings] == ([True] + [False] * 9) * 2
    assert [reading.age_s for reading in readings] == list(range(10)) * 2


def test_a_stream_never_blocks_and_never_passes_off_a_backlog_as_fresh(make_site):
    site = make_site("dsmr-5", wiring="pty")
    meter = site.open_meter()
    site.watch(meter, 3)
    site.clock.sleep(600)
    with pytest.raises(NoSampleYetError):
        meter.read()
    assert site.clock.monotonic() == 603


def test_an_sml_meter_without_its_pin_is_named(make_site):
    site = make_site("sml")
    site.plant.inject(Fault.SENTINELS)
    with pytest.raises(ReadingError, match="no power reading") as failure:
        site.watch(site.open_meter(), 15)
    assert "PIN" in failure.value.causes[0]


@pytest.mark.parametrize("name", ["dsmr-5", "sml", "eastron-sdm630"])
def test_a_wrong_baud_rate_is_named(make_site, name):
    site = make_site(name, wiring="pty")
    meter = site.open_meter(site.rig.meter_url + "&baud=19200")
    with pytest.raises(DeviceError) as failure:
        site.watch(meter, 15)
    assert any("baud rate" in cause and "19200 8N1" in cause for cause in failure.value.causes)


def test_a_reader_that_looks_seldom_misses_no_telegram(make_site):
    """While the home exports, only every fifth telegram of a Kaifa holds the power."""
    site = make_site("han-kaifa", load_w=-900.0, **IDLE)
    meter = site.open_meter()
    site.watch(meter, 12)
    for _ in range(20):
        site.clock.sleep(4)
        assert meter.read().age_s < 10
