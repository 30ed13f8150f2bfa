"""Measures how the plant answers: how late, and with which sign.

Each step of the setpoint should come back twice: as a move of the battery's reading, after its *lag*, and as an *echo*
of the same size on the meter, a *skew* after that. Their sum is the loop's dead time. An echo counts only if it comes
after the command, so the load that caused a command is never taken for its answer.

A load that switches at the same moment can hide an echo or fake one. So one move is only a vote, and only the answers
to the supervisor's tests, which no load has caused, can find a device faulty.
"""

import math
import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from controller.service import faults
from controller.service.faults import ActiveFault
from controller.service.moves import DETECTABLE_W, LONGEST_LAG_S, BatteryMove, MoveFinder, half_way_s, is_like
from controller.service.sensor import DeviceSample
from controller.service.signals import PowerHistory, Setpoint
from firmware_bridge.profiles import BatteryProfile
from models.arrays import Floats

USUAL_LAG_S = 3.0
LONGEST_SKEW_S = 14.0
JITTER_S = 2.0
"""Readings are polled, so each may be this much earlier or later than the last measurement says."""
RAMP_S = 8.0
"""How long a battery may take to reach a command once it has set off."""
MEASUREMENTS_KEPT = 5
REALIGNING_S = 16.0
MEMORY_S = 2 * LONGEST_LAG_S

VOTES_FOR_A_FAULT = 3
STRONG_VOTE = VOTES_FOR_A_FAULT / 2
"""For a level at a grid target, and for an echo that the level bears out."""
SUSPICION_S = 120.0
"""A faulty device keeps failing tests. If none has failed for this long, the earlier failures were coincidences."""
LEVEL_S = 5.0
CLEAR_OF_LOAD = 1.3
"""A move this many times the load's usual change shows in the meter's level, even where no echo can be made out."""
LEAST_LEVEL, LEVEL_AGAINST_ECHO = 1 / 3, 2 / 3
"""The share of a move that the meter's level must show to vote, and to outvote an echo of the other sign."""
ON_TARGET_S = (12.0, 30.0)
"""How long the meter is compared with a grid target: longer while the load leaves that unclear."""


@dataclass(frozen=True, slots=True)
class LoopTiming:
    lag_s: float
    """From a command until the battery's reading is half way."""
    slowest_lag_s: float
    onset_s: float
    """From a command until the last reading that shows nothing of it."""
    skew_s: float | None
    """From then until the meter's is. None until it has been measured."""
    shortest_skew_s: float
    longest_skew_s: float
    soonest_s: float
    """The meter shows nothing of a command before this."""
    command_period_s: float
    """A slow battery takes only one command in this time, so the next may have to wait."""

    @property
    def dead_time_s(self) -> float:
        return max(self.lag_s + (self.skew_s or 0.0), 0.0) + self.command_period_s / 2

    @property
    def settling_s(self) -> float:
        """By then the battery's reading has reached a command."""
        return self.slowest_lag_s + JITTER_S + RAMP_S


@dataclass(frozen=True, slots=True)
class Response:
    """The votes since the battery was taken."""

    shown_s: float = -math.inf
    """When the battery and the meter last answered a command rightly."""
    tested_s: float = -math.inf
    """The tests made by then have been answered, or given up as hidden by the load."""
    failed_tests: float = 0
    """Less those that have passed since."""
    suspect: ActiveFault | None = None

    @property
    def verdict(self) -> ActiveFault | None:
        return self.suspect if self.failed_tests >= VOTES_FOR_A_FAULT else None


class _Echo(NamedTuple):
    span_s: float
    is_right: bool
    earliest_s: float
    """The samples between which the meter passed half way."""
    latest_s: float


class _Level(NamedTuple):
    """Means over a time in which a battery was to hold the meter on a target."""

    target_w: float
    grid_w: float
    error_w: float
    battery_w: float
    could_charge_more: bool
    """Whether it discharged, or mostly took less than it has shown that it can."""


