"""What goes on a gateway: the locked libraries, and the alert rules."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from controller.commandline import NOT_ON_A_GATEWAY
from controller.deploy import IMPORT_EVERYTHING
from controller.service.status import Mode, Protection, Status
from controller.status.views import metrics_text, public_view

CHECKOUT = Path(__file__).parents[2]
LOCK = (CHECKOUT / "systemd/requirements.txt").read_text()
PINS = dict(re.findall(r"^([\w-]+)==(\S+) \\\n +--hash=sha256:", LOCK, re.MULTILINE))
WITHOUT_MODULES = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[2].split()))
{}
from sim.commands import main
sys.exit(main(["plant", "--meter-port=0", "--battery-port=0", "--solar-kwp=4", "--duration-s=0.1"]) or main(["replay"]))
"""


def test_the_lock_is_hashed_names_no_host_and_fits_the_projects_ranges():
    assert len(PINS) == len(re.findall(r"^\w", LOCK, re.MULTILINE)) > 10 and "://" not in LOCK
    for wanted in map(Requirement, tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert wanted.name not in PINS or PINS[wanted.name] in wanted.specifier


def test_the_gateway_and_the_plant_need_nothing_beyond_the_lock():
    absent = [
        module
        for module, owners in packages_distributions().items()
        if not {*map(canonicalize_name, owners)} & {*PINS, "loadveil"} and module not in sys.stdlib_module_names
    ]
    assert {"polars", "sklearn", "pandas"} <= set(absent)
    command = [sys.executable, "-c", WITHOUT_MODULES.format(IMPORT_EVERYTHING), CHECKOUT, " ".join(absent)]
    outcome = subprocess.run(command, capture_output=True, text=True, cwd=CHECKOUT)
    assert "Violations: none" in outcome.stdout, outcome.stderr
    assert "which a gateway leaves out" in outcome.stderr and "Traceback" not in outcome.stderr


def test_every_dependency_that_a_gateway_lacks_is_explained_there():
    dependencies = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    lacking = {canonicalize_name(Requirement(each).name) for each in dependencies} - {*PINS}
    owners = packages_distributions()
    assert {canonicalize_name(owner) for module in NOT_ON_A_GATEWAY for owner in owners[module]} == lacking


def test_each_alert_fires_on_a_metric_that_is_served(program):
    rules = CHECKOUT / "systemd/alerts.yml"
    served = metrics_text(public_view(Status(0, Mode.STEERING, Protection.FULL, "", version="1.2", policy="mask")))
    assert 'loadveil_info{version="1.2",policy="mask"} 1\n' in served
    assert all(f"\n{name} " in served for name in re.findall(r"loadveil_\w+", rules.read_text()))
    tests = Path(__file__).parent / "alerts-test.yml"
    for words in (["check", "rules", rules], ["test", "rules", tests], ["check", "metrics"]):
        outcome = subprocess.run([program("promtool"), *words], input=served, capture_output=True, text=True)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
