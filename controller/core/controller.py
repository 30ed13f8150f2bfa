"""The one controller that the gateway and every replay run."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from controller.core.big_loads import BigLoads
from controller.core.export_cover import EXPORT_KW, ExportCover
from controller.core.guard import Guard, absorbed_kw
from controller.core.integrator import IntervalIntegrator, OpenInterval
from controller.core.planner import Planner
from controller.core.policy import Homes, InstantRule, Interval, Policy
from controller.core.snapshot import Command, Snapshot
from controller.core.tracker import Tracker
from models.arrays import Bools, Floats

CURTAILMENT_MARGIN_KW = 0.05
"""Curtailed solar does not show on the meter. Staying this far inside the export limit draws it out, tick by tick."""


class Tick(NamedTuple):
    command: Command
    ended: Interval | None
    """The meter interval that ended since the last tick, if one did."""
    passing_kw: Floats | None
    """Big loads that are left to the grid. None if there are none."""
    balancing: Bools | bool


class Controller:
    def __init__(self, homes: Homes, policy: Policy | InstantRule) -> None:
        settings = homes.settings
        self._big_loads = BigLoads(homes)
        self._integrator = IntervalIntegrator(len(homes.batteries), settings.interval_s)
        self._strategy = Planner(homes, policy) if isinstance(policy, Policy) else policy
        self._tracker = Tracker(settings)
        self._export_cover = ExportCover(homes) if ExportCover.suits(homes) else None
        self._site = settings.site
        self._guard = Guard(homes.batteries, settings.site)
        self._lowest_grid_kw = CURTAILMENT_MARGIN_KW - settings.site.export_limit_kw

    @property
    def open_interval(self) -> OpenInterval | None:
        return self._integrator.open_interval

    @property
    def doubts_second_meter(self) -> Bools:
        return self._big_loads.second_meter.is_doubted

    def restore(self, history: Iterable[Interval], open_interval: OpenInterval | None = None) -> None:
        """Before the first tick: relearn stored intervals, oldest first, and carry on with the one that was open.

        A long history may come in several calls.
        """
        self._integrator.resume(open_interval)
        for past in history:
            self._big_loads.restore(past)
            if isinstance(self._strategy, Planner):
                self._strategy.observe(past)

    def tick(self, now: Snapshot) -> Tick:
        """Answer one fresh sample."""
        big_loads, integrator, strategy = self._big_loads, self._integrator, self._strategy
        rest, onset = big_loads.rest_of_home(now)
        if onset:
            integrator.set_aside(onset, now)
        if ended := integrator.advance(rest, big_loads.aside_kw):
            big_loads.observe(ended)
        if not isinstance(strategy, Planner):
            steady = now if now.pulsing is None else now.moved(now.pulsing.to_mean_kw)
            return Tick(self._guard.check(strategy.power_kw(steady), now), ended, None, False)

        if ended:
            strategy.observe(ended)
        if onset:
            strategy.forget_load(onset.hours > 0)
        cover_h, export_kw = self._export_cover.update(integrator, now) if self._export_cover else (None, 0.0)
        so_far = integrator if cover_h is None else integrator.counting_on(-EXPORT_KW * cover_h)
        wanted_kw = self._tracker.power_kw(strategy.target_kwh(so_far, rest), so_far, rest, cover_h)
        wanted_kw = big_loads.with_repayment(wanted_kw, now)
        if self._export_cover:
            wanted_kw = np.where(export_kw, np.minimum(wanted_kw, -export_kw - absorbed_kw(self._site, now)), wanted_kw)
        if self._lowest_grid_kw > -math.inf:
            wanted_kw = np.maximum(wanted_kw, self._lowest_grid_kw - now.steady_load_kw)
        balancing = strategy.balancing
        return Tick(self._guard.check(wanted_kw, now, balancing, export_kw), ended, rest.big_load_kw, balancing)
