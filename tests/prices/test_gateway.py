import threading
from types import SimpleNamespace

import numpy as np
import pytest

from controller.config import ConfigError
from controller.config.loader import parse_config
from controller.field.probe import check_prices
from controller.service.price_feed import SAVED_PRICES, PriceFeed, feeding_prices

CONFIG = """
[meter]
profile = "eastron-sdm630"
url = "tcp://127.0.0.1:5020"
[battery]
profile = "kostal-plenticore"
url = "tcp://127.0.0.1:5021"
capacity_kwh = 5
max_charge_kw = 2.5
max_discharge_kw = 2.5
[site]
timezone = "Europe/Berlin"
[service]
state_dir = "."
[tariff]
price = 0.4
"""


@pytest.fixture
def configure(tmp_path):
    def config(**keys):
        return parse_config(CONFIG + "".join(f"{key} = {value!r}\n" for key, value in keys.items()), tmp_path / "c")

    return config


def refreshed(config, now_s):
    """The tariff and the warnings of a service that starts, and fetches once."""
    feed = PriceFeed(config, tariff := config.tariff.tariff())
    return tariff, [*feed.fetch(now_s), *feed.publish(now_s)]


def price_at(tariff, time_s):
    return tariff.import_price(np.array(time_s), np.array(time_s))


@pytest.mark.parametrize(("feed", "vat_on_price"), [("ENTSO-E", 1.25), ("evcc", 1.25), ("Tibber", 1), ("Octopus", 1)])
def test_vat_and_the_charge_are_added_once(market, configure, feed, vat_on_price):
    tariff, warnings = refreshed(
        configure(dynamic_prices=market.source(feed), charge_per_kwh=0.2, vat_percent=25), market.now_s
    )
    assert price_at(tariff, market.now_s) == pytest.approx(market.per_mwh(market.now_s) / 1000 * vat_on_price + 0.25)
    assert not warnings


def test_one_fetch_serves_imports_and_exports(market, configure):
    source = market.source("Energy-Charts")
    keys = {"vat_percent": 19, "dynamic_feed_in": source, "feed_in_fee_per_kwh": 0.01, "feed_in_price": 0.07}
    tariff, _ = refreshed(configure(dynamic_prices=source, **keys), market.now_s)
    earned = tariff.mean_feed_in(np.array([market.first_s, market.last_s]), 900)
    assert earned == pytest.approx([market.per_mwh(market.first_s) / 1000 - 0.01, 0.07])
    assert len(market.requests) == 1


def test_the_last_prices_survive_a_restart_and_end_with_their_slots(market, configure, tmp_path):
    config = configure(dynamic_prices=market.source("Tibber"), vat_percent=25)
    refreshed(config, market.now_s)
    saved = tmp_path / SAVED_PRICES
    assert market.token not in saved.read_text() + repr(config)
    assert saved.stat().st_mode & 0o077 == 0

    market.canned = 503, ""
    tariff, (warning,) = refreshed(config, market.now_s)
    assert "keeping the last prices" in warning
    assert price_at(tariff, market.last_s - 1) == market.per_mwh(market.last_s - 1) / 1000
    assert price_at(tariff, market.last_s) == 0.4
    assert "fixed price applies" in refreshed(config, market.last_s)[1][-1]
    assert price_at(refreshed(configure(dynamic_prices=market.source("evcc")), market.now_s)[0], market.now_s) == 0.4


@pytest.mark.parametrize("content", ["", "[1]", '{"KEY": {"slots": [[1], [2]]}}', '{"KEY": 5}'])
def test_a_damaged_file_is_replaced(market, configure, tmp_path, content):
    config, saved = configure(dynamic_prices=market.source("evcc")), tmp_path / SAVED_PRICES
    refreshed(config, market.now_s)
    good = saved.read_text()
    saved.write_text(content.replace("KEY", good.split('"')[1]))
    assert refreshed(config, market.now_s)[1] == []
    assert saved.read_text() == good


def test_past_slots_are_kept_and_unchanged_prices_are_not_written_again(market, configure, tmp_path):
    config, earlier_s = configure(dynamic_prices=market.source("evcc")), market.now_s
    refreshed(config, earlier_s)
    first_file = (tmp_path / SAVED_PRICES).stat().st_ino
    market.now_s += 3600  # The reply now starts an hour later.
    tariff, _ = refreshed(config, market.now_s)
    assert price_at(tariff, earlier_s) == market.per_mwh(earlier_s) / 1000
    assert (tmp_path / SAVED_PRICES).stat().st_ino == first_file


def test_of_a_long_table_only_the_coming_month_is_kept(configure, tmp_path):
    days = np.arange("1970-01-01", "1971-01-01", dtype="datetime64[D]")
    (tmp_path / "p.csv").write_text("time,price\n" + "".join(f"{day}T00:00Z,1\n" for day in days))
    config = configure(dynamic_prices="p.csv")
    assert (refreshed(config, 100.5 * 86_400)[0].series.start_s / 86_400).tolist() == list(range(98, 131))
    tariff, (warning,) = refreshed(config, 400 * 86_400)
    assert (price_at(tariff, 400 * 86_400), "fixed price applies" in warning) == (0.4, True)


def test_a_feed_that_hangs_holds_up_neither_the_start_nor_the_stop(market, configure):
    config, asked, released = configure(dynamic_prices=market.source("evcc")), threading.Event(), threading.Event()
    refreshed(config, market.now_s)
    market.evcc = lambda _: (asked.set(), released.wait(), (503, ""))[-1]
    host = SimpleNamespace(config=config, settings=config.settings(), warn=pytest.fail)
    with feeding_prices(host):
        assert asked.wait(30)
        assert price_at(host.settings.tariff, market.now_s) == market.per_mwh(market.now_s) / 1000
    released.set()


def test_probe_says_what_the_feed_gives(market, configure):
    def said(now_s=market.now_s, **keys):
        return "\n".join(map(str, check_prices(configure(**keys), now_s)))

    source, paid = market.source("ENTSO-E"), market.per_mwh(market.now_s) / 1000 + 0.2
    assert said(dynamic_prices=source, charge_per_kwh=0.2) == (
        "ok    [tariff] dynamic_prices: ENTSO-E (EUR/MWH) has prices from 2026-10-24 00:00 until 2026-10-27 00:00; "
        f"a kWh now comes to {paid:.4g}"
    )
    assert "note  [tariff] these are wholesale prices" in said(dynamic_prices=source)
    assert "not in cents" in said(dynamic_prices=source, charge_per_kwh=20)
    assert said(market.last_s, dynamic_feed_in=source).startswith("FIX   [tariff] dynamic_feed_in: ENTSO-E")
    assert said(dynamic_prices=source + "x").startswith("FIX   [tariff] cannot read the prices")
    assert said() == ""


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vat_percent": 19}, "applies only to dynamic_prices"),
        ({"feed_in_fee_per_kwh": 0.01}, "applies only to dynamic_feed_in"),
        ({"dynamic_prices": "p.csv", "vat_percent": 0.19}, "write 19"),
        ({"dynamic_prices": "https://user:SECRET/1@feed.invalid/"}, "a URL like"),
        ({"dynamic_feed_in": "ftp://SECRET@feed.invalid/"}, "a URL like"),
    ],
)
def test_mistakes_in_the_config(configure, keys, message):
    with pytest.raises(ConfigError, match=message) as failure:
        configure(**keys)
    assert "SECRET" not in str(failure.value)
