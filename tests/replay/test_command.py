import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

CONFIG = """
[meter]
profile = "eastron-sdm630"
url = "tcp://127.0.0.1:5020"
[battery]
profile = "kostal-plenticore"
url = "tcp://127.0.0.1:5021"
capacity_kwh = 10.0
max_charge_kw = 2.0
max_discharge_kw = 3.0
min_soc_percent = 10
max_soc_percent = 90
round_trip_efficiency = 0.85
[privacy]
policy = "best-effort"
interval_minutes = 60
"""


def test_the_demo_is_labelled_and_has_a_bound_on_its_leak(sim):
    status, out, _ = sim("replay")
    assert status == 0
    assert "Synthetic home" in out
    assert "ideal timing" in out
    bound = float(re.search(r"Leak bound, bits a day +(\S+)", out)[1])
    assert 0 < bound < 48, "a bit for each reading would tell whether every half hour was busy"


def test_the_trace_follows_the_contract(sim):
    Path("home.csv").write_text(
        "time,kwh\n2024-06-01T01:00+01:00,0.5\n2024-06-01T01:30+01:00,2\n2024-06-01T02:30+01:00,0\n2024-06-01T03:00+01:00,0\n"
    )
    assert sim("replay", "home.csv", "--policy", "best-effort", "--efficiency", 0.81, "--out", "trace.csv")[0] == 0
    assert Path("trace.csv").read_text().splitlines() == [
        "meter_id,time,load_kwh,battery_kwh,grid_kwh,stored_kwh",
        "home,2024-06-01T00:00:00Z,0.500000,0.000000,0.500000,2.500000",
        "home,2024-06-01T00:30:00Z,2.000000,-1.250000,0.750000,1.111111",
        "home,2024-06-01T01:00:00Z,,0.000000,,1.111111",
        "home,2024-06-01T01:30:00Z,0.000000,0.750000,0.750000,1.786111",
        "home,2024-06-01T02:00:00Z,0.000000,0.750000,0.750000,2.461111",
    ]


def test_json_scores_match_the_trace_and_the_warm_up_changes_no_decision(sim, write_homes):
    homes = write_homes(2)
    sim("replay", homes, "--seed", 7, "--out", "whole.csv")
    result = json.loads(sim("replay", homes, "--warmup-days", 1, "--seed", 7, "--json", "--out", "trace.csv")[1])
    assert Path("whole.csv").read_text() == Path("trace.csv").read_text()
    assert (result["version"], result["seed"], result["settings"]["warmup_days"]) == (1, 7, 1)
    for home in result["homes"]:
        trace = pl.read_csv("trace.csv").filter(meter_id=home["meter_id"])[48:]
        drawn_kwh = -trace["stored_kwh"].diff().clip(upper_bound=0).sum()
        assert home["roughness_after"] == pytest.approx(np.mean(np.diff(trace["grid_kwh"]) ** 2), rel=1e-3)
        assert home["peak_kw_before"] == pytest.approx(2 * trace["load_kwh"].max())
        assert home["cycles"] == pytest.approx(drawn_kwh / 5, abs=0.1)


def test_flags_override_the_config(sim, write_homes):
    Path("config.toml").write_text(CONFIG)
    settings = json.loads(sim("replay", write_homes(1), "--config", "config.toml", "--efficiency", 1, "--json")[1])[
        "settings"
    ]
    assert (settings["policy"], settings["interval_s"]) == (["best-effort"], [3600])
    assert [settings["battery"][key] for key in ("capacity_kwh", "charge_kw", "discharge_kw", "efficiency")] == [
        8,
        2,
        3,
        1,
    ]


def test_the_veil_is_set_by_the_config_or_a_flag(sim, write_homes):
    Path("config.toml").write_text(CONFIG.replace('policy = "best-effort"', "veil_strength = 3\npass_through_kw = 60"))

    def roughness(*flags):
        out = sim("replay", write_homes(1), "--config", "config.toml", "--json", *flags)[1]
        return json.loads(out)["homes"][0]["roughness_after"]

    assert roughness() == roughness("--veil-strength", 3) > roughness("--veil-strength", 0)


