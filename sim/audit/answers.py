"""The four things that a household asks of an audit, each answered by the attack that does best on it."""

from dataclasses import dataclass
from typing import NamedTuple

from sim.audit.findings import LEAST_ADVANTAGE, AttackResult, Audit, Verdict


class LayQuestion(NamedTuple):
    key: str
    subject: str
    topic: str
    """That of the attack whose needs are named if the question stays untested."""
    attacks: tuple[str, ...]
    """What the keys of its findings start with."""
    signs: tuple[str, ...] = ()
    """Measures that are untrained, or of one appliance. They can show a leak, but never that there is none."""


QUESTIONS = (
    LayQuestion("presence", "when you are at home", "Occupancy", ("occupancy",)),
    LayQuestion("routine", "when you wake and sleep", "Routine", ("routine",)),
    LayQuestion(
        "use",
        "what you are using",
        "Surprise",
        ("load", "surprise"),
        ("mi_", "faint_copy", "edge_recall", "export_register", "appliance"),
    ),
    LayQuestion("identity", "which home this is", "Identity", ("linked", "buchmann")),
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
    question: LayQuestion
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


def _answer(question: LayQuestion, audit: Audit) -> Answer:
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
