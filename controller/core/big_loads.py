"""Loads too big to hide, such as a car charger: they would empty the battery and show anyway.

They pass through to the grid, and the controller hides the rest of the home as if they were not there. Without a
second meter, one is known only some time after it starts. By then the battery has fought it, so that start is taken
off the home's account, and the battery gets its energy back while the big load covers the meter.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from controller.core.battery import Batteries
from controller.core.snapshot import Snapshot
from models.arrays import Bools, Floats, clamp, known_or
from models.days import DAY_S, HOUR_S

DEFAULT_THRESHOLD_KW = 9.0
DEFAULT_TIMES_MEAN = 10.0
"""In a home that heats with electricity, 9 kW is part of daily life, and the battery can soften it."""
MEAN_MEMORY_S = 14 * DAY_S
CONFIRM_S = 720.0
"""Longer than a shower, which is as strong as a charger but small enough in energy to hide."""
USUAL_MEMORY_H = 3.0
LARGEST_USUAL_RISE_KW = 1.5
TAPER_SHARE = 0.7
"""A big load stays one down to this share of the threshold."""
FULL_ROW_SHARE = 0.9
"""In rows of `CONFIRM_S` or more, it ran to the end of one that has this share of its level."""
KNOWN_CHARGER_SHARE = 2 / 3
"""A short session fills no such row, so once a home has shown a charger, this share of the threshold is enough.
Any less would let its water heater through."""
LEVELS_KEPT = 9


class Onset(NamedTuple):
    """What big loads drew before they were known, and what the battery gave for it. Zero for the other homes."""

    hours: Floats
    load_kwh: Floats
    battery_kwh: Floats


class BigLoads:
    """Reads the second meter where there is one. Otherwise a big load is a lasting rise of `threshold_kw`."""

    def __init__(self, batteries: Batteries, threshold_kw: float | None) -> None:
        rows = len(batteries)
        self._batteries, self._threshold_kw = batteries, threshold_kw or DEFAULT_THRESHOLD_KW
        self._times_mean = 0.0 if threshold_kw else DEFAULT_TIMES_MEAN
        self._start_share = np.ones(rows)
        self._drawn_kws, self._watched_s = np.zeros((2, rows))
        self._time_s = np.nan
        self._usual_kw = np.full(rows, np.nan)
        self._levels_kw = np.full((rows, LEVELS_KEPT), np.nan)
        self._high_s, self._level_kw = np.zeros((2, rows))
        self._last_rise_kw, self._last_battery_kw, self._calm_battery_kw = np.zeros((3, rows))
        self._suspect = np.zeros((len(Onset._fields), rows))
        self._owed_kwh = np.zeros(rows)
        self._active = False
        self.repayment_kw = np.zeros(rows)
        """The part of the last command that was not the policy's."""

    def rest_of_home(self, now: Snapshot) -> tuple[Snapshot, Onset | None]:
        """`now` as it would be without big loads, and the start of any that has just been recognised."""
        time_s, before_s = float(now.time_s[0]), self._time_s
        self._time_s, step_s = time_s, min(now.hold_s, abs(time_s - before_s))
        usual_kw = known_or(self._usual_kw, np.minimum(now.load_kw, self._threshold_kw / 4))
        metered_kw = None if now.big_load_kw is None else np.maximum(now.big_load_kw, 0.0)
        rise_kw = known_or(now.load_kw - usual_kw, 0.0)
        unexplained_kw = rise_kw if metered_kw is None else np.where(np.isnan(metered_kw), rise_kw, 0.0)

        threshold_kw = np.maximum(self._threshold_kw, self._times_mean * self._mean_kw(now.load_kw, step_s))
        starts = unexplained_kw >= self._start_share * threshold_kw
        big_kw, onset = np.zeros(len(rise_kw)), None
        pending = self._active and (self._high_s + self._owed_kwh + self.repayment_kw).any()
        self._active = bool(pending or starts.any())
        if self._active:
            big_kw, onset = self._detect(unexplained_kw, starts, known_or(now.battery_kw, 0.0), step_s)
        if metered_kw is not None:
            big_kw = known_or(metered_kw, big_kw)

        change_kw = np.minimum(rise_kw - big_kw, LARGEST_USUAL_RISE_KW) * (self._high_s == 0)
        self._usual_kw = usual_kw + change_kw * (step_s / (step_s + USUAL_MEMORY_H * HOUR_S))
        self._last_rise_kw, self._last_battery_kw = rise_kw - big_kw, now.battery_kw
        rest = replace(
            now, load_kw=now.load_kw - big_kw, big_load_kw=big_kw, stored_kwh=now.stored_kwh + self._owed_kwh
        )
        return rest, onset

    def with_repayment(self, wanted_kw: Floats, now: Snapshot) -> Floats:
        """`wanted_kw` plus the charging that gives the battery back what it is owed."""
        if not self._active:
            return wanted_kw
        due_kw = self._batteries.intake_kwh(self._owed_kwh) / (now.hold_s / HOUR_S)
        self.repayment_kw = known_or(clamp(self._batteries.charge_kw - wanted_kw, 0.0, due_kw), 0.0)
        return wanted_kw + self.repayment_kw

    def _mean_kw(self, load_kw: Floats, step_s: float) -> Floats:
        """The home's mean demand, up to and including now."""
        kept = 1 - step_s / MEAN_MEMORY_S
        self._drawn_kws = kept * self._drawn_kws + step_s * np.fmax(load_kw, 0.0)
        self._watched_s = kept * self._watched_s + step_s * (load_kw == load_kw)
        mean_kw: Floats = self._drawn_kws / (self._watched_s + 1e-9)
        return mean_kw

    def _detect(self, rise_kw: Floats, starts: Bools, battery_kw: Floats, step_s: float) -> tuple[Floats, Onset]:
        """A charger draws a steady power, so only its usual level passes and the home's changes on top stay hidden."""
        was_high, was_on, periods = self._high_s > 0, self._high_s >= CONFIRM_S, self._high_s // CONFIRM_S
        stay_kw = self._level_kw * FULL_ROW_SHARE if step_s >= CONFIRM_S else self._threshold_kw * TAPER_SHARE
        self._high_s = np.where(np.where(was_on, rise_kw >= stay_kw, starts), self._high_s + step_s, 0.0)
        is_on = self._high_s >= CONFIRM_S
        self._learn_level(rise_kw, (self._high_s // CONFIRM_S > periods) & (rise_kw >= self._threshold_kw), step_s)

        # The row before the first high one is suspect too: the load may have started partway through it.
        self._calm_battery_kw = np.where(was_high, self._calm_battery_kw, known_or(self._last_battery_kw, 0.0))
        drawn_kw = np.maximum(self._last_rise_kw, 0.0)
        given_kw = clamp(battery_kw - self._calm_battery_kw, -drawn_kw, 0.0)
        self._suspect = self._suspect * was_high + np.array([self._high_s > 0, drawn_kw, given_kw]) * (step_s / HOUR_S)
        onset = Onset(*self._suspect * (is_on & ~was_on))
        repaid_kwh = self._batteries.stored_change_kwh(onset.battery_kwh + self.repayment_kw * (step_s / HOUR_S))
        self._owed_kwh = np.maximum(self._owed_kwh - repaid_kwh, 0.0) * is_on

        # What is left of it in its last row cannot be told from the home, so that is hidden if it can be.
        stops_partway = was_on & (rise_kw > self._batteries.discharge_kw)
        return clamp(rise_kw, 0.0, self._level_kw) * (is_on | stops_partway), onset

    def _learn_level(self, rise_kw: Floats, sampled: Bools, step_s: float) -> None:
        if sampled.any():
            self._levels_kw[sampled] = np.column_stack([rise_kw[sampled], self._levels_kw[sampled, :-1]])
            self._level_kw[sampled] = np.nanmedian(self._levels_kw[sampled], axis=1)
            if step_s >= CONFIRM_S:
                self._start_share[sampled] = KNOWN_CHARGER_SHARE
