"""The one controller that the gateway and every replay run."""

from dataclasses import dataclass

import numpy as np

from controller.core.big_loads import BigLoads
from controller.core.guard import Guard
from controller.core.ledger import Ledger
from controller.core.planner import Planner
from controller.core.policy import Homes, Interval, Policy, Reflex
from controller.core.snapshot import Command, Snapshot
from controller.core.tracker import Tracker

CURTAILMENT_MARGIN_KW = 0.05
"""Curtailed solar does not show on the meter. Staying this far inside the export limit draws it out, tick by tick."""


@dataclass(frozen=True, slots=True)
class Tick:
    command: Command
    ended: Interval | None
    """The meter interval that ended since the last tick, if one did."""


class Controller:
    def __init__(self, homes: Homes, policy: Policy | Reflex) -> None:
        settings = homes.settings
        self._big_loads = BigLoads(homes.batteries, settings.pass_through_kw)
        self._ledger = Ledger(len(homes.batteries), settings.interval_s)
        self._strategy = policy if isinstance(policy, Reflex) else Planner(homes, policy)
        self._tracker = Tracker(settings)
        self._guard = Guard(homes.batteries, settings.site)
        self._lowest_grid_kw = CURTAILMENT_MARGIN_KW - settings.site.export_limit_kw

    def tick(self, now: Snapshot) -> Tick:
        """Answer one fresh sample."""
        rest, onset = self._big_loads.rest_of_home(now)
        if onset:
            self._ledger.set_aside(onset, now)
        ended = self._ledger.advance(rest, self._big_loads.repayment_kw)
        if isinstance(self._strategy, Reflex):
            return Tick(self._guard.check(self._strategy.power_kw(now), now), ended)

        if ended is not None:
            self._strategy.observe(ended, self._ledger.planned_grid_kwh)
        wanted_kw = self._tracker.power_kw(self._strategy.target_kwh(self._ledger, rest), self._ledger, rest)
        wanted_kw = np.maximum(self._big_loads.with_repayment(wanted_kw, now), self._lowest_grid_kw - now.load_kw)
        return Tick(self._guard.check(wanted_kw, now, self._strategy.balancing), ended)
