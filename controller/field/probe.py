"""Reads the configured devices, and says what stands in the way. It never writes to them."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime, tzinfo
from itertools import pairwise

import numpy as np

from controller.config import Config
from controller.config.devices import BatterySection
from controller.config.prices import days_around, read_prices
from controller.core.big_loads import METER_TOLERANCE_KW
from controller.core.tariff import PriceSeries
from controller.errors import InputError
from controller.field.findings import Finding, Grade
from controller.field.review import unit_id, where
from controller.field.search import Device, find_link, other_word_order
from controller.prices.published import WHOLESALE_ONLY, PriceBasis, PublishedPrices
from controller.service import faults
from controller.service.control import ask
from controller.service.protection import PROMPT_METER_S
from controller.service.sensor import SLOWEST_METER_S
from controller.service.state_dir import StateDir
from firmware_bridge.address import bus_of
from firmware_bridge.bridge import Bridge, open_port
from firmware_bridge.clock import Clock
from firmware_bridge.devices import BatteryReading, MeterReading
from firmware_bridge.errors import (
    DeviceError,
    NoSampleYetError,
    NotReadyError,
    PortError,
    ReadingError,
)
from firmware_bridge.mqtt import MqttLink
from firmware_bridge.ports import PortOpener

Reading = MeterReading | BatteryReading

WATCH_S = 3 * SLOWEST_METER_S
"""Long enough for the slowest usable meter to show its period."""
UNEXPLAINED_EXPORT_W = 100.0
WHY_TOO_MUCH = (
    "its load is not behind [meter], or it measures something else",
    "wrong profile, or current transformer ratio",
    "if solar that the battery does not report is feeding that load, all is well: probe again after dark",
)

LIKELY_RATIO = 10
"""A mean price further than this from the fixed price suggests cents, MWh or another currency."""


class Probe:
    def __init__(
        self, config: Config, clock: Clock, say: Callable[[str], None], opener: PortOpener = open_port
    ) -> None:
        self._config = config
        self._clock = clock
        self._say = say
        self._opener = opener
        sections = {"meter": config.meter, "battery": config.battery, "big_load_meter": config.big_load_meter}
        self._devices = {table: section for table, section in sections.items() if section}

    def findings(self, seconds: float) -> list[Finding]:
        """Watch the devices that answer for at least `seconds`."""
        failures = {table: self._try_device(table, section) for table, section in self._devices.items()}
        findings = [failure or Finding(Grade.OK, f"[{table}] answers") for table, failure in failures.items()]
        answering = {table: self._devices[table] for table, failure in failures.items() if failure is None}
        return [*findings, *self._watch(answering, seconds)] if answering else findings

    def _try_device(self, table: str, section: Device) -> Finding | None:
        self._say(f"[{table}] {where(section)}")
        error = self._error(section)
        if error and section.profile.protocol == "modbus":  # One lost frame is no diagnosis.
            error = self._error(section)
        if error is None:
            return None
        causes = self._causes(section, error)
        return Finding(Grade.FIX, f"[{table}] {error}", tuple(filter(None, causes)))

    def _causes(self, section: Device, error: DeviceError) -> tuple[str, ...]:
        """What a trial shows, or failing that the usual suspects."""
        if isinstance(error, NotReadyError):
            return ()
        setup = () if section.profile.setup in ("", *error.causes) else (f"the profile says: {section.profile.setup}",)
        if isinstance(error, ReadingError):
            swapped = other_word_order(section)
            if section.profile.protocol == "modbus" and self._answers(swapped.section):
                return swapped.mistakes
        elif not isinstance(error, PortError) and section.profile.protocol not in ("http", "mqtt"):
            self._say(f"  {error}; trying other settings, read only")
            if guess := find_link(section, self._neighbours_ids(section), self._answers):
                return guess.mistakes
            return (*error.causes, "wrong port: this one leads to another device", *setup)
        return (*error.causes, *setup)

    def _neighbours_ids(self, section: Device) -> set[int]:
        def bus(device: Device) -> str:
            return bus_of(device.profile.address(device.url))

        return {unit_id(other) for other in self._devices.values() if bus(other) == bus(section)}

    def _answers(self, section: Device) -> bool:
        return isinstance(self._error(section), NotReadyError | None)

    def _error(self, section: Device) -> DeviceError | None:
        with Bridge(self._clock, self._opener) as bridge:
            read = _reader(bridge, section)
            while True:
                try:
                    read()
                except NoSampleYetError:
                    self._clock.sleep(0.2)
                except DeviceError as error:
                    self._clock.sleep(section.profile.reconnect_gap_s)
                    return error
                else:
                    return None

    def _watch(self, devices: dict[str, Device], seconds: float) -> Iterator[Finding]:
        started_s, ticks = self._clock.monotonic(), 0
        fresh_times_s: list[float] = []
        errors: list[Finding] = []
        readings: dict[str, Reading] = {}
        excesses_w: list[float] = []
        with Bridge(self._clock, self._opener) as bridge:
            readers = {table: _reader(bridge, section) for table, section in devices.items()}
            while ticks < seconds or ("meter" in devices and ticks < WATCH_S and not sample_period_s(fresh_times_s)):
                self._clock.sleep(max(started_s + ticks - self._clock.monotonic(), 0.0))
                now_s, ticks = self._clock.monotonic(), ticks + 1
                readings = _read_all(readers, errors)
                if isinstance(meter := readings.get("meter"), MeterReading) and meter.fresh:
                    fresh_times_s.append(now_s)
                excesses_w += _excess_w(readings)
                if readings:
                    self._say("   ".join(_describe(table, reading) for table, reading in readings.items()))
        if errors:
            yield Finding(Grade.NOTE, f"{len(errors)} readings failed, such as {errors[-1].message}", errors[-1].hints)
        if "meter" in devices:
            yield _judge_meter(fresh_times_s, ticks)
        yield from _judge_sign(readings.get("meter"), readings.get("battery"))
        yield from _judge_second_meter(readings.get("big_load_meter"), excesses_w)


def _reader(bridge: Bridge, section: Device) -> Callable[[], Reading]:
    if not isinstance(section, BatterySection):
        return bridge.meter(section.profile, section.url, section.unit_id, reverse=section.reverse).read
    battery = bridge.battery(section.profile, section.url, section.unit_id)

    def read_if_ready() -> BatteryReading:
        battery.owner_settings()
        return battery.read()

    return read_if_ready


def _read_all(readers: dict[str, Callable[[], Reading]], errors: list[Finding]) -> dict[str, Reading]:
    readings = {}
    for table, read in readers.items():
        try:
            with suppress(NoSampleYetError):
                readings[table] = read()
        except DeviceError as error:
            errors.append(Finding.of(f"[{table}]", error))
    return readings


def _describe(table: str, reading: Reading) -> str:
    if isinstance(reading, MeterReading):
        phases = " ".join(f"{watts:+z.0f}" for watts in reading.phases_w)
        return f"{table} {reading.power_w:+z6.0f} W" + (f" ({phases})" if len(reading.phases_w) > 1 else "")
    solar = "" if reading.solar_w is None else f", solar {reading.solar_w:.0f} W"
    states = [
        state for state, holds in (("grid down", reading.grid_down), ("calibrating", reading.calibrating)) if holds
    ]
    return ", ".join([f"{table} {reading.power_w:+z6.0f} W, {reading.soc_percent:.1f} %{solar}", *states])


def _judge_meter(fresh_times_s: list[float], watched_s: int) -> Finding:
    if period_s := sample_period_s(fresh_times_s):
        return judge_sample_period(period_s)
    return Finding(
        Grade.FIX,
        f"the meter's reading hardly changed in {watched_s} s, so it may be too slow to control from",
        ("switch a lamp on and off, and probe again", "a gateway or proxy that answers from its cache"),
    )


def _judge_sign(meter: Reading | None, battery: Reading | None) -> Iterator[Finding]:
    if meter is None or not isinstance(battery, BatteryReading):
        return
    generated_w = battery.power_w - meter.power_w - (battery.solar_w or 0.0)
    if generated_w > UNEXPLAINED_EXPORT_W:
        yield Finding(
            Grade.NOTE,
            f"the home seems to generate {generated_w:.0f} W",
            ("unless that is solar, the meter is reversed: `loadveil commission` will tell",),
        )


def _excess_w(readings: dict[str, Reading]) -> list[float]:
    """How much more the big load's meter reads than the whole home uses, if all three devices answered."""
    meter, battery, big_load = (readings.get(table) for table in ("meter", "battery", "big_load_meter"))
    if not (meter and big_load and isinstance(battery, BatteryReading)):
        return []
    return [big_load.power_w - max(meter.power_w - battery.power_w + (battery.solar_w or 0.0), 0.0)]


