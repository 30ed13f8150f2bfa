"""The audit's attacks on the traces of a few homes, for the commands that only choose by them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim.audit.auditor import Auditor, Target, spread_evenly
from sim.audit.findings import Audit, UnsupportedError
from sim.audit.options import ATTACKS, USUAL_LAG_S, AttackOptions
from sim.audit.readings import Readings
from sim.audit.surprise import surprise
from sim.audit.targets import shadow_homes_for, with_innovations
from sim.recordings.recording import Recording
from sim.replay.fleet import Fleet
from sim.replay.policies import decides_in_batches
from sim.replay.setup import Setup
from sim.replay.trace import Trace

SAMPLED_FORTNIGHTS = 5


class Attacker:
    """With `ranks_only`, a leak is measured on part of a long recording, and without the policy's prior.

    That is enough to rank many options, and much faster.
    """

    def __init__(self, homes: Sequence[Recording], setup: Setup, *, ranks_only: bool = False) -> None:
        self._homes = {home.meter_id: home for home in homes}
        self._setup, self._ranks_only = setup, ranks_only

    def leak(self, setup: Setup | None, traces: Sequence[Trace]) -> float | None:
        """The share of out-of-the-ordinary use that is rebuilt, if there are enough days to train an attacker.

        With no `setup`, that of the same homes without a battery.
        """
        homes = [home if setup else home.unprotected() for home in self._readings(traces)]
        if self._ranks_only:
            homes = list(map(_sampled, homes))
        elif setup:
            homes = with_innovations(homes, setup)
        try:
            (found,) = surprise(homes, None).measures
        except UnsupportedError:
            return None
        return max(found.value, 0.0)

    def audit(self, setup: Setup, traces: Sequence[Trace]) -> Audit:
        """At full strength. The routine attack replays many homes, which is too slow for a policy without batches."""
        names = tuple(name for name in ATTACKS if name != "routine" or decides_in_batches(setup))
        shadow_homes = shadow_homes_for(
            [self._homes[trace.meter_id] for trace in traces], traces[0].interval_s, setup, Fleet()
        )
        target = Target(with_innovations(self._readings(traces), setup), shadow_homes)
        return Auditor(AttackOptions(names, USUAL_LAG_S, None)).audit(setup.name, target)

    def _readings(self, traces: Sequence[Trace]) -> list[Readings]:
        return [Readings.of(trace, self._homes[trace.meter_id], self._setup.warmup_days) for trace in traces]


def _sampled(home: Readings) -> Readings:
    """Well-covered fortnights from across the recording, end to end."""
    fortnight = np.arange(len(home.meter_kwh)) // (14 * home.per_day)
    known = np.bincount(fortnight, np.isfinite(home.meter_kwh))
    if np.count_nonzero(known) <= SAMPLED_FORTNIGHTS:
        return home
    kept = np.isin(fortnight, spread_evenly(np.flatnonzero(known >= known.max() / 2).tolist(), SAMPLED_FORTNIGHTS))
    series = {name: values[kept] for name, values in vars(home).items() if isinstance(values, np.ndarray)}
    return replace(home, **series, appliances_kwh={}, rows=None)  # type: ignore[arg-type]
