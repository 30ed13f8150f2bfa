import json
from pathlib import Path

import numpy as np
import pytest

from sim.commands import main

YEAR_H = 365.25 * 24
DAYS = ("--from", "2026-10-24", "--to", "2026-10-26")


@pytest.fixture
def bill(market, tmp_path, monkeypatch, capsys):
    """A function that gives the mean cost of an hour, or else the error, for a steady load over the market's days."""
    monkeypatch.chdir(tmp_path)

    def cost(*flags, kwh=1.0, policy="none"):
        hours = np.arange(market.first_s, market.last_s, 3600).astype("datetime64[s]")
        Path("home.csv").write_text("time,kwh\n" + "".join(f"{hour}Z,{kwh}\n" for hour in hours))
        status = main(["replay", "home.csv", "--timezone", "Europe/Berlin", "--policy", policy, "--json", *flags])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)["policies"][0]["yearly_bill"] / YEAR_H

    return cost


def mean_per_kwh(market):
    return np.mean([market.per_mwh(time_s) for time_s in range(market.first_s, market.last_s, 900)]) / 1000


@pytest.mark.parametrize("feed", ["Energy-Charts", "Nord Pool", "Energi Data Service", "ENTSO-E"])
def test_a_feed_is_asked_for_the_chosen_days(market, bill, feed):
    flags = "--prices", market.source(feed), "--charge-per-kwh", "0.2", "--vat-percent", "25"
    assert bill(*flags, *DAYS) == pytest.approx((mean_per_kwh(market) + 0.2) * 1.25)


def test_a_saved_reply_prices_imports_and_exports(market, bill):
    fetched = bill("--prices", market.source("ENTSO-E"), *DAYS)
    Path("reply.xml").write_bytes(market.last_body)
    assert bill("--prices", "reply.xml") == fetched == pytest.approx(mean_per_kwh(market))
    earned = bill("--tariff", "0.3", "--feed-in-prices", "reply.xml", "--feed-in-fee", "0.01", kwh=-1.0)
    assert earned == pytest.approx(0.01 - fetched)


def test_weekday_periods_follow_the_home_s_clock(bill):
    """Saturday has 24 hours, Sunday 25, and Monday 7 and 17."""
    assert bill("--tariff", "Sat,Mon 00:00=1,Sun 00:00=2, Mon-Fri 07:00=4") == pytest.approx((24 + 50 + 7 + 68) / 73)


def test_a_hole_in_the_prices_is_named_or_filled_from_the_tariff(market, bill):
    hours = np.arange(market.first_s, market.last_s, 3600).astype("datetime64[s]")
    Path("p.csv").write_text("time,price\n" + "".join(f"{hour}Z,1\n" for hour in np.delete(hours, range(10, 40))))
    assert "none for 2026-10-24T08:00" in bill("--prices", "p.csv")
    assert bill("--prices", "p.csv", "--tariff", "2") == pytest.approx((43 + 60) / 73)


def test_the_battery_still_follows_prices_on_their_last_day(market, bill):
    hours = np.arange(market.first_s, market.last_s, 3600).astype("datetime64[s]")
    prices = np.where(np.arange(len(hours)) < 69, 0.1, 1.0)
    Path("p.csv").write_text("time,price\n" + "".join(f"{hour}Z,{x}\n" for hour, x in zip(hours, prices, strict=True)))
    saved = len(hours) * (bill("--prices", "p.csv") - bill("--prices", "p.csv", policy="price-led"))
    each_dear_hour_saves = 1.0 - 0.1 / 0.9
    assert 3 * each_dear_hour_saves < saved <= 4 * each_dear_hour_saves  # The battery holds enough for all four.


def test_flags_that_would_do_nothing_are_refused(market, bill):
    assert "apply only to --prices" in bill("--tariff", "0.3", "--vat-percent", "19")
    assert "needs import prices" in bill("--feed-in-prices", "p.csv")
    Path("p.csv").write_text("time,price\n2020-01-01,1\n2020-01-02,1")
    assert "do not cover any" in bill("--tariff", "0.3", "--feed-in-prices", "p.csv")
