"""Every table of the config file, and what it means to the controller core.

The core is imported only when its settings are asked for, so that checking a config does not wait for NumPy.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, ValidationInfo, field_validator, model_validator

from controller.config.devices import BatterySection, MeterSection
from controller.config.periods import parse_periods
from controller.config.publishing import MqttSection, StatusSection
from controller.config.values import (
    Flag,
    Kilowatts,
    Location,
    Number,
    Percent,
    Price,
    PriceSource,
    Section,
    Text,
    Whole,
    between,
    nearest,
    suggest,
)
from controller.core.policies import POLICIES
from firmware_bridge.address import BrokerAddress, check_sharing

if TYPE_CHECKING:
    from controller.core.battery import BatterySpec
    from controller.core.settings import Settings, Site
    from controller.core.tariff import Tariff
    from controller.prices.published import PublishedPrices

DEFAULT_STATE_DIR = Path("/var/lib/loadveil")
INTERVALS_MINUTES = [minutes for minutes in range(1, 61) if 60 % minutes == 0]
PHASES = ("L1", "L2", "L3")


class PrivacySection(Section):
    policy: Text = "smooth"
    """How the meter's readings are shaped: `smooth` flattens them, and `mask` also makes weeks hard to link."""
    interval_minutes: Whole = 30
    """The utility meter's interval. It divides the hour."""
    veil_strength: Annotated[Number, between(0, 10)] = 1
    """The price of a leaked bit. 0 gives the smoothest meter, which leaks more, and 2 hides a little more than 1."""
    decoy_strength: Annotated[Number, between(0, 10)] = 1
    """How much smoothness `mask` gives up to be unlinkable."""
    pass_through_kw: Kilowatts | None = None
    """A load that switches on by at least this much, such as a car charger, is left to the grid. By default
    6 kW or four times the home's mean load, whichever is more; 60 hides whatever the battery can."""
    cover_exports: Flag = True
    """Whether the battery feeds a few Wh to the grid in each interval, so that the export register does not mark big
    loads. That is about 0.25 kWh a day at 30 minutes. It never does under an `export_limit_kw` below 1."""

    @field_validator("policy")
    @classmethod
    def _is_known(cls, policy: str) -> str:
        if policy == "oracle":
            raise ValueError("'oracle' sees the future, so only `sim replay --policy` can run it: write 'smooth'")
        if policy not in POLICIES:
            raise ValueError(f"unknown policy {policy!r}: {suggest(policy, POLICIES)}")
        return policy

    @field_validator("interval_minutes")
    @classmethod
    def _divides_the_hour(cls, minutes: int) -> int:
        if minutes in INTERVALS_MINUTES:
            return minutes
        if minutes / 60 in INTERVALS_MINUTES:
            raise ValueError(f"{minutes} looks like seconds: write {minutes // 60}")
        raise ValueError(f"{minutes} does not divide the hour: choose from {', '.join(map(str, INTERVALS_MINUTES))}")


class SiteSection(Section):
    timezone: Text | None = None
    """The site's time zone, such as `Europe/Berlin`. The default is the system's."""
    phases: Literal[1, 3] | None = None
    """How many phases the home has. Required with `fuse_a`, `battery_phase` or `meter_nets_phases = false`."""
    voltage_v: Annotated[Number, between(100, 277)] = 230
    """From phase to neutral."""
    fuse_a: Annotated[Number, between(6, 250)] | None = None
    """The main fuse of each phase. No command takes a phase beyond it."""
    battery_phase: Literal["L1", "L2", "L3", "all"] | None = None
    """The phase that the battery is on, or `all` for a three-phase inverter. Required on three phases with `fuse_a`
    or `meter_nets_phases = false`."""
    meter_nets_phases: Flag = True
    """Whether the utility meter offsets export on one phase against import on another."""
    export_limit_kw: Annotated[Number, between(0, 60, wrong_unit=("watts", 1000))] | None = None
    """The most that the grid operator lets the site export."""
    grid_charging: Flag = True
    """Whether the battery may charge from the grid. Without that, it hides far less on dull days."""

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            zones = {zone.lower(): zone for zone in sorted(available_timezones())}
            by_city = {zone.rpartition("/")[2]: spelt for zone, spelt in zones.items()}
            match = (by_city | zones).get(nearest(name, by_city | zones) or "", "Europe/Berlin")
            raise ValueError(f"unknown time zone {name!r}: write it like {match!r}") from None
        return name

    @field_validator("fuse_a", "battery_phase", "meter_nets_phases")
    @classmethod
    def _fits_the_phases(cls, value: object, info: ValidationInfo) -> object:
        phases = info.data.get("phases", 3)
        if phases is None and value is not True:
            raise ValueError("needs the number of phases: add phases = 1 or phases = 3")
        if phases == 1 and value in ("L2", "L3"):
            raise ValueError(f"a home with one phase has no {value}: remove this key, or write phases = 3")
        return value

    @model_validator(mode="after")
    def _places_the_battery(self) -> Self:
        if self.phases == 3 and not self.battery_phase and (self.fuse_a or not self.meter_nets_phases):
            raise ValueError('limits by phase need the battery\'s phase: add battery_phase = "L1", "L2", "L3" or "all"')
        return self

    @property
    def battery_shares(self) -> tuple[float, ...]:
        """The share of battery power on each phase."""
        if self.phases != 3:
            return (1.0,)
        if self.battery_phase in PHASES:
            return tuple(float(phase == self.battery_phase) for phase in PHASES)
        return (1 / 3,) * 3


