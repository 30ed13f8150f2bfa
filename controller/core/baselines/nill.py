"""Non-intrusive load levelling (McLaughlin, McDaniel and Aiello, 2011), with the constants of Yang et al. (2012).

State          Reading                      Ends when
steady         a constant level             the level would overfill the battery (high) or drain it (low)
high recovery  a little under the load      the load rises by 5 A, or the battery is down to half
low recovery   the battery's charge rating  the battery is back at 80%

After a recovery, the steady level moves halfway to the mean load during it.
"""

import numpy as np

from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats, Ints, clamp, known_or

STEADY, HIGH_RECOVERY, LOW_RECOVERY = range(3)
MAINS_KV = 0.23
UNDERCUT_A = 0.5
RISE_A = 5.0
HIGH_RECOVERED = 0.5
LOW_RECOVERED = 0.8
LEVEL_UPDATE = 0.5


class Nill(Policy):
    def __init__(self, homes: Homes) -> None:
        rows, interval_h = len(homes.batteries), homes.settings.interval_h
        self._batteries = homes.batteries
        self._most_in_kwh = homes.batteries.charge_kw * interval_h
        self._most_out_kwh = homes.batteries.discharge_kw * interval_h
        self._ampere_kwh = MAINS_KV * interval_h
        self._state = np.full(rows, STEADY)
        self._steady_kwh, self._high_kwh = np.full((2, rows), np.nan)
        self._recovery_kwh, self._recovery_intervals = np.zeros((2, rows))

    def decide(self, now: Situation) -> Floats:
        _, level_kwh = self._state_and_level(now.load_kwh, now.stored_kwh)
        return clamp(level_kwh, now.lowest_kwh, now.highest_kwh)

    def observe(self, past: Interval) -> None:
        known = ~np.isnan(past.grid_kwh + past.stored_kwh)
        start_kwh = past.stored_kwh - self._batteries.stored_change_kwh(past.grid_kwh - past.load_kwh)
        state, level_kwh = self._state_and_level(past.load_kwh, start_kwh)
        self._state = np.where(known, state, self._state)
        self._high_kwh = np.where(known, level_kwh, self._high_kwh)
        self._steady_kwh = known_or(self._steady_kwh, past.load_kwh)

        recovering = known & (state != STEADY)
        self._recovery_kwh += np.where(recovering, past.load_kwh, 0.0)
        self._recovery_intervals += recovering
        fullness = self._fullness(past.stored_kwh)
        relieved = (fullness <= HIGH_RECOVERED) | (past.load_kwh - level_kwh >= RISE_A * self._ampere_kwh)
        ends = recovering & np.where(state == HIGH_RECOVERY, relieved, fullness >= LOW_RECOVERED)
        mean_kwh = self._recovery_kwh[ends] / self._recovery_intervals[ends]
        self._steady_kwh[ends] += LEVEL_UPDATE * (mean_kwh - self._steady_kwh[ends])
        self._state[ends], self._recovery_kwh[ends], self._recovery_intervals[ends] = STEADY, 0.0, 0.0

    def _state_and_level(self, load_kwh: Floats, stored_kwh: Floats) -> tuple[Ints, Floats]:
        """The state that an interval with this load and starting charge is spent in, and the reading it asks for."""
        was_low = self._state == LOW_RECOVERY
        held_kwh = np.where(self._state == HIGH_RECOVERY, self._high_kwh, known_or(self._steady_kwh, load_kwh))
        battery_kwh = clamp(held_kwh - load_kwh, -self._most_out_kwh, self._most_in_kwh)
        fullness = self._fullness(stored_kwh + self._batteries.stored_change_kwh(battery_kwh))
        low, overfills = was_low | (fullness < 0), fullness > 1
        undercut_kwh = np.maximum(load_kwh - UNDERCUT_A * self._ampere_kwh, np.minimum(load_kwh, 0.0))
        return (
            np.where(low, LOW_RECOVERY, np.where(overfills, HIGH_RECOVERY, self._state)),
            np.where(low, self._most_in_kwh, np.where(overfills, undercut_kwh, held_kwh)),
        )

    def _fullness(self, stored_kwh: Floats) -> Floats:
        reserve_kwh = self._batteries.reserve_kwh
        fullness: Floats = (stored_kwh - reserve_kwh) / (self._batteries.capacity_kwh - reserve_kwh)
        return fullness
