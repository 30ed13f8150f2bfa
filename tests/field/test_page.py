"""The status page, in Chromium and Firefox, at a phone's width."""

import base64
import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from controller.service.events import fault_event
from controller.service.faults import METER_FROZEN, ActiveFault, Cause
from controller.service.status import Mode, Protection
from controller.service.store import BillSoFar, PrivacyCost, Row
from controller.status.web import ASSETS

TARIFF = "[tariff]\nprice = 0.3\n"


@pytest.fixture
def visit(open_page, free_port):
    return lambda: open_page(f"http://127.0.0.1:{free_port}/")


@pytest.fixture
def half_hours():
    """A function that gives fully protected rows, counted back from now, with 0.5 kWh on each side."""
    end_s = int(time.time()) // 1800 * 1800
    return lambda *agos, **fields: [
        Row(end_s - 1800 * ago, 1800, 0.5, 0.5, 2.0, 1.0)._replace(**fields) for ago in agos
    ]


def test_every_cause_of_a_fault_has_plain_words():
    assert set(re.findall(r'^  "([a-z-]+)": \["', (ASSETS / "words.js").read_text(), re.MULTILINE)) == set(Cause)


def test_a_first_visit_says_what_is_hidden_and_when_figures_come(serve, visit):
    serve(TARIFF).show(policy="smooth")
    page = visit()
    expect(page.locator("h1")).to_have_text("Protected")
    expect(page.locator("#reason")).to_contain_text("hiding from the meter what you switch on and off")
    expect(page.locator("#answers dd")).to_have_text(["blurred", "blurred", "blurred", "can be told"])
    expect(page.locator("#readings dd")).to_have_text(["2.35 kW", "456 W", "1.89 kW", "67%"])
    for card in ("#shares-note", "#leak-note", "#cost"):
        expect(page.locator(card)).to_contain_text(re.compile(r"first figures come by about \d\d:[03]1"))
    assert page.locator("progress").count() == 0


def test_a_lost_meter_is_explained_and_old_readings_are_marked(serve, visit):
    host, page = serve(), visit()
    expect(page.locator("#readings")).to_contain_text("2.35 kW")
    expect(page.locator("#stale")).to_be_hidden()
    host.show(protection=Protection.NONE, readings=replace(host.status.readings, is_stale=True))
    expect(page.locator("#stale")).to_contain_text("They are not live")

    fault = ActiveFault(
        Cause.METER_SILENT, "Connection reset by peer <img src=x>" + "/dev/serial" * 9, ("<b>unit_id</b>",)
    )
    events = (fault_event(0, METER_FROZEN, 120), fault_event(time.time(), fault))
    host.show(mode=Mode.STOOD_DOWN, reason=fault.message, fault=fault, readings=None, events=events)
    expect(page.locator("#reason")).to_contain_text("The meter is not answering")
    expect(page.locator("#actions li")).to_contain_text(["are plugged in", "resumes by itself"])
    expect(page.locator("#answers dd")).to_have_text(["visible now"] * 4)
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#events dd")).to_contain_text(["It still lasts", "stuck. It lasted 2 minutes"])
    assert not re.search("peer|unit_id", page.inner_text("body"))
    page.get_by_text("For the installer", exact=True).click()
    expect(page.locator("#hints li")).to_contain_text(["Connection reset by peer <img src=x>", "<b>unit_id</b>"])


def test_the_cost_is_that_of_privacy_with_the_stored_charge(serve, visit):
    since_s = int(time.time()) - 10 * 86400
    privacy = PrivacyCost(since_s=since_s, extra_bill=0.4, shortfall_kwh=2.0, price=0.3)
    serve(TARIFF).show(
        cost=BillSoFar(since_s=since_s, bill=8, bill_without_battery=10, privacy=privacy), currency="EUR"
    )
    page = visit()
    expect(page.locator("#cost h2")).to_contain_text("Privacy has cost 1.00 EUR since")
    expect(page.locator("#cost p")).to_contain_text(re.compile("against this battery without Loadveil.*37 EUR a year"))


def test_ten_minutes_are_not_called_a_week(serve, save_rows, visit, half_hours):
    (row,) = half_hours(1, observed_s=600)
    save_rows([row._replace(start_s=row.start_s - 86400, protected_share=None), row])
    serve()
    page = visit()
    started = time.strftime("%H:%M", time.gmtime(row.start_s + 1200))
    expect(page.locator("#shares dt")).to_have_text([re.compile(f"Since .*{started}")])
    expect(page.locator("#shares dd")).to_have_text(["100%"])


def test_an_outage_is_marked_and_named_beside_the_totals(serve, save_rows, visit, half_hours):
    save_rows(half_hours(*range(1, 7), *range(31, 400)))
    serve()
    page = visit()
    expect(page.locator("#totals")).to_contain_text("no readings for 12 hours")
    assert page.locator("#chart .gaps").evaluate("gap => gap.getBBox().width") > 100
    expect(page.locator("#shares dt")).to_have_text(["Last 24 hours", "Last 7 days"])
    expect(page.locator("#shares dd")).to_have_text([re.compile("49%|50%"), "93%"])
    for key in ["End", *["ArrowLeft"] * 6]:
        page.locator("#chart").press(key)
    expect(page.locator("#chart output")).to_contain_text("no readings")


