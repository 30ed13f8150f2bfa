"""A published view, in Prometheus's text format."""

from collections.abc import Iterable, Iterator

from controller.service.faults import Cause
from controller.service.status import Mode, Protection
from controller.status.views import View

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
NUMBERS = {
    "healthy": ("healthy", "Whether the loop is ticking, without a fault."),
    "warnings": ("warnings", "How many things are wrong without stopping the steering."),
    "hand_back_owed": ("hand_back_owed", "Whether the battery should be back under its own control, and is not."),
    "write_budget_low": ("write_budget_low", "Whether a register has used 80% of the day's writes to flash."),
    "load_w": ("load_watts", "What the home uses, net of solar."),
    "grid_w": ("grid_watts", "What the meter sees. Positive is import."),
    "battery_w": ("battery_watts", "AC power. Positive is charging."),
    "soc_percent": ("battery_charge_percent", "The battery's state of charge."),
}
STATES = {
    "mode": (Mode, "What the service is doing."),
    "fault": (Cause, "Why it is not steering."),
    "protection": (Protection, "How well the load is hidden."),
}


def render(view: View) -> str:
    return "".join(f"{line}\n" for line in _lines(view))


def _lines(view: View) -> Iterator[str]:
    labels = f'{{version="{view["version"]}",policy="{view["policy"]}"}}'
    yield from _gauge("info", "The running version and policy.", [(labels, 1)])
    for key, (name, meaning) in NUMBERS.items():
        if view.get(key) is not None:
            yield from _gauge(name, meaning, [("", view[key])])
    for key, (states, meaning) in STATES.items():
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
