import json
from pathlib import Path

import pytest
from distributed import LocalCluster

from sim.replay import fleet

FUSSY = """
from controller.core.policies.one_home import HomePolicy

class Fussy(HomePolicy):
    def decide(self, now):
        return now.last_grid_kwh + 0 / (now.load_kwh - 3.5)
"""


def test_processes_and_a_cluster_give_the_same_trace(sim, write_homes):
    homes = write_homes(5, days=2)
    sim("replay", homes, "--out", "one.csv")
    sim("replay", homes, "--out", "two.csv", "--jobs", 2)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        sim("replay", homes, "--out", "dask.csv", "--scheduler", cluster.scheduler_address)
    assert Path("one.csv").read_text() == Path("two.csv").read_text() == Path("dask.csv").read_text()


def test_bad_homes_do_not_end_the_run(sim):
    Path("my.py").write_text(FUSSY)
    Path("homes.csv").write_text(
        "time,a,crashes,short,b\n2024-01-01T00:00,1,1,1,1\n2024-01-01T00:30,2,3.5,,1\n2024-01-01T01:00,1,1,2,3\n"
    )
    status, out, err = sim("replay", "homes.csv", "--policy", "my.py:Fussy", "--json")
    assert status == 0
    assert [home["meter_id"] for home in json.loads(out)["homes"]] == ["a", "b"]
    assert [home["meter_id"] for home in json.loads(out)["failed"]] == ["crashes", "short"]
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize(("options", "homes_rerun"), [([], 2), (["--capacity-kwh", 3], 6)])
def test_an_interrupted_run_resumes_unless_it_has_changed(sim, write_homes, monkeypatch, options, homes_rerun):
    homes, simulate, simulated = write_homes(6, days=1), fleet.simulate, []
    sim("replay", homes, "--out", "whole.csv", *options)

    def interrupted_once(runs, *rest):
        simulated.extend(runs)
        if len(simulated) == 6:
            raise KeyboardInterrupt
        return simulate(runs, *rest)

    monkeypatch.setattr(fleet, "LARGEST_BATCH", 2)
    monkeypatch.setattr(fleet, "simulate", interrupted_once)
    assert sim("replay", homes, "--out", "trace.csv")[0] == 1
    assert not Path("trace.csv").exists()
    assert sim("replay", homes, "--out", "trace.csv", *options)[0] == 0
    assert len(simulated) == 6 + homes_rerun
    assert Path("trace.csv").read_text() == Path("whole.csv").read_text()
    assert not Path("trace.csv.resume").exists()
