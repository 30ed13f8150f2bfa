import argparse
import shlex

import pytest

from sim.inputs import dataset_from
from sim.recordings import ReadOptions, read_recordings
from sim.recordings.options import add_recording_arguments


@pytest.fixture
def save(tmp_path):
    """A function that writes lines or bytes to a file, and gives its path."""

    def write(content, name="home.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else ("\n".join(content) + "\n").encode())
        return path

    return write


@pytest.fixture
def read(save):
    """A function that gives the homes in a file of these lines."""
    return lambda content, name="home.csv", **options: (
        read_recordings([save(content, name)], ReadOptions(**options)).homes
    )


@pytest.fixture(scope="session")
def read_as_typed():
    """A function that gives a file's dataset under options as a user types them."""
    add_recording_arguments(parser := argparse.ArgumentParser())
    return lambda path, options="": dataset_from(parser.parse_args([str(path), *shlex.split(options)]))
