"""What each public price feed answers. A reply is recognised by its shape, so a saved one reads like a fresh one.

Every reader raises `ValueError`, with words that may be shown after the source's name.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from controller.core.tariff import slot_ends_s
from controller.prices.published import PriceBasis, PublishedPrices, states_energy, to_money_per_kwh
from models.days import MINUTE_S

FEEDS = "evcc, aWATTar, Energy-Charts, Nord Pool, Energi Data Service, Octopus, Tibber or ENTSO-E"
LAST_TIME_S = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
QUARTER_HOUR_MARKET_S = datetime(2025, 9, 30, 22, tzinfo=UTC).timestamp()
"""When Europe's day-ahead auction went from hours to quarter hours."""
ENTSO_E_HAS_NOTHING = "No matching data"
ENTSO_E_SLOTS_S = {"PT15M": 900, "PT30M": 1800, "PT60M": 3600, "PT1H": 3600}


class Slot(NamedTuple):
    start_s: float
    end_s: float
    """NaN if the feed gives only starts."""
    price: float
    """In the reply's unit. NaN if it is not yet published."""


@dataclass(frozen=True)
class FeedReply:
    feed: str
    basis: PriceBasis
    unit: str
    slots: list[Slot]
    next_page: str | None = None


def is_reply(text: str) -> bool:
    """JSON or XML, as against a table."""
    return bool(re.match(r'\s*(\{\s*["}]|\[\s*[{\]]|<[?!]?[A-Za-z][^,;\n]*?[\s>])', text))


def parse_reply(text: str, home: str | None = None) -> FeedReply:
    """`home` chooses among a Tibber account's homes."""
    document = _document(text)
    feed, read = _reader(document, home)
    try:
        return read(document)
    except KeyError as error:
        raise ValueError(f"{feed}'s reply lacks {error}") from None
    except (TypeError, AttributeError, IndexError, OverflowError):
        raise ValueError(f"{feed}'s reply does not have the usual form") from None


def error_message_in(text: str) -> str:
    """A feed's own words on why it refused, if the reply has any."""
    try:
        return _error_message(_document(text))
    except ValueError:
        return ""


def joined(replies: Sequence[FeedReply]) -> PublishedPrices:
    """The prices of all pages and days. A slot may come twice, with one price."""
    filled = [reply for reply in replies if not all(math.isnan(slot.price) for slot in reply.slots)]
    if not filled:
        raise ValueError("it holds no price")
    unit = _only({reply.unit for reply in filled}, "units")
    start_s, end_s, price = np.array(sorted(slot for reply in filled for slot in reply.slots)).T
    if start_s[0] < 0 or start_s[-1] > LAST_TIME_S or (end_s < start_s + MINUTE_S).any():
        raise ValueError("a price has impossible times")
    if np.isnan(end_s).any():
        distinct_s, place = np.unique(start_s, return_inverse=True)
        if len(distinct_s) < 2:
            raise ValueError("at least two prices are needed")
        end_s = slot_ends_s(distinct_s)[place]
    start_s, end_s, price = (each[~np.isnan(price)] for each in (start_s, end_s, price))
    distinct_s, firsts, place = np.unique(start_s, return_index=True, return_inverse=True)
    if (differs := price != price[firsts][place]).any():
        raise ValueError(f"it has two prices for {datetime.fromtimestamp(start_s[differs][0], UTC):%F %R} UTC")
    end_s = np.minimum(end_s[firsts], np.append(distinct_s[1:], np.inf))
    price = price[firsts] * to_money_per_kwh(unit)
    return PublishedPrices(distinct_s, price, end_s, feed=filled[0].feed, unit=unit, basis=filled[0].basis)


def _document(text: str) -> Any:
    text = text.strip()
    if re.match(r"(?i)<(!doctype html|html)", text):
        raise ValueError("it is a web page, and holds no prices: check the address")
    if text.startswith("<") and "<!DOCTYPE" in text:  # Entities could blow it up, and no feed has any.
        raise ValueError("XML with a DOCTYPE is not read")
    try:
        return fromstring(text) if text.startswith("<") else json.loads(text)
    except (ValueError, ParseError, RecursionError) as error:
        raise ValueError(
            f"it is cut short, or not valid {'XML' if text.startswith('<') else 'JSON'}: {error}"
        ) from None


def _error_message(document: Any) -> str:
    match document:
        case Element():
            return _quoted(document.findtext("{*}Reason/{*}text"))
        case {"errors": [{"message": str(words)}, *_]} | {"detail": str(words)} | {"error": str(words)}:
            return _quoted(words)
    return ""


