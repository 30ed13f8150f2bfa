"""What the user asks of the reader, and the options by which every `sim` command asks it. Light to import."""

import argparse
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

UNITS = ("kWh", "Wh", "kW", "W")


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


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="meter exports or folders of them (default: a synthetic home)",
    )
    add = parser.add_argument_group("choosing homes and days").add_argument
    add("--meter", action="append", default=[], metavar="ID", help="keep this meter; may repeat")
    add("--meters-from", type=Path, metavar="FILE", help="keep a list of ids, or the homes in CER's allocation table")
    add("--from", dest="from_time", type=_first_instant, metavar="DATE", help="first day to keep, as 2024-01-31")
    add("--to", dest="to_time", type=_instant_after, metavar="DATE", help="last day to keep")

    add = parser.add_argument_group("settling what a file leaves open").add_argument
    add("--timezone", type=_zone_name, metavar="ZONE", help="the home's clock, as Europe/Dublin")
    add("--unit", type=_unit_name, choices=UNITS, help="the unit of the readings")
    add("--column", action="append", default=[], metavar="NAME[=ROLE]", help="a column of the load; may repeat")
    add("--wide", action="store_true", help="each column is a home")
    add("--cumulative", action=argparse.BooleanOptionalAction, help="the readings are a register that counts up")
    add("--stamps", choices=("start", "end"), help="the end of its interval that a time stamp marks")
    add("--date-order", choices=("dmy", "mdy"), help="whether 01/02/2024 has the day or the month first")
    add("--decimal", choices=("point", "comma"), help="the decimal mark in numbers such as 1,234")


def options_from(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(
        meters=tuple(args.meter),
        meters_from=args.meters_from,
        start=args.from_time,
        end=args.to_time,
        timezone=args.timezone,
        unit=args.unit,
        columns=tuple(args.column),
        cumulative=args.cumulative,
        stamps=args.stamps,
        date_order=args.date_order,
        decimal=args.decimal,
        wide=args.wide,
        site_timezone=_site_timezone(args.config) if getattr(args, "config", None) else None,
    )


def _site_timezone(path: Path) -> str | None:
    """A system's zone may have no name."""
    from controller.config import load_config

    name = str(load_config(path, steering=False).timezone())
    return name if name in available_timezones() else None


def _first_instant(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2024-01-31 or 2024-01-31T18:00") from None


def _instant_after(text: str) -> datetime:
    """A bare date includes its whole day."""
    instant = _first_instant(text)
    is_bare_date = len(text) <= len("2024-01-31")
    return instant + timedelta(days=1) if is_bare_date and instant.year < datetime.max.year else instant


def _zone_name(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time zone such as Europe/Dublin") from None


def _unit_name(text: str) -> str:
    return next((unit for unit in UNITS if unit.lower() == text.lower()), text)
