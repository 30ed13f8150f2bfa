"""`sim audit` and `sim study privacy`, as a user runs them."""

import csv
import json
from datetime import UTC, datetime

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sim import api
from sim.commands import main
from sim.synthetic import demo_home, synthetic_home


def write_wide(path, homes):
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["time", *(f"home{index}" for index in range(len(homes)))])
        for row, time_s in enumerate(homes[0].times_s.tolist()):
            rows.writerow([datetime.fromtimestamp(time_s, UTC).isoformat(), *(f"{h.load_kwh[row]:.5f}" for h in homes)])
    return str(path)


@pytest.fixture
def week(tmp_path):
    return write_wide(tmp_path / "week.csv", [demo_home(0, 7, 3600)])


def audit(capfd, *words):
    assert main(["audit", *words, "--json"]) == 0
    return json.loads(capfd.readouterr().out)["audits"]


def by_key(result):
    return {finding["key"]: finding for finding in result["findings"]}


def test_one_home_is_told_in_plain_words_what_shows_and_what_was_not_tried(week, tmp_path, capfd):
    page = tmp_path / "audit.html"
    assert main(["audit", week, "--policy", "none", "--report", str(page)]) == 0
    text = capfd.readouterr().out
    assert "Still visible: when you are at home, when you wake and sleep, what you are using." in text
    assert "Not tried: Identity: needs 8 homes" in text
    assert "Mutual information of values" in page.read_text()


def test_a_trace_gives_the_findings_of_the_replay_that_made_it(week, tmp_path, capfd):
    trace, policies = str(tmp_path / "trace.csv"), ["--policy", "best-effort", "--policy", "stepping"]
    assert main(["replay", week, *policies, "--out", trace]) == 0
    capfd.readouterr()
    for recorded, replayed in zip(audit(capfd, trace), audit(capfd, week, *policies), strict=True):
        assert recorded["policy"] == replayed["policy"]
        for key in ("mi_values", "edge_recall", "load"):
            assert by_key(recorded)[key]["after"] == pytest.approx(by_key(replayed)[key]["after"], abs=0.03)
            assert by_key(recorded)[key]["after"] < by_key(recorded)[key]["before"]


def test_more_processes_give_the_same_findings_and_the_same_refusals(tmp_path, capfd):
    homes = write_wide(tmp_path / "homes.csv", [demo_home(seed, 7, 3600) for seed in range(2)])
    words = homes, "--policy", "best-effort", "--attack", "load", "--attack", "appliances"
    (alone,) = audit(capfd, *words)
    assert audit(capfd, *words, "--jobs", "2") == [alone]
    assert (len(by_key(alone)["load"]["by_home"]), len(alone["skipped"]) > 0) == (2, True)


def test_a_few_homes_are_linked_with_the_pool_and_chance_stated(tmp_path, capfd):
    homes = write_wide(tmp_path / "homes.csv", [synthetic_home(seed, 14, 3600) for seed in range(10)])
    linked = by_key(*audit(capfd, homes, "--policy", "best-effort", "--attack", "identity", "--attack", "buchmann"))[
        "linked"
    ]
    assert "pool of 10, chance 10.0%" in linked["basis"]
    assert linked["before"] >= 0.7  # Buchmann et al. reach 68% in a far larger pool.


def test_minute_data_shows_the_export_register_only_if_the_battery_lags(tmp_path, capfd):
    minutes = write_wide(tmp_path / "minutes.csv", [demo_home(0, 1, 60)])
    lagging, instant = (
        by_key(*audit(capfd, minutes, "--policy", "best-effort", "--lag-s", lag))["export_register"] for lag in "50"
    )
    assert lagging["after"] > lagging["floor"] + 0.2
    assert lagging["before"] == instant["after"] == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--warmup-days", "9"], "--warmup-days 9"), (["--policy", "maks"], "mask"), (["--report", "FILE"], "input")],
)
def test_bad_input_names_its_cause(week, capfd, words, cause):
    words = [week if word == "FILE" else word for word in words]
    assert main(["audit", week, "--policy", "none", *words]) == 2
    assert cause in capfd.readouterr().err


def test_the_study_has_a_column_for_each_policy_and_its_costs(week, tmp_path):
    out = tmp_path / "study"
    assert main(["study", "privacy", week, "--policy", "nill", "--policy", "stepping", "--out", str(out)]) == 0
    with (out / "privacy.csv").open() as file:
        rows = {row["measure"]: row for row in csv.DictReader(file)}
    assert float(rows["from the readings (R²)"]["no battery"]) > float(rows["from the readings (R²)"]["stepping"])
    assert float(rows["cycles a year"]["nill"]) > float(rows["cycles a year"]["no battery"]) == 0


def test_a_spike_in_the_readings_does_not_pass_for_privacy(shared_data, capfd):
    trace = shared_data / "failing/replay/audit_says_hidden.csv"
    load = by_key(*audit(capfd, str(trace), "--warmup-days", "14", "--attack", "load"))["load"]
    assert load["after"] >= 0.46, "what plain boosted trees get from these readings, by the data's README"
    assert load["interval"][0] < load["after"] < load["interval"][1]
    assert "hidden" not in load["verdict"]


@pytest.mark.parametrize(
    ("words", "references"),
    [([], []), (["--solar-kwp", "5"], ["self-consumption"]), (["--tariff", "0.3"], ["self-consumption", "price-led"])],
)
def test_what_the_battery_would_do_anyway_is_audited_too(week, capfd, words, references):
    audits = audit(capfd, week, "--policy", "nill", "--attack", "leakage", *words)
    assert [each["policy"] for each in audits] == ["nill", *references]
    assert set(audits[0]["findings"][0]["by_home"]["home0"]) == {"before", "after"}


def test_every_attack_runs_on_one_thread():
    """With BLAS on two threads of a busy machine, the linker took over 25 times as long."""
    threads = set()

    class Counting(api.Attack):
        def guess(self, meter):
            threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
            return meter.kwh

    with threadpool_limits(2):
        api.audit(demo_home(0, 7, 3600), policy="none", attack=["none", Counting])
    assert threads == {1}
