"""Reads a dynamic tariff's prices, for the gateway and for `sim`: a table or a feed's reply, from a file or a URL."""

import json
import time
from datetime import UTC, tzinfo
from pathlib import Path

import numpy as np

from controller.config.values import is_url
from controller.errors import InputError
from controller.prices.download import Download, redacted, shown
from controller.prices.published import PublishedPrices
from controller.prices.replies import FeedReply, is_reply, joined, parse_reply
from controller.prices.requests import FeedRequest, options_of, requests_for
from controller.prices.table import prices_in
from controller.tables.table import text_table
from models.days import DAY_S

MAX_BYTES = 4_000_000
"""The gateway's limit. As a table, about three years of quarter hours."""


def read_prices(
    source: str, zone: tzinfo = UTC, span_s: tuple[float, float] | None = None, max_bytes: int = MAX_BYTES
) -> PublishedPrices:
    """Read a path, or a URL that `check_price_url` has passed. A table's time without an offset is in `zone`.

    A feed is asked for the days that `span_s`, two Unix times, touches: by default yesterday, today and tomorrow.
    """
    name = shown(source) if is_url(source) else source
    try:
        if is_url(source):
            return _fetch(name, Download(source, max_bytes), zone, span_s or days_around(time.time()))
        with Path(source).open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise ValueError(f"it is over {max_bytes // 10**6} MB")
        return joined([parse_reply(text)]) if is_reply(text := _decoded(content)) else _table(name, text, zone)
    except (OSError, ValueError) as error:
        message = f"cannot read the prices at {name}: {getattr(error, 'strerror', None) or error}"
    except InputError as error:
        message = str(error)
    raise InputError(redacted(message, source) if is_url(source) else message)


def days_around(time_s: float) -> tuple[float, float]:
    return time_s - DAY_S, time_s + DAY_S


def is_saved_reply(path: Path) -> bool:
    """As against a table, which `sim` can read from more kinds of file than the gateway can."""
    try:
        with path.open("rb") as file:
            return is_reply(_decoded(file.read(1024)))
    except OSError:
        return False


def _fetch(name: str, download: Download, zone: tzinfo, span_s: tuple[float, float]) -> PublishedPrices:
    replies: list[FeedReply] = []
    for first_page in requests_for(download.url, *span_s):
        request: FeedRequest | None = first_page
        # A day that is not yet published may come as an empty body.
        while request and (text := _decoded(download.fetch(request))).strip():
            if not is_reply(text):
                return _table(name, text, zone)
            replies.append(reply := parse_reply(text, options_of(download.url).get("home")))
            request = download.next_page(reply.next_page) if reply.next_page else None
    return joined(replies)


def _decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def _table(name: str, text: str, zone: tzinfo) -> PublishedPrices:
    prices = prices_in(text_table(name, text), zone)
    if np.isinf(prices.end_s[-1]):
        raise ValueError("at least two prices are needed, since one alone has no end")
    return prices
