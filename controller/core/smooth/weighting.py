"""Weighs the experts by the objective that each achieves in this home.

As in Laforet's Algorithm 1, there are trial periods in which each expert decides alone. Each steers a simulated battery
through the home's real load, from the real battery's state and with the same random numbers. Unlike Algorithm 1 this
needs no oracle.

A specialist has no say in a home that has lately exported or seen its price change.
"""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from controller.core.smooth.decision import decide
from controller.core.smooth.experts import Expert, ExpertInput, Outlook
from controller.core.smooth.public import PriorModel, as_metered
from models.arrays import Floats, Math, Number
from models.prior import Setting, leaked_bits
from models.public_features import Calendar
from models.steering import PLAIN_BILL_SHARE, Position, Stage, billed_use, objective

CYCLE_DAYS, TRIAL_DAYS = 70, 7
KEPT_FROM_LAST_TRIAL = 0.5
SHARPNESS = 10.0
"""An objective that is surely worse by `d` multiplies an expert's weight by `exp(-SHARPNESS * d)`."""
CERTAIN_AFTER_DAYS = 3.0
"""Judged on less, an expert would gain by emptying the battery."""
LEAST_WEIGHT = 0.02
"""An expert with less is not consulted."""
PLAIN_AFTER_DAYS = 14
"""Without an export or a change of price."""
LEAST_PRICE_CHANGE, LEAST_EXPORT_KW = 1e-3, 0.05


class ExpertTrial:
    """One expert on its own."""

    def __init__(self, expert: Expert, model: PriorModel, stored: Number, setting: Setting, xp: Math) -> None:
        self._expert, self._model, self._stored, self._setting, self._xp = expert, copy(model), stored, setting, xp

    def step(self, outlook: Outlook, load: Number, chance: Number) -> list[Number]:
        """Return 1, the squared step, the bits and the bill, or zeros in a gap."""
        setting, xp, history, calendar = self._setting, self._xp, self._model.history, outlook.moment.calendar
        known, forecast = load == load, self._model.forecast(outlook.moment)
        load = xp.where(known, load, 0.0)
        at = Position(
            load, xp.where(history.count > 0, history.last, load), self._stored, *setting.reach(load, self._stored, xp)
        )
        stage = Stage.of(at, history, forecast.prior, setting, calendar, outlook.expected, xp)
        draw = decide(ExpertInput(outlook, forecast, at, stage, setting, xp), [self._expert], [1.0])
        reading = draw.reading(chance, xp)
        metered = as_metered(reading)
        bits = leaked_bits(draw.probability(metered, xp), forecast.prior.probability(metered, xp), xp)
        gained = known * setting.stored_change(reading - load, xp)
        bill = (calendar.bill(reading, xp) - calendar.worth * gained) / billed_use(outlook.expected, setting, xp)
        self._stored = xp.clamp(self._stored + gained, 0.0, setting.capacity)
        self._model.observe(outlook.moment, xp.where(known, reading, np.nan))
        return [known * each for each in (1.0, (reading - at.last_reading) ** 2, bits, bill)]


class Weighting:
    def __init__(self, experts: Sequence[Expert], homes: int, per_day: int, setting: Setting, xp: Math) -> None:
        self._experts, self._per_day, self._setting, self._xp = experts, per_day, setting, xp
        with np.errstate(divide="ignore"):
            self._log_trust = np.log([np.broadcast_to(expert.trust, homes) for expert in experts])
        self._is_specialist = np.array([[expert.is_specialist] for expert in experts])
        self._sums = np.zeros((len(experts), 4, homes))
        self._trials: list[ExpertTrial] = []
        self._on_trial = np.zeros(homes, dtype=bool)
        self._objectives = np.zeros((len(experts), homes))
        self._intervals = 0
        self._plain_from: Number = 0 * setting.capacity
        self._weigh()

    def observe(
        self,
        outlook: Callable[[], Outlook],
        calendar: Calendar,
        load: Number,
        chance: Number,
        model: PriorModel,
        stored: Number,
    ) -> None:
        """`model` and `stored` are the real meter's and battery's after this interval."""
        xp, per_day = self._xp, self._per_day
        self._intervals += 1
        if self._trials:
            view = outlook()
            results = np.reshape([trial.step(view, load, chance) for trial in self._trials], self._sums.shape)
            np.add(self._sums, results, out=self._sums, where=self._on_trial)

        can_save = (load < -LEAST_EXPORT_KW * 24 / per_day) | (abs(calendar.change) > LEAST_PRICE_CHANGE)
        is_news = xp.any(can_save & (self._plain_from <= self._intervals))
        day_end = self._intervals - self._intervals % per_day + per_day
        self._plain_from = xp.where(can_save, day_end + PLAIN_AFTER_DAYS * per_day, self._plain_from)
        if self._intervals % per_day == 0:
            self._schedule_trials(model, stored)
            self._judge()
        if is_news or self._intervals % per_day == 0:
            self._weigh()

    def _schedule_trials(self, model: PriorModel, stored: Number) -> None:
        day = (self._intervals // self._per_day - 1) % CYCLE_DAYS
        if day == 0:
            self._sums *= KEPT_FROM_LAST_TRIAL
            self._on_trial = np.isfinite(self._eligible_log_trust()).sum(axis=0) > 1
            if self._on_trial.any():
                self._trials = [ExpertTrial(expert, model, stored, self._setting, self._xp) for expert in self._experts]
        elif day == TRIAL_DAYS:
            self._trials = []

    def _judge(self) -> None:
        count, *sums = self._sums.swapaxes(0, 1)
        roughness, bits, bill = np.array(sums) / np.maximum(count, 1.0)
        bill *= np.where(self._plain_from > self._intervals, 1.0, PLAIN_BILL_SHARE)
        certainty = count / (count + CERTAIN_AFTER_DAYS * self._per_day)
        self._objectives = certainty * objective(np.log(roughness + 1e-9), bits, bill, self._setting)

    def _weigh(self) -> None:
        log_merit = self._eligible_log_trust() - SHARPNESS * self._objectives
        merit = np.exp(log_merit - log_merit.max(axis=0))
        merit *= merit >= LEAST_WEIGHT
        self.weights = merit / merit.sum(axis=0)
        self.numbers = self._xp.numbers(self.weights.T)

    def _eligible_log_trust(self) -> Floats:
        """Each expert's trust where it has a say."""
        barred = self._is_specialist & ~self._is_specialist.all() & (self._plain_from > self._intervals)
        log_trust: Floats = np.where(barred, -np.inf, self._log_trust)
        return log_trust
