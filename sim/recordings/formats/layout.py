"""How a table's layout is declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sim.recordings.formats.vocabulary import is_exactly
from sim.recordings.series import Role
from sim.recordings.table import Table


@dataclass(frozen=True)
class Flow:
    """What a column holds or, in a layout with a `label`, what the rows with that label hold."""

    role: Role
    unit: str | None = None
    """For when the file does not say."""
    name: str | None = None
    """Labels that share a name are one series, such as a day and a night tariff that take turns."""


@dataclass(frozen=True)
class Layout:
    """Columns are given as patterns over `words(name)`: lower case, without punctuation."""

    name: str
    time: tuple[str, ...]
    """One column, or a date and a time."""
    flows: Mapping[str, Flow | None] = field(default_factory=dict)
    """The first pattern that fits decides, and `None` leaves out. With no patterns, the names' own words decide."""
    needs: tuple[str, ...] = ()
    """More columns by which the layout is recognised."""
    meter: str | None = None
    """Where the file has no such column, the home is named after the file."""
    label: str | None = None
    value: str | None = None
    """With `label`: each row holds one flow, in this column."""
    unit_column: str | None = None
    homes_in_columns: bool = False
    stamps_at_end: bool = False
    date_order: str | None = None
    timezone: str = "UTC"
    stamp_zone: str | None = None
    """The clock of the stamps, where it is not the household's."""
    cumulative: bool | None = False
    """`None`: the values have to tell."""
    logged_on_change: bool = False
    zero_is_gap: bool = False
    prepare: Callable[[Table], Table] | None = None
    """Runs first, on the table below the header."""

    def fits(self, header: Sequence[str | None]) -> bool:
        needed = (*self.needs, *(() if self.prepare else self.time))
        return all(any(is_exactly(name, pattern) for name in header) for pattern in needed)


def column(table: Table, pattern: str | None) -> str | None:
    return next((name for name in table.cells.columns if pattern and is_exactly(name, pattern)), None)