class TariffSection(Section):
    price: Price | None = None
    """A flat price per imported kWh, in any currency."""
    periods: dict[str, Price] | None = Field(None, validate_default=True)
    """Prices by the local time at which each starts, instead of `price`: `{ "00:00" = 0.12, "07:00" = 0.32 }`, or by
    weekday: `{ "Mon-Fri 07:00" = 0.32, "Mon-Fri 22:00" = 0.12 }`. Each holds until the next."""
    dynamic_prices: PriceSource | None = Field(None, repr=False)
    """The URL of a [price feed](prices.md#feeds), or the path or URL of a table such as `time,price`, read again
    every quarter of an hour. `price` or `periods` applies wherever it has no price."""
    charge_per_kwh: Price = 0
    """Grid fees, levies and the supplier's margin, before VAT. They are added to `dynamic_prices`."""
    vat_percent: Percent = 0
    """Added to `charge_per_kwh` and to `dynamic_prices`, unless the feed's prices have VAT already."""
    feed_in_price: Price = 0
    """What an exported kWh earns."""
    dynamic_feed_in: PriceSource | None = Field(None, repr=False)
    """As `dynamic_prices`, for exports. `feed_in_price` applies wherever it has no price."""
    feed_in_fee_per_kwh: Price = 0
    """Taken off `dynamic_feed_in`."""
    currency: Text | None = None
    """What the prices are in, such as `EUR`. It only labels figures."""
    cost_weight: Annotated[Number, between(0, 1, wrong_unit=("a percentage", 100))] = 0.5
    """From 0, privacy only, to 1, cost only. 0.5 keeps most of the battery's savings, and holds with no tariff too."""

    @field_validator("periods")
    @classmethod
    def _or_a_flat_price(cls, periods: dict[str, float] | None, info: ValidationInfo) -> dict[str, float] | None:
        if periods and info.data.get("price") is not None:
            raise ValueError("cannot stand beside price: keep one of the two")
        if not periods and info.data.get("price", 0) is None:
            raise ValueError("or price is needed, even with dynamic_prices, for the hours that those do not cover")
        if periods:
            parse_periods(periods.items())
        return periods

    @field_validator("charge_per_kwh", "vat_percent", "feed_in_fee_per_kwh")
    @classmethod
    def _has_prices_to_change(cls, amount: float, info: ValidationInfo) -> float:
        source = "dynamic_feed_in" if info.field_name == "feed_in_fee_per_kwh" else "dynamic_prices"
        if amount and info.data.get(source, "") is None:
            raise ValueError(f"applies only to {source}, which is missing: write fixed prices as the bill shows them")
        return amount

    @property
    def sources(self) -> list[str]:
        """Where dynamic prices come from. One source may serve for both directions."""
        return list(dict.fromkeys(filter(None, [self.dynamic_prices, self.dynamic_feed_in])))

    def tariff(self) -> Tariff:
        """Without the dynamic prices, which `controller.config.prices.read_prices` fetches."""
        from controller.core.tariff import Tariff

        return Tariff(parse_periods((self.periods or {"00:00": self.price or 0.0}).items()), self.feed_in_price)

    def apply(self, published: Mapping[str, PublishedPrices], tariff: Tariff) -> None:
        """Give `tariff` what the home pays and earns, from what each source has published."""
        from controller.prices.published import PublishedPrices

        bought, sold = (
            published.get(each or "", PublishedPrices()) for each in (self.dynamic_prices, self.dynamic_feed_in)
        )
        tariff.feed_in_series = sold.plus(-self.feed_in_fee_per_kwh)
        tariff.series = bought.plus(self.charge_per_kwh, self.vat_percent)  # Last: a policy watches this for changes.


