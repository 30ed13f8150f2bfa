"""The report of `sim size`."""

from pathlib import Path

from sim.recordings.dataset import Dataset
from sim.report.page import write_page
from sim.sizing import Sizing


def write_size_report(path: Path, dataset: Dataset, sizing: Sizing, aggregate_only: bool = False) -> None:
    write_page(path, "size.html", dataset, aggregate_only, sizing=sizing, setup=sizing.setup, chart=sizing.summary())
