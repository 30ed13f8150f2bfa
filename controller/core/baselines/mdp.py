"""Laforet's Baseline 2: a Markov decision process over the load, the last reading and the charge.

An action names the next reading, and the battery makes up the difference to the true load as far as it can. Only the
load moves at random, so the paper's matrices of states by states shrink to one small chain and an index per action.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from controller.core.battery import Batteries
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats, Ints, clamp, known_or

DISCOUNT = 0.9
LOAD_LEVELS, READING_LEVELS, CHARGE_LEVELS = 16, 24, 13
HISTORY_DAYS = 84
UPDATE_DAYS = 7
SWEEPS_PER_EVALUATION = 50
MOST_IMPROVEMENTS = 30


@dataclass(frozen=True)
class Process:
    """One home's process. States are indexed [load, last reading, charge], and outcomes [load, action, charge]."""

    loads_kwh: Floats
    readings_kwh: Floats
    charges_kwh: Floats
    chain: Floats
    """The chance of each next load level, by the present one."""
    outcome_kwh: Floats
    """The reading that an action really brings about."""
    outcome_charge: Floats
    """The charge after it, as a fractional level."""

    def costs(self) -> Floats:
        """The squared step in the reading, by [load, last reading, action, charge]."""
        steps_kwh = self.outcome_kwh[:, np.newaxis] - self.readings_kwh[:, np.newaxis, np.newaxis]
        # Of several actions with one outcome, prefer the one that names it.
        overreach_kwh = np.abs(self.outcome_kwh - self.readings_kwh[:, np.newaxis])
        return np.asarray(steps_kwh**2 + 1e-6 * overreach_kwh[:, np.newaxis])

    def successors(self) -> tuple[Ints, Floats]:
        """By outcome, the flat index of the state at the charge level below it, and the share of the one above."""
        below = np.minimum(self.outcome_charge.astype(np.int64), CHARGE_LEVELS - 2)
        load = np.arange(LOAD_LEVELS)[:, np.newaxis, np.newaxis]
        reading = _nearest(self.readings_kwh, self.outcome_kwh)
        return (load * READING_LEVELS + reading) * CHARGE_LEVELS + below, self.outcome_charge - below


def build_process(history_kwh: Floats, battery: Batteries, interval_h: float) -> Process:
    """From one home's loads and a batch of just its battery. Levels follow the loads' quantiles, finer in the peaks."""
    known_kwh = history_kwh[~np.isnan(history_kwh)]
    loads_kwh = np.quantile(known_kwh, 1 - (1 - (np.arange(LOAD_LEVELS) + 0.5) / LOAD_LEVELS) ** 2)
    # Smoothed readings are distributed like the load's means over some hours.
    window = min(math.ceil(6 / interval_h), len(known_kwh))
    means_kwh = np.convolve(known_kwh, np.full(window, 1 / window), mode="valid")
    readings_kwh = np.quantile(means_kwh, np.linspace(0, 1, READING_LEVELS))
    charges_kwh = np.linspace(0, battery.capacity_kwh[0], CHARGE_LEVELS)

    load_kwh = loads_kwh[:, np.newaxis, np.newaxis]
    outcome_kwh = clamp(readings_kwh[:, np.newaxis], *battery.reach_kwh(charges_kwh, load_kwh, interval_h))
    stored_kwh = charges_kwh + battery.stored_change_kwh(outcome_kwh - load_kwh)
    outcome_charge = np.interp(stored_kwh, charges_kwh, np.arange(CHARGE_LEVELS))
    return Process(loads_kwh, readings_kwh, charges_kwh, _chain(history_kwh, loads_kwh), outcome_kwh, outcome_charge)


