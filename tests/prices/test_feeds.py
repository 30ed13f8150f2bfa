import json
import logging
import socket
import subprocess

import numpy as np
import pytest

from controller.config.prices import days_around, read_prices
from controller.errors import InputError
from controller.prices import download

FEEDS = ("evcc", "aWATTar", "Energy-Charts", "Nord Pool", "Energi Data Service", "Octopus", "Tibber", "ENTSO-E")
DAY_S = 86_400


def fetch(market, feed="evcc", source=None):
    return read_prices(source or market.source(feed), span_s=days_around(market.now_s))


def assert_is_the_market_s(prices, market, feed):
    """Every quarter hour has its own price per kWh, and none is made up before the first or after the last."""
    since_s = {"evcc": market.now_s // 900 * 900, "Tibber": market.first_s + DAY_S}.get(feed, market.first_s)
    times_s = np.arange(market.first_s - DAY_S, market.last_s + 3 * DAY_S, 450)
    slot_s = 3600 if feed == "aWATTar" else 900
    expected = [market.per_mwh(s - s % slot_s) / 1000 if since_s <= s < market.last_s else np.nan for s in times_s]
    np.testing.assert_allclose(prices.at(times_s), expected)


@pytest.mark.parametrize("feed", FEEDS)
def test_each_feed_gives_its_prices_across_a_clock_change(market, feed):
    assert market.last_s - market.first_s == 3 * DAY_S + 3600
    prices = fetch(market, feed)
    assert prices.feed == feed
    assert_is_the_market_s(prices, market, feed)
    assert len(market.requests) == {"Nord Pool": 3, "Octopus": 3}.get(feed, 1)


@pytest.mark.parametrize("feed", FEEDS)
def test_prices_end_with_today_until_tomorrow_s_are_out(market, feed):
    market.last_s -= DAY_S
    assert_is_the_market_s(fetch(market, feed), market, feed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("feed", FEEDS)
def test_a_saved_reply_reads_like_a_fresh_one(market, feed, encoding, tmp_path):
    fresh = fetch(market, feed)
    (tmp_path / "reply").write_text(market.last_body.decode(), encoding)
    saved = read_prices(str(tmp_path / "reply"))
    assert saved.end_s[-1] - saved.start_s[0] >= 23 * 3600
    assert saved.price.tolist() == fresh.at(saved.start_s).tolist()


@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_with_nothing_published_says_so(market, feed):
    market.last_s = market.first_s
    with pytest.raises(InputError, match="status 404" if feed == "Energy-Charts" else "holds no price"):
        fetch(market, feed)


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize(
    ("canned", "message"),
    [
        ((503, "<html>SECRET-t0ken</html>"), "HTTP status 503: Service Unavailable"),
        ((429, {"detail": "Request was\nthrottled."}), "HTTP status 429: Request was throttled."),
        ((200, "<!DOCTYPE html><title>Log in</title>"), "a web page"),
        ((200, '{"rates": [{"start": "2026'), "cut short, or not valid JSON"),
        ((200, "time,price\n2026-10-25,1\n2026-10-26,0.", {"Content-Length": 99}), "cut short"),
        ((200, ""), "holds no price"),
    ],
)
def test_a_failure_is_named_and_no_token_is(market, feed, canned, message, caplog):
    market.canned = canned
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError, match=message) as failure:
        fetch(market, feed)
    assert market.token not in f"{failure.value}{failure.value.__context__}{caplog.text}"


@pytest.mark.parametrize(("feed", "words"), [("Tibber", "invalid token"), ("ENTSO-E", "Authentication failed")])
def test_a_token_that_the_server_quotes_is_taken_out(market, feed, words):
    with pytest.raises(InputError, match=words) as failure:
        fetch(market, source=market.source(feed).replace(market.token, "WRONG%2Btoken"))
    assert "WRONG" not in str(failure.value)


def test_a_token_in_the_path_is_not_shown(market):
    market.canned = 404, ""
    with pytest.raises(InputError, match=f"at {market.url}/now.csv: HTTP status 404"):
        read_prices(f"{market.url}/SECRET/now.csv")


def test_dates_in_the_url_are_kept(market):
    prices = fetch(market, source=market.source("Nord Pool") + "&date=2026-10-25")
    assert (len(prices.price), len(market.requests)) == (100, 1)


def test_a_long_span_is_asked_for_in_parts(market):
    market.first_s -= 40 * DAY_S
    prices = read_prices(market.source("ENTSO-E"), span_s=(market.first_s, market.last_s - 1))
    assert_is_the_market_s(prices, market, "ENTSO-E")
    assert len(market.requests) == 2


def test_limits(market):
    with pytest.raises(InputError, match="over 1,000 requests"):
        read_prices(market.source("Nord Pool"), span_s=(0, market.now_s))
    assert not market.requests
    market.canned = 200, " " * 4_000_001
    with pytest.raises(InputError, match="over 4 MB"):
        fetch(market)


def test_a_silent_server_is_given_up_on(monkeypatch):
    """The wait is shortened only to save time: what is tested is that it ends, and that the error names it."""
    monkeypatch.setattr(download, "TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match=r"answer within 0\.05 s"):
        read_prices(f"http://127.0.0.1:{silent.getsockname()[1]}/")


def test_neither_a_page_nor_a_redirect_takes_the_login_elsewhere(serve):
    market, other = serve(), serve()
    source = market.url.replace("://", "://user:password@") + "/rates"
    market.canned = 200, {"results": [], "next": other.source("evcc")}
    with pytest.raises(InputError, match="another server"):
        read_prices(source)
    market.canned = 200, {"results": [], "next": f"{market.url}/rates"}
    with pytest.raises(InputError, match="lead back"):
        read_prices(source)
    market.canned = 302, "", {"Location": other.source("evcc")}
    assert read_prices(source).feed == "evcc"
    assert market.requests[-1] == ("/rates", "Basic dXNlcjpwYXNzd29yZA==")
    assert other.requests == [("/api/tariff/grid", None)]


def test_https_is_checked(serve, tmp_path, monkeypatch, program):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=feed"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    market, plain = serve(certificate, key), serve()
    with pytest.raises(InputError, match="certificate is not trusted"):
        fetch(market, "Tibber")
    assert not market.requests
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert fetch(market, "Tibber").feed == "Tibber"
    with pytest.raises(InputError, match="certificate is not trusted"):
        fetch(market, source=market.source("Tibber").replace("127.0.0.1", "localhost"))
    market.canned = 302, "", {"Location": plain.source("evcc")}
    with pytest.raises(InputError, match="not HTTPS"):
        fetch(market)


def test_prices_of_several_areas_or_homes_are_not_mixed(market):
    with pytest.raises(InputError, match=r"several areas \(SE3, SE4\)"):
        fetch(market, source=market.source("Nord Pool").replace("SE3", "SE3,SE4"))
    with pytest.raises(InputError, match=r"several areas \(DK1, DK2\)"):
        fetch(market, source=f"{market.url}/dataset/DayAheadPrices")
    hours = [f"2026-10-25T0{hour}:00:00.000Z" for hour in (0, 1)]
    homes = [
        {"id": id_, "currentSubscription": {"priceInfo": {"today": [{"startsAt": at, "total": total} for at in hours]}}}
        for id_, total in {"a": 1, "b": 2}.items()
    ]
    market.canned = 200, {"data": {"viewer": {"homes": homes}}}
    with pytest.raises(InputError, match=r"add \?home=ID .*: a, b"):
        fetch(market, "Tibber")
    assert fetch(market, source=market.source("Tibber") + "?home=b").price.tolist() == [2, 2]


@pytest.fixture
def saved(tmp_path):
    def read(reply):
        (tmp_path / "reply").write_text(reply if isinstance(reply, str) else json.dumps(reply))
        return read_prices(str(tmp_path / "reply"))

    return read


def entso_e(*periods, curve="A03"):
    """Each period is (resolution, {position: price}), for the first three hours of 1970."""
    series = "".join(
        f"<TimeSeries><curveType>{curve}</curveType><Period><resolution>{resolution}</resolution>"
        "<timeInterval><start>1970-01-01T00:00Z</start><end>1970-01-01T03:00Z</end></timeInterval>"
        + "".join(f"<Point><position>{n}</position><price.amount>{x}</price.amount></Point>" for n, x in points.items())
        + "</Period></TimeSeries>"
        for resolution, points in periods
    )
    return f"<Publication_MarketDocument>{series}</Publication_MarketDocument>"


HOUR = {"start": "1970-01-01T01:00:00+01:00", "end": "1970-01-01T01:00:00Z"}
OPEN_RATE = {"valid_from": "1970-01-01T01:00:00Z", "valid_to": None}
NAN = np.nan


@pytest.mark.parametrize(
    ("reply", "hourly"),
    [
        ({"result": {"rates": [HOUR | {"price": 0.3}]}}, [0.3, NAN, NAN, NAN]),
        ({"unix_seconds": [0, 3600, 7200], "price": [100, None, 0], "unit": "No Unit"}, [0.1, NAN, 0, NAN]),
        ({"unix_seconds": [0, 3600], "price": [100, 50], "unit": "EUR/megawatt_hour"}, [0.1, 0.05, NAN, NAN]),
        ({"unix_seconds": [0, 3600], "price": [10, 5], "unit": "ct/kWh"}, [0.1, 0.05, NAN, NAN]),
        (
            {"data": [{"marketprice": 2, "unit": "Eur/kWh", "start_timestamp": 0, "end_timestamp": 72e5}]},
            [2, 2, NAN, NAN],
        ),
        (
            {"records": [{"HourUTC": f"1970-01-01T0{h}:00:00", "SpotPriceDKK": 900} for h in (1, 0)]},
            [0.9, 0.9, NAN, NAN],
        ),
        (
            {
                "results": [
                    OPEN_RATE | {"value_inc_vat": 30, "payment_method": "NON_DIRECT_DEBIT"},
                    OPEN_RATE | {"value_inc_vat": 25, "payment_method": "DIRECT_DEBIT"},
                ]
            },
            [NAN, 0.25, 0.25, 0.25],
        ),
        (entso_e(("PT15M", {1: 999}), ("PT60M", {1: 100, 2: 50})), [0.1, 0.05, 0.05, NAN]),
        (entso_e(("PT60M", {1: 100, 3: 50}), curve="A01"), [0.1, NAN, 0.05, NAN]),
    ],
)
def test_rarer_forms(saved, reply, hourly):
    np.testing.assert_allclose(saved(reply).at(np.arange(4) * 3600.0), hourly)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"prices": []}, "neither a table of prices nor a reply of evcc"),
        ([{"price": 1}], "neither a table"),
        ({"rates": [HOUR]}, "evcc's reply lacks 'value'"),
        ({"rates": 5}, "usual form"),
        ({"rates": [HOUR | {"value": "0.3"}]}, "'0.3' is not a price"),
        ({"rates": [HOUR | {"value": float("inf")}]}, "not a price"),
        ({"rates": [HOUR | {"value": 1}, HOUR | {"value": 2}]}, "two prices for 1970-01-01 00:00"),
        ({"rates": [HOUR | {"value": 1, "end": HOUR["start"]}]}, "impossible times"),
        ({"rates": [HOUR | {"value": 1, "start": "1970-01-01T00:00"}]}, "not a time with its offset"),
        ({"data": [{"marketprice": 2, "start_timestamp": 0, "end_timestamp": 3600}]}, "impossible times"),
        ({"unix_seconds": [0, 900], "price": [1], "unit": "EUR/MWh"}, "2 times and 1 prices"),
        ({"unix_seconds": [0, 900], "price": [1, 2], "unit": "EUR/therm"}, "neither per kWh nor per MWh"),
        ({"errors": [{"message": "Home not found"}], "data": None}, "answers: Home not found"),
        (entso_e(("P1Y", {1: 5})), "resolution, P1Y"),
        (entso_e(("PT60M", {9: 5})), "impossible times"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
    ],
)
def test_a_bad_reply_says_why(saved, reply, message):
    with pytest.raises(InputError, match=message):
        saved(reply)
