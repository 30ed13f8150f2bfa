"""Green Button XML: an Atom feed whose links tie blocks of readings to their type and their meter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from controller.errors import InputError
from controller.tables.header import NoTimesError
from controller.tables.stamps import LAST_TIME_S
from models.arrays import Floats, Ints
from models.days import HOUR_S
from sim.recordings.files import Source
from sim.recordings.limits import MAX_STEP_S, MAX_XML_BYTES
from sim.recordings.series import QuantityKind, ReadContext, Role, Series, grouped

WATT_HOURS = "72"
ELECTRICITY = {"", "0", "1", "2"}
FLOW_DIRECTIONS = {"": "delivered", "0": "delivered", "1": "delivered", "4": "net", "19": "received"}
ZONE_BY_OFFSET_H = {-5: "America/New_York", -6: "America/Chicago", -7: "America/Denver", -8: "America/Los_Angeles"}


@dataclass(frozen=True)
class FeedEntry:
    element: Element
    address: str
    related: tuple[str, ...]

    def holds(self, tag: str) -> bool:
        return self.element.find(f"{{*}}content/{{*}}{tag}") is not None

    def owns(self, other: "FeedEntry") -> bool:
        return f"{other.address}/".startswith(tuple(f"{address}/" for address in (self.address, *self.related)))


def read_green_button(source: Source, context: ReadContext) -> list[Series]:
    feed = _parse(source)
    entries = [_entry(element) for element in feed.iterfind(".//{*}entry")]
    if not any(entry.holds("IntervalBlock") for entry in entries):
        raise NoTimesError(f"{source.path}: this XML file holds no Green Button readings.")
    found = list(_all_series(source, entries, context.options.home_clock(_timezone(feed))))
    if not found:
        raise InputError(f"{source.path}: it holds no readings of electricity in Wh.")
    context.formats.append("Green Button XML")
    context.units.append("Wh")
    homes = grouped(found, key=lambda series: series.meter_id)
    return [series for home in homes for series in _without_summaries(home) if context.wants(series.meter_id)]


def _parse(source: Source) -> Element:
    blocks = []
    for block in source.blocks():
        blocks.append(block)
        if sum(map(len, blocks)) > MAX_XML_BYTES:
            raise InputError(f"{source.path}: larger than the limit of {MAX_XML_BYTES // 2**20} MiB for XML.")
    try:
        return fromstring("".join(blocks).lstrip())
    except DefusedXmlException:
        raise InputError(f"{source.path}: XML entities are refused. A Green Button file has none.") from None
    except ParseError as error:
        raise InputError(f"{source.path}: broken XML: {error}") from None


def _entry(element: Element) -> FeedEntry:
    links = [(link.get("rel"), link.get("href", "")) for link in element.iterfind("{*}link")]
    addresses = [href for rel, href in links if rel == "self"] or [href for rel, href in links if rel == "up"] or [""]
    return FeedEntry(element, addresses[0], tuple(href for rel, href in links if rel == "related"))


def _all_series(source: Source, entries: list[FeedEntry], timezone: str) -> Iterator[Series]:
    types = [entry for entry in entries if entry.holds("ReadingType")]
    streams = [entry for entry in entries if entry.holds("MeterReading")]
    blocks = [(entry, _type_of(source, entry, streams, types)) for entry in entries if entry.holds("IntervalBlock")]
    blocks = [(entry, kind) for entry, kind in blocks if _is_electricity(kind)]
    usage_points = {_usage_point(entry) for entry, _ in blocks}
    for entry, reading_type in blocks:
        direction = FLOW_DIRECTIONS.get(_text(reading_type, "flowDirection"))
        starts_s, durations_s, values = _readings(source, entry, reading_type)
        if direction and len(values):
            yield Series(
                meter_id=source.stem if len(usage_points) == 1 else f"{source.stem}/{_usage_point(entry)}",
                name=direction,
                role=Role.EXPORT if direction == "received" else Role.IMPORT,
                kind=QuantityKind.ENERGY,
                timezone=timezone,
                times_s=starts_s,
                values=np.abs(values) if direction == "received" else values,
                place=partial(_place, source, starts_s),
                durations_s=durations_s,
            )


def _type_of(source: Source, block: FeedEntry, streams: list[FeedEntry], types: list[FeedEntry]) -> Element:
    related = next((stream.related for stream in streams if stream.owns(block)), ())
    matching = types if len(types) == 1 else [each for each in types if each.address in related]
    if len(matching) != 1:
        raise InputError(f"{source.path}: no ReadingType gives the unit of the block {block.address!r}.")
    return matching[0].element


def _is_electricity(reading_type: Element) -> bool:
    return _text(reading_type, "uom") == WATT_HOURS and _text(reading_type, "commodity") in ELECTRICITY


def _readings(source: Source, block: FeedEntry, reading_type: Element) -> tuple[Ints, Ints, Floats]:
    """Starts, durations and kWh."""
    fields = [
        (
            _text(each, "start"),
            _text(each, "duration") or _text(reading_type, "intervalLength"),
            _text(each, "value") or "nan",
        )
        for each in block.element.iterfind(".//{*}IntervalReading")
    ]
    try:
        starts_s, durations_s, values = np.array(fields, dtype=np.float64).reshape(-1, 3).T
        scale = 10.0 ** (int(_text(reading_type, "powerOfTenMultiplier") or 0) - 3)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{source.path}: a reading in the block {block.address!r} is no number: {error}") from None
    if not ((starts_s >= 0) & (starts_s < LAST_TIME_S) & (durations_s >= 1) & (durations_s < LAST_TIME_S)).all():
        raise InputError(f"{source.path}: a reading in the block {block.address!r} has an impossible time or length.")
    return starts_s.astype(np.int64), durations_s.astype(np.int64), values * scale


def _without_summaries(home: list[Series]) -> list[Series]:
    """Daily totals and a net stream repeat what the interval readings of each direction say."""
    fine = [each for each in home if each.durations_s is not None and each.durations_s.max() <= MAX_STEP_S] or home
    return [each for each in fine if each.name == "net"] or fine


def _place(source: Source, starts_s: Ints, row: int) -> str:
    return f"{source.path}, the reading that starts at {starts_s[row]}"


def _usage_point(block: FeedEntry) -> str:
    match = re.search(r"UsagePoint/([^/]+)", block.address)
    return match[1] if match else ""


def _timezone(feed: Element) -> str:
    zones = {str(hours * HOUR_S): zone for hours, zone in ZONE_BY_OFFSET_H.items()}
    return zones.get(_text(feed, "tzOffset"), "UTC")


def _text(parent: Element, tag: str) -> str:
    return (parent.findtext(f".//{{*}}{tag}") or "").strip()
