"""What the user asks of the reader. Light to import."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """Which homes and days to keep, and what a file leaves unsaid. `None` means: as the file says."""

    meters: tuple[str, ...] = ()
    meters_from: Path | None = None
    start: datetime | None = None
    end: datetime | None = None
    """The first instant left out. Without a zone, `start` and `end` are on the recording's clock."""
    timezone: str | None = None
    unit: str | None = None
    columns: tuple[str, ...] = ()
    """Each is `NAME` or `NAME=ROLE`."""
    cumulative: bool | None = None
    stamps: str | None = None
    """`start` or `end`."""
    date_order: str | None = None
    """`dmy` or `mdy`."""
    decimal: str | None = None
    """`point` or `comma`."""
    wide: bool = False
    """Each column is a home."""
    site_timezone: str | None = None
    """As `timezone`, but stamps stay on the clock that their format defines."""

    def home_clock(self, default: str) -> str:
        return self.timezone or self.site_timezone or default
