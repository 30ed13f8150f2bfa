import os
import shutil
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The tests run on every core already.

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def missing(what):
    """Skip for want of `what`, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    return SHARED_DATA if SHARED_DATA.is_dir() else missing("../shared/data")


@pytest.fixture(scope="session")
def program():
    """A function that gives the path of a system program."""
    return lambda name: shutil.which(name) or missing(f"the program {name}")
