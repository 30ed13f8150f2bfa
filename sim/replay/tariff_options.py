"""The tariff that the command line and a gateway's config ask for together."""

import argparse
import math
import sys
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from controller.config import Config
from controller.config.prices import is_saved_reply, read_prices
from controller.config.values import is_url
from controller.core.tariff import Tariff
from controller.errors import InputError
from controller.prices.published import WHOLESALE_ONLY, PriceBasis, PublishedPrices
from controller.prices.table import prices_in
from models.days import DAY_S
from sim.recordings.cells import read_table
from sim.recordings.options import ReadOptions

MAX_BYTES = 64_000_000


def tariff_from(args: argparse.Namespace, config: Config | None, reading: ReadOptions) -> Tariff:
    """Each flag overrides one key of the config's `[tariff]`."""
    section = config.tariff if config else None

    def setting(flag: Any, key: str) -> Any:
        return getattr(section, key, None) if flag is None else flag

    @cache
    def read(source: str | None, is_flag: bool) -> PublishedPrices:
        if source is None:
            return PublishedPrices()
        zone = config.timezone() if config and not is_flag else ZoneInfo(reading.home_clock("UTC"))
        if is_url(source) or is_saved_reply(Path(source)):
            return read_prices(source, zone, _span_s(reading), MAX_BYTES)
        return prices_in(read_table(source), zone, reading.date_order, reading.decimal)

    prices, feed_in_prices = setting(args.prices, "dynamic_prices"), setting(args.feed_in_prices, "dynamic_feed_in")
    if (args.charge_per_kwh or args.vat_percent) and not prices:
        raise InputError(
            "--charge-per-kwh and --vat-percent apply only to --prices: give --tariff as the bill shows it"
        )
    if args.feed_in_fee and not feed_in_prices:
        raise InputError("--feed-in-fee applies only to --feed-in-prices")
    if not (prices or args.tariff or section):
        raise InputError("--feed-in-prices needs import prices too: give --prices or --tariff")

    fixed = section.tariff() if section else Tariff(periods=((0, math.nan),))
    bought, sold = read(prices, bool(args.prices)), read(feed_in_prices, bool(args.feed_in_prices))
    charge_per_kwh = setting(args.charge_per_kwh, "charge_per_kwh")
    if bought.basis is PriceBasis.WHOLESALE and not charge_per_kwh:
        print(f"note: {WHOLESALE_ONLY}; give --charge-per-kwh and --vat-percent", file=sys.stderr)
    return Tariff(
        periods=args.tariff or fixed.periods,
        feed_in=fixed.feed_in if args.feed_in is None else args.feed_in,
        series=bought.plus(charge_per_kwh or 0.0, setting(args.vat_percent, "vat_percent") or 0.0),
        feed_in_series=sold.plus(-(setting(args.feed_in_fee, "feed_in_fee_per_kwh") or 0.0)),
    )


def _span_s(reading: ReadOptions) -> tuple[float, float]:
    """From `--from` to `--to`, or else the present. A day each side covers any clock, and the plan's look ahead."""

    def unix_s(instant: datetime | None, default_s: float) -> float:
        return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp() if instant else default_s

    now_s = time.time()
    until_s = min(max(unix_s(reading.end, now_s), 0.0), now_s + 366 * DAY_S)
    return min(max(unix_s(reading.start, until_s), 0.0), until_s) - DAY_S, until_s + DAY_S
