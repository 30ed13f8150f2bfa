"""Runs every attack that the recordings support, without a battery and with a policy, and pairs the results."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

from controller.errors import InputError
from sim.audit.attack import load_attack, run_attack
from sim.audit.export import export_register
from sim.audit.findings import AttackResult, Audit, Measure, Result, Skipped, UnsupportedError, median_over
from sim.audit.leakage import leakage
from sim.audit.linking import identity, identity_by_buchmann
from sim.audit.occupancy import occupancy
from sim.audit.options import AttackOptions
from sim.audit.readings import Readings
from sim.audit.reconstruction import appliances, reconstruction
from sim.audit.regressors import one_thread
from sim.audit.routine import ShadowHomes, routine
from sim.audit.surprise import surprise

MOST_TRAINED_HOMES = 20
"""The attacks that train on each home take this many, spread evenly over the input."""

Item = TypeVar("Item")


class Target(NamedTuple):
    """What is attacked."""

    homes: Sequence[Readings]
    shadow_homes: ShadowHomes | None = None

    def unprotected(self) -> "Target":
        shadow_homes = self.shadow_homes
        return Target(_unprotected(self.homes), shadow_homes and (lambda: _unprotected(shadow_homes())))


AttackRun = Callable[[Target], Result]
HomeAttack = Callable[[Readings], list[Measure]]


def attacks(options: AttackOptions) -> dict[str, AttackRun]:
    """Those that `options` asks for, by topic."""
    pool, exports = options.pool, partial(export_register, lag_s=options.lag_s)
    lag = f"battery lag {options.lag_s:g} s; floor: intervals without such a load"
    features = "Identity by Buchmann's features"
    trained = partial(_each_home, most=MOST_TRAINED_HOMES, jobs=options.jobs)
    catalogue: list[tuple[str, str, AttackRun]] = [
        ("leakage", "Ups and downs", partial(_each_home, leakage, "floor: days shuffled")),
        ("load", "The load, rebuilt", partial(trained, reconstruction, "floor: no readings")),
        ("surprise", "Surprise", lambda target: surprise(target.homes, pool)),
        ("routine", "Routine", lambda target: routine(target.homes, pool, target.shadow_homes)),
        ("appliances", "Appliances", partial(trained, appliances, "floor: the clock alone")),
        ("occupancy", "Occupancy", lambda target: trained(occupancy, _occupancy_basis(target), target)),
        ("export", "The export register", partial(_each_home, exports, lag)),
        ("identity", "Identity", lambda target: identity(target.homes, pool)),
        ("buchmann", features, lambda target: identity_by_buchmann(target.homes, pool, raw_known=False)),
        (
            "buchmann",
            f"{features}, from a week without the battery",
            lambda target: identity_by_buchmann(target.homes, pool, raw_known=True),
        ),
    ]
    chosen = {topic: attack for name, topic, attack in catalogue if name in options.names}
    for own in map(load_attack, options.own):
        if (topic := f"Your attack {own.__name__}") in chosen:
            raise InputError(f"two attacks are called {own.__name__}; rename one, or leave it out")
        chosen[topic] = partial(trained, partial(run_attack, own), "floor: days shuffled", jobs=1)
    return chosen


class Auditor:
    """Audits policies on one set of homes. Each attack on the unprotected homes is made only once."""

    def __init__(self, options: AttackOptions) -> None:
        self._attacks = attacks(options)
        self._unprotected: dict[str, Result] = {}

    def audit(self, policy: str, target: Target) -> Audit:
        findings: list[AttackResult] = []
        skipped = []
        idle = all(home.is_unprotected for home in target.homes)
        for topic, attack in tqdm(self._attacks.items(), f"attacks on {policy}", leave=False, delay=2, disable=None):
            try:
                with one_thread():
                    if topic not in self._unprotected:
                        self._unprotected[topic] = attack(target.unprotected())
                    before = self._unprotected[topic]
                    after = before if idle else attack(target)
            except UnsupportedError as error:
                skipped.append(Skipped(topic, str(error)))
                continue
            pairs = zip(before.measures, after.measures, strict=True)
            findings += [AttackResult.of(topic, after.basis, *pair) for pair in pairs]
        days = max(home.days for home in target.homes)
        return Audit(policy, len(target.homes), tuple(findings), tuple(skipped), days)


def spread_evenly(items: Sequence[Item], most: int | None) -> list[Item]:
    count = min(len(items), most or len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _unprotected(homes: Sequence[Readings]) -> list[Readings]:
    return [home.unprotected() for home in homes]


def _each_home(attack: HomeAttack, basis: str, target: Target, most: int | None = None, jobs: int = 1) -> Result:
    """The median over the homes that support the attack."""
    by_key: dict[str, dict[str, Measure]] = defaultdict(dict)
    homes, chosen, refusals = len(target.homes), spread_evenly(target.homes, most), []
    outcomes = Parallel(min(jobs, len(chosen)), max_nbytes=None)(delayed(_attempt)(attack, home) for home in chosen)
    for home, outcome in zip(chosen, outcomes, strict=True):
        if isinstance(outcome, UnsupportedError):
            refusals.append(outcome)
            continue
        for measure in outcome:
            by_key[measure.key][home.meter_id] = measure
    if not by_key:
        raise refusals[0]
    attacked = len(chosen) - len(refusals)
    which = f"{attacked}" if attacked == homes else f"{attacked} of the {homes}"
    return Result(basis if homes == 1 else f"median of {which} homes; {basis}", list(map(median_over, by_key.values())))


def _attempt(attack: HomeAttack, home: Readings) -> list[Measure] | UnsupportedError:
    try:
        with one_thread():
            return attack(home)
    except UnsupportedError as refusal:
        return refusal


def _occupancy_basis(target: Target) -> str:
    truth = "GeoMA's reading of the true load" if target.homes[0].occupied is None else "the true occupancy"
    return f"scored against {truth}; floor: chance, or the clock alone"
