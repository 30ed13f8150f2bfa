import threading
from datetime import datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zoneinfo import ZoneInfo

import pytest

from controller.config.prices import read_prices
from controller.errors import InputError
from controller.prices.table import prices_in
from sim.recordings.cells import read_table

PRICES = "\ufeffTime, Price\r\n1970-01-01T02:00+01:00,-0.05\r\n1970-01-01T00:00Z,0.3\r\n,\r\n"


def test_prices_are_sorted_and_may_be_negative(tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    series = read_prices(str(tmp_path / "prices.csv"))
    assert (series.start_s.tolist(), series.price.tolist()) == ([0, 3600], [0.3, -0.05])


def test_prices_come_over_http_and_errors_keep_the_query_secret(tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        assert read_prices(f"{site}/prices.csv").price.tolist() == [0.3, -0.05]
        with pytest.raises(InputError, match=r"other\.csv: HTTP status 404: File not found$"):
            read_prices(f"{site}/other.csv?token=secret")
        server.shutdown()


@pytest.fixture(params=["gateway", "sim"])
def read(request, tmp_path):
    """A function that gives the prices in a text, read as the gateway does or as `sim` does."""

    def prices(text, zone="Europe/Berlin"):
        (path := tmp_path / "prices.csv").write_text(text)
        is_gateway = request.param == "gateway"
        return read_prices(str(path), ZoneInfo(zone)) if is_gateway else prices_in(read_table(path), ZoneInfo(zone))

    return prices


def unix_s(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "time,price\n2024-01-13T00:00,0.3\n2024-01-13T01:00,-0.02",
        "Time;Price\n13.01.2024 01:00;-0,02\n13.01.2024 00:00;0,30",
        "PRICE\tTIME\n0.3\t20240112T2300Z\n-0.02\t20240113T0000Z",
        "Tariff\n\nvon;bis;Preis (ct/kWh)\n13.01.2024 00:00;13.01.2024 01:00;30\n13.01.2024 01:00;13.01.2024 02:00;-2",
        "End,Price,Unit\n2024-01-13 01:00,300,EUR/MWh\n2024-01-13 02:00,-20,EUR/MWh\n2024-01-13 03:00,-,EUR/MWh",
    ],
)
def test_the_way_prices_are_written_changes_nothing(read, text):
    series = read(text)
    assert series.price == pytest.approx([0.3, -0.02])
    assert series.start_s.tolist() == [unix_s("2024-01-12T23:00Z"), unix_s("2024-01-13T00:00Z")]


def test_the_file_s_order_tells_a_repeated_hour_apart(read):
    series = read("time,price\n2027-10-31T02:00,0.3\n2027-10-31T02:00,0.2")
    assert (series.start_s - unix_s("2027-10-31T00:00Z")).tolist() == [0, 3600]


def test_entso_e_files_state_their_unit_and_their_clock(read, shared_data):
    summer, spring = (
        read((shared_data / "failing/prices" / name).read_text(), "UTC")
        for name in ("entsoe_prices.csv", "entsoe_prices_spring.csv")
    )
    assert summer.start_s[0] == unix_s("2025-06-16T22:00Z")
    assert (summer.price[0], summer.price.mean()) == pytest.approx((0.15472, 0.10600), abs=5e-6)
    assert spring.start_s.tolist() == [unix_s("2025-03-29T23:00Z") + 3600 * hour for hour in range(23)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when,cost", "no readings"),
        ("time,price\n2027-01-01,0.3\nnoon,0.2", "line 3"),
        ("time,price\n2027-01-01,inf\n2027-01-02,1\n2027-01-03,1", "line 2: .* not a number"),
        ("time,price\n2027-01-01,nan\n2027-01-02,1", "line 2: the price is missing"),
        ("time,price\n2027-01-01,0.3\n2027-01-01,0.2", "line 3: line 2 has another price"),
        ("time,price\n2027-03-28T01:00,0.3\n2027-03-28T02:00,0.2", "line 3: .* skipped"),
        ("time,buy,sell\n2027-01-01,0.3,0.1\n2027-01-02,0.3,0.1", "one column of prices"),
    ],
)
def test_a_bad_file_says_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_gateway_needs_two_prices(tmp_path):
    (tmp_path / "prices.csv").write_text("time,price\n2027-01-01,0.3")
    with pytest.raises(InputError, match="two prices"):
        read_prices(str(tmp_path / "prices.csv"))
