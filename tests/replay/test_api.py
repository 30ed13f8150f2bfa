"""`sim.api`, as a researcher uses it."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest
from nbclient import NotebookClient
from polars.testing import assert_frame_equal

from sim.api import Attack, HomePolicy, InputError, audit, read, replay
from sim.replay import fleet
from sim.synthetic import demo_home

CHECKOUT = Path(__file__).parents[2]
HOME = demo_home(0, 3, 3600)
FORTNIGHT = demo_home(0, 14, 3600)
LEVEL = """
from sim.api import HomePolicy

class Level(HomePolicy):
    kwh = {}
    def decide(self, now):
        return self.kwh
"""


class Level(HomePolicy):
    kwh = 0.5

    def decide(self, now):
        return self.kwh


class Scaled(HomePolicy):
    def __init__(self, home, gain=1.0):
        super().__init__(home)
        self.factor = gain

    def decide(self, now):
        return self.factor * now.load_kwh


class Copy(Attack):
    def guess(self, meter):
        return meter.kwh


def first_reading(policy, **keywords):
    return replay(HOME, policy=policy, **keywords).trace["grid_kwh"][0]


def test_keywords_give_what_the_commands_options_do(sim, write_homes):
    path = write_homes(2)
    flags = "--meter h1 --from 2024-01-02 --capacity-kwh 10 --tariff 0.3 --seed 4 --json --out trace.csv"
    printed = json.loads(sim("replay", path, *flags.split())[1])
    result = replay(read(path, meter="h1", from_="2024-01-02"), capacity_kwh=10, tariff=0.3, seed=4)
    assert result.scores.to_dicts() == printed["homes"]
    written = pl.read_csv("trace.csv", schema_overrides={"time": pl.Datetime("ms", "UTC")})
    assert_frame_equal(result.trace.drop("policy"), written, abs_tol=1e-9)
    assert "10 kWh usable" in repr(result)


def test_a_sweep_is_one_batch_and_each_value_reaches_its_own_row(monkeypatch):
    simulate, batches = fleet.simulate, []
    monkeypatch.setattr(fleet, "simulate", lambda runs, *rest: batches.append(len(runs)) or simulate(runs, *rest))
    result = replay(HOME, policy=Level, kwh=np.linspace(0.3, 1.2, 10))
    assert batches[0] == 10
    assert result.scores["policy"][1] == "Level(kwh=0.4)"
    firsts = result.trace.group_by("policy", maintain_order=True).first()["grid_kwh"]
    assert firsts.to_list() == pytest.approx(result.scores["kwh"].to_list())


def test_a_parameter_goes_to_the_policies_that_have_it():
    result = replay(HOME, policy=[Scaled, Level, "nill"], gain=[1, 2])
    assert result.scores["policy"].to_list() == ["Scaled(gain=1)", "Scaled(gain=2)", "Level", "nill"]
    assert result.trace.filter(policy="Scaled(gain=2)")["grid_kwh"][0] == pytest.approx(2 * HOME.load_kwh[0], abs=1e-6)


@pytest.mark.parametrize(("name", "values"), [("veil_strength", [0, 0.5, 2]), ("cost_weight", [0, 0.5, 1])])
def test_a_swept_setting_gives_the_traces_of_separate_runs(name, values):
    tariff = "00:00=0.12,07:00=0.32"
    swept = replay(HOME, tariff=tariff, **{name: values}).trace
    apart = pl.concat(replay(HOME, tariff=tariff, **{name: value}).trace for value in values)
    assert_frame_equal(swept.drop("policy"), apart.drop("policy"), check_exact=True)


def test_the_command_sweeps_too(sim, write_homes):
    Path("my.py").write_text(LEVEL.format(0.5))
    out = sim("replay", write_homes(2), "--policy", "my.py:Level", "--param", "kwh=0.2,1", "--jobs", 2, "--json")[1]
    assert [each["parameters"] for each in json.loads(out)["policies"]] == [{"kwh": 0.2}, {"kwh": 1}]


def test_a_class_with_no_file_runs_on_other_processes(write_homes):
    scope = {"__name__": "__main__"}
    exec(LEVEL.format(0.7), scope)
    homes = read(write_homes(2))
    assert_frame_equal(*(replay(homes, policy=scope["Level"], jobs=jobs).trace for jobs in (1, 2)))


def test_an_edit_is_never_ignored_even_if_it_keeps_the_files_size_and_time(tmp_path):
    script, beside = tmp_path / "my.py", tmp_path / "my_levels.py"
    script.write_text(LEVEL.format(0.5))
    assert first_reading(f"{script}:Level") == 0.5
    edits = [(script, LEVEL.format(0.7), 0.7), (beside, "KWH = 0.2", 0.7)]
    edits += [(script, "import my_levels" + LEVEL.format("my_levels.KWH"), 0.2), (beside, "KWH = 0.9", 0.9)]
    for path, text, reading in edits:
        path.write_text(text)
        os.utime(path, (0, 0))
        assert first_reading(f"{script}:Level") == reading


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("self.kwh * 2", r"my\.py, line 6, in Level\.decide: it returned nothing"),
        ("if now.slot % 24: return 1", r"my\.py, line 6, in Level\.decide: it returned nothing"),
        ("return [1, 2]", "it returned a list"),
        ("return now.lod_kwh", r"my\.py, line 7, in Level\.decide: AttributeError.*\n +return now\.lod_kwh"),
        ("import numpy; return numpy.ones(2) @ numpy.ones(3)", r"my\.py, line 7, in Level\.decide: ValueError"),
        ("return (", r"my\.py, line 7: SyntaxError"),
        ("return 1\nimport absent", r"my\.py, line 8: ModuleNotFoundError"),
        ("return 1\n    def __init__(self): pass", r"is built as Level\(home, "),
    ],
)
@pytest.mark.parametrize("command", ["replay", "audit"])
def test_an_error_in_a_policy_names_its_file_and_line(sim, write_homes, command, body, message):
    Path("my.py").write_text(LEVEL.format(0.5).replace("return self.kwh", body))
    status, out, err = sim(command, write_homes(1), "--policy", "my.py:Level")
    assert (status, out) == (2, "")
    assert re.search(message, err), err


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: replay(HOME, capacity_kw=3), "did you mean capacity_kwh"),
        (lambda: replay(HOME, policy=Level, kw=3), "did you mean kwh"),
        (lambda: replay(HOME, efficiency=90), "efficiency: '90' is not a fraction"),
        (lambda: replay(HOME, capacity_kwh=[2, 5]), "capacity_kwh takes one value"),
        (lambda: replay(HOME, veil_strength=[1, 99]), "veil_strength: '99' is not a strength"),
        (lambda: replay(HOME, policy=Level, kwh=[]), "from 1 to"),
        (lambda: replay(HOME, policy=Level, kwh=[1, 1.0]), "two policies of this run are called Level"),
        (lambda: replay(HOME, policy=Level(None)), "not an instance"),
        (lambda: replay(HOME, policy=Copy), "extends sim.api.HomePolicy"),
        (lambda: replay(HOME, policy=[]), "empty list"),
        (lambda: replay(HOME, meter="1"), "option of read"),
        (lambda: replay("home.csv"), "read(FILE)"),
        (lambda: replay([HOME, HOME]), "same meter_id"),
        (lambda: read([]), "given none"),
        (lambda: read("home.csv", timzone="UTC"), "did you mean timezone"),
        (lambda: audit(HOME, attack="lod"), "there is no attack 'lod'"),
        (lambda: audit(HOME, attack=Level), "extends sim.api.Attack"),
        (lambda: audit(replay(HOME, policy="none"), capacity_kwh=3), "no option 'capacity_kwh'"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        call()


def test_the_audit_of_a_result_is_that_of_the_command(sim, write_homes):
    path = write_homes(1, days=7)
    (printed,) = json.loads(sim("audit", path, "--attack", "surprise", "--attack", "identity", "--json")[1])["audits"]
    found, untested = audit(replay(read(path)), attack=["surprise", "identity"]).to_dicts()
    (finding,) = printed["findings"]
    assert all(found[key] == finding[key] for key in ("key", "before", "after", "floor", "verdict"))
    assert [found["low"], found["high"]] == finding["interval"]
    assert (untested["topic"], untested["verdict"], untested["after"]) == ("Identity", "not tested", None)


def test_an_attack_of_ones_own_is_paired_and_gets_a_floor_and_an_interval():
    result = replay(FORTNIGHT, policy="best-effort", capacity_kwh=2)
    (found,) = audit(result, attack=["none", Copy]).to_dicts()
    load, grid = (result.trace[name].to_numpy() for name in ("load_kwh", "grid_kwh"))
    assert found["before"] == 1
    assert found["after"] == pytest.approx(1 - np.mean((load - grid) ** 2) / load.var(), abs=0.005)
    assert found["low"] < found["after"] < found["high"]
    assert found["floor"] < found["after"]


def test_an_attack_that_ignores_the_meter_scores_its_floor_and_never_sees_the_days_it_is_scored_on():
    class Clock(Attack):
        def truth(self, home):
            return home.occupied

        def fit(self, meter, truth):
            self.truth_seen = truth
            self.by_hour = np.nanmean(truth.reshape(-1, meter.per_day), axis=0)

        def guess(self, meter):
            return np.where(np.isnan(self.truth_seen), np.resize(self.by_hour, len(meter.kwh)), self.truth_seen)

    (found,) = audit(FORTNIGHT, policy="nill", attack=["none", Clock]).to_dicts()
    assert found["unit"] == "MCC"
    assert 0 < found["after"] == pytest.approx(found["floor"])
    assert found["after"] < 1


def test_the_command_adds_an_attack_which_can_warn(sim, write_homes):
    source = "from sim.api import Attack\nclass Mine(Attack):\n    question = 'routine'\n    def guess(self, meter): {}"
    words = "audit", write_homes(1, days=6), "--policy", "none", "--attack", "my.py:Mine"
    Path("my.py").write_text(source.format("return meter.kwh"))
    (found,) = json.loads(sim(*words, "--json", "--report", "audit.html")[1])["audits"]
    assert {"load", "own_routine:Mine"} <= {each["key"] for each in found["findings"]}
    assert found["answers"][1] == {"key": "routine", "subject": "when you wake and sleep", "verdict": "visible"}
    for body, message in [("pass", "it must return a number for each"), ("return 1 / 0", "ZeroDivisionError")]:
        Path("my.py").write_text(source.format(body))
        status, _, err = sim(*words, "--attack", "none")
        assert status == 2 and f"my.py, line 4, in Mine.guess: {message}" in err


def test_the_import_paths_of_release_0_2_still_work(write_homes):
    from controller.core.policies.one_home import HomePolicy as OldHomePolicy
    from sim.recordings import ReadOptions, read_recordings
    from sim.replay.scores import score
    from sim.replay.setup import Setup

    path, setup = write_homes(1), Setup(warmup_days=1).with_policy("smooth")
    (trace,) = fleet.replay(read_recordings([path], ReadOptions()).homes, setup)
    assert score(trace, setup).roughness_ratio == replay(read(path), warmup_days=1).scores["roughness_ratio"].item()
    assert OldHomePolicy is HomePolicy


def test_the_documented_examples_run_from_outside_the_checkout(sim, write_homes):
    page = (CHECKOUT / "docs/research.md").read_text().partition("## Requirements")[0]
    script, *classes = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    write_homes(1, days=7, name="home.csv")
    Path("my.py").write_text("\n".join(classes))
    Path("script.py").write_text(script)
    assert runpy.run_path("script.py")["result"].scores.height > 1
    commands = re.findall(r"^sim (.*)", page, re.MULTILINE)
    assert [sim(*command.split())[::2] for command in commands] == [(0, "")] * 3


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    notebook = nbformat.read(CHECKOUT / "examples/new_policy.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(findings.drop_nulls('after').height)"))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(output.get("data", {}).get("text/html", "").startswith("<iframe") for output in outputs)
    assert outputs[-1].text == "10\n"  # Five policies by two attacks.


def test_a_plain_replay_loads_no_library_that_it_does_not_use():
    code = "import sys; from sim.commands import main; main(['replay', '--policy', 'nill']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=CHECKOUT)
    assert "sim.replay.engine" in loaded.stdout
    assert not {"jinja2", "polars", "pydantic", "scipy", "sklearn"} & set(loaded.stdout.split())
