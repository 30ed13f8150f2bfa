"""How well the home is protected in this tick, and why."""

from dataclasses import dataclass

from controller.core.battery import BatterySpec
from controller.core.snapshot import Command, Limit
from controller.service.gauge import Gauge
from controller.service.status import Protection

NOTICEABLE_KW = 0.05
PROMPT_METER_S = 5.0

HELD_BACK_BY = {
    Limit.RATING: "the load is beyond the battery's power",
    Limit.RESERVE: "the battery is down to its backup reserve",
    Limit.NO_EXPORT: "the battery may not feed the grid",
    Limit.FUSE: "the main fuse allows no more",
    Limit.EXPORT_LIMIT: "the export limit allows no more",
    Limit.NO_GRID_CHARGING: "the battery may not charge from the grid",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    protection: Protection
    reason: str
    limit: Limit | None = None


def explain(command: Command, battery: BatterySpec, gauge: Gauge, meter_period_s: float | None) -> Explanation:
    """For a battery that is being steered. A policy plans right up to a limit, so the guard may have said nothing."""
    power_kw = float(command.battery_kw[0])
    limit = Limit(int(command.binding[0])) if abs(command.wanted_kw[0] - power_kw) > NOTICEABLE_KW else None
    if limit in HELD_BACK_BY:
        return Explanation(Protection.PARTIAL, HELD_BACK_BY[limit], limit)
    if gauge.is_empty and battery.reserve_kwh:
        return Explanation(Protection.PARTIAL, HELD_BACK_BY[Limit.RESERVE], Limit.RESERVE)
    if limit or gauge.is_empty or gauge.is_full:
        is_full = gauge.is_full or (not gauge.is_empty and command.wanted_kw[0] > 0)
        return Explanation(Protection.PARTIAL, f"the battery is {'full' if is_full else 'empty'}", Limit.CHARGE_WINDOW)
    if not NOTICEABLE_KW - battery.discharge_kw < power_kw < battery.charge_kw - NOTICEABLE_KW:
        return Explanation(Protection.PARTIAL, HELD_BACK_BY[Limit.RATING], Limit.RATING)
    if meter_period_s and meter_period_s > PROMPT_METER_S:
        return Explanation(Protection.PARTIAL, "the meter is slow, so each change of load shows for some seconds")
    doing = "resting" if abs(power_kw) < NOTICEABLE_KW else "charging" if power_kw > 0 else "discharging"
    return Explanation(Protection.FULL, f"the battery is {doing} to keep the meter on its target")
