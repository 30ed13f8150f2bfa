"""The `[meter]` and `[battery]` tables.

A check that compares keys belongs to the later key and is skipped if the earlier one is wrong, so that no mistake
hides another or is reported twice.
"""

from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from controller.config.values import (
    Flag,
    Kilowatts,
    Number,
    Percent,
    Section,
    Text,
    Whole,
    between,
    config_folder,
    suggest,
)
from firmware_bridge.address import parse_address
from firmware_bridge.profiles import RISKS, BatteryProfile, MeterProfile, load_profile

PLUG_IN_KW = 0.8
"""What a socket may be fed with under the German and Austrian rules for plug-in generators."""
NARROWEST_WINDOW_PERCENT = 5

UnitId = Annotated[Whole, between(0, 255)]


def _profile_name(name: object) -> str:
    if not isinstance(name, str):
        raise ValueError("must be a name in double quotes")
    return name


def _reachable(url: str, info: ValidationInfo) -> str:
    if profile := info.data.get("profile"):
        profile.address(url)
    else:
        parse_address(url)
    return url


class MeterSection(Section):
    profile: MeterProfile
    """The kind of meter: a built-in profile's name, or the path of your own `.toml` profile."""
    url: Text = Field(repr=False)
    """Where it is: `tcp://HOST:502`, `rtu-tcp://HOST:PORT`, `rtu:///dev/serial/by-id/...?baud=9600`, `http://HOST`, or
    `serial:///dev/serial/by-id/...` for P1, SML and HAN. A login or a key goes [in it](devices.md#addresses)."""
    unit_id: UnitId | None = None
    """Its Modbus address. The default is the profile's."""
    reverse: Flag = False
    """Whether it is wired backwards, so that it shows import as export."""

    _check_url = field_validator("url")(_reachable)

    @field_validator("profile", mode="plain")
    @classmethod
    def _load_profile(cls, name: object, info: ValidationInfo) -> MeterProfile:
        return load_profile(MeterProfile, _profile_name(name), config_folder(info))


class BatterySection(Section):
    profile: BatteryProfile
    """The kind of battery inverter: a built-in profile's name, or the path of your own `.toml` profile."""
    url: Text = Field(repr=False)
    """Where it is: `tcp://HOST:502`, `rtu-tcp://HOST:PORT`, `rtu:///dev/serial/by-id/...?baud=9600` or `http://HOST`.
    A login goes [in it](devices.md#addresses)."""
    unit_id: UnitId | None = None
    """Its Modbus address. The default is the profile's."""
    capacity_kwh: Annotated[Number, between(0.2, 200, wrong_unit=("watt-hours", 1000))]
    """The nameplate energy, from 0% to 100% of charge."""
    max_charge_kw: Kilowatts = Field(None, validate_default=True)
    """The most AC power to charge with. Required, except that a plug-in battery defaults to 0.8."""
    max_discharge_kw: Kilowatts = Field(None, validate_default=True)
    """The most AC power to discharge with. Required, except that a plug-in battery defaults to 0.8."""
    min_soc_percent: Percent = 10
    """The bottom of the charge window."""
    max_soc_percent: Percent = Field(95, validate_default=True)
    """The top of the charge window. Only the full charge that balances the cells goes above it."""
    backup_reserve_percent: Percent = 0
    """The charge that is kept for power cuts and never spent on privacy."""
    round_trip_efficiency: Annotated[Number, between(0.5, 1, wrong_unit=("a percentage", 100))] = 0.9
    """AC energy out for AC energy in, as a fraction."""
    idle_loss_w: Annotated[Number, between(0, 500)] = 30
    """What the inverter uses by being awake. It enters cost figures only."""
    inverter_kw: Kilowatts | None = None
    """A hybrid inverter's AC rating, which solar and battery share."""
    lag_s: Annotated[Number, between(0, 30, wrong_unit=("milliseconds", 1000))] | None = None
    """How long the battery takes to follow a command. The default is what `loadveil commission` measured, or 3."""
    balance_every_days: Annotated[Number, between(0, 365)] = 14
    """The mean time between the full charges that balance the cells; 0 for none."""
    rest_when_away: Flag = True
    """Whether the battery rests near half charge during a long absence."""
    accept_risks: tuple[Text, ...] = Field((), validate_default=True)
    """The profile's risks that the owner accepts, by name: `flash-wear`, `stuck-setpoint`."""

    _check_url = field_validator("url")(_reachable)

    def stored_kwh(self, soc_percent: float) -> float:
        """The energy above the bottom of the charge window."""
        return (soc_percent - self.min_soc_percent) / 100 * self.capacity_kwh

    def soc_percent(self, stored_kwh: float) -> float:
        return self.min_soc_percent + 100 * stored_kwh / self.capacity_kwh

    @field_validator("profile", mode="plain")
    @classmethod
    def _load_profile(cls, name: object, info: ValidationInfo) -> BatteryProfile:
        return load_profile(BatteryProfile, _profile_name(name), config_folder(info))

    @field_validator("max_charge_kw", "max_discharge_kw", mode="before")
    @classmethod
    def _default_power(cls, power_kw: object, info: ValidationInfo) -> object:
        if power_kw is not None:
            return power_kw
        if "profile" in info.data and not info.data["profile"].plug_in:
            raise ValueError("is missing: give the rating from the inverter's data sheet, in kW")
        return PLUG_IN_KW

    @field_validator("max_soc_percent")
    @classmethod
    def _leaves_a_window(cls, top: float, info: ValidationInfo) -> float:
        bottom = info.data.get("min_soc_percent", 0)
        if top == 1:
            raise ValueError("1 looks like a fraction: write 100")
        if top < bottom + NARROWEST_WINDOW_PERCENT:
            raise ValueError(f"{top:g} must be at least {NARROWEST_WINDOW_PERCENT} above min_soc_percent ({bottom:g})")
        return top

    @field_validator("backup_reserve_percent")
    @classmethod
    def _leaves_some_to_use(cls, reserve: float, info: ValidationInfo) -> float:
        top = info.data.get("max_soc_percent", 100)
        if reserve > top - NARROWEST_WINDOW_PERCENT:
            raise ValueError(f"{reserve:g} must be at least {NARROWEST_WINDOW_PERCENT} below max_soc_percent ({top:g})")
        return reserve

    @field_validator("idle_loss_w")
    @classmethod
    def _is_in_watts(cls, loss_w: float) -> float:
        if 0 < loss_w < 0.5:
            raise ValueError(f"{loss_w:g} looks like kilowatts: write {loss_w * 1000:g}")
        return loss_w

    @field_validator("accept_risks")
    @classmethod
    def _covers_the_profile(cls, accepted: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if unknown := [name for name in accepted if name not in RISKS]:
            raise ValueError(f"unknown risk {unknown[0]!r}: {suggest(unknown[0], RISKS)}")
        profile = info.data.get("profile")
        if profile and (info.context or {}).get("steering", True) and not profile.risks.keys() <= set(accepted):
            reasons = "; and ".join(reason for name, reason in profile.risks.items() if name not in accepted)
            names = ", ".join(f'"{name}"' for name in profile.risks)
            raise ValueError(
                f"{profile.name} does not run until its risks are accepted: {reasons}. "
                f"If the owner agrees, write accept_risks = [{names}]"
            )
        return accepted
