"""The commands behind the documented figures, on small synthetic inputs."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from sim.studies import real_homes


def table(path, key):
    with Path(path).open(newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


def test_the_bench_counts_the_same_decisions_for_both_sides(sim, monkeypatch):
    monkeypatch.setattr("sim.bench.decisions.HORIZON", 2)
    status, out, _ = sim("bench", "--homes", 2, "--days", 15, "--alone-days", 1, "--scipy-decisions", 1, "--json")
    figures = json.loads(out)
    assert status == 0
    assert [figures["decisions"][name]["decisions"] for name in ("smooth", "piqp", "scipy")] == [48, 48, 1]
    first = figures["replays"][0]
    assert first["per_second"] * first["seconds"] == pytest.approx(2 * 15 * 48)


def test_the_study_of_experts_finds_int8_close_to_float(sim, write_homes, monkeypatch):
    monkeypatch.setattr("sim.studies.experts.SCORED_DAYS", 6)
    assert sim("study", "experts", write_homes(3, days=9))[0] == 0
    rows = table("study-experts/smoothing.csv", "variant")
    ratios = {name: float(row["2 kWh / 2 kW"]) for name, row in rows.items()}
    assert ratios["as shipped"] == pytest.approx(ratios["in float"], rel=0.05)
    assert ratios["as shipped"] < 1


def test_the_study_of_experts_refuses_homes_that_are_too_short(sim, write_homes):
    status, _, errors = sim("study", "experts", write_homes(1))
    assert (status, "more than 56 days" in errors) == (2, True)


def test_the_study_of_real_homes_prices_privacy(sim, write_homes, monkeypatch):
    monkeypatch.setattr(real_homes, "WARMUP_DAYS", 2)
    monkeypatch.setattr(real_homes, "LARGE", replace(real_homes.LARGE, warmup_days=2))
    assert sim("study", "real-homes", write_homes(2, days=7))[0] == 0
    curve = table("study-real-homes/tariff.csv", "policy")
    private, thrifty = curve["smooth, 0"], curve["smooth, 1"]
    assert float(private["roughness"]) < float(thrifty["roughness"])
    assert float(private["yearly bill"]) > float(thrifty["yearly bill"])
    assert float(table("study-real-homes/car.csv", "car known by")["second meter"]["roughness"]) < 1.01
