"""What `probe` says of a dynamic tariff: whether its prices arrive, and what the home is taken to pay."""

from collections.abc import Iterator
from datetime import datetime, tzinfo

import numpy as np

from controller.config import Config
from controller.config.prices import days_around, read_prices
from controller.core.tariff import PriceSeries
from controller.errors import InputError
from controller.field.findings import Finding, Grade
from controller.prices.published import WHOLESALE_ONLY, PriceBasis, PublishedPrices

LIKELY_RATIO = 10
"""A mean price further than this from the fixed price suggests cents, MWh or another currency."""


def check_prices(config: Config, now_s: float) -> Iterator[Finding]:
    if (section := config.tariff) is None:
        return
    zone, tariff, published = config.timezone(), section.tariff(), dict[str, PublishedPrices]()
    for source in section.sources:
        try:
            published[source] = read_prices(source, zone, days_around(now_s))
        except InputError as error:
            yield Finding(Grade.FIX, f"[tariff] {error}")
    section.apply(published, tariff)
    if prices := published.get(section.dynamic_prices or ""):
        yield _coverage("dynamic_prices", prices, tariff.series, now_s, zone)
        if prices.basis is PriceBasis.WHOLESALE and not section.charge_per_kwh:
            yield Finding(Grade.NOTE, f"[tariff] {WHOLESALE_ONLY}", ("set charge_per_kwh and vat_percent",))
        mean, fixed = np.abs(tariff.series.price).mean(), np.mean([abs(price) for _, price in tariff.periods])
        if fixed and not fixed / LIKELY_RATIO < mean < fixed * LIKELY_RATIO:
            message = f"[tariff] the dynamic prices average {mean:.4g} per kWh, and the fixed ones {fixed:.4g}"
            yield Finding(Grade.NOTE, message, ("both must be in one currency, and not in cents",))
    if prices := published.get(section.dynamic_feed_in or ""):
        yield _coverage("dynamic_feed_in", prices, tariff.feed_in_series, now_s, zone)


def _coverage(key: str, published: PublishedPrices, paid: PriceSeries, now_s: float, zone: tzinfo) -> Finding:
    def shown(time_s: float) -> str:
        return f"{datetime.fromtimestamp(time_s, zone):%F %R}" if np.isfinite(time_s) else "further notice"

    origin = published.feed + (f" ({published.unit})" if published.unit else "")
    found = f"[tariff] {key}: {origin} has prices from {shown(paid.start_s[0])} until {shown(paid.end_s[-1])}"
    if np.isnan(price := paid.at(np.array(now_s))):
        hints = ("the URL has dates of its own: leave them out", "the file is out of date", "the clock is wrong")
        return Finding(Grade.FIX, f"{found}, but none for now", hints)
    return Finding(Grade.OK, f"{found}; a kWh now comes to {price:.4g}")
