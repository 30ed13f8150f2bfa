"""What to ask each public price feed. A feed is recognised by its URL's path and options, so a proxy works too.

The user's URL says whose prices are wanted. The dates are added here, unless it has its own.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit
from zoneinfo import ZoneInfo

MARKET_ZONE = ZoneInfo("Europe/Brussels")
"""The clock of Europe's day-ahead market, whose days every one of these feeds follows."""
DAY = timedelta(days=1)
MAX_REQUESTS = 1000
TIBBER_QUERY = """{ viewer { homes { id currentSubscription { priceInfo(resolution: QUARTER_HOURLY) {
today { startsAt total currency } tomorrow { startsAt total currency } } } } } }"""


@dataclass(frozen=True)
class FeedRequest:
    url: str = field(repr=False)
    body: bytes | None = None
    """JSON to POST."""


@dataclass(frozen=True)
class DatedFeed:
    path_end: str | tuple[str, ...]
    option: str
    """One that its URL must have, in lower case, or empty."""
    days_per_request: int
    dates: Callable[[datetime, datetime], Mapping[str, object]]
    """The options that ask for the time between two midnights."""
    defaults: Callable[[Mapping[str, str]], Mapping[str, object]] = lambda _: {}
    """Other options that it needs, given the URL's own."""


def _in_utc(moment: datetime, form: str) -> str:
    return moment.astimezone(UTC).strftime(form)


DATED_FEEDS = {
    "aWATTar": DatedFeed(
        "/v1/marketdata",
        "",
        120,
        lambda start, end: {"start": int(start.timestamp()) * 1000, "end": int(end.timestamp()) * 1000},
    ),
    "Energy-Charts": DatedFeed(
        "/price",
        "bzn",
        400,
        lambda start, end: {"start": start.date(), "end": end.date() - DAY},
    ),
    "Energi Data Service": DatedFeed(
        ("/dataset/dayaheadprices", "/dataset/elspotprices"),
        "",
        120,
        lambda start, end: {"start": start.date(), "end": end.date()},
        lambda _: {"limit": 0},
    ),
    "Nord Pool": DatedFeed(
        "/dayaheadprices",
        "deliveryarea",
        1,
        lambda start, _: {"date": start.date()},
        lambda _: {"market": "DayAhead"},
    ),
    "Octopus": DatedFeed(
        "/standard-unit-rates",
        "",
        400,
        lambda start, end: {"period_from": _in_utc(start, "%FT%RZ"), "period_to": _in_utc(end, "%FT%RZ")},
        lambda _: {"page_size": 1500},
    ),
    # One reply holds at most 100 series, and a day can have three.
    "ENTSO-E": DatedFeed(
        "",
        "in_domain",
        30,
        lambda start, end: {"periodStart": _in_utc(start, "%Y%m%d%H%M"), "periodEnd": _in_utc(end, "%Y%m%d%H%M")},
        lambda options: {"documentType": "A44", "out_Domain": options["in_domain"]},
    ),
}


def options_of(url: str) -> dict[str, str]:
    """By their names in lower case."""
    return {name.lower(): value for name, value in parse_qsl(urlsplit(url).query)}


def requests_for(url: str, since_s: float, until_s: float) -> Iterator[FeedRequest]:
    """The requests for all market days that hold those times. An unknown URL is asked just as it is."""
    parts, options = urlsplit(url), options_of(url)
    path = parts.path.rstrip("/").lower()
    if path.endswith("/gql"):
        yield FeedRequest(parts._replace(query="").geturl(), json.dumps({"query": TIBBER_QUERY}).encode())
        return
    feeds = (each for each in DATED_FEEDS.values() if path.endswith(each.path_end) and each.option in ("", *options))
    if (feed := next(feeds, None)) is None:
        yield FeedRequest(url)
        return
    first, last = (datetime.fromtimestamp(time_s, MARKET_ZONE).date() for time_s in (since_s, until_s))
    while first <= last:
        after = min(first + feed.days_per_request * DAY, last + DAY)
        dates = feed.dates(_midnight(first), _midnight(after))
        has_own_dates = any(name.lower() in options for name in dates)
        if not has_own_dates and (last - first).days >= MAX_REQUESTS * feed.days_per_request:
            raise ValueError(f"it would take over {MAX_REQUESTS:,} requests: ask for fewer days")
        wanted = {**feed.defaults(options), **({} if has_own_dates else dates)}
        added = urlencode({name: value for name, value in wanted.items() if name.lower() not in options})
        yield FeedRequest(parts._replace(query="&".join(filter(None, [parts.query, added]))).geturl())
        first = last + DAY if has_own_dates else after


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), MARKET_ZONE)
