"""The background service that keeps a dynamic tariff's prices up to date, and keeps the last good ones on disk."""

import hashlib
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from controller.config import Config
from controller.config.prices import days_around, read_prices
from controller.core.tariff import Tariff
from controller.errors import InputError
from controller.prices.published import PriceBasis, PublishedPrices
from controller.service.background_services import Host
from controller.service.state_dir import StateDir
from models.days import DAY_S

SAVED_PRICES = "prices.json"
REFRESH_S = 900.0
FIRST_RETRY_S = 60.0
"""Each further failure doubles the wait, up to `REFRESH_S`, since public feeds limit their callers."""
KEPT_PAST_S = 2 * DAY_S
KEPT_AHEAD_S = 31 * DAY_S


class PriceFeed:
    """A source that fails leaves its last prices standing, each until its slot ends."""

    def __init__(self, config: Config, tariff: Tariff) -> None:
        assert config.tariff
        self._section, self._zone, self._tariff = config.tariff, config.timezone(), tariff
        self._state = StateDir(config.service.state_dir)
        self._prices: dict[str, PublishedPrices] = {}
        self._saved = b""
        with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):  # The next fetch mends a bad file.
            self._saved = (self._state.path / SAVED_PRICES).read_bytes()
            saved = json.loads(self._saved)
            self._prices = {each: _loaded(saved[_key(each)]) for each in self._section.sources if _key(each) in saved}
        self._section.apply(self._prices, tariff)

    def fetch(self, now_s: float) -> list[str]:
        """Read every source, and say which failed. This can take long, and changes nothing outside."""
        failures, midnight_s = [], now_s - now_s % DAY_S
        for source in self._section.sources:
            try:
                prices = read_prices(source, self._zone, days_around(now_s))
            except InputError as error:
                failures.append(f"keeping the last prices: {error}")
            else:
                prices = prices.after(self._prices.get(source, prices))
                self._prices[source] = prices.between(midnight_s - KEPT_PAST_S, midnight_s + KEPT_AHEAD_S)
        return failures

    def publish(self, now_s: float) -> list[str]:
        """Put the prices into the tariff and on disk if they have changed, and say what is amiss."""
        warnings = []
        if any(np.isnan(prices.at(np.array(now_s))) for prices in self._prices.values()):
            warnings.append("no price is published for the present, so the config's fixed price applies")
        content = json.dumps({_key(source): _plain(prices) for source, prices in self._prices.items()}).encode()
        if self._prices and content != self._saved:
            self._section.apply(self._prices, self._tariff)
            try:
                self._state.write(SAVED_PRICES, content)
                self._saved = content
            except OSError as error:
                warnings.append(f"cannot save the prices: {error.strerror}")
        return warnings


def _key(source: str) -> str:
    """A URL may hold a token."""
    return hashlib.sha256(source.encode()).hexdigest()


def _plain(prices: PublishedPrices) -> dict[str, object]:
    return {"basis": prices.basis, "slots": [each.tolist() for each in (prices.start_s, prices.price, prices.end_s)]}


def _loaded(saved: dict[str, str]) -> PublishedPrices:
    start_s, price, end_s = np.array(saved["slots"], dtype=np.float64).reshape(3, -1)
    return PublishedPrices(start_s, price, end_s, basis=PriceBasis(saved["basis"]))


@contextmanager
def feeding_prices(host: Host) -> Iterator[None]:
    """The saved prices are in the tariff before the first tick."""
    assert host.settings.tariff
    feed, stopped = PriceFeed(host.config, host.settings.tariff), threading.Event()

    def keep_fetching() -> None:
        wait_s, retry_s = 0.0, FIRST_RETRY_S
        while not stopped.wait(wait_s):
            failures = feed.fetch(time.time())
            if not stopped.is_set():  # After a reload, the file and the warning belong to the next config.
                host.warn("prices", "; ".join([*failures, *feed.publish(time.time())]) or None)
            wait_s, retry_s = (retry_s, min(2 * retry_s, REFRESH_S)) if failures else (REFRESH_S, FIRST_RETRY_S)

    threading.Thread(target=keep_fetching, name="prices", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
