import pytest

from sim.recordings import ReadOptions, read_recordings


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
