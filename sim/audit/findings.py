"""What an audit found, in figures and in plain words."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from models.arrays import Floats, Ints

Unit = Literal["share", "bits", "R²", "MCC", "F1"]


class Verdict(StrEnum):
    """The worst comes first."""

    MADE_VISIBLE = "made visible"
    VISIBLE = "visible"
    PARTLY_VISIBLE = "partly visible"
    UNCLEAR = "unclear"
    """The attacker's advantage is within its noise, and the noise leaves room for a large one."""
    MOSTLY_HIDDEN = "mostly hidden"
    HIDDEN = "hidden"
    NEVER_VISIBLE = "not visible even before"
    FAILED = "attack failed"
    """An attacker who does worse with the readings than without has gone wrong, and proves nothing."""
    NOT_TESTED = "not tested"

    @property
    def shows(self) -> bool:
        return self in (Verdict.MADE_VISIBLE, Verdict.VISIBLE, Verdict.PARTLY_VISIBLE)


REASSURING = ((0.1, Verdict.HIDDEN), (0.35, Verdict.MOSTLY_HIDDEN))
VISIBLE_ABOVE = 0.75
"""These are shares of the attacker's advantage over the floor that the policy leaves."""
LEAST_ADVANTAGE = 0.03
JACKKNIFE_GROUPS = 10
BOOTSTRAP_DRAWS = 400


class UnsupportedError(Exception):
    """The recordings cannot support an attack. The message says what it needs."""


@dataclass(frozen=True)
class Measure:
    """One attack's score on one set of readings. Higher is worse for the household."""

    key: str
    title: str
    unit: Unit
    value: float
    floor: float
    """The score of an attacker who learns nothing from the readings."""
    margin: float | None = None
    """Half the width of the value's 95% interval, where there is enough data for one."""
    by_home: Mapping[str, float] = field(default_factory=dict)


class Result(NamedTuple):
    """What one attack gives."""

    basis: str
    """What was attacked and what the floor is."""
    measures: list[Measure]


def with_margin(rows: Ints, block: int, statistic: Callable[[Ints], float]) -> tuple[float, float]:
    """A statistic of one home's intervals, and its margin by a jackknife that leaves out whole blocks, such as days."""
    from scipy.special import stdtrit  # A replay imports this module, and must not wait for SciPy.

    group = np.unique(rows // block, return_inverse=True)[1] % JACKKNIFE_GROUPS
    groups, value = int(group.max(initial=0)) + 1, statistic(rows)
    if groups < 2:
        return value, 1.0
    deviation = np.std([statistic(rows[group != each]) for each in range(groups)]) * (groups - 1) ** 0.5
    return value, float(deviation * stdtrit(groups - 1, 0.975))


def margin_over(homes: Floats, statistic: Callable[[Floats], float]) -> float | None:
    """The margin of a statistic of one row for each home, by a bootstrap."""
    if len(homes) < 2:
        return None
    draws = np.random.default_rng(0).integers(len(homes), size=(BOOTSTRAP_DRAWS, len(homes)))
    return float(np.ptp(np.percentile([statistic(homes[draw]) for draw in draws], [2.5, 97.5])) / 2)


def median_over(homes: Mapping[str, Measure]) -> Measure:
    """One attack's measures of several homes, by their names, as one."""
    first, *_ = measures = list(homes.values())
    values = np.array([each.value for each in measures])
    within_homes = float(np.median([each.margin or 0.0 for each in measures])) / len(homes) ** 0.5
    return replace(
        first,
        value=float(np.median(values)),
        floor=float(np.median([each.floor for each in measures])),
        margin=max(margin_over(values, lambda some: float(np.median(some))) or 0.0, within_homes),
        by_home=dict(zip(homes, values.tolist(), strict=True)),
    )


@dataclass(frozen=True)
class AttackResult:
    """One attack's score without a battery and with the policy."""

    key: str
    topic: str
    title: str
    unit: Unit
    before: float
    after: float
    floor: float
    floor_before: float
    basis: str
    """What was attacked and what the floor is. The findings of a topic share it."""
    interval: tuple[float, float] | None = None
    """The 95% interval of `after`."""
    by_home: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    """Each attacked home's `before` and `after`."""

    @classmethod
    def of(cls, topic: str, basis: str, before: Measure, after: Measure) -> Self:
        scores = before.value, after.value, after.floor, before.floor
        interval = None if after.margin is None else (after.value - after.margin, after.value + after.margin)
        by_home = {name: {"before": before.by_home.get(name), "after": value} for name, value in after.by_home.items()}
        return cls(after.key, topic, after.title, after.unit, *scores, basis, interval, by_home)

    @property
    def verdict(self) -> Verdict:
        """It reassures only if the top of the interval does, and warns only of an advantage beyond the noise."""
        advantage_before, advantage = self.before - self.floor_before, self.after - self.floor
        noise = self.interval[1] - self.after if self.interval else 0.0
        if advantage < -max(noise, LEAST_ADVANTAGE):
            return Verdict.FAILED
        if advantage_before < LEAST_ADVANTAGE:
            return Verdict.MADE_VISIBLE if advantage >= max(noise, LEAST_ADVANTAGE) else Verdict.NEVER_VISIBLE
        for most, verdict in REASSURING:
            if advantage + noise <= most * advantage_before:
                return verdict
        if advantage <= noise:
            return Verdict.UNCLEAR
        return Verdict.VISIBLE if advantage > VISIBLE_ABOVE * advantage_before else Verdict.PARTLY_VISIBLE

    def shown(self, value: float) -> str:
        return f"{value:.1%}" if self.unit == "share" else f"{value:z.2f}"


@dataclass(frozen=True)
class Skipped:
    topic: str
    reason: str


@dataclass(frozen=True)
class Audit:
    policy: str
    homes: int
    findings: tuple[AttackResult, ...]
    skipped: tuple[Skipped, ...]
    days: float
    """Of readings, in the home that has most."""

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "policy": self.policy,
            "homes": self.homes,
            "findings": [{**asdict(finding), "verdict": finding.verdict} for finding in self.findings],
            "skipped": [asdict(skipped) for skipped in self.skipped],
        }
