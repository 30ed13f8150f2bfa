"""Keywords, checked and converted by the definitions of the commands' options."""

import argparse
import os
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from controller.errors import InputError
from sim.audit.options import add_attack_arguments
from sim.recordings.dataset import Dataset
from sim.recordings.options import add_recording_arguments
from sim.replay.options import SETTING_TYPES, add_replay_arguments, add_report_arguments, add_setup_arguments

TAKE_OBJECTS = ("policy", "forecaster", "requirement", "attack")
SEVERAL = (list, tuple, range, np.ndarray)


class Keywords(argparse.ArgumentParser):
    """`--capacity-kwh 10` is `capacity_kwh=10`, and an option that may repeat takes a list."""

    def __init__(self, function: str, *definitions: Any) -> None:
        super().__init__(function, add_help=False)
        for add_arguments in definitions:
            add_arguments(self)

    @property
    def actions(self) -> dict[str, argparse.Action]:
        flags = {action.option_strings[0]: action for action in self._actions if action.option_strings}
        return {"from_" if flag == "--from" else flag[2:].replace("-", "_"): each for flag, each in flags.items()}

    def parse_keywords(self, keywords: Mapping[str, Any]) -> argparse.Namespace:
        args = self.parse_args([])
        for name, value in keywords.items():
            if (action := self.actions.get(name)) is None:
                nearest = get_close_matches(name, self.actions, n=1)
                raise InputError(
                    f"{self.prog} has no option {name!r}" + "".join(f"; did you mean {n}?" for n in nearest)
                )
            if value is None:
                continue
            if isinstance(action, argparse._AppendAction):
                values = value if isinstance(value, SEVERAL) else [value]
                if not len(values) and action.default is None:
                    raise InputError(f"{name} is an empty list")
                setattr(args, action.dest, [_converted(name, action, each) for each in values])
            else:
                setattr(args, action.dest, _converted(name, action, value))
        return args


def for_read(files: Sequence[Any], keywords: Mapping[str, Any]) -> argparse.Namespace:
    parser = Keywords("read", add_recording_arguments)
    for shared in map(Keywords("replay", add_setup_arguments).actions.__getitem__, ("config", "seed")):
        parser._add_action(shared)
    args = parser.parse_keywords(keywords)
    paths = [path for each in files for path in ([each] if _is_one(each) else each)]
    if (files and not paths) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "read takes the names of files or folders, and was given " + ("another kind" if paths else "none")
        )
    args.files = list(map(Path, paths))
    return args


def for_replay(dataset: Dataset, keywords: Mapping[str, Any]) -> argparse.Namespace:
    parser = Keywords("replay", add_setup_arguments, add_replay_arguments, add_report_arguments)
    return _with_parameters(parser, dataset, keywords)


def for_audit(dataset: Dataset, keywords: Mapping[str, Any]) -> argparse.Namespace:
    parser = Keywords("audit", add_setup_arguments, add_attack_arguments, add_report_arguments)
    return _with_parameters(parser, dataset, keywords)


def for_audit_of_result(replayed: argparse.Namespace, keywords: Mapping[str, Any]) -> argparse.Namespace:
    args = Keywords("the audit of a finished replay", add_attack_arguments, add_report_arguments).parse_keywords(
        keywords
    )
    if args.solar_kwp:
        raise InputError("solar_kwp cannot change a finished replay: give audit the homes themselves")
    return argparse.Namespace(**vars(replayed) | vars(args))


def _with_parameters(parser: Keywords, dataset: Dataset, keywords: Mapping[str, Any]) -> argparse.Namespace:
    """A keyword that is no option is a policy's parameter. So is a list of values for a setting."""
    options: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    for name, value in keywords.items():
        is_option = name in parser.actions and not (name in SETTING_TYPES and isinstance(value, SEVERAL))
        if name == "param" and isinstance(value, Mapping):
            parameters |= value
        elif is_option:
            options[name] = value
        elif name in Keywords("read", add_recording_arguments).actions:
            raise InputError(f"{name} is an option of read, not of {parser.prog}")
        else:
            parameters[name] = value
    args = parser.parse_keywords(options)
    args.param = [*args.param, *((name, _values(value)) for name, value in parameters.items())]
    args.files, args.meters_from, args.keywords = dataset.files, dataset.options.meters_from, list(parser.actions)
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
