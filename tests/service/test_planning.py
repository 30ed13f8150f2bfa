"""The policy inside the service: its thread, its relearning, and what it reports."""

import json
import logging
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from controller.core.policy import Policy, Situation
from controller.field.status_report import summary
from controller.service import planning
from controller.service.loop import Loop
from controller.service.planning import BackgroundPolicy
from controller.service.store import Row, Store, read_history
from controller.status.views import public_view, published
from sim.loop.bench import MONDAY_S

MINUTES = {"privacy": {"interval_minutes": 1}}
NOW = Situation(*np.array([[0.0], [0], [0.777], [0.3], [2], [0], [1]]))


class Stub(Policy):
    """Holds the meter at 1 kW. An interval leaks as many bits as the minute that it starts in."""

    def __init__(self):
        self.free = threading.Event()
        self.free.set()
        self.seen = []

    def observe(self, past):
        self.free.wait()
        if past.load_kwh == 0.777:
            raise ValueError(f"the load is {past.load_kwh}")
        self.seen.append(past)

    def decide(self, now):
        self.free.wait()
        if now.load_kwh == 0.777:
            raise ValueError(f"the load is {now.load_kwh}")
        return np.array([1 / 60])

    def leaked_bits(self):
        return self.seen[-1].start_s % 3600 / 60


@pytest.fixture
def stub(monkeypatch):
    stub = Stub()
    monkeypatch.setattr(planning, "build_policy", lambda homes: stub)
    yield stub
    stub.free.set()


def save(bench, rows):
    with closing(Store(bench.state)) as store:
        assert store.save(rows)


def test_the_weights_are_rebuilt_from_the_history(site):
    def weights(rows):
        bench = site(tables={"privacy": {}})
        save(bench, rows)
        with bench.start() as loop:
            return bench.run(loop, 1)[-1].status.weights

    rng = random.Random(0)
    # A home that exports is weighed differently from one that is not known to.
    rows = [Row(MONDAY_S - 1800 * age, 1800, rng.uniform(-0.3, 1), 0.4, 2.0) for age in range(1, 200)]
    learnt = weights(rows)
    assert learnt == weights(rows)
    assert learnt != pytest.approx(weights([]), abs=0.01)


def test_the_last_reading_is_held_while_the_history_is_relearnt(site, stub):
    bench = site(lambda _: 2100)
    save(bench, [Row(MONDAY_S - 1800, 1800, 0.3, 0.3)])
    stub.free.clear()
    with Loop(bench.config, bench.bridge, bench.clock, timeout_s=0) as loop:
        assert bench.run(loop, 20)[-1].plant.grid_w == pytest.approx(600, abs=30)


@pytest.mark.parametrize("bad", [0, 40, 99])
def test_an_error_while_relearning_is_reported_and_the_rest_is_learnt(site, stub, caplog, bad):
    bench = site()
    save(bench, [Row(MONDAY_S - 1800 * (100 - n), 1800, 0.777 if n == bad else 0.3, 0.3) for n in range(100)])
    with bench.start() as loop:
        status = bench.run(loop, 2)[-1].status
    assert len(stub.seen) == 99
    assert "could not be learnt" in status.warnings[0]
    assert "ValueError" in caplog.text
    assert "0.777" not in caplog.text


@pytest.mark.parametrize(("before_min", "after_min"), [(15, 30), (30, 15), (10, 15), (5, 60)])
def test_learning_carries_over_a_change_of_the_interval(site, stub, before_min, after_min):
    bench = site(tables={"privacy": {"interval_minutes": after_min}})
    starts_s = range(MONDAY_S - 86_400, MONDAY_S, 60 * before_min)
    save(bench, [Row(start_s, 60 * before_min, 0.01 * before_min, 0.1) for start_s in starts_s])
    with bench.start():
        assert [past.load_kwh.item() for past in stub.seen] == pytest.approx([0.01 * after_min] * (1440 // after_min))


def test_a_late_planner_gives_no_answer(stub):
    stub.free.clear()
    with ThreadPoolExecutor(1) as worker:
        policy = BackgroundPolicy(stub, worker, timeout_s=0)
        answers = [policy.decide(NOW), policy.decide(NOW)]
        stub.free.set()
    assert np.isnan(answers).all()
    assert "late" in policy.failure


def test_a_failed_planner_gives_no_answer_and_logs_no_load(stub, caplog):
    with ThreadPoolExecutor(1) as worker:
        policy = BackgroundPolicy(stub, worker, timeout_s=None)
        assert np.isnan([policy.decide(NOW), policy.decide(NOW)]).all()
    assert len(caplog.messages) == 1
    assert "0.777" not in caplog.text


def test_leaked_bits_are_stored_and_shown_as_a_daily_bound_across_a_restart(site, stub, caplog):
    bench = site(tables=MINUTES)
    save(bench, [Row(MONDAY_S - 86_400 - 60, 60, 0.01, 0.01, leaked_bits=500.0)])
    with caplog.at_level(logging.DEBUG), bench.start() as loop:
        moments = bench.run(loop, 185)
    assert [row.leaked_bits for row in read_history(bench.state, MONDAY_S)] == [0, 1, 2]
    assert moments[-1].status.leaked_bits_per_day == 1440
    with bench.start() as loop:
        status = bench.run(loop, 1)[-1].status
    assert "at most about 1440 bits a day: an upper bound" in summary(status)
    elsewhere = json.dumps([public_view(status), published(status, with_readings=True), caplog.text])
    assert "1440" not in elsewhere
    assert "bits" not in elsewhere


def test_the_default_policy_counts_leaked_bits_after_relearning(site):
    bench = site(tables={"privacy": {"interval_minutes": 1}})
    for seconds in (125, 60):
        with bench.start() as loop:
            status = bench.run(loop, seconds)[-1].status
    assert status.warnings == ()
    assert [row.leaked_bits is not None for row in read_history(bench.state)] == [True] * 3


def test_leaked_bits_that_come_after_their_interval_was_saved_are_filled_in(site, stub):
    bench = site(tables=MINUTES)
    with Loop(bench.config, bench.bridge, bench.clock, timeout_s=0.05) as loop:
        bench.run(loop, 65)
        stub.free.clear()
        bench.run(loop, 60)
        loop._recorder.save(None)
        assert read_history(bench.state)[1].leaked_bits is None
        stub.free.set()
        bench.run(loop, 60)
    assert read_history(bench.state)[1].leaked_bits == 1


def test_a_policy_without_a_bound_claims_none(site):
    bench = site(tables={"privacy": {"policy": "best-effort", "interval_minutes": 1}})
    with bench.start() as loop:
        status = bench.run(loop, 65)[-1].status
    assert (status.leaked_bits_per_day, read_history(bench.state)[0].leaked_bits) == (None, None)