class ServiceSection(Section):
    state_dir: Location = DEFAULT_STATE_DIR
    """Where the history and the hand-back record are kept. Only the service may read it."""
    read_only: Flag = False
    """Run everything, but write nothing to the battery."""


class Config(Section):
    meter: MeterSection
    """The meter at the grid connection."""
    battery: BatterySection
    """The battery and its inverter."""
    big_load_meter: MeterSection | None = None
    """A second meter, on a load that is too big to hide, such as a car charger. That load is left to the grid."""
    privacy: PrivacySection = Field(default_factory=PrivacySection)
    """What is hidden, and how."""
    site: SiteSection = Field(default_factory=SiteSection)
    """The wiring, and the grid operator's rules."""
    tariff: TariffSection | None = Field(None, validate_default=True)
    """What electricity costs. With it, the service keeps the cost so far."""
    service: ServiceSection = Field(default_factory=ServiceSection)
    """The gateway service itself."""
    status: StatusSection = Field(default_factory=StatusSection)
    """The status page, `/metrics` and `/healthz`."""
    mqtt: MqttSection | None = None
    """Publishing to an MQTT broker, with Home Assistant discovery."""

    @field_validator("battery", "big_load_meter")
    @classmethod
    def _can_share_its_bus(cls, section: MeterSection | BatterySection, info: ValidationInfo) -> object:
        for other in filter(None, (info.data.get("meter"), info.data.get("battery"))):
            address = section.profile.address(section.url)
            if not isinstance(address, BrokerAddress):
                check_sharing(address, other.profile.address(other.url))
        return section

    @field_validator("tariff")
    @classmethod
    def _is_there_if_needed(cls, tariff: TariffSection | None, info: ValidationInfo) -> TariffSection | None:
        if tariff is None and info.data.get("privacy", PrivacySection()).policy == "price-led":
            raise ValueError("is missing, and the policy 'price-led' needs prices: add [tariff] with periods")
        return tariff

    @property
    def currency(self) -> str:
        return (self.tariff and self.tariff.currency) or ""

    def timezone(self) -> ZoneInfo:
        from tzlocal import get_localzone

        return ZoneInfo(self.site.timezone) if self.site.timezone else get_localzone()

    def battery_spec(self) -> BatterySpec:
        from controller.core.battery import BatterySpec

        battery = self.battery
        return BatterySpec(
            capacity_kwh=battery.stored_kwh(battery.max_soc_percent),
            charge_kw=battery.max_charge_kw,
            discharge_kw=battery.max_discharge_kw,
            efficiency=battery.round_trip_efficiency,
            reserve_kwh=max(battery.stored_kwh(battery.backup_reserve_percent), 0.0),
            headroom_kwh=battery.stored_kwh(100) - battery.stored_kwh(battery.max_soc_percent),
        )

    def settings(self) -> Settings:
        """With no lag, as on a recording. The service adds the battery's."""
        from controller.core.settings import Settings

        return Settings(
            policy=self.privacy.policy,
            interval_s=self.privacy.interval_minutes * 60,
            site=self._site(),
            tariff=self.tariff.tariff() if self.tariff else None,
            cost_weight=self.tariff.cost_weight if self.tariff else Settings.cost_weight,
            veil_strength=self.privacy.veil_strength,
            decoy_strength=self.privacy.decoy_strength,
            pass_through_kw=self.privacy.pass_through_kw,
            balance_every_days=self.battery.balance_every_days,
            rest_when_away=self.battery.rest_when_away,
        )

    def _site(self) -> Site:
        from controller.core.settings import Site

        site = self.site
        return Site(
            fuse_kw=site.fuse_a * site.voltage_v / 1000 if site.fuse_a else math.inf,
            battery_phases=site.battery_shares,
            meter_nets_phases=site.meter_nets_phases,
            export_limit_kw=math.inf if site.export_limit_kw is None else site.export_limit_kw,
            inverter_kw=self.battery.inverter_kw or math.inf,
            grid_charging=site.grid_charging,
        )
