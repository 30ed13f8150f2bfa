import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zoneinfo import ZoneInfo

import pytest

from controller.config.prices import read_prices
from controller.errors import InputError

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
        with pytest.raises(InputError, match=r"other\.csv: File not found$"):
            read_prices(f"{site}/other.csv?token=secret")
        server.shutdown()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("when,cost", "first line"),
        ("time,price\n2027-01-01,0.3\nnoon,0.2", "line 3"),
        ("time,price\n2027-01-01,nan", "finite"),
        ("time,price\n2027-01-01,0.3", "two prices"),
        ("time,price\n2027-10-31T02:00,0.3\n2027-10-31T02:00,0.2", "add UTC offsets"),
    ],
)
def test_a_bad_file_says_why(tmp_path, rows, message):
    (tmp_path / "prices.csv").write_text(rows)
    with pytest.raises(InputError, match=message):
        read_prices(str(tmp_path / "prices.csv"), ZoneInfo("Europe/Berlin"))
