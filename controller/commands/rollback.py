"""`loadveil rollback`: back to the version before the last upgrade."""

import argparse
import os

from controller.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It acts on the installed service, so it takes no config."""


def run(args: argparse.Namespace) -> None:
    from controller.deploy import Gateway

    if os.geteuid() != 0:
        raise RunError("only root may change the installed version: use sudo")
    print(Gateway().roll_back())
