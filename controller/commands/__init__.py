"""Hide a home's load from its smart meter by steering its battery."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from controller.commandline import dispatch

COMMANDS = {
    "run": "Run the gateway service.",
    "release": "Hand the battery back to its own controller.",
}
DEFAULT_CONFIG = Path("/etc/loadveil/config.toml")


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, default=DEFAULT_CONFIG, metavar="FILE", help="default: %(default)s")


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch("loadveil", __name__, COMMANDS, argv)
