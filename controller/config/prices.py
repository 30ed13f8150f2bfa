"""Reads a dynamic tariff's prices: a CSV with the columns `time,price`, from a file or over HTTP."""

import csv
import math
from datetime import UTC, datetime, tzinfo
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from controller.core.tariff import PriceSeries
from controller.errors import InputError

MAX_BYTES = 4_000_000
"""About three years of quarter hours."""
TIMEOUT_S = 10


def read_prices(source: str, zone: tzinfo = UTC) -> PriceSeries:
    """Read the path or URL `source`. A time without an offset is in `zone`."""
    is_url = source.startswith(("http://", "https://"))
    name = source.partition("?")[0] if is_url else source  # A query may hold a token.
    try:
        with urlopen(source, timeout=TIMEOUT_S) if is_url else Path(source).open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "reason", "no valid answer")
        raise InputError(f"cannot read the prices at {name}: {cause}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"the prices at {name} are over {MAX_BYTES // 1_000_000} MB")
    try:
        prices = _by_start(content.decode("utf-8-sig").splitlines(), zone)
    except (ValueError, csv.Error) as error:
        raise InputError(f"the prices at {name}: {error}") from None
    return PriceSeries(*np.array(sorted(prices.items())).T)


def _by_start(lines: list[str], zone: tzinfo) -> dict[float, float]:
    rows = csv.reader(lines)
    if [name.strip().lower() for name in next(rows, [])] != ["time", "price"]:
        raise ValueError("the first line must be time,price")
    prices: dict[float, float] = {}
    for row in rows:
        if not "".join(row).strip():
            continue
        try:
            stamp, price_text = row
            start, price = datetime.fromisoformat(stamp.strip()), float(price_text)
        except ValueError:
            raise ValueError(f"line {rows.line_num} is not like 2027-01-31T18:00+01:00,0.32") from None
        if not math.isfinite(price):
            raise ValueError(f"line {rows.line_num} has no finite price")
        if prices.setdefault(start.replace(tzinfo=start.tzinfo or zone).timestamp(), price) != price:
            raise ValueError(f"line {rows.line_num} gives a second price for the same time: add UTC offsets")
    if len(prices) < 2:
        raise ValueError("at least two prices are needed")
    return prices
