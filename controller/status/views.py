"""What each audience is told of a `Status`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from controller.service.faults import Cause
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

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
NUMBER_METRICS = {
    "healthy": ("healthy", "Whether the loop is ticking, without a fault."),
    "warnings": ("warnings", "How many things are wrong without stopping the steering."),
    "hand_back_owed": ("hand_back_owed", "Whether the battery should be back under its own control, and is not."),
    "write_budget_low": ("write_budget_low", "Whether a register has used 80% of the day's writes to flash."),
    "load_w": ("load_watts", "What the home uses, net of solar."),
    "grid_w": ("grid_watts", "What the meter sees. Positive is import."),
    "battery_w": ("battery_watts", "AC power. Positive is charging."),
    "soc_percent": ("battery_charge_percent", "The battery's state of charge."),
}
STATE_METRICS = {
    "mode": (Mode, "What the service is doing."),
    "fault": (Cause, "Why it is not steering."),
    "protection": (Protection, "How well the load is hidden."),
}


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


def metrics_text(view: View) -> str:
    """A published view, in Prometheus's text format."""
    return "".join(f"{line}\n" for line in _metric_lines(view))


def _metric_lines(view: View) -> Iterator[str]:
    labels = f'{{version="{view["version"]}",policy="{view["policy"]}"}}'
    yield from _gauge("info", "The running version and policy.", [(labels, 1)])
    for key, (name, meaning) in NUMBER_METRICS.items():
        if view.get(key) is not None:
            yield from _gauge(name, meaning, [("", view[key])])
    for key, (states, meaning) in STATE_METRICS.items():
        if key in view:
            yield from _gauge(key, meaning, [(f'{{{key}="{state}"}}', state == view[key]) for state in states])
    if weights := view.get("weights"):
        samples = [(f'{{expert="{expert}"}}', weight) for expert, weight in weights.items()]
        yield from _gauge("expert_weight", "Each expert's share in the decision.", samples)


def _gauge(name: str, meaning: str, samples: Iterable[tuple[str, float]]) -> Iterator[str]:
    yield f"# HELP loadveil_{name} {meaning}"
    yield f"# TYPE loadveil_{name} gauge"
    for labels, value in samples:
        yield f"loadveil_{name}{labels} {value:g}"