def _judge_second_meter(reading: Reading | None, excesses_w: list[float]) -> Iterator[Finding]:
    if reading and reading.power_w < -1000 * METER_TOLERANCE_KW:
        yield Finding(Grade.FIX, "[big_load_meter] shows export", ("it is wired backwards: change its reverse",))
    elif excesses_w and (excess_w := statistics.median(excesses_w)) > 1000 * METER_TOLERANCE_KW:
        message = f"[big_load_meter] reads {excess_w:.0f} W more than the whole home uses, so it will not be believed"
        yield Finding(Grade.FIX, message, WHY_TOO_MUCH)


def watch_service(state: StateDir, seconds: int, clock: Clock, say: Callable[[str], None]) -> Iterator[Finding]:
    """The readings of a service that has the devices, so that the home stays protected."""
    period_s, is_doubted = None, False
    for _ in range(seconds):
        if (status := ask(state)) and (now := status.readings):
            meter, battery = MeterReading(now.grid_w), BatteryReading(now.battery_w, now.soc_percent)
            say(f"{_describe('meter', meter)}   {_describe('battery', battery)}")
            period_s, is_doubted = status.meter_period_s, faults.SECOND_METER_DOUBTED in status.warnings
        clock.sleep(1)
    hint = "to try an edited config, add --direct"
    yield Finding(
        Grade.NOTE, "the service is steering, so these are its readings, by the config it has loaded", (hint,)
    )
    if is_doubted:
        yield Finding(Grade.FIX, "[big_load_meter] has read more than the whole home uses", WHY_TOO_MUCH)
    if period_s:
        yield judge_sample_period(period_s)


