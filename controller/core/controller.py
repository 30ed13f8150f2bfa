"""The one controller that the gateway and every replay run."""

from dataclasses import dataclass

from controller.core.guard import Guard
from controller.core.ledger import Ledger
from controller.core.planner import Planner
from controller.core.policy import Homes, Interval, Policy, Reflex
from controller.core.snapshot import Command, Snapshot
from controller.core.tracker import Tracker


@dataclass(frozen=True, slots=True)
class Tick:
    command: Command
    ended: Interval | None
    """The meter interval that ended since the last tick, if one did."""


class Controller:
    def __init__(self, homes: Homes, policy: Policy | Reflex) -> None:
        self._ledger = Ledger(len(homes.batteries), homes.settings.interval_s)
        self._strategy = policy if isinstance(policy, Reflex) else Planner(homes, policy)
        self._tracker = Tracker(homes.settings)
        self._guard = Guard(homes.batteries, homes.settings.site)

    def tick(self, now: Snapshot) -> Tick:
        """Answer one fresh sample."""
        ended = self._ledger.advance(now)
        if isinstance(self._strategy, Reflex):
            return Tick(self._guard.check(self._strategy.power_kw(now), now), ended)
        if ended is not None:
            self._strategy.observe(ended)
        target_kwh = self._strategy.target_kwh(self._ledger, now)
        return Tick(self._guard.check(self._tracker.power_kw(target_kwh, self._ledger, now), now), ended)
