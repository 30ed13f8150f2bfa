"""Loads researchers' own policies, forecasters and requirements, named as `file.py:Name`."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from controller.core.framework.requirements import Requirement
from controller.core.policies.one_home import HomePolicy, HomeSetup
from controller.errors import InputError


def is_plugin(name: str) -> bool:
    return name.endswith(".py") or ".py:" in name


def source_of(name: str) -> Path:
    return Path(name.rpartition(":")[0])


def load_policy(name: str) -> Callable[[HomeSetup], HomePolicy]:
    policy: type = _load_class(name)
    if not issubclass(policy, HomePolicy) or policy.decide is HomePolicy.decide:
        raise InputError(f"{name} must extend {HomePolicy.__module__}.HomePolicy and define decide(self, now)")
    return policy


def load_forecasters(names: Sequence[str]) -> dict[str, Any]:
    """The classes, by their own names."""
    forecasters: dict[str, Any] = {}
    for name in names:
        forecaster = _load_class(name)
        if not callable(getattr(forecaster, "forecast", None)):
            raise InputError(f"{name} must define forecast(self, history, steps)")
        if forecasters.setdefault(forecaster.__name__, forecaster) is not forecaster:
            raise InputError(f"two forecasters are called {forecaster.__name__}; rename one")
    return forecasters


def load_requirements(names: Sequence[str]) -> list[Requirement]:
    """Each name stands for a requirement or a list of them."""
    requirements: list[Requirement] = []
    for name in names:
        found = _load(name, "a requirement", "NAME")
        several: Sequence[Any] = found if isinstance(found, list | tuple) else [found]
        if not all(isinstance(each, Requirement) for each in several):
            raise InputError(
                f"{name} must be a requirement from controller.core.framework.requirements, or a list of them"
            )
        requirements += several
    return requirements


def _load_class(name: str) -> type:
    found = _load(name, "a class", "Class")
    if not isinstance(found, type):
        raise InputError(f"{source_of(name)} has no class {name.rpartition(':')[2]}")
    return found


def _load(name: str, kind: str, example: str) -> object:
    if ".py:" not in name:
        raise InputError(f"{name!r} must name a file and {kind} in it, as my.py:{example}")
    if not (path := source_of(name)).is_file():
        raise InputError(f"{path}: no such file")
    return getattr(_import(path.resolve()), name.rpartition(":")[2], None)


@cache
def _import(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"loadveil_plugin_{_import.cache_info().misses}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {error}") from None
    return module
