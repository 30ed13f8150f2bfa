"""The one controller that the gateway and every replay run."""

from dataclasses import dataclass, replace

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
        rows, settings = len(homes.batteries), homes.settings
        self._big_loads = BigLoads(rows, settings.pass_through_kw)
        self._ledger = Ledger(rows, settings.interval_s)
        self._strategy = policy if isinstance(policy, Reflex) else Planner(homes, policy)
        self._tracker = Tracker(settings)
        self._guard = Guard(homes.batteries, settings.site)
        self._lowest_grid_kw = CURTAILMENT_MARGIN_KW - settings.site.export_limit_kw

    def tick(self, now: Snapshot) -> Tick:
        """Answer one fresh sample."""
        big_kw = self._big_loads.power_kw(now)
        rest = replace(now, load_kw=now.load_kw - big_kw, big_load_kw=big_kw)
        ended = self._ledger.advance(rest)
        if isinstance(self._strategy, Reflex):
            return Tick(self._guard.check(self._strategy.power_kw(now), now), ended)

        if ended is not None:
            self._strategy.observe(ended)
        wanted_kw = self._tracker.power_kw(self._strategy.target_kwh(self._ledger, rest), self._ledger, rest)
        wanted_kw = np.maximum(wanted_kw, self._lowest_grid_kw - now.load_kw)
        return Tick(self._guard.check(wanted_kw, now, self._strategy.balancing), ended)
