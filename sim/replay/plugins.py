"""Users' own policies, forecasters, requirements and attacks: objects, or names such as `file.py:Name`."""

import hashlib
import importlib
import inspect
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple, Self

from controller.core.framework.requirements import Requirement
from controller.errors import InputError

OUR_PACKAGES = ("controller", "firmware_bridge", "models", "sim")
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Plugin:
    """One piece of a user's code, as it stood when it was named."""

    def __init__(self, given: object) -> None:
        self.name = given if isinstance(given, str) else str(getattr(given, "__name__", type(given).__name__))
        self.path = _file_in(given) if isinstance(given, str) else None
        if self.path:
            self.digest = _import(self.path).digest
            self.value  # noqa: B018 - a later edit must not change it
        else:
            self.value, self.digest = given, _digest(_source_files(given))

    @classmethod
    def of(cls, given: object) -> Self:
        return given if isinstance(given, cls) else cls(given)

    @cached_property
    def value(self) -> Any:
        assert self.path is not None
        script, attribute = _import(self.path), self.name.rpartition(":")[2]
        if script.digest != self.digest:
            raise InputError(f"{self.path} has changed since the run began, or differs on a worker")
        if not hasattr(script.module, attribute):
            raise InputError(f"{self.name.rpartition(':')[0]} defines no {attribute}")
        return getattr(script.module, attribute)

    def subclass_of(self, base: type, signature: str) -> Any:
        """The class, if it is a complete one of that kind."""
        if isinstance(self.value, base):
            raise InputError(f"give the class {self.name} itself, not an instance of it")
        if not (isinstance(self.value, type) and issubclass(self.value, base)) or inspect.isabstract(self.value):
            raise InputError(f"{self.name} must be a class that extends sim.api.{base.__name__} and has {signature}")
        return self.value

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads a file for itself."""
        return {key: each for key, each in vars(self).items() if not (self.path and key == "value")}

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __str__(self) -> str:
        return self.name


def is_plugin(given: object) -> bool:
    return not isinstance(given, str) or given.endswith(".py") or ".py:" in given


def load_forecasters(given: Sequence[object]) -> dict[str, Any]:
    """The classes, by their own names."""
    forecasters: dict[str, Any] = {}
    for plugin in map(Plugin.of, given):
        forecaster = plugin.value
        if not (isinstance(forecaster, type) and callable(getattr(forecaster, "forecast", None))):
            raise InputError(f"{plugin} must be a class that defines forecast(self, history, steps)")
        if forecasters.setdefault(forecaster.__name__, forecaster) is not forecaster:
            raise InputError(f"two forecasters are called {forecaster.__name__}; rename one")
    return forecasters


def load_requirements(given: Sequence[object]) -> list[Requirement]:
    """Each stands for a requirement or a list of them."""
    requirements: list[Requirement] = []
    for plugin in map(Plugin.of, given):
        several: Sequence[Any] = plugin.value if isinstance(plugin.value, list | tuple) else [plugin.value]
        if not all(isinstance(each, Requirement) for each in several):
            raise InputError(
                f"{plugin} must be a requirement from controller.core.framework.requirements, or a list of them"
            )
        requirements += several
    return requirements


def users_error(error: BaseException) -> str | None:
    """The error with the place where the user's code raised it, or None if it did not pass through any."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_users(each[0])]
    if not frames:
        return None
    frame, line = frames[-1]
    return at_line(frame.f_code, f"{type(error).__name__}: {error}", line)


def at_line(code: CodeType, message: str, line: int | None = None) -> str:
    """A message about one line of a user's function, by default its first. A notebook's cell has no file."""
    line, file = line or code.co_firstlineno, code.co_filename
    place = f"{file}, line {line}" if Path(file).is_file() else f"line {line} of its cell"
    function = "" if code.co_name == "<module>" else f", in {code.co_qualname}"
    linecache.checkcache(file)
    return f"{place}{function}: {message}\n    {linecache.getline(file, line).strip()}".rstrip()


def _is_users(frame: FrameType) -> bool:
    file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
    is_library = file.startswith(("<frozen", *LIBRARY_FOLDERS)) or file.endswith(".pyx")
    return not is_library and package not in OUR_PACKAGES


class Script(NamedTuple):
    module: ModuleType
    files: dict[str, Path]
    """Its own, and those beside it that it imported, by module."""
    digest: bytes


_scripts: dict[Path, Script] = {}


def _file_in(name: str) -> Path:
    if ".py:" not in name:
        raise InputError(f"{name!r} must name a file and something in it, as my.py:Name")
    if not (path := Path(name.rpartition(":")[0])).is_file():
        raise InputError(f"{path}: no such file")
    return path.resolve()


def _import(path: Path) -> Script:
    """It runs again whenever it, or a module beside it that it imported, has changed."""
    if script := _scripts.get(path):
        if _digest(list(script.files.values())) == script.digest:
            return script
        del _scripts[path]
    module = ModuleType(f"loadveil_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__, before = str(path), set(sys.modules)
    sys.modules[module.__name__] = module
    try:
        _execute(path, module)
    finally:
        beside = {name: file for name in set(sys.modules) - before if (file := _file_beside(name, path))}
        for name in beside.keys() - {module.__name__}:
            del sys.modules[name]  # So that the next import reads it afresh.
    files = dict(sorted({**beside, module.__name__: path}.items()))
    _scripts[path] = Script(module, files, _digest(list(files.values())))
    return _scripts[path]


def _execute(path: Path, module: ModuleType) -> None:
    """As `python FILE` would, but with no bytecode cache, which misses an edit made within the same second."""
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}, line {error.lineno}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise InputError(users_error(error) or f"{path}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = wrote_none


def _file_beside(module: str, path: Path) -> Path | None:
    file = getattr(sys.modules[module], "__file__", None)
    return Path(file) if file and Path(file).parent == path.parent else None


def _source_files(value: Any) -> list[Path]:
    with suppress(TypeError, OSError):
        return [Path(inspect.getfile(value))]
    return []


def _digest(files: Sequence[Path]) -> bytes:
    return hashlib.sha256(repr([file.is_file() and file.read_bytes() for file in files]).encode()).digest()