def check_broker(config: Config, clock: Clock) -> Iterator[Finding]:
    if config.mqtt is None:
        return
    with closing(MqttLink(config.mqtt.broker(), {})) as link:
        try:
            link.wait_for_broker(clock)
        except DeviceError as error:
            yield Finding.of("[mqtt]", error)
        else:
            yield Finding(Grade.OK, "[mqtt] the broker lets us in")


def sample_period_s(fresh_times_s: Sequence[float]) -> float | None:
    """At best, since a steady load can hide a Modbus meter's samples. The first may have been old when it was read."""
    return min((later - earlier for earlier, later in pairwise(fresh_times_s[1:])), default=None)


def judge_sample_period(seconds: float) -> Finding:
    pace = f"the meter gives a new reading every {max(seconds, 1):.0f} s"
    if seconds > SLOWEST_METER_S:
        return Finding(Grade.FIX, f"{pace}, which is too slow to control from", faults.METER_SLOW.hints)
    if seconds > PROMPT_METER_S:
        return Finding(Grade.NOTE, f"{pace}, so each change of load shows for that long")
    return Finding(Grade.OK, pace)


def check_prices(config: Config, now_s: float) -> Iterator[Finding]:
    if (section := config.tariff) is None:
        return
    zone, tariff, published = config.timezone(), section.tariff(), dict[str, PublishedPrices]()
    for source in section.sources:
        try:
            published[source] = read_prices(source, zone, days_around(now_s))
        except InputError as error:
            yield Finding(Grade.FIX, f"[tariff] {error}")
    section.apply(published, tariff)
    if prices := published.get(section.dynamic_prices or ""):
        yield _coverage("dynamic_prices", prices, tariff.series, now_s, zone)
        if prices.basis is PriceBasis.WHOLESALE and not section.charge_per_kwh:
            yield Finding(Grade.NOTE, f"[tariff] {WHOLESALE_ONLY}", ("set charge_per_kwh and vat_percent",))
        mean, fixed = np.abs(tariff.series.price).mean(), np.mean([abs(price) for _, price in tariff.periods])
        if fixed and not fixed / LIKELY_RATIO < mean < fixed * LIKELY_RATIO:
            message = f"[tariff] the dynamic prices average {mean:.4g} per kWh, and the fixed ones {fixed:.4g}"
            yield Finding(Grade.NOTE, message, ("both must be in one currency, and not in cents",))
    if prices := published.get(section.dynamic_feed_in or ""):
        yield _coverage("dynamic_feed_in", prices, tariff.feed_in_series, now_s, zone)


def _coverage(key: str, published: PublishedPrices, paid: PriceSeries, now_s: float, zone: tzinfo) -> Finding:
    def shown(time_s: float) -> str:
        return f"{datetime.fromtimestamp(time_s, zone):%F %R}" if np.isfinite(time_s) else "further notice"

    origin = published.feed + (f" ({published.unit})" if published.unit else "")
    found = f"[tariff] {key}: {origin} has prices from {shown(paid.start_s[0])} until {shown(paid.end_s[-1])}"
    if np.isnan(price := paid.at(np.array(now_s))):
        hints = ("the URL has dates of its own: leave them out", "the file is out of date", "the clock is wrong")
        return Finding(Grade.FIX, f"{found}, but none for now", hints)
    return Finding(Grade.OK, f"{found}; a kWh now comes to {price:.4g}")
