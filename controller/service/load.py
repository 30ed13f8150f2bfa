"""Works out the home's load, and whether it switches faster than the battery can follow."""

import math
import statistics
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from controller.service.moves import DETECTABLE_W, LONGEST_LAG_S
from controller.service.response import JITTER_S, LONGEST_SKEW_S, RAMP_S, LoopTiming
from controller.service.signals import PowerHistory

SWING_W = 300.0
"""Less is not worth giving up any hiding for."""
FASTEST_CYCLE_S = 24.0
CYCLE_IN_DEAD_TIMES = 7.0
"""Each edge of a followed load shows in full for a dead time, and then the next shows in reverse. Below about this
period that adds up to more than the load itself."""
LONGEST_CYCLE_S = 150.0
PHASE_OVERRUN = 1.3
CYCLES_KEPT = 12
REGULAR_RUNS = ((9, 0.25), (5, JITTER_S))
"""The fewest edges to predict from, and how far they may stray from a steady cycle."""
LEAST_TIMING_ERROR_S = 0.1


class LoadEstimator:
    """The load is grid power less battery power, but the two are not sampled at the same instant.

    While the battery moves, the skew between them looks like a change of load. Answering that moves the battery again,
    and the loop rings. The skew is never known exactly, but the range that the battery's power was in is: its readings
    over the longest skew, stretched towards the commands that are on their way. The estimate stands until a meter
    sample rules it out, so a move of the battery alone never moves it.
    """

    def __init__(self) -> None:
        self._load_w: float | None = None
        self.least_w, self.most_w = -math.inf, math.inf
        """The loads that the last sample allows."""

    def update(
        self,
        grid_w: float,
        now_s: float,
        period_s: float,
        measured: PowerHistory,
        commanded: PowerHistory,
        timing: LoopTiming,
    ) -> float:
        """Take in a fresh meter sample, which tells of some time in the last `period_s`."""
        newest_s = now_s - timing.shortest_skew_s + JITTER_S
        # While nothing is commanded nothing can ring, so an unknown skew is taken for none.
        skew_s = timing.longest_skew_s if commanded.since(now_s) or timing.skew_s is not None else 0.0
        measured_w = measured.since(now_s - period_s - skew_s - JITTER_S, newest_s)
        latest_w, low_w, high_w = measured_w[-1], min(measured_w), max(measured_w)
        # The battery's reading may be the later one, so the meter may show a command that the battery does not yet.
        ahead_s = timing.slowest_lag_s + JITTER_S + (LONGEST_SKEW_S if timing.skew_s is None else 0.0)
        if newest_s > now_s and (commanded_w := commanded.since(now_s - ahead_s, now_s - timing.soonest_s)):
            # A battery that cannot reach a steady command is not on its way there.
            lately_w = commanded.since(now_s - ahead_s - RAMP_S)
            moved_w = max(lately_w) - min(lately_w)
            low_w = min(low_w, max(min(commanded_w), latest_w - moved_w))
            high_w = max(high_w, min(max(commanded_w), latest_w + moved_w))

        self.least_w, self.most_w = grid_w - high_w, grid_w - low_w
        likeliest_w = grid_w - measured.at(now_s - (timing.skew_s or 0.0) + 0.25)
        previous_w = likeliest_w if self._load_w is None else self._load_w
        self._load_w = min(max(previous_w, grid_w - high_w), grid_w - low_w)
        if abs(self._load_w - previous_w) > DETECTABLE_W and timing.skew_s is not None:
            self._load_w = min(max(likeliest_w, grid_w - high_w), grid_w - low_w)
        return self._load_w


class ImpliedLoad:
    """A battery that holds its own meter on a grid target tells the load: it is the target less the battery's power.

    That needs no meter of ours. It is one lag old, and wrong while the battery is at a limit.
    """

    def __init__(self) -> None:
        self._targets = PowerHistory(2 * LONGEST_LAG_S)
        self._last_s, self._last_battery_w = -math.inf, 0.0
        self._load_w: float | None = None

    def update(self, now_s: float, battery_w: float, target_w: float | None, timing: LoopTiming) -> float | None:
        """`target_w` has stood since the last update. None until the battery has had the time to answer a target."""
        if target_w is None:
            self._targets.clear()
        else:
            self._targets.add(self._last_s, target_w)
        moved_w, self._last_battery_w = battery_w - self._last_battery_w, battery_w
        self._last_s, sent_s = now_s, now_s - timing.onset_s - 0.5
        targets = self._targets.samples_since(sent_s)
        if not targets or targets[0][0] > sent_s:
            self._load_w = None
        elif self._load_w is None or abs(moved_w) < DETECTABLE_W:
            self._load_w = targets[0][1] - battery_w
        else:  # A battery on its ramp may have further to go, so this is only a bound.
            self._load_w = (min if moved_w > 0 else max)(self._load_w, targets[0][1] - battery_w)
        return self._load_w


class PulsingLoad(NamedTuple):
    mean_w: float
    lowest_w: float
    highest_w: float
    coming_w: float
    """The load over the next second if it keeps time, and else the mean. A battery that takes a grid target answers
    each pulse by itself, and stands still only if the target pulses in step."""


class _Cycle(NamedTuple):
    length_s: float
    last_s: float
    """When the last edge was due, and the one before it."""
    before_s: float
    error_s: float


