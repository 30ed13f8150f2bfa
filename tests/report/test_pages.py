"""The reports, in a real browser."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from sim.audit.findings import Audit, Finding, Skipped
from sim.commands import main
from sim.recordings import Dataset
from sim.replay.fleet import replay
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.report.replay import ReplayReport
from sim.report.wording import percent
from sim.synthetic import demo_home

HOSTILE_ID = '</script><img src=x onerror="document.title=1">'
PAINTED_SHARE = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, index) => index % 4 === 3 && value).length / (data.length / 4);
}"""


def assert_drawn_and_within_the_screen(page, canvases):
    shares = [canvas.evaluate(PAINTED_SHARE) for canvas in page.locator("canvas:visible").all()]
    assert len(shares) == canvases and min(shares) > 0.02
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


@pytest.fixture
def fleet_file(tmp_path):
    homes = {meter_id: demo_home(seed, 4, 1800) for seed, meter_id in enumerate([HOSTILE_ID, "meter-77", "meter-88"])}
    with (tmp_path / "fleet.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["meter_id", "time", "kwh"])
        for meter_id, home in homes.items():
            writer.writerows([meter_id, *row] for row in zip(home.times_s, home.load_kwh.round(3), strict=True))
    return tmp_path / "fleet.csv"


@pytest.fixture
def run(tmp_path, capsys):
    """A function that runs a command and gives its report and its JSON."""

    def command(*words):
        assert main([*map(str, words), "--report", str(tmp_path / "report.html"), "--json"]) == 0
        return tmp_path / "report.html", json.loads(capsys.readouterr().out)

    return command


@pytest.mark.parametrize("width", [360, 1200])
def test_one_home_with_gaps_weights_and_a_clock_change(open_page, tmp_path, width):
    home, setup = demo_home(0, 30, 1800), Setup().with_policy("best-effort")
    home = replace(
        home, timezone="Europe/Berlin", load_kwh=np.where(np.arange(1440) // 100 == 3, np.nan, home.load_kwh)
    )
    (trace,) = replay([home], setup)
    report = ReplayReport(Dataset([home], "Synthetic home", synthetic=True), [setup])
    scored = score(trace, setup)
    report.add(replace(trace, weights={"first": np.full(30, 0.7), "second": np.full(30, 0.3)}), scored)
    report.write(tmp_path / "report.html")

    page = open_page(tmp_path / "report.html", width)
    assert "made up" in page.inner_text("header")
    assert page.locator(".tile b").first.inner_text() == percent(scored.roughness_ratio)
    assert_drawn_and_within_the_screen(page, canvases=5)


def test_zooming_by_button_drag_and_leak(open_page, run):
    page = open_page(run("replay", "--policy", "best-effort")[0])
    page.get_by_role("button", name="All", exact=True).click()
    assert page.inner_text(".period").replace(",", "") == "Mon 4 Mar 2024 to Sun 31 Mar 2024"

    box = page.locator(".power").bounding_box()
    page.mouse.move(box["x"] + 52, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 50 + (box["width"] - 56) * 2.5 / 28, box["y"] + 50)
    page.mouse.up()
    assert page.inner_text(".period").replace(",", "") == "Mon 4 Mar 2024 to Wed 6 Mar 2024"
    assert page.inner_text("output").startswith("6 Mar 1")

    leak = page.locator(".leaks button").first
    leak.click()
    assert leak.inner_text().partition(",")[0] in page.inner_text(".period").replace(",", "")


def test_a_fleet_under_two_policies_shows_an_id_as_text(open_page, run, fleet_file):
    page = open_page(run("replay", fleet_file, "--policy", "none", "--policy", "best-effort")[0], width=360)
    assert page.locator("img").count() == 0
    assert "Only 4 days" in page.inner_text("header")
    assert page.locator("#view option").first.inner_text() == f"{HOSTILE_ID} · best-effort"
    assert page.locator("#policies code").all_inner_texts() == ["best-effort", "none"]
    assert sum(map(int, page.locator("figure .bars").first.locator("b").all_inner_texts())) == 3
    page.select_option("#view", "meter-77 · none")
    assert "The battery was not used" in page.inner_text(".view:visible")
    assert_drawn_and_within_the_screen(page, canvases=4)


@pytest.mark.parametrize("command", ["replay", "size", "audit"])
def test_aggregate_only_holds_no_id_and_no_reading(open_page, run, fleet_file, command):
    path, _ = run(command, fleet_file, "--policy", "best-effort", "--aggregate-only")
    for private in ("meter-77", "meter-88", "onerror", "fleet.csv", "load_w", "Peak"):
        assert private not in path.read_text()
    assert "3 homes" in open_page(path).inner_text("body")


def test_an_audit_leads_with_what_was_stopped(open_page, tmp_path):
    findings = tuple(
        Finding("key", "presence", "<b>title</b>", "share", before, after, 0.1, 0.1, "basis")
        for before, after in ((0.9, 0.12), (0.9, 0.85), (0.1, 0.1))
    )
    audit = Audit("smooth", 1, findings, (Skipped("appliances", "needs sub-meters"),))
    ReplayReport(Dataset([demo_home(0, 1, 1800)], "Plain table"), []).write(tmp_path / "audit.html", [audit])
    page = open_page(tmp_path / "audit.html", width=360)
    assert "stops 1 of 2 attacks" in page.inner_text("h1")
    assert page.locator(".badge").all_inner_texts() == [finding.verdict for finding in findings]
    assert "<b>title</b>" in page.inner_text(".audit") and "needs sub-meters" in page.inner_text(".audit")


@pytest.mark.parametrize("width", [360, 1200])
def test_the_sizing_leads_with_its_recommendation(open_page, run, width):
    path, result = run("size", "--policy", "best-effort", "--powers", "2,4")
    page, knee = open_page(path, width), result["recommended"]
    assert f"{knee['capacity_kwh']:g} kWh and {knee['power_kw']:g} kW" in page.inner_text("h1")
    assert page.locator("#sizes tr").count() == 1 + len(result["sizes"]) == 17
    assert_drawn_and_within_the_screen(page, canvases=2)


@pytest.mark.parametrize("command", ["replay", "size"])
def test_a_report_never_replaces_its_input(fleet_file, command):
    before = fleet_file.read_bytes()
    assert main([command, str(fleet_file), "--report", str(fleet_file)]) == 2
    assert fleet_file.read_bytes() == before
