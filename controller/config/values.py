"""The kinds of value that a key can hold. Each refusal says what to write instead."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Strict,
    StrictFloat,
    StrictStr,
    ValidationInfo,
)


class Section(BaseModel):
    """A table of the file. The docstring under each key is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(known), 1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    match = nearest(word, choices)
    return f"did you mean {match!r}?" if match else f"choose from {', '.join(choices)}"


def between(low: float, high: float, *, wrong_unit: tuple[str, float] | None = None) -> AfterValidator:
    """A range. `wrong_unit` is one that people write by mistake, with how many of it make one of the right unit."""

    def check(value: Any) -> Any:
        if low <= value <= high:
            return value
        if wrong_unit and low * wrong_unit[1] <= value <= high * wrong_unit[1]:
            raise ValueError(f"{value:g} looks like {wrong_unit[0]}: write {value / wrong_unit[1]:g}")
        raise ValueError(f"must be from {low:g} to {high:g}")

    return AfterValidator(check)


def _not_a_fraction(percent: float) -> float:
    if 0 < percent < 1:
        raise ValueError(f"{percent:g} looks like a fraction: write {percent * 100:g}")
    return percent


def _legible(text: str) -> str:
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise ValueError("holds a character that could not be read: save the file as UTF-8")
    if not text.isprintable() or not text.strip():
        raise ValueError("must be one line of text, and not empty")
    return text


def config_folder(info: ValidationInfo) -> Path:
    """Where relative paths start."""
    return Path((info.context or {}).get("folder", ""))


def _from_config_folder(path: object, info: ValidationInfo) -> object:
    return config_folder(info) / _legible(path) if isinstance(path, str) else path


def is_url(source: str) -> bool:
    return "://" in source


def check_price_url(url: str) -> str:
    """The complaint quotes nothing, since the URL may hold a token."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("must be a file's path, or a URL like https://api.awattar.de/v1/marketdata")


def _url_or_from_config_folder(source: str, info: ValidationInfo) -> str:
    return check_price_url(source) if is_url(source) else str(config_folder(info) / source)


Number = StrictFloat
Whole = Annotated[int, Strict()]
Flag = Annotated[bool, Strict()]
Text = Annotated[StrictStr, AfterValidator(_legible)]
Location = Annotated[Path, BeforeValidator(_from_config_folder)]
PriceSource = Annotated[Text, AfterValidator(_url_or_from_config_folder)]
Kilowatts = Annotated[Number, between(0.05, 60, wrong_unit=("watts", 1000))]
Percent = Annotated[Number, between(0, 100), AfterValidator(_not_a_fraction)]
Price = Annotated[Number, between(-10_000, 10_000)]
