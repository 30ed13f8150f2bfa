"""What an audit found: each attack's figures and verdict, and the answers to a household's four questions."""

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


class HouseholdQuestion(NamedTuple):
    """What a household asks of an audit. The attack that does best on it gives the answer."""

    key: str
    subject: str
    topic: str
    """That of the attack whose needs are named if the question stays untested."""
    attacks: tuple[str, ...]
    """What the keys of its findings start with."""
    signs: tuple[str, ...] = ()
    """Measures that are untrained, or of one appliance. They can show a leak, but never that there is none."""


QUESTIONS = (
    HouseholdQuestion("presence", "when you are at home", "Occupancy", ("occupancy",)),
    HouseholdQuestion("routine", "when you wake and sleep", "Routine", ("routine",)),
    HouseholdQuestion(
        "use",
        "what you are using",
        "Surprise",
        ("load", "surprise"),
        ("mi_", "faint_copy", "edge_recall", "export_register", "appliance"),
    ),
    HouseholdQuestion("identity", "which home this is", "Identity", ("linked", "buchmann")),
)
OWN = "own_"
"""The key of a user's attack starts with this and its question's key. It too can only warn."""
BY_TOTALS = "linked_by_totals"
"""No policy changes it, so it would always be the worst. It counts only where it is the strongest attack left."""

EXPLANATIONS = {
    "mi_values": "How much a reading says about what the home used at that time.",
    "mi_changes": "How much a change in the readings says about a change in the home.",
    "faint_copy": "Magnifies the meter's smallest steps, to see whether the home's use rose or fell.",
    "edge_recall": "Looks for a step on the meter when something big switches on or off.",
    "edge_precision": "Asks whether a step on the meter, however rare, can be believed.",
    "load": "Rebuilds how much the home used at each time.",
    "load_with_weather": "Rebuilds how much the home used at each time, knowing what the roof made.",
    "surprise": "Knows your habits, and spots what was out of the ordinary, such as a guest or a late night.",
    "routine": "Averages many days to find your usual one: when you wake, cook and sleep.",
    "appliance": "Tells when this appliance ran.",
    "occupancy_geoma": "Takes the home as occupied while it uses more than it lately has.",
    "occupancy_niom": "Takes the home as occupied while it is busier than it was in the night.",
    "occupancy_trained": "Has learnt what this home looks like with someone in it.",
    "export_register": "Spots a big load by the brief export when it switches off.",
    "linked": "Matches a week of nameless readings to a home that it has seen before.",
    "linked_by_totals": "Matches a week to a home by its total alone, which no battery changes much.",
    "buchmann": "Matches a week to a home by twelve simple habits, such as its bedtime.",
    OWN: "An attack of your own.",
}
"""By what a finding's key starts with."""
NEVER_HIDDEN = (
    "No battery hides weekly totals, long absences, loads above its rating or the first seconds of a step. "
    "A stronger attacker than these may see more."
)
FAIR_DAYS = 14
"""An attacker who has had fewer days to learn from is too weak for its failure to reassure."""
NOT_ASKED = "was left out of this run"


@dataclass(frozen=True)
class Answer:
    question: HouseholdQuestion
    verdict: Verdict
    why_open: str = ""
    """For one that is unclear or untested."""

    def summary(self) -> dict[str, str]:
        return {"key": self.question.key, "subject": self.question.subject, "verdict": self.verdict}


def answers(audit: Audit) -> list[Answer]:
    return [_answer(question, audit) for question in QUESTIONS]


def headline(audit: Audit) -> str:
    """Names all that shows and all that is open. What is hidden is named only if nothing shows."""
    found = answers(audit)

    def part(label: str, *verdicts: Verdict) -> str:
        subjects = [each.question.subject for each in found if each.verdict in verdicts]
        return f"{label}: {', '.join(subjects)}. " if subjects else ""

    if all(each.verdict is Verdict.NOT_TESTED for each in found):
        return "Nothing could be tested, so assume that the meter still shows everything."
    shown = part("Still visible", Verdict.MADE_VISIBLE, Verdict.VISIBLE)
    shown += part("Partly visible" if shown else "Still partly visible", Verdict.PARTLY_VISIBLE)
    hidden = (
        part("Mostly hidden", Verdict.MOSTLY_HIDDEN)
        + part("Hidden", Verdict.HIDDEN)
        + part("Not visible even with no battery", Verdict.NEVER_VISIBLE)
    )
    return ((shown or hidden) + part("Unclear", Verdict.UNCLEAR) + part("Not tested", Verdict.NOT_TESTED)).strip()


def explanation(finding: AttackResult) -> str:
    return EXPLANATIONS[max((start for start in EXPLANATIONS if finding.key.startswith(start)), key=len)]


def _answer(question: HouseholdQuestion, audit: Audit) -> Answer:
    tried = [each for each in audit.findings if each.key.startswith(question.attacks)]
    strongest = max(tried, key=lambda each: each.after - each.floor, default=None)
    verdicts = [each.verdict for each in tried if each is strongest or each.key != BY_TOTALS]
    signs = (*question.signs, OWN + question.key)
    verdicts += [each.verdict for each in audit.findings if each.key.startswith(signs) and each.verdict.shows]
    if not verdicts:
        need = next((each.reason for each in audit.skipped if each.topic == question.topic), NOT_ASKED)
        return Answer(question, Verdict.NOT_TESTED, f"Assume that it shows. The test {need}.")
    worst = min(verdicts, key=list(Verdict).index)
    if worst is Verdict.MADE_VISIBLE and any(each.before - each.floor_before >= LEAST_ADVANTAGE for each in tried):
        return Answer(question, Verdict.PARTLY_VISIBLE)  # One attack gained, but others saw it before.
    if worst in (Verdict.UNCLEAR, Verdict.FAILED) or (audit.days < FAIR_DAYS and not worst.shows):
        return Answer(question, Verdict.UNCLEAR, "More weeks may settle it.")
    return Answer(question, worst)
