"""A user's own attack. It only guesses: the split, the score, the floor and the interval are worked out here."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controller.errors import InputError
from models.arrays import Floats, Ints, known_or
from sim.audit.findings import OWN, QUESTIONS, Measure, UnsupportedError
from sim.audit.leakage import SHUFFLES, days_shuffled
from sim.audit.readings import Readings
from sim.replay.plugins import Plugin, at_line, users_error


class MeterData(NamedTuple):
    """All that the utility has of one home. Each array has a value for each interval."""

    kwh: Floats
    """In whole Wh. NaN is a gap."""
    local_s: Ints
    """The interval's start on the home's clock."""
    hour: Floats
    per_day: int


class Attack(ABC):
    """Guesses a secret of a home from its meter. A new instance is made for each half of each home's days."""

    question: ClassVar[str] = "use"
    """The answer that it can warn in: `presence`, `routine`, `use` or `identity`."""

    def truth(self, home: Readings) -> ArrayLike:
        """The secret in each interval. Numbers are scored by R², and booleans by MCC at the best threshold."""
        return home.household_kwh

    def fit(self, meter: MeterData, truth: Floats) -> None:  # noqa: B027 - an attack need not learn
        """Learn from the home. `truth` is NaN in gaps, and on the days that will be scored."""

    @abstractmethod
    def guess(self, meter: MeterData) -> ArrayLike:
        """A guess at the secret in each interval. NaN stands for its mean."""


def load_attack(given: object) -> type[Attack]:
    attack: type[Attack] = Plugin.of(given).subclass_of(Attack, "guess(self, meter)")
    if attack.question not in (keys := [each.key for each in QUESTIONS]):
        raise InputError(f"{attack.__name__}.question must be one of {', '.join(keys)}")
    try:
        inspect.signature(attack).bind()
    except TypeError as error:
        raise InputError(f"{attack.__name__} is built with no arguments: {error}") from None
    return attack


def run_attack(attack: type[Attack], home: Readings) -> list[Measure]:
    try:
        return [_measure(attack, home)]
    except (InputError, UnsupportedError):
        raise
    except Exception as error:
        if located := users_error(error):
            raise InputError(f"attack on home {home.meter_id}: {located}") from error
        raise


def _measure(attack: type[Attack], home: Readings) -> Measure:
    from sim.audit import occupancy, within_home  # They load scikit-learn, which a replay does without.
    from sim.audit.regressors import r_squared

    secret = attack().truth(home)
    truth = np.where(np.isnan(home.meter_kwh), np.nan, _series(secret, attack.truth, home))
    is_state = np.asarray(secret).dtype == bool
    score = within_home.at_best_threshold(occupancy.mcc) if is_state else r_squared
    halves = within_home.halves(home, truth)

    def scored(meter_kwh: Floats) -> tuple[float, float]:
        predicted = np.full(len(truth), np.nan)
        for training, tested in halves:
            predicted[tested] = _guess(attack(), home, meter_kwh, truth, training)[tested]
        return within_home.best_score(home, predicted[None], truth, score)

    def shuffled(seed: int) -> Floats:
        """With the gaps where they were."""
        kwh = known_or(days_shuffled(home.meter_kwh, home.per_day, seed), float(np.nanmean(home.meter_kwh)))
        return np.where(np.isnan(home.meter_kwh), np.nan, kwh)

    value, margin = scored(home.meter_kwh)
    floor = max(float(np.mean([scored(shuffled(seed))[0] for seed in range(SHUFFLES)])), 0.0)
    title = (attack.__doc__ or "").strip().partition("\n")[0].rstrip(".") or attack.__name__
    return Measure(
        f"{OWN}{attack.question}:{attack.__name__}", title, "MCC" if is_state else "R²", value, floor, margin
    )


def _guess(attacker: Attack, home: Readings, meter_kwh: Floats, truth: Floats, training: Ints) -> Floats:
    """The attacker gets copies, so that it cannot change what the next one sees."""
    known = np.full(len(truth), np.nan)
    known[training] = truth[training]
    meter = MeterData(meter_kwh.copy(), home.local_s.copy(), home.hour, home.per_day)
    attacker.fit(meter, known)
    predicted = _series(attacker.guess(meter), type(attacker).guess, home)
    return np.where(np.isfinite(predicted), predicted, truth[training].mean())


def _series(values: ArrayLike, method: Any, home: Readings) -> Floats:
    try:
        series = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        series = np.empty(0)
    if series.shape != home.meter_kwh.shape or not np.isfinite(series).any():
        message = f"it must return a number for each of the {len(home.meter_kwh):,} intervals"
        raise InputError(at_line(inspect.unwrap(method).__code__, message))
    return series
