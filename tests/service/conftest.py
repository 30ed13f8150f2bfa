from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import pytest

from controller.service.status import Mode, Status
from sim.loop.bench import Bench, open_bench
from sim.plant import Hardware, Home
from sim.plant.plant import PlantState

HARDWARE = Hardware(lag_s=3, charge_window_percent=(10, 95))


class Moment(NamedTuple):
    at_s: float
    status: Status
    plant: PlantState


class Moments(list):
    def between(self, start_s, end_s=float("inf")):
        chosen = Moments(moment for moment in self if start_s <= moment.at_s < end_s)
        assert chosen
        return chosen

    def of(self, name):
        return [getattr(moment.plant, name) for moment in self]

    @property
    def causes(self):
        return {moment.status.fault.cause for moment in self if moment.status.fault}

    @property
    def is_steering(self):
        return all(moment.status.mode is Mode.STEERING for moment in self)

    @property
    def is_handed_back(self):
        return not any(moment.status.holds_battery for moment in self)


def run(bench, loop, seconds):
    return Moments(Moment(bench.clock.monotonic(), each, bench.plant.state()) for each in bench.ticks(loop, seconds))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A function that sets up a bench. By default the home draws 600 W, and 1.5 kW more from 10 s on."""
    monkeypatch.setattr(Bench, "run", run, raising=False)
    folders = (tmp_path / f"state-{number}" for number in count())
    with ExitStack() as stack:

        def site(load_w=lambda at_s: 600 + 1500 * (at_s >= 10), *, hardware=None, tables=None, **options):
            tables = {"privacy": {"policy": "best-effort"}} | (tables or {})
            hardware = replace(HARDWARE, **hardware or {})
            return stack.enter_context(open_bench(Home(load_w), hardware, next(folders), tables=tables, **options))

        yield site