def _reader(document: Any, home: str | None) -> tuple[str, Callable[[Any], FeedReply]]:
    if (message := _error_message(document)) and not message.startswith(ENTSO_E_HAS_NOTHING):
        raise ValueError(f"the feed answers: {message}")
    match document:
        case Element(tag=tag) if tag.endswith(("Publication_MarketDocument", "Acknowledgement_MarketDocument")):
            return "ENTSO-E", _entso_e
        case {"rates": _} | {"result": {"rates": _}}:
            return "evcc", _evcc
        case {"data": {"viewer": _}}:
            return "Tibber", lambda reply: _tibber(reply, home)
        case {"data": [] | [{"marketprice": _}, *_]}:
            return "aWATTar", _awattar
        case {"unix_seconds": _}:
            return "Energy-Charts", _energy_charts
        case {"multiAreaEntries": _}:
            return "Nord Pool", _nord_pool
        case {"records": _}:
            return "Energi Data Service", _energi_data_service
        case {"results": _}:
            return "Octopus", _octopus
    raise ValueError(f"it is neither a table of prices nor a reply of {FEEDS}")


def _evcc(reply: Any) -> FeedReply:
    """Older versions wrap the rates in `result`, and say `price` for `value`."""
    slots = [
        Slot(_time(rate["start"]), _time(rate["end"]), _price(rate["price" if "price" in rate else "value"]))
        for rate in reply.get("result", reply)["rates"] or ()
    ]
    return FeedReply("evcc", PriceBasis.UNSTATED, "per kWh", slots)


def _awattar(reply: Any) -> FeedReply:
    rows = reply["data"]
    slots = [Slot(row["start_timestamp"] / 1e3, row["end_timestamp"] / 1e3, _price(row["marketprice"])) for row in rows]
    return FeedReply("aWATTar", PriceBasis.WHOLESALE, _only({_unit(row.get("unit")) for row in rows}, "units"), slots)


def _energy_charts(reply: Any) -> FeedReply:
    times_s, prices = reply["unix_seconds"] or (), reply["price"] or ()
    if len(times_s) != len(prices):
        raise ValueError(f"it has {len(times_s)} times and {len(prices)} prices")
    slots = [Slot(float(int(time_s)), math.nan, _price(price)) for time_s, price in zip(times_s, prices, strict=True)]
    return FeedReply("Energy-Charts", PriceBasis.WHOLESALE, _unit(reply.get("unit")), slots)


def _nord_pool(reply: Any) -> FeedReply:
    entries = reply["multiAreaEntries"] or ()
    area = _only({area for entry in entries for area in entry["entryPerArea"]}, "areas", "ask for one deliveryArea")
    slots = [
        Slot(_time(entry["deliveryStart"]), _time(entry["deliveryEnd"]), _price(entry["entryPerArea"].get(area)))
        for entry in entries
    ]
    return FeedReply("Nord Pool", PriceBasis.WHOLESALE, f"{_quoted(reply.get('currency'))}/MWh", slots)


def _energi_data_service(reply: Any) -> FeedReply:
    """`Elspotprices`, which has the hours before October 2025, names its columns otherwise than `DayAheadPrices`."""
    records = reply["records"]
    _only({record.get("PriceArea", "") for record in records}, "areas", 'ask for one, as filter={"PriceArea":["DK1"]}')
    columns = records[0] if records else {}
    time, price = ("HourUTC", "SpotPrice") if "HourUTC" in columns else ("TimeUTC", "DayAheadPrice")
    currency = "EUR" if f"{price}EUR" in columns and f"{price}DKK" not in columns else "DKK"
    slots = [
        Slot(_time(record[time].removesuffix("Z") + "Z"), math.nan, _price(record[price + currency]))
        for record in records
    ]
    return FeedReply("Energi Data Service", PriceBasis.WHOLESALE, f"{currency}/MWh", slots)


def _octopus(reply: Any) -> FeedReply:
    """A tariff may list each rate twice, by the way of paying. A rate that has no end yet has `valid_to` null."""
    rates = reply["results"]
    slots = [
        Slot(
            _time(rate["valid_from"]),
            _time(rate["valid_to"]) if rate["valid_to"] else math.inf,
            _price(rate["value_inc_vat"]),
        )
        for rate in rates
        if rate.get("payment_method") != "NON_DIRECT_DEBIT"
    ]
    return FeedReply("Octopus", PriceBasis.WITH_VAT, "pence/kWh", slots, str(reply.get("next") or "") or None)


