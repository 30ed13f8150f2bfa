import numpy as np
import pytest

from sim.commands import main
from sim.synthetic import synthetic_home


@pytest.fixture
def sim(capsys, tmp_path, monkeypatch):
    """Runs `sim` in a scratch folder, and gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def write_homes(tmp_path):
    """Writes synthetic homes `h0`, `h1`, ... as a wide CSV file."""

    def write(count, days=3, name="homes.csv"):
        loads = np.column_stack([synthetic_home(seed, days, 1800).load_kwh for seed in range(count)])
        times = np.datetime64("2024-01-01T00:00") + np.arange(len(loads)) * np.timedelta64(30, "m")
        header = ",".join(["time", *(f"h{home}" for home in range(count))])
        rows = [",".join([str(time), *(f"{kwh:.3f}" for kwh in row)]) for time, row in zip(times, loads, strict=True)]
        (tmp_path / name).write_text("\n".join([header, *rows]) + "\n")
        return tmp_path / name

    return write
