"""Figures in the words that a householder would use."""

from sim.audit.findings import NEVER_VISIBLE, Audit

HEADLINES = (
    (0.03, "The meter shows next to nothing of {whose} ups and downs"),
    (0.25, "The battery hides most of {whose} ups and downs"),
    (0.8, "The battery hides part of {whose} ups and downs"),
    (1.05, "The meter still shows {whose} ups and downs"),
)
"""By the share of roughness that is left. A quarter of the roughness is half the typical jump."""
ROUGHER = "The meter jumps more than it would with no battery"
TONES = {"hidden": "good", "mostly hidden": "good", "partly visible": "fair", NEVER_VISIBLE: "plain"}


def headline(roughness_ratio: float, homes: int) -> str:
    words = next((words for most, words in HEADLINES if roughness_ratio <= most), ROUGHER)
    return words.format(whose="this home’s" if homes == 1 else "these homes’")  # noqa: RUF001


def audit_headline(audit: Audit) -> str:
    tones = [verdict_tone(finding.verdict) for finding in audit.findings if finding.verdict != NEVER_VISIBLE]
    if not tones:
        return "No attack that was tried works on these readings" if audit.findings else "No attack could be tried"
    return f"The battery stops {tones.count('good')} of {len(tones)} attacks that work without it"


def percent(share: float) -> str:
    """Never rounded to nothing or to everything unless it is that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 0.9995 else f"{share:z.0%}"


def verdict_tone(verdict: str) -> str:
    return TONES.get(verdict, "poor")
