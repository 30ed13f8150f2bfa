"""What `check` says of a valid config: how it was understood, and what is allowed but unwise."""

import re
import stat
from collections.abc import Iterator
from pathlib import Path

from controller.config import Config
from controller.config.devices import BatterySection, MeterSection
from controller.service.signals import may_ask_for_export
from firmware_bridge.address import BrokerAddress, SerialAddress, WebAddress

LAGGING_METER_S = 10
FASTEST_LIKELY_CHARGE_H = 0.5


def where(section: MeterSection | BatterySection) -> str:
    """A device's profile and address, without any login."""
    address = section.profile.address(section.url)
    details = [f"{section.profile.name} at {address}"]
    if isinstance(address, SerialAddress):
        details.append(str(address.line))
    if isinstance(address, BrokerAddress):
        details.append(f"topic {address.topic}")
    if section.profile.protocol == "modbus":
        details.append(f"unit {unit_id(section)}")
    return ", ".join(details)


def unit_id(section: MeterSection | BatterySection) -> int:
    return section.profile.unit_id if section.unit_id is None else section.unit_id


def overview(config: Config) -> Iterator[tuple[str, str]]:
    battery = config.battery
    usable_kwh = battery.stored_kwh(battery.max_soc_percent) - max(
        battery.stored_kwh(battery.backup_reserve_percent), 0
    )
    yield "Meter", where(config.meter) + config.meter.reverse * ", reversed"
    yield "Battery", where(battery)
    yield "Usable", f"{usable_kwh:.3g} kWh, {battery.max_charge_kw:g} kW in, {battery.max_discharge_kw:g} kW out"
    yield "Policy", f"{config.privacy.policy}, for a meter interval of {config.privacy.interval_minutes} min"
    if config.status.enabled:
        yield "Page", config.status.url
    if config.mqtt:
        yield "MQTT", f"{config.mqtt.url}, under {config.mqtt.topic}/"


def advice(config: Config, path: Path) -> Iterator[str]:
    battery = config.battery
    if config.service.read_only:
        yield "service.read_only: the battery is not steered, so the home is not protected"
    if config.site.fuse_a is None:
        yield "site.fuse_a: without it, charging is not held within the main fuse"
    if config.meter.profile.period_s >= LAGGING_METER_S:
        yield f"meter.profile: it sends every {config.meter.profile.period_s:g} s, so a change of load shows that long"
    if config.privacy.cover_exports and not may_ask_for_export(battery.profile):
        yield "privacy.cover_exports: this battery is never told to export, so the export register marks big loads"
    if battery.capacity_kwh < FASTEST_LIKELY_CHARGE_H * max(battery.max_charge_kw, battery.max_discharge_kw):
        yield "battery.capacity_kwh: this power would fill or empty it in under half an hour; check both figures"
    for table in ("meter", "battery", "big_load_meter"):
        address = (section := getattr(config, table)) and section.profile.address(section.url)
        if isinstance(address, WebAddress) and address.scheme == "https" and address.trusts_any_certificate:
            yield f"{table}.url: its certificate is not checked, so an impostor could get the token: add ?fingerprint="
    for table in ("status", "mqtt"):
        if getattr(getattr(config, table), "publish_readings", False):
            yield f"{table}.publish_readings: whoever reads that can work out the true load"
    if _holds_a_password(config) and path.stat().st_mode & stat.S_IROTH and path.parent.stat().st_mode & stat.S_IXOTH:
        yield f"every user of this gateway can read the passwords in it: run chmod o-r {path}"


def _holds_a_password(config: Config) -> bool:
    urls = [section.url for section in (config.meter, config.battery, config.big_load_meter) if section]
    urls += config.tariff.sources if config.tariff else []
    logins = any(re.search(r"(?i)://.*(@|key=|token=)", url) for url in urls)
    return bool(logins or config.status.password or (config.mqtt and config.mqtt.password))
