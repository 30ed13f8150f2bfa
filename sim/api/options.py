"""Keywords, checked and converted by the definitions of the commands' options."""

import argparse
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np

from controller.errors import InputError
from sim.audit.options import add_attack_arguments
from sim.recordings.options import add_recording_arguments
from sim.recordings.recording import Dataset
from sim.replay.options import SETTING_TYPES, add_replay_arguments, add_report_arguments, add_setup_arguments

TAKE_OBJECTS = ("policy", "forecaster", "requirement", "attack")
SEVERAL = (list, tuple, range, np.ndarray)


class Keyword(NamedTuple):
    """One of a command's options. As a keyword, one that may repeat takes a list."""

    action: argparse.Action
    repeats: bool


class OptionRecorder:
    """Stands in for a parser, and keeps each option under its keyword: `--capacity-kwh` is `capacity_kwh`."""

    def __init__(self) -> None:
        self.options: dict[str, Keyword] = {}
        self._parser = argparse.ArgumentParser(add_help=False)

    def add_argument_group(self, _title: str) -> Self:
        return self

    def add_argument(self, flag: str, *aliases: str, **settings: Any) -> None:
        action = self._parser.add_argument(flag, *aliases, **settings)
        if action.option_strings:
            name = flag.removeprefix("--").replace("-", "_")
            self.options[name + "_" * iskeyword(name)] = Keyword(action, settings.get("action") == "append")


def options_of(add_arguments: Callable[[argparse.ArgumentParser], None]) -> dict[str, Keyword]:
    recorder = OptionRecorder()
    add_arguments(cast(argparse.ArgumentParser, recorder))
    return recorder.options


RECORDING_OPTIONS, SETUP_OPTIONS = options_of(add_recording_arguments), options_of(add_setup_arguments)
ATTACK_OPTIONS, REPORT_OPTIONS = options_of(add_attack_arguments), options_of(add_report_arguments)
READ_OPTIONS = RECORDING_OPTIONS | {name: SETUP_OPTIONS[name] for name in ("config", "seed")}
REPLAY_OPTIONS = SETUP_OPTIONS | options_of(add_replay_arguments) | REPORT_OPTIONS
AUDIT_OPTIONS = SETUP_OPTIONS | ATTACK_OPTIONS | REPORT_OPTIONS


def for_read(files: Sequence[Any], keywords: Mapping[str, Any]) -> argparse.Namespace:
    args = _parsed("read", READ_OPTIONS, keywords)
    paths = [path for each in files for path in ([each] if _is_one(each) else each)]
    if (files and not paths) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "read takes the names of files or folders, and was given " + ("another kind" if paths else "none")
        )
    args.files = list(map(Path, paths))
    return args


def for_replay(dataset: Dataset, keywords: Mapping[str, Any]) -> argparse.Namespace:
    return _with_parameters("replay", REPLAY_OPTIONS, dataset, keywords)


def for_audit(dataset: Dataset, keywords: Mapping[str, Any]) -> argparse.Namespace:
    return _with_parameters("audit", AUDIT_OPTIONS, dataset, keywords)


def for_audit_of_result(replayed: argparse.Namespace, keywords: Mapping[str, Any]) -> argparse.Namespace:
    args = _parsed("the audit of a finished replay", ATTACK_OPTIONS | REPORT_OPTIONS, keywords)
    if args.solar_kwp:
        raise InputError("solar_kwp cannot change a finished replay: give audit the homes themselves")
    return argparse.Namespace(**vars(replayed) | vars(args))


def _parsed(function: str, options: Mapping[str, Keyword], keywords: Mapping[str, Any]) -> argparse.Namespace:
    """What the command's parser would give. A keyword that is None keeps its default."""
    args = argparse.Namespace(**{action.dest: copy(action.default) for action, _ in options.values()})
    for name, value in keywords.items():
        if name not in options:
            hint = "".join(f"; did you mean {nearest}?" for nearest in get_close_matches(name, options, n=1))
            raise InputError(f"{function} has no option {name!r}{hint}")
        if value is None:
            continue
        action, repeats = options[name]
        if repeats:
            values = value if isinstance(value, SEVERAL) else [value]
            if not len(values) and action.default is None:
                raise InputError(f"{name} is an empty list")
            setattr(args, action.dest, [_converted(name, action, each) for each in values])
        else:
            setattr(args, action.dest, _converted(name, action, value))
    return args


def _with_parameters(
    function: str, options: Mapping[str, Keyword], dataset: Dataset, keywords: Mapping[str, Any]
) -> argparse.Namespace:
    """A keyword that is no option is a policy's parameter. So is a list of values for a setting."""
    given: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    for name, value in keywords.items():
        if name == "param" and isinstance(value, Mapping):
            parameters |= value
        elif name in options and not (name in SETTING_TYPES and isinstance(value, SEVERAL)):
            given[name] = value
        elif name in RECORDING_OPTIONS:
            raise InputError(f"{name} is an option of read, not of {function}")
        else:
            parameters[name] = value
    args = _parsed(function, options, given)
    args.param = [*args.param, *((name, _values(value)) for name, value in parameters.items())]
    args.files, args.meters_from, args.keywords = dataset.files, dataset.options.meters_from, list(options)
    return args


def _values(value: Any) -> list[Any]:
    several = value if isinstance(value, SEVERAL) else [value]
    return [each.item() if isinstance(each, np.generic) else each for each in several]


def _is_one(file: object) -> bool:
    return isinstance(file, str | os.PathLike) or not isinstance(file, Iterable)


def _converted(name: str, action: argparse.Action, value: Any) -> Any:
    if name in TAKE_OBJECTS and not isinstance(value, str):
        return value
    if action.nargs == 0:
        if not isinstance(value, bool | np.bool):
            raise InputError(f"{name} takes True or False")
        return bool(value)
    if isinstance(value, SEVERAL):
        raise InputError(f"{name} takes one value; only a policy's parameters can be swept")
    try:
        converted = action.type(str(value)) if callable(action.type) else str(value)
    except (argparse.ArgumentTypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None
    if action.choices and converted not in action.choices:
        raise InputError(f"{name}: {value!r} is not one of {', '.join(map(str, action.choices))}")
    return converted