class PulseDetector:
    """A load pulses from the start of its second short cycle, until it stays on or off longer than it lately has."""

    def __init__(self, *, takes_grid_target: bool) -> None:
        self._takes_grid_target = takes_grid_target
        self._load = PowerHistory(2 * LONGEST_CYCLE_S)
        self._edges_s: deque[float] = deque(maxlen=2 * CYCLES_KEPT + 1)
        """When the load turned, by turns up and down, for as long as its cycles have been short."""
        self._cycle: _Cycle | None = None
        self._direction = 0
        self._extreme_w = math.nan
        self._mean_w = self._duty = math.nan

    def update(
        self, load_w: float, now_s: float, age_s: float, period_s: float, timing: LoopTiming
    ) -> PulsingLoad | None:
        """`load_w` is `age_s` old, and the next is due in `period_s`."""
        self._load.add(now_s, load_w)
        edges_s = self._edges_s
        if self._has_turned(load_w):
            edges_s.append(now_s)
            slowest_s = min(
                max(FASTEST_CYCLE_S, CYCLE_IN_DEAD_TIMES * (timing.dead_time_s + period_s)), LONGEST_CYCLE_S
            )
            while len(edges_s) > 2 and now_s - edges_s[-3] > slowest_s:
                edges_s.popleft()
            if len(edges_s) > 2:
                self._average_cycles()
            self._cycle = self._find_cycle()
        if len(edges_s) < 3:
            return None
        like_phases_s = [end_s - start_s for start_s, end_s in pairwise(edges_s)][-2::-2]
        if now_s - edges_s[-1] > PHASE_OVERRUN * max(like_phases_s) + period_s + JITTER_S:
            return None
        if (high_share := self._predict(now_s + age_s + period_s)) is None:
            samples = self._load.samples_since(edges_s[(len(edges_s) + 1) % 2])
            lowest_w, highest_w = (extreme(watts for _, watts in samples) for extreme in (min, max))
            return PulsingLoad(self._mean_w, lowest_w, highest_w, self._mean_w)
        # Every cycle is like the last, so the last one alone shows at once what the rest of the home does.
        loads_w = self._load.since(edges_s[-3])
        lowest_w, highest_w = min(loads_w), max(loads_w)
        mean_w, coming_w = (lowest_w + share * (highest_w - lowest_w) for share in (self._duty, high_share))
        if self._takes_grid_target and self._cycle:
            # A mistimed edge makes such a battery give too much for a moment, so the grid needs a margin.
            lowest_w -= (highest_w - lowest_w) * min(2 * self._cycle.error_s, 1.0)
        return PulsingLoad(mean_w, lowest_w, highest_w, coming_w)

    def _predict(self, time_s: float) -> float | None:
        """How likely the meter is to show the load on at `time_s`, if the load keeps time as a hob does."""
        if (cycle := self._cycle) is None:
            return None
        # An edge is first seen by the sample after it, on average half a second later.
        since_s = (time_s + 0.5 - cycle.last_s) % cycle.length_s
        back_s = cycle.length_s - (cycle.last_s - cycle.before_s)
        passed = statistics.NormalDist(0.0, max(cycle.error_s, LEAST_TIMING_ERROR_S)).cdf
        alike = passed(since_s) - passed(since_s - back_s) + passed(since_s - cycle.length_s)
        return alike if self._direction > 0 else 1 - alike

    def _find_cycle(self) -> _Cycle | None:
        """Fitted to the longest run of edges up to now that keep exact time, or else to one that roughly does."""
        for fewest, tolerance_s in REGULAR_RUNS:
            for count in range(len(self._edges_s), fewest - 1, -1):
                edges_s, numbers = np.array(self._edges_s)[::-1][:count], np.arange(count)
                terms = np.column_stack([-(numbers // 2), 1 - numbers % 2, numbers % 2])
                fitted = np.linalg.lstsq(terms, edges_s)[0]
                misses_s = edges_s - terms @ fitted
                if np.ptp(misses_s) <= tolerance_s:
                    # The standard error of a fitted line at its end is twice that of a mean.
                    error_s = 2 * misses_s.std() / math.sqrt(count - len(fitted))
                    return _Cycle._make([*fitted.tolist(), float(error_s)])
        return None

    def _has_turned(self, load_w: float) -> bool:
        if math.isnan(self._extreme_w) or (load_w - self._extreme_w) * self._direction > 0:
            self._extreme_w = load_w
        if abs(load_w - self._extreme_w) < SWING_W:
            return False
        self._direction, self._extreme_w = 1 if load_w > self._extreme_w else -1, load_w
        return True

    def _average_cycles(self) -> None:
        """Over the whole cycles that are kept: the mean, and where it lies between a cycle's lowest and highest."""
        area_ws = floor_ws = range_ws = span_s = 0.0
        for end_s, start_s in pairwise(list(self._edges_s)[::-2]):
            cycle = [each for each in self._load.samples_since(start_s) if each[0] <= end_s]
            if len(cycle) > 1:
                lowest_w, highest_w = (extreme(watts for _, watts in cycle) for extreme in (min, max))
                area_ws += sum(watts * (next_s - at_s) for (at_s, watts), (next_s, _) in pairwise(cycle))
                cycle_s = cycle[-1][0] - cycle[0][0]
                floor_ws, range_ws = floor_ws + lowest_w * cycle_s, range_ws + (highest_w - lowest_w) * cycle_s
                span_s += cycle_s
        self._mean_w, self._duty = area_ws / span_s, (area_ws - floor_ws) / range_ws
