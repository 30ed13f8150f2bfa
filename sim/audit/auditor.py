"""Runs every attack that the recordings support, without a battery and with a policy, and pairs the results."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from sim.audit import buchmann
from sim.audit.export import export_register
from sim.audit.findings import Audit, Finding, Measure, Skipped, UnsupportedError
from sim.audit.leakage import leakage
from sim.audit.linking import by_buchmann, by_learnt_metric
from sim.audit.occupancy import occupancy
from sim.audit.options import AttackOptions
from sim.audit.readings import Readings
from sim.audit.reconstruction import appliances, reconstruction
from sim.audit.weeks import Days, common_days

MOST_TRAINED_HOMES = 20
"""The attacks that train on each home take this many, spread evenly over the input."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class Result:
    basis: str
    measures: list[Measure]


Attack = Callable[[Sequence[Readings]], Result]


def attacks(options: AttackOptions) -> dict[str, Attack]:
    """Those that `options` asks for, by topic."""
    exports = partial(export_register, lag_s=options.lag_s)
    lag = f"battery lag {options.lag_s:g} s; floor: intervals without such a load"
    features = "Identity by Buchmann's features"
    catalogue: list[tuple[str, str, Attack]] = [
        ("leakage", "Ups and downs", partial(_each_home, leakage, "floor: days shuffled", None)),
        ("load", "The load, rebuilt", partial(_each_home, reconstruction, "floor: no readings", MOST_TRAINED_HOMES)),
        ("appliances", "Appliances", partial(_each_home, appliances, "floor: the clock alone", MOST_TRAINED_HOMES)),
        ("occupancy", "Occupancy", _occupancy),
        ("export", "The export register", partial(_each_home, exports, lag, None)),
        ("identity", "Identity", partial(_identity, options.pool)),
        ("buchmann", features, partial(_buchmann, options.pool, raw_known=False)),
        ("buchmann", f"{features}, from a week without the battery", partial(_buchmann, options.pool, raw_known=True)),
    ]
    return {topic: attack for name, topic, attack in catalogue if name in options.names}


class Auditor:
    """Audits policies on one set of homes. Each attack on the unprotected homes is made only once."""

    def __init__(self, options: AttackOptions) -> None:
        self._attacks = attacks(options)
        self._unprotected: dict[str, Result] = {}

    def audit(self, policy: str, homes: Sequence[Readings]) -> Audit:
        findings: list[Finding] = []
        skipped = []
        idle = all(np.array_equal(home.meter_kwh, home.load_kwh, equal_nan=True) for home in homes)
        for topic, attack in tqdm(self._attacks.items(), f"attacks on {policy}", leave=False, delay=2, disable=None):
            try:
                if topic not in self._unprotected:
                    self._unprotected[topic] = attack([home.unprotected() for home in homes])
                before = self._unprotected[topic]
                after = before if idle else attack(homes)
            except UnsupportedError as error:
                skipped.append(Skipped(topic, str(error)))
                continue
            pairs = zip(before.measures, after.measures, strict=True)
            findings += [Finding.of(topic, after.basis, *pair) for pair in pairs]
        return Audit(policy, len(homes), tuple(findings), tuple(skipped))


def spread_evenly(items: Sequence[Item], most: int | None) -> list[Item]:
    count = min(len(items), most or len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _each_home(
    attack: Callable[[Readings], list[Measure]], basis: str, most: int | None, homes: Sequence[Readings]
) -> Result:
    """The median over the homes that support the attack."""
    by_key, refusals = defaultdict(list), []
    chosen = spread_evenly(homes, most)
    for home in chosen:
        try:
            for measure in attack(home):
                by_key[measure.key].append(measure)
        except UnsupportedError as refusal:
            refusals.append(refusal)
    if not by_key:
        raise refusals[0]
    medians = [
        replace(alike[0], value=median(each.value for each in alike), floor=median(each.floor for each in alike))
        for alike in by_key.values()
    ]
    attacked = len(chosen) - len(refusals)
    which = f"{attacked}" if attacked == len(homes) else f"{attacked} of the {len(homes)}"
    return Result(basis if len(homes) == 1 else f"median of {which} homes; {basis}", medians)


def _occupancy(homes: Sequence[Readings]) -> Result:
    truth = "GeoMA's reading of the true load" if homes[0].occupied is None else "the true occupancy"
    return _each_home(
        occupancy, f"scored against {truth}; floor: chance, or the clock alone", MOST_TRAINED_HOMES, homes
    )


def _identity(pool: int | None, homes: Sequence[Readings]) -> Result:
    load, readings = common_days(homes, pool)
    others = len(readings.kwh) - readings.pool
    trained = f"attacker trained on {others} other homes" if others else "attacker cross-validated"
    return Result(f"{_pool_text(readings)}; {trained}; {readings.weeks} weeks", by_learnt_metric(load, readings))


def _buchmann(pool: int | None, homes: Sequence[Readings], raw_known: bool) -> Result:
    load, readings = common_days(homes, pool)
    prefix = "buchmann_raw_" if raw_known else "buchmann_"
    measures = [replace(each, key=prefix + each.key) for each in by_buchmann(load if raw_known else readings, readings)]
    return Result(f"{_pool_text(readings)}; {buchmann.FOLDS} folds; two weeks", measures)


def _pool_text(days: Days) -> str:
    return f"pool of {days.pool}, chance {1 / days.pool:.1%}"
