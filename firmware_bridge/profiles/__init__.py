"""The catalogue: the profiles in this folder, and technicians' own files."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from firmware_bridge.errors import SetupError
from firmware_bridge.profiles.schema import RISKS, BatteryProfile, MeterProfile

__all__ = ["RISKS", "BatteryProfile", "MeterProfile", "load_profile", "parse_profile", "profile_names"]

P = TypeVar("P", MeterProfile, BatteryProfile)

FOLDERS = {MeterProfile: Path(__file__).parent / "meters", BatteryProfile: Path(__file__).parent / "batteries"}
MAX_FILE_BYTES = 64_000


def profile_names(kind: type[P]) -> list[str]:
    """The built-in profiles of one kind."""
    return sorted(path.stem for path in FOLDERS[kind].glob("*.toml"))


def load_profile(kind: type[P], name: str, folder: Path = Path()) -> P:
    """Load a built-in profile or, if `name` ends in `.toml`, that file. A relative path starts from `folder`."""
    path = folder / name if name.endswith(".toml") else _built_in(kind, name)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path} is over {MAX_FILE_BYTES // 1000} kB, too large for a profile")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"cannot read the profile {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"the profile {path} is not UTF-8 text: save it as UTF-8") from None
    return parse_profile(kind, name, text)


def parse_profile(kind: type[P], name: str, text: str) -> P:
    """Build a profile from the text of its file. The error lists every mistake, one to a line."""
    try:
        return kind.model_validate({**_table(kind, text), "name": name, "text": text})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"profile {name}: not valid TOML: {error}") from None
    except ValidationError as error:
        lines = [
            ": ".join(filter(None, [f"profile {name}", ".".join(map(str, mistake["loc"])), mistake["msg"]]))
            for mistake in error.errors()
        ]
        raise SetupError("\n".join(lines).replace("Value error, ", "")) from None


def _built_in(kind: type[P], name: str) -> Path:
    names = profile_names(kind)
    if name in names:
        return FOLDERS[kind] / f"{name}.toml"
    nearest = [known for known in names if name and name.lower() in known] or difflib.get_close_matches(name, names, 1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}, or name a .toml file"
    raise SetupError(f"unknown profile {name!r}: {hint}")


def _table(kind: type[P], text: str) -> dict[str, Any]:
    table = tomllib.loads(text)
    has_usual_messages = table.get("protocol") == "mqtt" and "read" not in table
    base = table.get("extends", "mqtt" if has_usual_messages else None)
    if base is None:
        return table
    return _overlay(_table(kind, _built_in(kind, str(base)).read_text(encoding="utf-8")), table)


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for key in base.keys() & changes.keys():
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            merged[key] = _overlay(base[key], changes[key])
    return merged
