"""Hide a home's load from its smart meter by steering its battery."""

from collections.abc import Sequence

from controller.commandline import dispatch

COMMANDS = {
    "run": "Run the gateway service.",
    "release": "Hand the battery back to its own controller.",
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch("loadveil", __name__, COMMANDS, argv)
