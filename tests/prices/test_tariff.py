from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from controller.config.periods import parse_periods
from controller.core.tariff import PriceSeries, Tariff
from controller.prices.table import prices_in
from controller.tables.table import text_table

HOUR_S = 3600.0


@pytest.mark.parametrize(
    ("starts_h", "ends_h"),
    [
        ([0, 1, 2], [1, 2, 3]),
        ([0, 1, 2, 3, 4, 72, 73], [1, 2, 3, 4, 5, 73, 74]),  # Days are missing.
        ([0, 1, 2, 3, 4, 72], [1, 2, 3, 4, 5, 73]),
        ([0, 1, 2, 2.25, 2.5], [1, 2, 2.25, 2.5, 2.75]),  # The market turns to quarter hours.
        ([0, 1, 3, 4, 5, 6], [1, 3, 4, 5, 6, 7]),  # One row stands for the hour that the clocks repeat.
        ([0, 7, 24, 31], [7, 24, 31, 48]),  # Night and day rates.
        ([0, 1, 72], [1, 72, 73]),
    ],
)
def test_a_price_ends_with_its_slot(starts_h, ends_h):
    assert (PriceSeries(np.array(starts_h) * HOUR_S, np.ones(len(starts_h))).end_s / HOUR_S).tolist() == ends_h


def test_a_table_s_own_ends_count():
    text = "start,end,price\n1970-01-02 00:00,1970-01-02 01:00,1\n1970-01-02 05:00,1970-01-02 05:30,2"
    assert (prices_in(text_table("t", text)).end_s / HOUR_S).tolist() == [25, 29.5]


def test_a_row_that_spans_a_clock_change_lasts_until_the_next():
    text = "start,end,price\n2026-10-25 00:00,2026-10-25 06:00,1\n2026-10-25 06:00,2026-10-25 22:00,2"
    prices = prices_in(text_table("t", text), ZoneInfo("Europe/Berlin"))
    assert ((prices.end_s - prices.start_s) / HOUR_S).tolist() == [7, 16]


@pytest.mark.parametrize("duration_s", [60, 180, 300, 900, 1200, 1800, 3600])
@pytest.mark.parametrize("slot_s", [300, 900, 3600])
def test_an_interval_s_mean_price_is_that_of_its_seconds(duration_s, slot_s):
    series = PriceSeries(np.arange(HOUR_S, 3 * HOUR_S, slot_s), np.random.default_rng(0).random(7200 // slot_s))
    tariff = Tariff(parse_periods([("09:07", 2.0), ("06:00", 1.0)]), 0.1, series, series)
    times_s, offset_s = np.arange(0, 5 * HOUR_S, duration_s), 5.75 * HOUR_S
    seconds_s = times_s[:, None] + np.arange(duration_s)
    by_second = tariff.import_price(seconds_s, seconds_s + offset_s).mean(axis=1)
    assert tariff.mean_price(times_s, times_s + offset_s, duration_s) == pytest.approx(by_second)
    sold = np.nan_to_num(series.at(seconds_s), nan=0.1).mean(axis=1)
    bill = tariff.bill(np.tile([2.0, -3.0], (len(times_s), 1)), times_s, times_s + offset_s, duration_s)
    assert bill == pytest.approx(np.array([2 * by_second, -3 * sold]).T)


def test_periods_go_by_weekday():
    periods = {"Mon-Fri 07:00": 3, "mon - fri 22:00": 1, "Saturday,Wed 9:00": 2, "Sun-Mon 03:00": 0}
    expected = {
        "2027-01-04T02:59": 0,  # A Monday.
        "2027-01-04T07:00": 3,
        "2027-01-05T06:59": 1,
        "2027-01-06T09:00": 2,
        "2027-01-08T21:59": 3,
        "2027-01-09T08:00": 1,
        "2027-01-10T02:00": 2,
        "2027-01-10T12:00": 0,
    }
    local_s = np.array([datetime.fromisoformat(f"{each}Z").timestamp() for each in expected])
    assert Tariff(parse_periods(periods.items())).import_price(local_s, local_s).tolist() == list(expected.values())


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        ({"00:00": 1, "Sat 00:00": 2}, "every period or of none"),
        ({"Mon-Fri 07:00": 1, "Fri 07:00": 2}, "same time"),
        ({"Mo-Fr 07:00": 1}, "'Mo' is not a weekday"),
        ({"24:00": 1}, "not a time of day"),
    ],
)
def test_unclear_periods_are_refused(periods, message):
    with pytest.raises(ValueError, match=message):
        parse_periods(periods.items())
