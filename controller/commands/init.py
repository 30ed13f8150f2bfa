"""`loadveil init`: a first config, from flags or prompts."""

import argparse
import sys

from controller.commands import add_config_option
from controller.errors import InputError
from controller.field.files import check_new
from controller.field.questions import QUESTIONS

CLOUD_WARNING = """\
Loadveil hides the load from the utility's meter only. If the battery or the meter reports to its maker's cloud,
the true load still shows there: switch that off, or block the device from the internet."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    answers = parser.add_argument_group("answers", "Without all of those marked *, the rest are asked for.")
    for question in QUESTIONS:
        answers.add_argument(
            question.flag, dest=question.key, metavar="X", help=question.prompt + question.is_required * " *"
        )


def run(args: argparse.Namespace) -> None:
    from controller.field.interview import Interview, write_config

    check_new(args.config)
    given = {each.key: answer for each in QUESTIONS if (answer := getattr(args, each.key)) is not None}
    missing = [each.flag for each in QUESTIONS if each.is_required and each.key not in given]
    try:
        text = Interview(args.config, given, _ask if missing else None).config_text()
    except EOFError:
        raise InputError(f"the answers ended early, so nothing was written: give {', '.join(missing)}") from None
    write_config(args.config, text)
    print(f"\nWrote {args.config}. Next: `loadveil probe`.\n\n{CLOUD_WARNING}")


def _ask(prompt: str) -> str:
    answer = input(prompt)
    if not sys.stdin.isatty():  # Nothing echoed the end of the line.
        print()
    return answer
