"""What each audience is told of a `Status`."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from controller.service.status import Exposure, Mode, Protection, Status

View = dict[str, Any]

HEADLINES = {Protection.FULL: "Protected", Protection.PARTIAL: "Partly protected", Protection.NONE: "Not protected"}
YIELDED = {
    "FUSE": "the main fuse is overloaded, and the battery can relieve it no further",
    "EXPORT_LIMIT": "the export limit is exceeded, and the battery can take no more",
    "NO_GRID_CHARGING": "the battery charges from the grid, to keep another limit",
}
STALE_S = 30.0
STALLED = "the service has stopped ticking"
STATUS = TypeAdapter(Status)


def unless_stale(status: Status, now_s: float) -> Status:
    """A loop that hangs leaves its last status standing, which must not pass for the present one."""
    if now_s - status.time_s <= STALE_S:
        return status
    return replace(
        status,
        mode=Mode.STOOD_DOWN,
        protection=Protection.NONE,
        reason=STALLED,
        exposure=Exposure.NOT_STEERING,
        limit=None,
        yielded=(),
        readings=None,
    )


def is_healthy(status: Status) -> bool:
    """A pause is the owner's wish, and no fault."""
    return status.mode is not Mode.STOOD_DOWN and status.fault is None


def broken_limits(status: Status) -> list[str]:
    return [YIELDED[name] for name in status.yielded]


def full_view(status: Status) -> View:
    """For the household and its technician."""
    view: View = STATUS.dump_python(status, mode="json")
    if status.cost and status.cost.privacy:
        view["cost"]["privacy"]["amount"] = status.cost.privacy.amount
    return {"headline": HEADLINES[status.protection], **view, "broken_limits": broken_limits(status)}


def public_view(status: Status) -> View:
    """Nothing here moves with the load. Even "partly protected" would: it says that a large load is on."""
    return {
        "mode": status.mode.value,
        "healthy": is_healthy(status),
        "fault": status.fault.cause.value if status.fault else None,
        "fault_message": status.fault.message if status.fault else None,
        "warnings": len(status.warnings),
        "hand_back_owed": status.hand_back_failed,
        "write_budget_low": status.write_budget_low,
        "version": status.version,
        "policy": status.policy,
    }


def published(status: Status, *, with_readings: bool) -> View:
    if not with_readings:
        return public_view(status)
    now = status.readings
    return public_view(status) | {
        "protection": status.protection.value,
        "reason": status.reason,
        "limit": status.limit and status.limit.lower(),
        "exposure": status.exposure and status.exposure.value,
        "yielded": [name.lower() for name in status.yielded],
        "load_w": now and round(now.load_w),
        "grid_w": now and round(now.grid_w),
        "battery_w": now and round(now.battery_w),
        "soc_percent": now and round(now.soc_percent, 1),
        "weights": {name: round(weight, 3) for name, weight in status.weights.items()},
    }
