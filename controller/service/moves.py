"""Finds the battery's moves in its readings, each with the step of the setpoint that caused it."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from controller.service.signals import PowerHistory, Setpoint

LONGEST_LAG_S = 45.0
DETECTABLE_W = 150.0
"""A smaller move is lost in the noise."""
NOISE_W = 30.0
STILL_S = 2.0
SIZE_TOLERANCE = 0.2


class SetpointStep(NamedTuple):
    """Of the setpoint."""

    at_s: float
    size_w: float
    is_test: bool


class BatteryMove(NamedTuple):
    """Of the battery's reading."""

    began_s: float
    """The last reading before it."""
    half_way_s: float
    duration_s: float
    size_w: float
    cause: SetpointStep | None
    """None if a battery with a grid target made it to meet the load."""

    @property
    def is_test(self) -> bool:
        return self.cause is not None and self.cause.is_test and is_like(abs(self.size_w), abs(self.cause.size_w))

    @property
    def is_backwards(self) -> bool:
        return self.cause is not None and self.size_w * self.cause.size_w < 0

    def may_be_confused_with(self, later: SetpointStep) -> bool:
        """A test is taken back by a step of its own size, and a loop that rings must still find its own echoes."""
        return is_like(later.size_w, self.size_w) or (later.is_test and is_like(-later.size_w, self.size_w))


def is_like(size_w: float, other_w: float) -> bool:
    return abs(size_w - other_w) <= SIZE_TOLERANCE * abs(other_w) + NOISE_W


def half_way_s(samples: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The times of the two samples between which a power passed half way from the first to the last."""
    first_w, size_w = samples[0][1], samples[-1][1] - samples[0][1]
    return next((a_s, b_s) for (a_s, _), (b_s, b_w) in pairwise(samples) if 2 * (b_w - first_w) * size_w >= size_w**2)


class MoveFinder:
    """For one spell of steering. `setpoint_w` is the one that would have changed nothing."""

    def __init__(self, now_s: float, battery_w: float, setpoint_w: float, *, takes_grid_target: bool) -> None:
        self._takes_grid_target = takes_grid_target
        self._setpoint = self._previous = Setpoint(setpoint_w, battery_w)
        """As of the last step, so that small changes add up to one; and as of the last tick."""
        self._last_s, self._is_first = now_s, True
        self._from = self._to = (now_s, battery_w)
        """The time and power at which the move began, and the furthest that it has come."""
        self.unanswered: deque[SetpointStep] = deque(maxlen=16)

    def update(self, now_s: float, battery: PowerHistory, sent: Setpoint) -> BatteryMove | None:
        """A move lasts until the battery stands still or turns back. `sent` went out just after the last update."""
        self._note_step(sent)
        (from_s, from_w), (to_s, to_w), battery_w = self._from, self._to, battery.at(now_s)
        has_moved, move = abs(battery_w - to_w) > NOISE_W, None
        if has_moved and (battery_w - to_w) * (to_w - from_w) >= 0:
            self._to = (now_s, battery_w)
        elif to_w == from_w:
            self._from = self._to = (now_s, from_w)
        elif has_moved or now_s - to_s >= STILL_S:
            samples = [each for each in battery.samples_since(from_s) if each[0] <= to_s]
            # A battery that holds the meter on a target twitches with the load, and a twitch tells nothing.
            is_twitch = has_moved and self._takes_grid_target
            if samples and abs(samples[-1][1] - samples[0][1]) >= DETECTABLE_W and not is_twitch:
                move = self._move(samples)
            self._from, self._to = (self._last_s, to_w), (now_s, battery_w if has_moved else to_w)
        self._last_s = now_s
        return move

    def _note_step(self, sent: Setpoint) -> None:
        before = self._previous if sent.is_test else self._setpoint  # An earlier drift must not cancel a test.
        size_w, steps, self._previous = sent.value_w - before.value_w, self.unanswered, sent
        is_test, self._is_first = sent.is_test or self._is_first, False  # No load caused the taking of the battery.
        if abs(size_w) < DETECTABLE_W:
            return
        step, self._setpoint = SetpointStep(self._last_s, size_w, is_test), sent
        if steps and steps[-1].size_w * size_w > 0 and step.at_s - steps[-1].at_s <= STILL_S:
            last = steps.pop()
            step = max(last, step, key=lambda each: abs(each.size_w))._replace(size_w=last.size_w + size_w)
        steps.append(step)

    def _move(self, samples: list[tuple[float, float]]) -> BatteryMove | None:
        size_w, middle_s = samples[-1][1] - samples[0][1], statistics.fmean(half_way_s(samples))
        steps = [step for step in self.unanswered if 0 < middle_s - step.at_s < LONGEST_LAG_S]
        if self._takes_grid_target:  # It also moves by itself.
            steps = [step for step in steps if step.is_test]
        # A step that overtook another, or met a limit, moves the battery by more or less than its own size.
        has_arrived = abs(samples[-1][1] - self._setpoint.value_w) < DETECTABLE_W
        least_share = math.inf if self._takes_grid_target else 0.0 if has_arrived else 0.5
        causes = (
            [step for step in steps if is_like(size_w, step.size_w)]
            or [step for step in steps if step.size_w / size_w >= least_share]
            or [step for step in steps[-1:] if step.is_test and is_like(size_w, -step.size_w)]
        )
        cause = causes[-1] if causes else None
        while cause and self.unanswered and self.unanswered[0].at_s <= cause.at_s:
            self.unanswered.popleft()
        if not (cause or self._takes_grid_target):
            return None
        return BatteryMove(samples[0][0], middle_s, samples[-1][0] - samples[0][0], size_w, cause)