def test_policies_are_compared_on_the_same_homes(sim, write_homes):
    _, out, _ = sim("replay", write_homes(4), "--policy", "none", "--policy", "oracle", "--json", "--out", "trace.csv")
    (comparison,) = json.loads(out)["comparisons"]
    assert comparison["low"] < comparison["ratio"] < comparison["high"] < 1
    assert pl.read_csv("trace.csv")["policy"].unique(maintain_order=True).to_list() == ["none", "oracle"]


def test_the_bill_is_put_beside_the_alternatives(sim):
    times = np.datetime64("2024-01-01T00:00") + np.arange(96) * np.timedelta64(1, "h")
    Path("home.csv").write_text("time,kwh\n" + "".join(f"{time},0.5\n" for time in times))
    Path("prices.csv").write_text(
        "time,price\n" + "".join(f"{t},{-0.1 if i % 24 < 6 else 0.3}\n" for i, t in enumerate(times))
    )
    result = json.loads(sim("replay", "home.csv", "--prices", "prices.csv", "--cost-weight", 0.5, "--json")[1])
    bills = {each["policy"]: each["yearly_bill"] for each in result["policies"] + result["references"]}
    assert bills["none"] == pytest.approx(365.25 * 0.5 * (18 * 0.3 - 6 * 0.1))
    assert bills["price-led"] < bills["smooth"] < bills["none"] < bills["self-consumption"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["missing.csv"], "missing.csv"),
        (["--policy", "smoth"], "did you mean smooth"),
        (["--policy", "single:arima"], "no policy"),
        (["--policy", "gone.py:Mine"], "gone.py: no such file"),
        (["--policy", "price-led"], "needs prices"),
        (["--param", "veil=1"], "parameter 'veil'"),
        (["--requirement", "nowhere.py:RULES"], "no such file"),
        (["--efficiency", "90"], "a fraction"),
        (["--capacity-kwh", "nan"], "kWh"),
        (["--interval-minutes", "15"], "multiple of 30"),
        (["--warmup-days", "400"], "nothing to score"),
        (["--tariff", "night"], "00:00=0.12"),
        (["--out", "homes.csv"], "is the input"),
        (["--prices", "prices.csv"], "do not cover"),
    ],
)
def test_bad_input_is_named(sim, write_homes, options, cause):
    homes = write_homes(1)
    Path("prices.csv").write_text("time,price\n2024-01-01T00:00,0.1\n2024-01-01T01:00,0.2\n")
    before = homes.read_text()
    status, out, err = sim("replay", homes, *options)
    assert (status, out, homes.read_text()) == (2, "", before)
    assert cause in err


def test_a_reckless_policy_meets_the_guard(sim, write_homes):
    Path("my.py").write_text(
        "from controller.core.policies.one_home import HomePolicy\n"
        "class Dump(HomePolicy):\n"
        "    def decide(self, now): return -1e9\n"
    )
    sim("replay", write_homes(1), "--policy", "my.py:Dump", "--out", "trace.csv")
    trace = pl.read_csv("trace.csv")
    assert trace["grid_kwh"].min() == trace["stored_kwh"].min() == 0


def test_cers_layout_keeps_every_reading(sim, shared_data):
    sim("replay", shared_data / "homes/cer_layout.txt", "--policy", "none", "--out", "trace.csv")
    homes = pl.read_csv("trace.csv").group_by("meter_id", maintain_order=True)
    assert homes.agg(pl.col("load_kwh").count())["load_kwh"].to_list() == [13_440] * 3
    assert homes.agg(pl.col("load_kwh").sum())["load_kwh"].to_list() == pytest.approx([2096.318, 7470.064, 5082.570])


def test_an_ascii_terminal_still_gets_the_figures():
    command = [sys.executable, "-m", "sim", "replay", "--policy", "none"]
    assert b"Roughness, kWh?" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
