"""What a column's name says, in any language of `words.toml`."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.resources import files

VOCABULARY = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
UNKNOWN = "unknown"
"""The concept of a word that is in no language's list."""
UNIT_SCALES = {"kWh": 1.0, "Wh": 1e-3, "MWh": 1e3, "kW": 1.0, "W": 1e-3, "MW": 1e3}
LONGEST_PHRASE = 4
WITHOUT_STROKES = str.maketrans({"ł": "l", "ø": "o", "æ": "ae", "\ufffd": ""})
AS_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})

Senses = set[tuple[str, str]]
"""Pairs of a language and a concept."""


@lru_cache(maxsize=20_000)
def words(name: str | None) -> str:
    """A name without case, accents or punctuation: `ÉnergieActive_T1kWh` is `energie active t1 kwh`."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", name or "") if not unicodedata.combining(each))
    letters = re.sub(r"(?i:kwh)|MWh|kW(?![a-z])", lambda unit: f" {unit[0].lower()} ", letters)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=Wh?\b)", " ", letters).casefold().translate(WITHOUT_STROKES)
    return " ".join(re.findall(r"[^\W_]+", spaced))


@lru_cache(maxsize=20_000)
def concepts(name: str | None) -> frozenset[str]:
    """`Netzbezug 1.8.1 [kWh]` has the concepts grid, import, register, part and kWh."""
    text = (name or "")[:500]
    for code, meaning in VOCABULARY["codes"].items():
        text = re.sub(code, f" {meaning} ", text)
    return frozenset(concept for senses in _senses(text) for _, concept in senses)


def language_of(names: Iterable[str]) -> str:
    """The language with the most words that English lacks, and `english` if there is none."""
    spoken = [{language for language, _ in senses if language} for name in names for senses in _senses(name)]
    votes = Counter(language for each in spoken if "english" not in each for language in sorted(each))
    return max(votes, key=votes.__getitem__, default="english")


def _senses(text: str) -> Iterator[Senses]:
    """The longest phrase wins. A word that is not listed whole may be a compound of stems."""
    phrases, stems = _dictionary()
    rest = words(text).split()
    while rest:
        length = next((count for count in range(LONGEST_PHRASE, 1, -1) if " ".join(rest[:count]) in phrases), 1)
        phrase, rest = " ".join(rest[:length]), rest[length:]
        if phrase in phrases:
            yield phrases[phrase]
        elif not phrase.isdigit() and len(phrase) > 1:
            found = [stem for stem in stems if stem in phrase]
            longest = [stem for stem in found if not any(stem in other and stem != other for other in found)]
            yield {sense for stem in longest for sense in stems[stem]} or {("", UNKNOWN)}


@cache
def _dictionary() -> tuple[dict[str, Senses], dict[str, Senses]]:
    phrases: dict[str, Senses] = {}
    stems: dict[str, Senses] = {}
    for language, lists in VOCABULARY["words"].items():
        for concept, entries in lists.items():
            for entry in re.split(r",\s*", entries.strip()):
                # A file in another encoding than UTF-8 arrives without its accented letters.
                spellings = (entry, entry.translate(AS_DIGRAPHS), entry.encode("ascii", "ignore").decode())
                for spelling in {entry.strip("*")} if entry.isascii() else map(words, spellings):
                    if entry.isascii() or len(spelling) > 2 or spelling == words(entry):
                        (stems if entry.endswith("*") else phrases).setdefault(spelling, set()).add((language, concept))
    return phrases, stems
