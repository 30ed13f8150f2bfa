"""`loadveil check`: the config alone, with no device."""

import argparse

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.review import advice, overview

    config = load_config(args.config)
    print(f"{args.config} has no mistakes.")
    for label, text in overview(config):
        print(f"  {label:<8} {text}")
    for text in advice(config, args.config):
        print(f"Note: {text}")
