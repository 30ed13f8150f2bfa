"""`loadveil run`: the gateway service."""

import argparse
import logging
import os

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(args: argparse.Namespace) -> None:
    os.umask(0o077)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are tiny, and idle threads cost memory.
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    from controller.service.daemon import Daemon

    Daemon(args.config).run()