def _tibber(reply: Any, wanted: str | None) -> FeedReply:
    viewer = reply["data"]["viewer"]
    homes = [home for home in viewer.get("homes") or [viewer.get("home")] if home and home["currentSubscription"]]
    if not homes:
        raise ValueError("the Tibber account has no home with a subscription")
    chosen = [home for home in homes if wanted in (None, home.get("id"))]
    if len(chosen) != 1:
        ids = ", ".join(_quoted(home.get("id")) for home in homes)
        raise ValueError(f"add ?home=ID to the URL, with one of the Tibber account's homes: {ids}")
    days = chosen[0]["currentSubscription"]["priceInfo"] or {}
    rows = [*(days.get("today") or ()), *(days.get("tomorrow") or ())]
    currency = _only({_quoted(row.get("currency")) for row in rows}, "currencies")
    slots = [Slot(_time(row["startsAt"]), math.nan, _price(row["total"])) for row in rows]
    return FeedReply("Tibber", PriceBasis.WITH_VAT, f"{currency}/kWh" if currency else "per kWh", slots)


def _entso_e(root: Element) -> FeedReply:
    """Several auctions may cover one day. The main day-ahead auction is the one that tariffs follow."""
    if root.findtext("{*}type", "A44") != "A44":
        raise ValueError("it is no price document: ask for documentType=A44")
    day_ahead = [
        series
        for series in root.iterfind("{*}TimeSeries")
        if series.findtext("{*}contract_MarketAgreement.type", "A01") == "A01"
    ]
    _only({series.findtext("{*}in_Domain.mRID", "") for series in day_ahead}, "zones")
    units = {
        _unit(f"{each.findtext('{*}currency_Unit.name', '')}/{each.findtext('{*}price_Measure_Unit.name', 'MWH')}")
        for each in day_ahead
    }
    periods = [(series, period) for series in day_ahead for period in series.iterfind("{*}Period")]
    slots: list[Slot] = []
    taken: list[tuple[float, float]] = []
    for series, period in sorted(periods, key=lambda pair: _precedence(*pair)):
        start_s, end_s, _ = _extent(period)
        if not any(start_s < until_s and since_s < end_s for since_s, until_s in taken):
            taken.append((start_s, end_s))
            slots += _points(period, omits_repeats=series.findtext("{*}curveType") != "A01")
    return FeedReply("ENTSO-E", PriceBasis.WHOLESALE, _only(units, "units"), slots)


def _precedence(series: Element, period: Element) -> tuple[int, bool]:
    """The lowest sequence number, and then the main auction's own length of slot."""
    start_s, _, slot_s = _extent(period)
    sequence = series.findtext("{*}classificationSequence_AttributeInstanceComponent.position", "1")
    return int(sequence), slot_s != (3600 if start_s < QUARTER_HOUR_MARKET_S else 900)


def _extent(period: Element) -> tuple[float, float, int]:
    if (resolution := _text(period, "resolution")) not in ENTSO_E_SLOTS_S:
        raise ValueError(f"its resolution, {_quoted(resolution)}, is none of {', '.join(ENTSO_E_SLOTS_S)}")
    start, end = _text(period, "timeInterval/{*}start"), _text(period, "timeInterval/{*}end")
    return _time(start), _time(end), ENTSO_E_SLOTS_S[resolution]


def _points(period: Element, omits_repeats: bool) -> Iterator[Slot]:
    start_s, end_s, slot_s = _extent(period)
    points = sorted(
        (start_s + (int(_text(point, "position")) - 1) * slot_s, _price(float(_text(point, "price.amount"))))
        for point in period.iterfind("{*}Point")
    )
    for (time_s, price), (next_s, _) in zip(points, [*points[1:], (end_s, math.nan)], strict=False):
        yield Slot(time_s, next_s if omits_repeats else time_s + slot_s, price)


def _text(element: Element, path: str) -> str:
    if not (text := element.findtext("{*}" + path, "").strip()):
        raise KeyError(path.replace("{*}", ""))
    return text


def _time(text: str) -> float:
    with suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time.timestamp()
    raise ValueError(f"{_quoted(text)!r} is not a time with its offset from UTC")


def _price(value: object) -> float:
    if value is None:
        return math.nan
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{_quoted(repr(value))} is not a price")
    return float(value)


def _unit(stated: str | None) -> str:
    """Energy-Charts has also written `EUR/megawatt_hour`, and even `No Unit`, for its usual unit."""
    unit = _quoted(stated).replace("megawatt_hour", "MWh")
    if unit in ("", "No Unit"):
        return "EUR/MWh"
    if not states_energy(unit):
        raise ValueError(f"its unit, {unit!r}, is neither per kWh nor per MWh")
    return unit


def _only(values: Iterable[str], what: str, cure: str = "") -> str:
    if len(found := sorted(map(_quoted, values))) > 1:
        raise ValueError(f"it has prices in several {what} ({', '.join(found[:12])}){cure and ': '}{cure}")
    return "".join(found)


def _quoted(text: str | None) -> str:
    """A server's words as one printable line."""
    return "".join(filter(str.isprintable, " ".join(str(text or "").split())))[:300]
