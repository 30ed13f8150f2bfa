"""What an audit found, in figures and in plain words."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

Unit = Literal["share", "bits", "R²", "MCC", "F1"]

VERDICTS = ((0.1, "hidden"), (0.35, "mostly hidden"), (0.75, "partly visible"))
"""By the share of the attacker's lead over the floor that the policy leaves."""
VISIBLE, MADE_VISIBLE, NEVER_VISIBLE = "visible", "made visible", "not visible even before"
LEAST_LEAD = 0.03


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


@dataclass(frozen=True)
class Finding:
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

    @classmethod
    def of(cls, topic: str, basis: str, before: Measure, after: Measure) -> Self:
        return cls(
            after.key, topic, after.title, after.unit, before.value, after.value, after.floor, before.floor, basis
        )

    @property
    def verdict(self) -> str:
        lead_before, lead_after = self.before - self.floor_before, self.after - self.floor
        if lead_before < LEAST_LEAD:
            return NEVER_VISIBLE if lead_after < LEAST_LEAD else MADE_VISIBLE
        return next((words for most, words in VERDICTS if lead_after <= most * lead_before), VISIBLE)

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
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "policy": self.policy,
            "homes": self.homes,
            "findings": [{**asdict(finding), "verdict": finding.verdict} for finding in self.findings],
            "skipped": [asdict(skipped) for skipped in self.skipped],
        }
