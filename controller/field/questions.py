"""What `loadveil init` asks, in order."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SetupQuestion:
    key: str
    flag: str
    prompt: str
    comment: str
    """What stands beside the key in the file."""
    is_text: bool = False
    is_required: bool = False


QUESTIONS = (
    SetupQuestion("meter.profile", "--meter", "Meter profile", "", is_text=True, is_required=True),
    SetupQuestion("meter.url", "--meter-url", "Meter address", "", is_text=True, is_required=True),
    SetupQuestion("meter.unit_id", "--meter-unit-id", "Meter's Modbus unit id", "`loadveil probe` checks it"),
    SetupQuestion("battery.profile", "--battery", "Battery profile", "", is_text=True, is_required=True),
    SetupQuestion("battery.url", "--battery-url", "Battery address", "", is_text=True, is_required=True),
    SetupQuestion("battery.unit_id", "--battery-unit-id", "Battery's Modbus unit id", ""),
    SetupQuestion("battery.capacity_kwh", "--capacity-kwh", "Nameplate capacity in kWh", "nameplate", is_required=True),
    SetupQuestion(
        "battery.max_charge_kw", "--power-kw", "Most charging power in kW", "on the AC side", is_required=True
    ),
    SetupQuestion("battery.max_discharge_kw", "--discharge-kw", "Most discharging power in kW", ""),
    SetupQuestion(
        "battery.backup_reserve_percent",
        "--backup-reserve-percent",
        "Charge to keep for power cuts, in percent",
        "never spent on privacy",
    ),
    SetupQuestion("battery.accept_risks", "--accept-risks", "Risks that the owner accepts", "see docs/profiles.md"),
    SetupQuestion(
        "privacy.interval_minutes",
        "--interval-minutes",
        "The utility meter's interval in minutes (15 in most of Europe, 30 in Britain and Ireland)",
        "the utility meter's interval",
    ),
    SetupQuestion("site.phases", "--phases", "Phases of the home, 1 or 3 (Enter skips this and the main fuse)", ""),
    SetupQuestion("site.fuse_a", "--fuse-a", "Main fuse in amperes, per phase", "per phase; no command goes beyond it"),
    SetupQuestion(
        "site.battery_phase",
        "--battery-phase",
        "The battery's phase: L1, L2, L3 or all",
        "`loadveil commission` checks it",
        is_text=True,
    ),
    SetupQuestion(
        "tariff.price",
        "--tariff",
        "Price of a kWh, as 0.30 or by the time of day as 00:00=0.12,07:00=0.32 (Enter skips the tariff)",
        "per imported kWh",
    ),
    SetupQuestion("tariff.feed_in_price", "--feed-in", "What an exported kWh earns", "per exported kWh"),
    SetupQuestion("tariff.currency", "--currency", "Currency, such as EUR", "", is_text=True),
    SetupQuestion("service.state_dir", "--state-dir", "Folder for the service's state", "", is_text=True),
)