@pytest.mark.parametrize(
    ("solar_kwh", "home"), [(0.7, "used 0.8 kWh, and your solar made 2.8 kWh"), (None, "had 2.0 kWh to spare")]
)
def test_use_generation_and_export_are_named(serve, save_rows, visit, half_hours, solar_kwh, home):
    save_rows(half_hours(1, 2, 3, 4, load_kwh=-0.5, grid_kwh=-0.25, solar_kwh=solar_kwh))
    host = serve()
    host.show(readings=replace(host.status.readings, load_w=-900.0, grid_w=-400.0, solar_w=solar_kwh and 1200.0))
    page = visit()
    expect(page.locator("#totals")).to_contain_text(f"{home}. The meter counted 0.0 kWh imported and 1.0 kWh exported")
    tiles = ["Your home uses300 W", "Your solar makes1.20 kW"] if solar_kwh else ["Spare solar900 W"]
    expect(page.locator("#readings div")).to_contain_text([*tiles, "You export400 W"])


def test_a_changed_password_and_a_stopped_gateway_are_told_apart(serve, visit, browser_page):
    host = serve('password = "zwölf Böcke: 12"')
    browser_page.set_extra_http_headers(
        {"Authorization": f"Basic {base64.b64encode(':zwölf Böcke: 12'.encode()).decode()}"}
    )
    page = visit()
    expect(page.locator("h1")).to_have_text("Protected")
    host.stop()
    expect(page.locator("h1")).to_have_text("No answer")
    expect(page.locator("#stale")).to_be_visible()
    serve('password = "another one now"')
    expect(page.locator("#reason")).to_contain_text("The password has changed")


def test_a_history_that_cannot_be_read_says_so(serve, visit, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "state.db").write_text("no database " * 100)
    serve()
    expect(visit().locator("#totals")).to_contain_text("The history cannot be shown: Cannot read the history")


def test_a_past_charge_is_as_it_was_with_another_capacity(serve, save_rows, visit, half_hours):
    save_rows([*half_hours(2, stored_kwh=7.1), *half_hours(1, stored_kwh=7.1, soc_percent=81.0)])
    serve()
    page = visit()
    expect(page.locator("#totals")).to_contain_text("used 1.0 kWh")
    for key, ending in (("End", "charge 81%."), ("Home", "meter 1.00 kW.")):
        page.locator("#chart").press(key)
        assert page.inner_text("#chart output").endswith(ending)


def test_the_weeks_leak_by_day_and_its_worst_moments(serve, save_rows, visit, half_hours):
    (worst,) = half_hours(100, leaked_bits=30.0, load_kwh=2.0, cause="empty")
    save_rows([worst, *half_hours(*range(1, 200), leaked_bits=0.0), *half_hours(200, leaked_bits=10.0)])
    serve()
    page = visit()
    expect(page.locator("#moments dd")).to_contain_text(["75% of the leak. At 4.00 kW, the battery was empty", "25%"])
    expect(page.locator("#moments dt").first).to_contain_text(time.strftime("%H:%M", time.gmtime(worst.start_s)))
    read_out = []
    for _ in range(7):
        page.locator("#leak-chart").press("ArrowRight")
        read_out.append(page.inner_text("#leak-chart output"))
    assert read_out[0].endswith("not counted.")
    assert [text[:3] for text in read_out if "30.0 bits" in text] == [time.strftime("%a", time.gmtime(worst.start_s))]


def test_charts_printed_from_a_phone_are_not_enlarged(serve, save_rows, visit, half_hours):
    """A browser lays the page out for paper with no chance for a script in between, so this does it all in one go."""
    save_rows(half_hours(*range(1, 100), leaked_bits=1.0))
    serve()
    page = visit()
    expect(page.locator("#leak-chart")).to_be_visible()
    on_paper, afterwards = page.evaluate("""() => {
        const scales = () => [...document.querySelectorAll(".chart svg")].map((svg) => svg.getScreenCTM().a);
        const pair = document.querySelector("#leak-figures");
        dispatchEvent(new Event("beforeprint"));
        document.body.style.width = "190mm";  // A4, less its margins.
        pair.style.gridTemplateColumns = "1fr 1fr";  // The phone's single column is for screens only.
        const onPaper = scales();
        document.body.style.width = pair.style.gridTemplateColumns = "";
        dispatchEvent(new Event("afterprint"));
        return [onPaper, scales()];
    }""")
    assert on_paper == pytest.approx([1, 1], abs=0.1), "its 12 px labels are within about a pixel of their size"
    assert afterwards == pytest.approx([1, 1], abs=0.01)
