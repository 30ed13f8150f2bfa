"""The background service that keeps a dynamic tariff's prices up to date."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from controller.config.prices import read_prices
from controller.errors import InputError
from controller.service.background_services import Host

REFRESH_S = 900.0
RETRY_S = 60.0


@contextmanager
def feeding_prices(host: Host) -> Iterator[None]:
    """A source that fails leaves the last prices standing."""
    section, tariff, zone = host.config.tariff, host.settings.tariff, host.config.timezone()
    stopped = threading.Event()

    def feed() -> None:
        wait_s = 0.0
        while section and section.dynamic_prices and tariff and not stopped.wait(wait_s):
            try:
                tariff.series, wait_s = read_prices(section.dynamic_prices, zone), REFRESH_S
                host.warn("prices", None)
            except InputError as error:
                host.warn("prices", f"keeping the last prices: {error}")
                wait_s = RETRY_S

    threading.Thread(target=feed, name="prices", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
