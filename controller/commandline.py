"""The frame that `loadveil` and `sim` share: subcommands, loaded on demand, and the exit statuses.

A subcommand is a `Subcommand`, or a module with `add_arguments(parser)` and `run(args)`, imported only if chosen.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from controller.errors import InputError, RunError

EXTRA_WITH_MODULE = {
    "distributed": "cluster",
    "jax": "train",
    "matplotlib": "lab",
    "optax": "train",
}
NOT_ON_A_GATEWAY = ("defusedxml", "fastexcel", "jinja2", "joblib", "polars", "sklearn", "threadpoolctl", "tqdm")


class Subcommand(NamedTuple):
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int | None]


class PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("loadveil"))
        parser.exit()


def dispatch(program: str, package: str, commands: Mapping[str, Subcommand | str], argv: Sequence[str] | None) -> int:
    """Run the subcommand that `argv` names and return the exit status. A text is the summary of a module."""
    # The matrices are small. Idle BLAS threads cost memory, and on a busy machine they spin while they wait for a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that has no "²" still gets the figures.
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog=program, description=sys.modules[package].__doc__)
    parser.add_argument("--version", action=PrintVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, command in commands.items():
            summary = command if isinstance(command, str) else command.summary
            subparser = subparsers.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:
                chosen = importlib.import_module(f"{package}.{name}") if isinstance(command, str) else command
                chosen.add_arguments(subparser)
                subparser.set_defaults(run=chosen.run)
        args = parser.parse_args(words)
        return int(args.run(args) or 0)
    except InputError as error:
        return _fail(program, error, 2)
    except (RunError, OSError) as error:
        return _fail(program, error, 1)
    except ModuleNotFoundError as error:
        if (library := (error.name or "").partition(".")[0]) in NOT_ON_A_GATEWAY:
            return _fail(program, f"this needs {library}, which a gateway leaves out: run it from a checkout", 1)
        if (extra := EXTRA_WITH_MODULE.get(library)) is None:
            raise
        return _fail(program, f"this needs {error.name}: run `pip install '.[{extra}]'` in Loadveil's folder", 1)
    except KeyboardInterrupt:
        return _fail(program, "interrupted", 1)


def _fail(program: str, cause: object, status: int) -> int:
    print(f"{program}: {cause}", file=sys.stderr)
    return status
