"""A local server that plays all eight feeds, in the shapes and with the options that their public clients show.

Its market is synthetic. It runs from 24 to 26 October 2026, and the clocks go back on the 25th.
"""

import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from zoneinfo import ZoneInfo

import pytest

CET = ZoneInfo("Europe/Berlin")
TOKEN = "SECRET-t0ken"
DAY = timedelta(days=1)


def iso(time_s, zone=UTC):
    return datetime.fromtimestamp(time_s, zone).isoformat().replace("+00:00", "Z")


def unix_s(text):
    time = datetime.fromisoformat(text)
    return int(time.replace(tzinfo=time.tzinfo or CET).timestamp())


def day_after(day):
    return (datetime.fromisoformat(day) + DAY).date().isoformat()


class Market:
    token = TOKEN

    def __init__(self):
        self.first_s, self.last_s = unix_s("2026-10-24"), unix_s("2026-10-27")
        self.now_s = unix_s("2026-10-25T14:05")
        self.requests = []
        self.canned = None
        """(status, body) or (status, body, headers), in place of any feed's answer."""

    def per_mwh(self, time_s):
        """Now and then negative. It holds for two quarter hours, so ENTSO-E leaves out a day's last point too."""
        return (int(time_s) // 1800 * 37) % 200 - 20.5

    def starts_s(self, since_s, until_s, step_s=900):
        return range(max(since_s, self.first_s), min(until_s, self.last_s), step_s)

    def answer(self, path, query, headers, body):
        feeds = {
            "/api/tariff/grid": self.evcc,
            "/v1/marketdata": self.awattar,
            "/price": self.energy_charts,
            "/api/DayAheadPrices": self.nord_pool,
            "/dataset/DayAheadPrices": self.energi_data_service,
            "/v1/products/AGILE/electricity-tariffs/E-1R-AGILE-C/standard-unit-rates/": self.octopus,
            "/v1-beta/gql": lambda _: self.tibber(headers, json.loads(body)["query"]),
            "/api": self.entso_e,
        }
        self.path = path
        return self.canned or feeds[path](query)

    def evcc(self, _):
        starts_s = self.starts_s(self.now_s // 900 * 900, self.last_s)
        rates = [{"start": iso(s, CET), "end": iso(s + 900, CET), "value": self.per_mwh(s) / 1000} for s in starts_s]
        return 200, {"rates": rates}

    def awattar(self, query):
        data = [
            {"start_timestamp": s * 1000, "end_timestamp": (s + 3600) * 1000, "marketprice": self.per_mwh(s)}
            for s in self.starts_s(int(query["start"]) // 1000, int(query["end"]) // 1000, 3600)
        ]
        return 200, {"object": "list", "data": [row | {"unit": "Eur/MWh"} for row in data], "url": "/de/v1/marketdata"}

    def energy_charts(self, query):
        starts_s = list(self.starts_s(unix_s(query["start"]), unix_s(day_after(query["end"]))))
        if not starts_s:
            return 404, "no content available"
        return 200, {"unix_seconds": starts_s, "price": list(map(self.per_mwh, starts_s)), "unit": "EUR / MWh"}

    def nord_pool(self, query):
        assert query["market"] == "DayAhead"
        entries = [
            {
                "deliveryStart": iso(s),
                "deliveryEnd": iso(s + 900),
                "entryPerArea": dict.fromkeys(query["deliveryArea"].split(","), self.per_mwh(s)),
            }
            for s in self.starts_s(unix_s(query["date"]), unix_s(day_after(query["date"])))
        ]
        return (200, {"multiAreaEntries": entries, "currency": query["currency"]}) if entries else (204, "")

    def energi_data_service(self, query):
        records = [
            {
                "TimeUTC": iso(s)[:19],
                "TimeDK": iso(s, CET)[:19],
                "PriceArea": area,
                "DayAheadPriceEUR": self.per_mwh(s) / 7.46,
                "DayAheadPriceDKK": self.per_mwh(s),
            }
            for s in reversed(self.starts_s(unix_s(query["start"]), unix_s(query["end"])))
            for area in json.loads(query.get("filter", '{"PriceArea": ["DK1", "DK2"]}'))["PriceArea"]
        ]
        return 200, {"total": len(records), "records": records[: int(query.get("limit", 100)) or None]}

    def octopus(self, query):
        """Newest first, in pages that are kept short here whatever is asked."""
        rates = [
            {
                "value_exc_vat": self.per_mwh(s) / 10.5,
                "value_inc_vat": self.per_mwh(s) / 10,
                "valid_from": iso(s),
                "valid_to": iso(s + 1800),
                "payment_method": None,
            }
            for s in reversed(self.starts_s(unix_s(query["period_from"]), unix_s(query["period_to"]), 1800))
        ]
        page = int(query.get("page", 1))
        link = f"{self.url}{self.path}?{urlencode(query | {'page': page + 1})}" if len(rates) > 50 * page else None
        return 200, {"count": len(rates), "next": link, "previous": None, "results": rates[50 * page - 50 : 50 * page]}

    def tibber(self, headers, query):
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 400, {"errors": [{"message": f"invalid token: {headers['Authorization']}"}]}
        assert "priceInfo(resolution: QUARTER_HOURLY)" in query
        today = iso(self.now_s, CET)[:10]
        days = {
            name: [
                {"total": self.per_mwh(s) / 1000, "startsAt": iso(s, CET).replace("+", ".000+"), "currency": "EUR"}
                for s in self.starts_s(unix_s(day), unix_s(day_after(day)))
            ]
            for name, day in {"today": today, "tomorrow": day_after(today)}.items()
        }
        homes = [{"id": "old", "currentSubscription": None}, {"id": "a", "currentSubscription": {"priceInfo": days}}]
        return 200, {"data": {"viewer": {"homes": homes}}}

    def entso_e(self, query):
        """Each day comes three times: from an intraday auction, from a local one, and from the main one."""
        assert (query["documentType"], query["out_Domain"]) == ("A44", query["in_Domain"])
        if query["securityToken"] != TOKEN:
            return 401, self.acknowledgement(f"Authentication failed for {query['securityToken']}.")
        since_s, until_s = (unix_s(f"{query[key][:8]}T{query[key][8:]}Z") for key in ("periodStart", "periodEnd"))
        series = [
            self.time_series(day, *auction)
            for day in sorted({iso(s, CET)[:10] for s in self.starts_s(since_s, until_s)})
            for auction in (("A07", 1, 500), ("A01", 2, 300), ("A01", 1, 0))
        ]
        if not series:
            return 200, self.acknowledgement("No matching data found for Data item ENERGY_PRICES [12.1.D]")
        return 200, (
            '<?xml version="1.0" encoding="utf-8"?>\n'
            '<Publication_MarketDocument xmlns="urn:iec62325.351:tc57wg16:451-3:publicationdocument:7:3">'
            f"<type>A44</type>{''.join(series)}</Publication_MarketDocument>"
        )

    def time_series(self, day, contract, sequence, premium):
        since_s, until_s = unix_s(day), unix_s(day_after(day))
        points = "".join(
            f"<Point><position>{place}</position><price.amount>{self.per_mwh(s) + premium}</price.amount></Point>"
            for place, s in enumerate(range(since_s, until_s, 900), 1)
            if place == 1 or self.per_mwh(s) != self.per_mwh(s - 900)
        )
        rank = "classificationSequence_AttributeInstanceComponent.position"
        return (
            f"<TimeSeries><contract_MarketAgreement.type>{contract}</contract_MarketAgreement.type>"
            "<currency_Unit.name>EUR</currency_Unit.name><price_Measure_Unit.name>MWH</price_Measure_Unit.name>"
            f"<{rank}>{sequence}</{rank}><curveType>A03</curveType><Period><timeInterval>"
            f"<start>{iso(since_s)[:16]}Z</start><end>{iso(until_s)[:16]}Z</end></timeInterval>"
            f"<resolution>PT15M</resolution>{points}</Period></TimeSeries>"
        )

    def acknowledgement(self, reason):
        return (
            '<Acknowledgement_MarketDocument xmlns="urn:iec62325.351:tc57wg16:451-1:acknowledgementdocument:7:0">'
            f"<Reason><code>999</code><text>{reason}</text></Reason></Acknowledgement_MarketDocument>"
        )

    def source(self, feed):
        """The URL as docs/prices.md gives it, on this server."""
        return {
            "evcc": f"{self.url}/api/tariff/grid",
            "aWATTar": f"{self.url}/v1/marketdata",
            "Energy-Charts": f"{self.url}/price?bzn=DE-LU",
            "Nord Pool": f"{self.url}/api/DayAheadPrices?deliveryArea=SE3&currency=SEK",
            "Energi Data Service": self.url + '/dataset/DayAheadPrices?filter={"PriceArea": ["DK1"]}',
            "Octopus": f"{self.url}/v1/products/AGILE/electricity-tariffs/E-1R-AGILE-C/standard-unit-rates/",
            "Tibber": self.url.replace("://", f"://{TOKEN}@") + "/v1-beta/gql",
            "ENTSO-E": f"{self.url}/api?in_Domain=10Y1001A1001A82H&securityToken={TOKEN}",
        }[feed]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        market, parts = self.server.market, urlsplit(self.path)
        market.requests.append((self.path, self.headers["Authorization"]))
        request_body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, body, *headers = market.answer(parts.path, dict(parse_qsl(parts.query)), self.headers, request_body)
        market.last_body = content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """A function that starts a market. With a certificate and its key, it speaks HTTPS."""
    servers = []

    def start(*certificate):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.market = Market()
        server.market.url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        return server.market

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def market(serve):
    return serve()
