"""Slow checks of the built packages. They need root and `make deb`; downloads are kept in build/ for the next run."""

import os
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
KEPT = CHECKOUT / "build"
VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
SUITES = {12: "bookworm", 13: "trixie"}
CONFIG = """
[meter]
profile = "eastron-sdm630"
url = "tcp://127.0.0.1:5020"
[battery]
profile = "victron-ess"
url = "tcp://127.0.0.1:5021"
capacity_kwh = 5
max_charge_kw = 2.5
max_discharge_kw = 2.5
[privacy]
interval_minutes = 1
"""


@pytest.fixture
def eventually():
    def eventually(condition, patience_s=600):
        deadline_s = time.monotonic() + patience_s
        while not (outcome := condition()):
            assert time.monotonic() < deadline_s, "it never happened"
            time.sleep(3)
        return outcome

    return eventually


@pytest.fixture
def config_text():
    """A Victron has no timeout, so it stays forced unless it is handed back."""
    return CONFIG


@pytest.fixture
def package():
    def package(debian, architecture):
        path = CHECKOUT / f"dist/loadveil_{VERSION}+deb{debian}_{architecture}.deb"
        assert path.exists(), "run `make deb` first"
        return path

    return package


@pytest.fixture
def debian_root(program):
    def debian_root(debian, name, *options):
        if not (root := KEPT / f"debian-{debian}-{name}").exists():
            KEPT.mkdir(exist_ok=True)
            shutil.rmtree(draft := KEPT / "draft", ignore_errors=True)
            subprocess.run([program("mmdebstrap"), "--quiet", *options, SUITES[debian], draft], check=True)
            draft.rename(root)
        return root

    return debian_root


class Plant:
    """`sim plant` from the checkout, which outlives every change to the gateway and keeps the score."""

    def __init__(self, log, process):
        self._log, self._process = log, process
        self._read = 0

    def control_since_last_asked(self):
        """Who has had the battery, in order: such as ["steered", "own control", "steered"]."""
        time.sleep(1)
        lines = [line for line in self._log.read_text().split("\n")[:-1] if " s  load " in line]
        seen, self._read = [line.rpartition("%  ")[2] for line in lines[self._read :]], len(lines)
        return [each for each, before in zip(seen, [None, *seen], strict=False) if each != before]

    def summary(self):
        self._process.terminate()
        self._process.wait()
        return self._log.read_text().splitlines()[-1]


@pytest.fixture
def start_plant(tmp_path):
    with ExitStack() as stack:

        def start(*prefix, options=()):
            code = "import sys; from sim.commands import main; sys.exit(main())"
            words = ["plant", "--battery-profile=victron-ess", "--load-w=900", "--report-s=0.1", *options]
            log = stack.enter_context((tmp_path / "plant.log").open("w"))
            environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
            process = subprocess.Popen([*prefix, sys.executable, "-uc", code, *words], stdout=log, env=environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Plant(tmp_path / "plant.log", process)

        yield start
