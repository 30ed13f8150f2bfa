"""Figures in the words that a householder would use."""

from sim.audit.findings import MADE_VISIBLE, NEVER_VISIBLE, Audit

HEADLINES = (
    (0.03, "The battery flattens nearly all of {whose} ups and downs"),
    (0.25, "The battery flattens most of {whose} ups and downs"),
    (0.8, "The battery flattens part of {whose} ups and downs"),
    (1.05, "The meter still shows {whose} ups and downs"),
)
"""By the share of roughness that is left. A quarter of the roughness is half the typical jump."""
ROUGHER = "The meter jumps more than it would with no battery"
TONES = {"hidden": "good", "mostly hidden": "good", "partly visible": "fair", NEVER_VISIBLE: "plain"}


def headline(roughness_ratio: float, homes: int) -> str:
    words = next((words for most, words in HEADLINES if roughness_ratio <= most), ROUGHER)
    return words.format(whose="this home’s" if homes == 1 else "these homes’")  # noqa: RUF001


def audit_headline(audit: Audit) -> str:
    verdicts = [finding.verdict for finding in audit.findings]
    tones = [verdict_tone(verdict) for verdict in verdicts if verdict not in (NEVER_VISIBLE, MADE_VISIBLE)]
    opened = f", and makes {verdicts.count(MADE_VISIBLE)} more work" if MADE_VISIBLE in verdicts else ""
    if not tones and not opened:
        return "No attack that was tried works on these readings" if verdicts else "No attack could be tried"
    return f"The battery stops {tones.count('good')} of {len(tones)} attacks that work without it{opened}"


def percent(share: float) -> str:
    """Never rounded to nothing or to everything unless it is that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 0.9995 else f"{share:z.0%}"


def verdict_tone(verdict: str) -> str:
    return TONES.get(verdict, "poor")
