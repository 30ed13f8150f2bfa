"""The reports, in Chromium and Firefox. Pages open at a phone's width unless a test says otherwise."""

import csv
import io
import json
import re
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sim.api import HomePolicy, replay
from sim.commands import main
from sim.synthetic import demo_home, with_solar

HOSTILE_ID = '</script><img src=x onerror="document.title=1">' + "x" * 80
NIGHT_RATE = "--tariff 00:00=0.12,07:00=0.32 --currency EUR"
MONTH = replace(demo_home(0, 28, 3600), meter_id="home")
FILES = {
    "gaps": [replace(MONTH, load_kwh=np.where(np.arange(672) // 48 == 3, np.nan, MONTH.load_kwh))],
    "week": [MONTH.part(0, 8 * 24)],
    "five-days": [MONTH.part(0, 5 * 24)],
    "solar": [with_solar(MONTH.part(0, 8 * 24), 8, 0)],
    "constant": [replace(MONTH.part(0, 3 * 24), load_kwh=np.full(72, 0.4))],
    "fleet": [
        replace(demo_home(seed, 2, 3600), meter_id=name) for seed, name in enumerate([HOSTILE_ID, "m-77", "m-88"])
    ],
}
AUDIT = "audit gaps --timezone Europe/Berlin --policy stepping --attack surprise --attack leakage --attack occupancy"
FLEET = "replay fleet --policy none --policy best-effort"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A function from a command, with the name of one of `FILES`, to its report and its JSON. Each runs once."""

    @cache
    def run(command):
        name, file, *words = command.split()
        folder = tmp_path_factory.mktemp(file)
        with (folder / "homes.csv").open("w") as table:
            rows = [
                [home.meter_id, *row] for home in FILES[file] for row in zip(home.times_s, home.load_kwh, strict=True)
            ]
            csv.writer(table).writerows([["meter_id", "time", "kwh"], *(row for row in rows if row[2] == row[2])])
        with redirect_stdout(io.StringIO()) as printed:
            assert (
                main([name, str(folder / "homes.csv"), *words, "--report", str(folder / "report.html"), "--json"]) == 0
            )
        return folder / "report.html", json.loads(printed.getvalue())

    return run


@pytest.fixture
def show(report, open_page):
    return lambda command, width=360: open_page(report(command)[0].as_uri(), width)


def bottom_of(locator):
    return locator.evaluate("element => element.getBoundingClientRect().bottom")


def test_an_audit_names_what_shows_and_what_was_not_tested(report, show):
    page, (audit,) = show(AUDIT), report(AUDIT)[1]["audits"]
    verdicts = {each["subject"]: each["verdict"] for each in audit["answers"]}
    headline = page.inner_text("h1")
    assert "Not tested: when you wake and sleep, which home this is." in headline
    assert all(subject in headline for subject, verdict in verdicts.items() if "hidden" not in verdict)
    assert page.locator("#answers .badge").all_inner_texts() == list(verdicts.values())
    assert len(set(page.locator(".finding .lay").all_inner_texts())) == len(audit["findings"]) == 9


def test_a_few_days_reassure_of_nothing(show):
    page = show("audit five-days --policy best-effort --capacity-kwh 50 --power-kw 20")
    assert page.inner_text("h1").startswith("Nothing could be tested")
    assert "needs 6 days" in page.inner_text("#answers")


@pytest.mark.parametrize("command", ["replay", "audit --attack surprise"])
def test_leak_and_cost_stand_side_by_side_on_a_phones_first_screen(report, show, command):
    name, _, options = command.partition(" ")
    command = f"{name} week --policy best-effort --policy stepping {options} {NIGHT_RATE}"
    page, tradeoff = show(command), report(command)[1]["tradeoff"]
    chosen = tradeoff["recommended"]
    assert page.locator("h2").first.inner_text() == f"Recommended: {chosen['policy']}"
    assert page.locator("#options .chosen .n").all_inner_texts()[1:] == [
        f"{chosen[key]:,.0f}" for key in ("yearly_cost", "yearly_bill")
    ]
    assert page.locator("#options small").count() == 4
    assert "not tested" not in page.inner_text("#options")
    assert "Your prices: 0.12 to 0.32 EUR a kWh" in page.inner_text("#prices")
    assert bottom_of(page.locator("#prices")) < page.viewport_size["height"]


def test_the_sizing_compares_truly_and_calls_its_guesses_so(report, show):
    command = "size solar --policy best-effort --capacities 0.2,7.5 --power-kw 5 --battery-years 4"
    page, result = show(command), report(command)[1]
    small, large = result["sizes"]
    assert small["yearly_cost"] < large["yearly_cost"] and small["leak"] > large["leak"] + 0.2
    assert page.inner_text("h1") == "Choose about 7.5 kWh and 5 kW"
    assert "at guessed electricity and battery prices" in page.inner_text(".lede")
    assert f"0.2 kWh and 5 kW would leak {small['leak']:.0%}" in page.inner_text(".lede")
    assert "0.08 for exports" in page.inner_text("#cost") and "our prices" not in page.inner_text("body")
    page.locator(".curve").first.press("End")
    assert page.locator(".curve output").first.inner_text().startswith("7.5 kWh, 5 kW: leak")


def test_gaps_are_counted_at_the_top_and_marked_as_missing(show):
    page = show(AUDIT)
    assert "48 readings are missing: 7.1% of the period" in page.inner_text("header")
    heat = page.locator(".heat").first
    assert heat.locator(".gaps").get_attribute("fill").startswith("url(#stripes")
    for key in ["Home", *["ArrowRight"] * 7, "ArrowDown"]:
        heat.press(key)
    assert heat.locator("output").inner_text() == "Mon 11 Mar 01:00: no readings."
    page.get_by_role("button", name="All", exact=True).click()
    share = page.locator(".power .gaps").evaluate("gap => gap.getBBox().width / (gap.ownerSVGElement.clientWidth - 58)")
    assert share == pytest.approx(2 / 28, abs=0.005)


def test_a_constant_load_gets_plain_words(show):
    page = show("replay constant --policy stepping")
    assert "More than the load, which is flat" in page.inner_text("#figures")
    assert page.locator(".leaks").count() == 0


def test_the_period_is_on_the_homes_clock_and_the_theme_is_dark(show):
    page = show("replay five-days --policy none --timezone America/Chicago --from 2024-03-05 --to 2024-03-06")
    assert page.inner_text("#period").startswith("5 Mar 2024 to 6 Mar 2024")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 21, 23)"


def test_zooming_by_button_drag_and_leak(show):
    page = show(AUDIT, width=1200)
    page.get_by_role("button", name="All", exact=True).click()
    assert page.inner_text(".period") == "Mon 4 Mar 2024 to Mon 1 Apr 2024"

    page.locator(".power").scroll_into_view_if_needed()
    box = page.locator(".power").bounding_box()
    page.mouse.move(box["x"] + 53, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 52 + (box["width"] - 58) * 2.5 / 28, box["y"] + 50)
    page.mouse.up()
    assert page.inner_text(".period") == "Mon 4 Mar 2024 to Wed 6 Mar 2024"

    assert "0.0" not in page.inner_text(".leaks")
    leak = page.locator(".leaks button").first
    leak.click()
    assert leak.inner_text().partition(",")[0] in page.inner_text(".period")


def test_solar_is_not_called_use(show):
    page = show("replay solar --policy self-consumption --warmup-days 4")
    assert page.inner_text(".timeline h2").startswith("The home’s use less its solar")  # noqa: RUF001


def test_a_long_id_stays_text_and_wraps(show):
    page = show(FLEET)
    assert page.locator("img").count() == 0
    assert HOSTILE_ID in page.inner_text("#homes")
    clipped = (
        "[...document.querySelectorAll('table')].filter(table => table.offsetWidth > table.parentNode.clientWidth)"
    )
    assert page.evaluate(f"{clipped}.length") == 0


def test_after_back_the_chooser_names_the_home_that_is_shown(show):
    page = show(FLEET)
    page.select_option("#view", "m-77 · none")
    assert "The battery was not used" in page.inner_text(".view:visible")
    page.goto(page.url + "?elsewhere")
    page.go_back()
    page.wait_for_selector(".view:visible .power svg")
    meter_id = page.locator("#view").input_value().rpartition(" · ")[0]
    assert page.inner_text(".view:visible .timeline .soft").endswith(meter_id)


def test_the_advice_shows_its_config(report, show):
    command = f"advise week --policy smooth --cost-weight 0.5 {NIGHT_RATE}"
    page, advice = show(command), report(command)[1]
    assert page.inner_text("#config") == advice["recommended"]["config"]
    assert "EUR for the same battery without Loadveil" in page.inner_text("#cost")
    assert page.locator("#options tr").count() == 5


def test_the_bits_stand_below_the_lay_answers(show):
    command = f"advise week --policy smooth --cost-weight 0.5 {NIGHT_RATE}"
    page = show(command)
    bits = page.locator(".tile", has_text="Leak bound")
    assert re.search(r"\d bits a day", bits.inner_text())
    assert bottom_of(page.locator("#answers")) < bottom_of(page.locator("#cost")) < bottom_of(bits)
    assert "no measure of privacy" in page.inner_text("#figures")


def test_a_result_draws_itself_in_a_notebook(open_page, tmp_path):
    class Shared(HomePolicy):
        share = 1.0

        def decide(self, now):
            return now.load_kwh

        def weights(self):
            return {"first": self.share, "second": 1 - self.share}

    result = replay(replace(MONTH.part(0, 72), meter_id=HOSTILE_ID), policy=Shared, share=[0.7, 1])
    (path := tmp_path / "cell.html").write_text(f"<!doctype html><meta charset=utf-8>{result._repr_html_()}", "utf-8")
    page = open_page(path.as_uri(), 900)
    page.wait_for_function("document.querySelector('iframe').contentDocument.querySelector('.weights svg')")
    in_frame = lambda script: page.evaluate(f"(document => {script})(frames[0].document)")  # noqa: E731
    assert "Shared(share=0.7)" in in_frame("document.querySelector('#policies').innerText")
    assert in_frame("document.querySelector('.timeline .soft:last-child').innerText").endswith(HOSTILE_ID)
    assert in_frame("document.querySelectorAll('img').length") == 0
    assert in_frame("document.querySelectorAll('.weights').length") == 1, "one expert alone is not worth a chart"
    page.wait_for_function("document.querySelector('iframe').offsetHeight >= frames[0].document.body.offsetHeight")


@pytest.mark.parametrize("command", ["replay", "size --capacities 2 --powers 2", "audit"])
def test_aggregate_only_holds_no_id_and_no_reading(report, command):
    name, _, options = command.partition(" ")
    text = report(f"{name} fleet {options} --policy best-effort --aggregate-only")[0].read_text()
    for private in ("m-77", "m-88", "onerror", "homes.csv", '"load_w":', "Peak"):
        assert private not in text
    assert "3 homes" in text


@pytest.mark.parametrize("command", ["replay", "size", "advise"])
def test_a_report_never_replaces_its_input(tmp_path, command):
    (path := tmp_path / "home.csv").write_text("time,kwh\n")
    assert main([command, str(path), "--report", str(path)]) == 2
    assert path.read_text() == "time,kwh\n"