def policy_iteration(process: Process) -> Ints:
    """The best action in each state."""
    costs = process.costs()
    successor, upper_share = process.successors()

    def future(values: Floats, index: Ints, share: Floats) -> Floats:
        expected = (process.chain @ values.reshape(LOAD_LEVELS, -1)).ravel()
        lower = expected[index]
        return np.asarray(DISCOUNT * (lower + share * (expected[index + 1] - lower)))

    values = np.zeros((LOAD_LEVELS, READING_LEVELS, CHARGE_LEVELS))
    load, reading, charge = np.indices(values.shape, sparse=True)
    actions = costs.argmin(axis=2)
    for _ in range(MOST_IMPROVEMENTS):
        cost = costs[load, reading, actions, charge]
        index, share = successor[load, actions, charge], upper_share[load, actions, charge]
        for _ in range(SWEEPS_PER_EVALUATION):
            values = cost + future(values, index, share)
        previous, actions = actions, (costs + future(values, successor, upper_share)[:, np.newaxis]).argmin(axis=2)
        if np.array_equal(actions, previous):
            break
    return np.asarray(actions)


class Mdp(Policy):
    """Solves each home's process after its first day and then weekly. Until then it repeats the last reading."""

    def __init__(self, homes: Homes) -> None:
        count = len(homes.batteries)
        self._homes = homes
        self._history_kwh: deque[Floats] = deque(maxlen=HISTORY_DAYS * homes.settings.per_day)
        self._intervals_seen = np.zeros(count, dtype=np.int64)
        self._loads_kwh = np.zeros((count, LOAD_LEVELS))
        self._readings_kwh = np.zeros((count, READING_LEVELS))
        self._charges_kwh = np.zeros((count, CHARGE_LEVELS))
        self._aims_kwh = np.full((count, LOAD_LEVELS, READING_LEVELS, CHARGE_LEVELS), np.nan)

    def decide(self, now: Situation) -> Floats:
        aim_kwh = self._aims_kwh[
            np.arange(len(now.load_kwh)),
            _nearest(self._loads_kwh, now.load_kwh),
            _nearest(self._readings_kwh, now.last_grid_kwh),
            _nearest(self._charges_kwh, now.stored_kwh),
        ]
        return clamp(known_or(aim_kwh, now.last_grid_kwh), now.lowest_kwh, now.highest_kwh)

    def observe(self, past: Interval) -> None:
        per_day = self._homes.settings.per_day
        measured = ~np.isnan(past.load_kwh)
        self._history_kwh.append(past.load_kwh.copy())
        self._intervals_seen += measured
        due = measured & ((self._intervals_seen == per_day) | (self._intervals_seen % (UPDATE_DAYS * per_day) == 0))
        if due.any():
            history_kwh = np.array(self._history_kwh)
            for row in np.flatnonzero(due):
                self._update(int(row), history_kwh[:, row])

    def _update(self, row: int, history_kwh: Floats) -> None:
        battery = Batteries.of([self._homes.batteries.specs[row]])
        process = build_process(history_kwh, battery, self._homes.settings.interval_h)
        self._loads_kwh[row] = process.loads_kwh
        self._readings_kwh[row] = process.readings_kwh
        self._charges_kwh[row] = process.charges_kwh
        self._aims_kwh[row] = process.readings_kwh[policy_iteration(process)]


def _chain(history_kwh: Floats, loads_kwh: Floats) -> Floats:
    """Transition counts, plus one count spread like the loads overall so that an unseen level has a successor."""
    known = ~np.isnan(history_kwh)
    levels = _nearest(loads_kwh, history_kwh)
    pairs = (levels[:-1] * LOAD_LEVELS + levels[1:])[known[:-1] & known[1:]]
    overall = np.bincount(levels[known], minlength=LOAD_LEVELS) / known.sum()
    counts = np.bincount(pairs, minlength=LOAD_LEVELS**2).reshape(LOAD_LEVELS, -1) + overall
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _nearest(levels: Floats, values: Floats) -> Ints:
    return np.asarray(np.abs(levels - values[..., np.newaxis]).argmin(axis=-1))
