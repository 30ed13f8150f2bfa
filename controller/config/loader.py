"""Reads the file, and words each of pydantic's findings as a key and its fix."""

import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from controller.config.schema import Config
from controller.config.values import Section, nearest
from controller.errors import InputError

MAX_FILE_BYTES = 64_000

FIXES = {
    "bool_type": "must be true or false, without quotes",
    "dict_type": 'must be a table, like { "00:00" = 0.12 }',
    "finite_number": "must be a finite number",
    "float_type": "must be a number, without quotes or a unit",
    "int_type": "must be a whole number, without quotes",
    "model_type": "must be a table: write its name in square brackets, with its keys on the lines below",
    "path_type": "must be a path in double quotes",
    "string_type": "must be text in double quotes",
    "tuple_type": "must be a list in square brackets",
}


@dataclass(frozen=True)
class Mistake:
    key: str
    fix: str


class ConfigError(InputError):
    def __init__(self, path: Path, mistakes: Sequence[Mistake]) -> None:
        count = "a mistake" if len(mistakes) == 1 else f"{len(mistakes)} mistakes"
        super().__init__("\n  ".join([f"{path} has {count}:", *(f"{each.key}: {each.fix}" for each in mistakes)]))
        self.mistakes = tuple(mistakes)


def load_config(path: Path, *, steering: bool = True) -> Config:
    """Read and check a config. Unless `steering`, the battery profile's risks need not have been accepted."""
    return parse_config(read_text(path), path, steering=steering)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"there is no config at {path}: `loadveil init` writes one") from None
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 1000} kB, too large for a config")
    return decoded(content)


def decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def parse_config(text: str, path: Path, *, steering: bool = True) -> Config:
    """Check the text of the config at `path`. Relative paths in it start from that file's folder."""
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(path, [Mistake("not valid TOML", str(error))]) from None
    service = table.get("service")
    read_only = isinstance(service, dict) and service.get("read_only") is True
    context = {"folder": path.absolute().parent, "steering": steering and not read_only}
    try:
        return Config.model_validate(table, context=context)
    except ValidationError as error:
        raise ConfigError(path, _mistakes(error.errors())) from None


def state_dir_of_broken_config(path: Path) -> Path | None:
    """The `state_dir` line of a config that is broken elsewhere."""
    with suppress(InputError, ValueError):
        if line := re.search(r"^[ \t]*state_dir[ \t]*=[^\r\n]*", read_text(path), re.MULTILINE):
            return path.parent / str(tomllib.loads(line[0])["state_dir"])
    return None


def sections() -> dict[str, type[Section]]:
    """The file's tables by name."""
    kinds: dict[str, Any] = {name: field.annotation for name, field in Config.model_fields.items()}
    return {name: next(iter(get_args(kind)), kind) for name, kind in kinds.items()}


def _mistakes(findings: list[ErrorDetails]) -> list[Mistake]:
    """A key that is missing only because it is misspelt counts once."""
    meant = {_intended_key(_key(finding)) for finding in findings if finding["type"] == "extra_forbidden"}
    return [
        Mistake(_key(finding), _fix(finding))
        for finding in findings
        if not (_key(finding) in meant and (finding["type"] == "missing" or finding["input"] is None))
    ]


def _key(finding: ErrorDetails) -> str:
    return ".".join(map(str, finding["loc"]))


def _intended_key(key: str) -> str | None:
    """The known key that an unknown one stands for: the same name in another table, or a like name in its own."""
    table, _, name = key.rpartition(".")
    homes = [f"{other}.{name}" for other, kind in sections().items() if name in kind.model_fields]
    if homes:
        return homes[0]
    match = nearest(name, sections().get(table, Config).model_fields)
    return match and ".".join(filter(None, [table, match]))


def _fix(finding: ErrorDetails) -> str:
    table, _, name = _key(finding).rpartition(".")
    fields = sections().get(table, Config).model_fields
    match finding["type"]:
        case "extra_forbidden":
            meant_table, _, meant_name = (_intended_key(_key(finding)) or "").rpartition(".")
            if not meant_name:
                return f"is unknown: choose from {', '.join(fields)}"
            return f"belongs under [{meant_table}]" if meant_name == name else f"is unknown: did you mean {meant_name}?"
        case "missing":
            return f"is missing. {' '.join((fields[name].description or '').split())}"
        case "literal_error":
            return f"must be {finding['ctx']['expected']}"
    return FIXES.get(finding["type"], finding["msg"].removeprefix("Value error, "))
