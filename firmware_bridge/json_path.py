"""Finding a value in JSON by a path such as `ENERGY.Power`.

Dots part the steps. In an object a step is a key, which may itself hold dots. In a list it is a position from 0,
`KEY=TEXT` for the first item that matches, or `*` for the sum over all items. The empty path is the document itself.
"""

import math
from collections.abc import Sequence
from typing import Any

Scalar = int | float | str


def find(document: object, path: str) -> Scalar | None:
    return _descend(document, path.split(".") if path else [])


def place(document: dict[str, Any], path: str, value: object) -> None:
    """Put `value` at a path of keys."""
    *parents, last = path.split(".")
    for key in parents:
        document = document.setdefault(key, {})
    document[last] = value


def as_number(value: Scalar | None) -> float | None:
    """True is 1, and text may spell a number, since devices send `"2"` as readily as `2`."""
    try:
        number = math.nan if value is None else float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_text(value: Scalar) -> str:
    """A whole number has no decimal point."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _descend(node: object, steps: Sequence[str]) -> Scalar | None:
    if not steps:
        return node if isinstance(node, Scalar) else None
    if isinstance(node, dict):
        size = next((size for size in range(1, len(steps) + 1) if ".".join(steps[:size]) in node), None)
        return None if size is None else _descend(node[".".join(steps[:size])], steps[size:])
    if not isinstance(node, list):
        return None
    step, rest = steps[0], steps[1:]
    if step == "*":
        numbers = [number for item in node if (number := as_number(_descend(item, rest))) is not None]
        return sum(numbers) if len(numbers) == len(node) else None
    if step.isdecimal():
        return _descend(node[int(step)], rest) if int(step) < len(node) else None
    key, _, wanted = step.partition("=")
    matches = (item for item in node if (value := find(item, key)) is not None and as_text(value) == wanted)
    return _descend(next(matches, None), rest)
