"""Loads researchers' own policies and forecasters, named as `file.py:Class`."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from controller.core.policies.one_home import Home, HomePolicy
from controller.errors import InputError


def is_plugin(name: str) -> bool:
    return name.endswith(".py") or ".py:" in name


def source_of(name: str) -> Path:
    return Path(name.rpartition(":")[0])


def load_policy(name: str) -> Callable[[Home], HomePolicy]:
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


def _load_class(name: str) -> type:
    if ".py:" not in name:
        raise InputError(f"{name!r} must name a file and a class in it, as my.py:Class")
    path, class_name = source_of(name), name.rpartition(":")[2]
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    found = getattr(_import(path.resolve()), class_name, None)
    if not isinstance(found, type):
        raise InputError(f"{path} has no class {class_name}")
    return found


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
