"""The known exports, which `layouts.toml` describes."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from controller.tables.words import concepts, words
from sim.recordings.series import UNITS


@dataclass(frozen=True)
class Layout:
    name: str = "Table"
    header: Sequence[str] = ()
    record: str | None = None
    timezone: str | None = None
    stamp_zone: str | None = None
    stamps: str | None = None
    date_order: str | None = None
    cumulative: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    on_change: bool = False
    zero_is_gap: bool = False

    @property
    def is_plain(self) -> bool:
        return self.name == "Plain table"


LAYOUTS = [
    Layout(**each) for each in tomllib.loads(files(__package__).joinpath("layouts.toml").read_text("utf-8"))["layout"]
]
PLAIN = next(layout for layout in LAYOUTS if layout.is_plain)


def layout_of(names: Sequence[str]) -> Layout:
    header = "\n".join(map(words, names))
    return next(
        (each for each in LAYOUTS if all(re.search(f"(?m)^({name})$", header) for name in each.header)), Layout()
    )


def meaning_of(text: str, glossary: Mapping[str, str]) -> frozenset[str]:
    """The concepts in a name or a label, or in what a layout says of it. A unit that the file states stands."""
    gloss = next((gloss for pattern, gloss in glossary.items() if re.fullmatch(pattern, words(text))), None)
    units = concepts(text) & UNITS
    return concepts(text) if gloss is None else concepts(gloss).difference(UNITS if units else ()) | units
