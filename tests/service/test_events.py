from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from controller.errors import InputError
from controller.field.event_report import as_lines, parse_since
from controller.field.history import as_csv
from controller.service import budget, faults
from controller.service.events import EventKind, fault_event, moment
from controller.service.state_dir import StateDir
from controller.service.store import Row, Store, read_events, read_history
from controller.status.views import public_view
from firmware_bridge.devices import Storage
from sim.loop.bench import MONDAY_S
from sim.plant import Fault

MINUTES = {"privacy": {"policy": "best-effort", "interval_minutes": 1}}
BERLIN = ZoneInfo("Europe/Berlin")


def spans(bench):
    """Each event's cause, start and end, in seconds since the bench was set up."""
    return [
        (event.cause, event.time_s - MONDAY_S, event.end_s and event.end_s - MONDAY_S)
        for event in read_events(bench.state)
    ]


def near(seconds):
    return pytest.approx(seconds, abs=6)


def test_a_fault_a_pause_and_a_stop_are_stored_with_their_ends_and_explain_the_export(site):
    bench = site(lambda _: 600, tables=MINUTES, battery="fronius-gen24")
    bench.plant.inject(Fault.UNPLUGGED, 30, after_s=130, device="meter")
    with bench.start() as loop:
        bench.run(loop, 250)
        loop.set_paused(True)
        bench.run(loop, 45)
    bench.clock.sleep(135)
    with bench.start() as loop:
        assert [event.cause for event in bench.run(loop, 10)[-1].status.events] == ["meter-silent"]
        loop.set_paused(False)
        bench.run(loop, 45)
    assert spans(bench) == [
        ("meter-silent", near(135), near(163)),
        ("pause", near(250), near(440)),
        ("stopped", near(295), near(430)),
        ("stopped", near(485), None),
    ]
    causes = [line.rpartition(",")[2] for line in as_csv(read_history(bench.state)).splitlines()]
    assert causes[0] == "cause" and causes[2:4] == ["", "meter-silent"]
    assert causes[5:8] == ["paused", "not-running", "not-running"]


def test_a_crash_ends_the_fault_that_was_open_and_is_told_at_the_next_start(site):
    bench = site()
    bench.plant.inject(Fault.UNPLUGGED, 100, after_s=10, device="meter")
    bench.run(bench.start(), 30)
    bench.clock.sleep(570)
    bench.start()
    assert spans(bench) == [("meter-silent", near(15), near(15)), ("crashed", near(15), 600)]


def test_a_failed_hand_back_is_told_beside_the_fault_that_caused_it(site):
    bench = site(battery="victron-ess")
    bench.plant.inject(Fault.UNPLUGGED, 60, after_s=20, device="battery")
    with bench.start() as loop:
        moments = bench.run(loop, 110)
    assert {"battery-silent", "hand-back-failed"} <= {cause for cause, *_ in spans(bench)}
    assert [public_view(moments.between(at_s)[0].status)["hand_back_owed"] for at_s in (15, 60, 105)] == [0, 1, 0]


def test_a_fault_that_comes_and_goes_is_saved_once_a_minute(site, monkeypatch):
    bench, saves, real_save = site(), [], Store.save
    for number in range(8):
        bench.plant.inject(Fault.SENTINELS, 8, after_s=10 + 20 * number, device="meter")
    with bench.start() as loop:
        monkeypatch.setattr(Store, "save", lambda *args: (saves.append(bench.clock.monotonic()), real_save(*args))[1])
        bench.run(loop, 180)
        assert [at_s for at_s in saves if at_s > 1] == [near(15), near(75), near(135)]
    assert [cause for cause, *_ in spans(bench)] == ["meter-silent"] * 8 + ["stopped"]


def test_events_are_bounded_and_a_frequent_cause_leaves_the_others(tmp_path):
    with closing(Store(state := StateDir(tmp_path))) as opened:
        opened.add_event(start := moment(0, EventKind.START, "started"))
        frozen = [fault_event(at_s, faults.METER_FROZEN, at_s + 1) for at_s in range(0, 2100, 2)]
        for number, event in enumerate(frozen, 1):
            opened.add_event(event)
            if number % 50 == 0:
                opened.save()
    assert read_events(state) == [start, *frozen[-1000:]]
    assert read_events(state, 2096.5) == frozen[-2:]


def test_the_write_budget_is_low_from_80_percent_until_its_refill(site):
    bench = site()
    with closing(Store(bench.state)) as opened:
        spending = budget.Budget(opened, bench.clock)
        lows = [spending("mode", Storage.STORED) and spending.is_low for _ in range(40)]
        assert lows == [False] * 38 + [True] * 2
        bench.clock.sleep(86_400)
        spending.keep_time()
        assert not spending.is_low


def test_an_interval_of_format_1_has_no_known_cause_and_a_learnt_one_none():
    rows = [Row(MONDAY_S, 60, 1, 1), Row(MONDAY_S + 120, 60, 1, 1, 1, 0.5), Row(MONDAY_S + 180, 60, 1, 1, 1, 1.0)]
    assert [line.rpartition(",")[2] for line in as_csv(rows).splitlines()] == ["cause", "", "", "unknown", ""]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("03:00", "2027-03-28T03:00+02:00"),
        ("23:30", "2027-03-27T23:30+01:00"),
        ("12h", "2027-03-27T20:00+01:00"),  # The clocks went forward in that night.
        ("2 Days ago", "2027-03-26T08:00+01:00"),
        ("90min", "2027-03-28T07:30+02:00"),
        ("yesterday", "2027-03-27T00:00+01:00"),
        ("2027-01-31", "2027-01-31T00:00+01:00"),
        ("2027-01-31 03:00", "2027-01-31T03:00+01:00"),
        ("2027-01-31T03:00Z", "2027-01-31T03:00Z"),
    ],
)
def test_since_is_read_on_the_sites_clock(text, expected):
    assert parse_since(text, datetime(2027, 3, 28, 9, tzinfo=BERLIN)) == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize("text", ["", "3 months", "25:00", "01/02/2027", "12", "9" * 30 + "d"])
def test_a_since_that_is_unclear_is_refused(text):
    with pytest.raises(InputError, match="write it like"):
        parse_since(text, datetime(2027, 3, 28, 9, tzinfo=BERLIN))


def test_an_event_reads_as_one_line_in_local_time():
    events = [fault_event(MONDAY_S + 7200, faults.METER_FROZEN, MONDAY_S + 7325)]
    assert list(as_lines(events, BERLIN, is_running=True)) == [
        "2027-01-04 03:00:00 CET  meter-frozen      the meter's reading has stopped changing"
        " (for 0:02:05, until 03:02:05)"
    ]