class ResponseMonitor:
    """`lag_s` and `skew_s` are what is known beforehand. Measurements soon outvote them."""

    def __init__(self, battery: BatteryProfile, lag_s: float | None, skew_s: float | None) -> None:
        self._takes_grid_target = battery.takes == "grid-target"
        self._command_period_s = battery.command_period_s
        # A known lag counts twice, since the first move after a take-over may be one that was already under way.
        self._lags_s = deque([USUAL_LAG_S] if lag_s is None else [lag_s] * 2, maxlen=MEASUREMENTS_KEPT)
        self._skews_s = deque([] if skew_s is None else [(skew_s, skew_s)], maxlen=MEASUREMENTS_KEPT)
        """Each as the range that it lies in."""
        self._soonest_s: deque[float] = deque(maxlen=MEASUREMENTS_KEPT)
        self._onsets_s: deque[float] = deque(maxlen=MEASUREMENTS_KEPT)
        self._battery, self._meter, self._targets = (
            PowerHistory(MEMORY_S),
            PowerHistory(MEMORY_S),
            PowerHistory(MEMORY_S),
        )
        self._finder: MoveFinder | None = None
        self._moves: deque[BatteryMove] = deque()
        """Those that the meter has yet to show."""
        self._echoed_s = self._levelled_s = self._realigned_s = self._moved_s = self._failed_s = -math.inf
        self._level: _Level | None = None
        self.timing = self._timing()
        self.response = Response()
        self.least_test_w = 0.0
        """Between a slow meter's samples, the load's own changes would fake or hide the echo of a smaller move.
        Such large tests show on the meter, so they are asked for only while the sign is in doubt."""

    def update(self, sample: DeviceSample, sent: Setpoint | None, period_s: float) -> None:
        """`sent` went out just after the previous sample. `period_s` is the meter's."""
        now_s, battery_w, grid_w = sample.at_s, sample.battery.power_w, sample.meter.power_w
        self._battery.add(now_s, battery_w)
        if sample.meter.fresh or period_s < JITTER_S:  # A quick meter that repeats itself has seen no change.
            self._meter.add(now_s, grid_w)
        if sent is None or self._finder is None:
            setpoint_w = grid_w if self._takes_grid_target else battery_w
            self._finder = MoveFinder(now_s, battery_w, setpoint_w, takes_grid_target=self._takes_grid_target)
            self._moves.clear()
            self.response, self._levelled_s, self._level = Response(), now_s + self.timing.settling_s, None
            return
        if move := self._finder.update(now_s, self._battery, sent):
            self._moves.append(move := self._as_caused(move))
            self._moved_s = now_s
            if move.cause:
                self._lags_s.append(move.half_way_s - move.cause.at_s)
                self._onsets_s.append(max(move.began_s - move.cause.at_s, 0.0))
                self.timing = self._timing()
        is_settled = now_s - self._moved_s > REALIGNING_S or self.timing.skew_s is None
        if not (is_settled or self.response.suspect) and now_s - self._realigned_s >= JITTER_S:
            self._realign(now_s)
        if self._takes_grid_target and self.response.suspect is faults.METER_REVERSED:
            self._moves.clear()  # Only levels can settle that, and an echo in such a meter is no measurement.
        for move in list(self._moves):
            if self._judge(move, self._finder, now_s, period_s):
                while self._moves.popleft() is not move:  # The meter shows moves in order, so these were hidden.
                    pass
        if self._takes_grid_target:
            self._judge_level(now_s, sent, period_s)
        if self.response.suspect and now_s - self._failed_s > SUSPICION_S:
            self.response = Response(tested_s=self.response.tested_s)

    def note_generation(self, now_s: float) -> None:
        """A home that begins to give power has solar or a reversed meter. Tests decide, and one alone cannot."""
        if not self.response.failed_tests:
            self._vote(faults.METER_REVERSED, now_s, weight=1)

    def _realign(self, now_s: float) -> None:
        """If another skew explains nearly all that the meter has done by the battery's moves, the skew has changed."""
        self._realigned_s = now_s
        times_s, grids_w = np.array(self._meter.samples_since(now_s - REALIGNING_S)).T
        if len(times_s) < REALIGNING_S / 2:
            return
        skews_s = np.append(self.timing.skew_s or 0.0, np.arange(-LONGEST_SKEW_S, LONGEST_SKEW_S))
        unexplained_w = np.linalg.norm(np.diff(grids_w - self._battery_w(times_s, skews_s)), axis=1)
        if 3 * unexplained_w.min() + DETECTABLE_W < min(unexplained_w[0], np.linalg.norm(np.diff(grids_w))):
            skew_s = skews_s[unexplained_w.argmin()].item()
            self._skews_s.extend([(skew_s - 0.5, skew_s + 0.5)] * (MEASUREMENTS_KEPT // 2 + 1))
            self.timing = self._timing()

    def _judge(self, move: BatteryMove, finder: MoveFinder, now_s: float, period_s: float) -> bool:
        """Look for the echo where the skew should put it, and vote. Say whether that is settled."""
        first_s = move.half_way_s + self.timing.shortest_skew_s - JITTER_S
        last_s = move.half_way_s + self.timing.longest_skew_s + JITTER_S
        caused_s = move.cause.at_s if move.cause else move.half_way_s - self.timing.lag_s
        later = (*(each.cause for each in self._moves), *finder.unanswered)
        repeats_s = [step.at_s for step in later if step and step.at_s > caused_s and move.may_be_confused_with(step)]
        samples = self._meter.samples_since(max(caused_s, self._echoed_s))
        echoes = _echoes([each for each in samples if each[0] <= min(repeats_s, default=now_s)], move, period_s)
        timely = sorted(echo for echo in echoes if echo.latest_s >= first_s and echo.earliest_s <= last_s)
        signs = {echo.is_right for echo in timely}
        is_unseen = self._is_unseen(move, samples)
        # A meter that has shown nothing at all may only have become later.
        due_s = move.half_way_s + LONGEST_SKEW_S if is_unseen else last_s
        is_slow = period_s > JITTER_S
        # Between a slow meter's samples the load can fake an echo, so to clear a suspect the level must agree.
        needs_level = is_slow and self.response.suspect is not None and not self._takes_grid_target
        if (signs != {True} or needs_level) and max(samples[-1][0], now_s - period_s) <= due_s + move.duration_s / 2:
            return False

        clear_w = CLEAR_OF_LOAD * self._restlessness_w(period_s) if is_slow or move.is_test else math.inf
        is_clear, self.least_test_w = abs(move.size_w) >= clear_w, clear_w if is_slow and self._is_in_doubt() else 0.0
        share = self._share_by_level(move, first_s, last_s, period_s) if move.is_test and is_clear else 0.0
        least_share = LEVEL_AGAINST_ECHO if signs == {share < 0} else LEAST_LEVEL
        is_right = share > 0 if abs(share) >= least_share else None
        weight = 1.0
        if abs(move.size_w) < self.least_test_w:
            if signs == {False} and not (self.response.suspect or self._takes_grid_target):
                self._vote(faults.METER_REVERSED, now_s, weight=0)  # It proves nothing, but calls for a proper test.
        elif len(signs) == 1 and (not needs_level or signs == {is_right}):
            is_right, weight = timely[0].is_right, STRONG_VOTE if needs_level else weight
            if (is_clear or not is_slow) and (move.cause or (is_right and self.response.shown_s > -math.inf)):
                self._measure(move, timely[0], caused_s)
        self._vote_on(move, is_right, now_s, weight, is_unseen=is_unseen and len(samples) > 2)
        return True

    def _is_in_doubt(self) -> bool:
        """Whether the sign is unproven, or the home seems to give power, as it does behind a reversed meter."""
        load_w = self._meter.at(math.inf) - self._battery.at(math.inf)
        return self.response.shown_s == -math.inf or load_w < -DETECTABLE_W

    def _is_unseen(self, move: BatteryMove, samples: list[tuple[float, float]]) -> bool:
        """Whether the meter has stood still through a move that lasts. It may miss one that only undoes a blip."""
        since_w = ([watts for _, watts in samples], self._battery.since(move.half_way_s + move.duration_s))
        if not samples or any(max(watts) - min(watts) >= abs(move.size_w) / 2 for watts in since_w):
            return False
        return abs(since_w[1][-1] - self._battery.at(samples[0][0])) >= abs(move.size_w) / 2

    def _restlessness_w(self, period_s: float) -> float:
        """How much the load usually changes in some seconds, whichever sign and skew the meter has.

        The largest change is left out, since it may be the sign turning.
        """
        samples = self._meter.samples_since(-math.inf)[:: math.ceil(LEVEL_S / period_s)]
        if len(samples) < 3:
            return 0.0
        times_s, grids_w = np.array(samples).T
        batteries_w = self._battery_w(times_s, np.arange(-JITTER_S, LONGEST_SKEW_S))
        loads_w = np.vstack([grids_w - batteries_w, grids_w + batteries_w])
        return math.sqrt(np.mean(np.sort(np.diff(loads_w) ** 2)[:, :-1], axis=1).min())

    def _battery_w(self, times_s: Floats, skews_s: Floats) -> Floats:
        """Its power when the meter took its samples of `times_s`, in a row for each skew."""
        read_s, powers_w = np.array(self._battery.samples_since(-math.inf)).T
        return np.asarray(np.interp(times_s - skews_s[:, None], read_s, powers_w))

    def _share_by_level(self, move: BatteryMove, first_s: float, last_s: float, period_s: float) -> float:
        """How far the meter went, as a share of a move that stands clear of the load. 0 if that cannot be told."""
        if self._takes_grid_target or move.cause is None:
            return 0.0
        samples, until_s = self._meter.samples_since(-math.inf), max(first_s + JITTER_S, move.cause.at_s)
        before_w = [grid_w for at_s, grid_w in samples if at_s <= until_s][-math.ceil(JITTER_S / period_s) :]
        after_w = [grid_w for at_s, grid_w in samples if at_s >= last_s - JITTER_S + move.duration_s / 2]
        has_held = is_like(self._battery.at(math.inf) - self._battery.at(move.began_s), move.size_w)
        if not (before_w and after_w and has_held):
            return 0.0
        return (statistics.fmean(after_w) - statistics.fmean(before_w)) / move.size_w

    def _measure(self, move: BatteryMove, echo: _Echo, caused_s: float) -> None:
        self._echoed_s = echo.latest_s
        self._skews_s.append((echo.earliest_s - move.half_way_s, echo.latest_s - move.half_way_s))
        self._soonest_s.append(echo.earliest_s - caused_s - move.duration_s / 2)
        self.timing = self._timing()

    def _vote_on(
        self, move: BatteryMove, is_right: bool | None, now_s: float, weight: float, *, is_unseen: bool
    ) -> None:
        if is_right is False and move.is_backwards:
            self._vote(faults.BATTERY_REVERSED, now_s, weight=weight)
        elif is_right is False and not self._takes_grid_target:
            self._vote(faults.METER_REVERSED, now_s, weight=weight * move.is_test)
        elif is_right and move.cause and not move.is_backwards:
            self._vote(None, now_s, weight=weight)
        elif is_unseen and not self._takes_grid_target:
            self._vote(faults.METER_BLIND, now_s, weight=move.is_test)
        if move.cause and move.cause.is_test and not self._takes_grid_target:
            self.response = replace(self.response, tested_s=move.cause.at_s)

    def _judge_level(self, now_s: float, sent: Setpoint, period_s: float) -> None:
        """A battery that holds the true meter on a target holds a reversed one on minus that, whatever the load."""
        self._targets.add(now_s, sent.value_w)
        dead_s = self.timing.dead_time_s
        if sent.is_test:
            self._levelled_s = now_s + dead_s
        if (span_s := now_s - self._levelled_s) < ON_TARGET_S[0]:
            return
        grids_w = [grid_w for at_s, grid_w in self._meter.samples_since(self._levelled_s) if at_s > self._levelled_s]
        if len(grids_w) < 2:
            return
        targets_w = self._targets.since(self._levelled_s - dead_s, now_s - dead_s)
        target_w = statistics.fmean(targets_w)
        # Each change of load is off the target for a lag, and the change back undoes that, so the mean soon settles.
        error_w = statistics.stdev(grids_w) * max(2 * self.timing.lag_s / span_s, 1 / math.sqrt(len(grids_w)))
        grid_w, is_testable = statistics.fmean(grids_w), target_w >= DETECTABLE_W
        if is_testable and error_w > min(target_w, abs(grid_w)) and span_s < ON_TARGET_S[1]:
            return
        batteries_w = self._battery.since(self._levelled_s)
        battery_w, mostly_below_w = statistics.fmean(batteries_w), np.quantile(batteries_w, 2 / 3).item()
        could_charge_more = battery_w < -DETECTABLE_W or mostly_below_w < max(batteries_w) - DETECTABLE_W
        level = _Level(target_w, grid_w, error_w, battery_w, could_charge_more)
        self.response, self._levelled_s = replace(self.response, tested_s=self._levelled_s), now_s
        # A slow meter's few samples may all fall just after a pulsing load has switched off.
        swing_w = math.hypot(statistics.pstdev(targets_w), statistics.pstdev(batteries_w))
        may_be_aliased = grid_w < 0 and period_s > JITTER_S and target_w < CLEAR_OF_LOAD * swing_w
        if is_testable and not may_be_aliased and max(target_w / 2, error_w) < abs(grid_w) < 2 * target_w:
            self._vote_on_level(level, now_s)

    def _vote_on_level(self, level: _Level, now_s: float) -> None:
        """Only a level at another target than the last is new evidence."""
        last = self._level
        is_new = last is None or abs(level.target_w - last.target_w) >= DETECTABLE_W
        self._level, weight = level if is_new else last, is_new * STRONG_VOTE
        if level.grid_w > 0:
            is_on_target = is_like(level.grid_w, level.target_w) or abs(level.grid_w - level.target_w) < level.error_w
            if last and is_new and is_on_target and self.response.suspect is not faults.BATTERY_REVERSED:
                self._vote(None, now_s, weight=weight)
        elif level.could_charge_more:  # A battery that aims at an import would have taken the export.
            self._vote(faults.METER_REVERSED, now_s, weight=weight)
        elif is_like(-level.grid_w, level.target_w) and level.error_w < level.target_w / 3:
            # Solar that a battery at its limit cannot take looks the same, but that battery does not move.
            has_moved = last is not None and last.grid_w < 0 and abs(level.battery_w - last.battery_w) >= DETECTABLE_W
            self._vote(faults.METER_REVERSED, now_s, weight=weight * has_moved)

    def _as_caused(self, move: BatteryMove) -> BatteryMove:
        """A battery with a grid target also moves for the load, but then the meter, or it, has moved first."""
        if not (self._takes_grid_target and move.cause):
            return move
        grids_w = self._meter.since(move.cause.at_s - self.timing.lag_s, move.half_way_s - move.duration_s / 2 - 1)
        batteries_w = self._battery.since(move.cause.at_s - self.timing.lag_s, move.began_s)
        is_clean = all(
            max(watts, default=0.0) - min(watts, default=0.0) < abs(move.size_w) / 2 for watts in (grids_w, batteries_w)
        )
        return move if is_clean else move._replace(cause=None)

    def _vote(self, fault: ActiveFault | None, now_s: float, *, weight: float) -> None:
        old = self.response
        if fault and not old.suspect:  # A meter that has become later looks faulty, so its skew is in doubt too.
            self._skews_s.clear()
            self.timing = self._timing()
        if fault:
            self._failed_s = now_s if weight or not old.suspect else self._failed_s
            suspect = fault if weight or not old.failed_tests else old.suspect
            self.response = Response(-math.inf, old.tested_s, old.failed_tests + weight, suspect)
        elif old.failed_tests:
            self.response = replace(old, failed_tests=max(old.failed_tests - weight, 0))
        else:
            self.response = Response(now_s, old.tested_s)

    def _timing(self) -> LoopTiming:
        """One measurement may be a coincidence, so by itself it does not rule out a prompt meter."""
        lags_s, skews_s = self._lags_s, self._skews_s
        lows_s = [low_s for low_s, _ in skews_s] + [0.0] * (len(skews_s) == 1)
        return LoopTiming(
            lag_s=statistics.median_low(lags_s),
            slowest_lag_s=max(*lags_s, min(lags_s) + self._command_period_s),
            onset_s=statistics.median_high(self._onsets_s or [math.floor(lags_s[0])]),
            skew_s=statistics.median_low(map(statistics.fmean, skews_s)) if skews_s else None,
            shortest_skew_s=min(lows_s, default=-LONGEST_SKEW_S),
            longest_skew_s=max(*lows_s, 0.0) if lows_s else LONGEST_SKEW_S - JITTER_S,
            soonest_s=max(min(self._soonest_s, default=0.0) - JITTER_S / 4, 0.0),
            command_period_s=self._command_period_s,
        )


def _echoes(samples: list[tuple[float, float]], move: BatteryMove, period_s: float) -> Iterator[_Echo]:
    longest_s = move.duration_s + 2 * period_s + 0.5
    for (first, (first_s, first_w)), (last, (last_s, last_w)) in combinations(enumerate(samples), 2):
        if (last_s - first_s <= longest_s or last == first + 1) and is_like(abs(last_w - first_w), abs(move.size_w)):
            yield _Echo(last_s - first_s, (last_w - first_w) * move.size_w > 0, *half_way_s(samples[first : last + 1]))
