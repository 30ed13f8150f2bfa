"""What the papers' studies share: their options, their input files, and the folder of tables and plots."""

import argparse
import csv
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from controller.errors import InputError
from sim.recordings.spreadsheet import as_text
from sim.release.options import seed_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from tqdm import tqdm

Row = Mapping[str, str | float]
PANEL_INCHES = (5.0, 3.8)


def add_study_arguments(parser: argparse.ArgumentParser, files: str) -> None:
    name = parser.prog.split()[-1]
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help=f"{files} (default: those under --data)")
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), metavar="FOLDER", help="the public data (%(default)s)"
    )
    parser.add_argument(
        "--out", type=Path, default=Path(f"study-{name}"), metavar="FOLDER", help="for tables and plots (%(default)s)"
    )
    parser.add_argument("--seed", type=seed_number, default=0, metavar="N", help="of all draws (%(default)s)")


def public_file(data: Path, name: str) -> Path:
    if not (data / name).is_file():
        raise InputError(f"{data / name} is missing: name your own FILE, or the public data's folder with --data")
    return data / name


class Results:
    """A study's output folder. Make it before the work starts, so that a bad path or a missing extra shows at once."""

    def __init__(self, folder: Path, inputs: Sequence[Path]) -> None:
        from matplotlib.figure import Figure

        if any(folder.resolve() == path.resolve().parent for path in inputs):
            raise InputError(f"--out {folder} holds the input: choose a folder of its own")
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out {folder} is a file, and the study needs a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._new_figure = Figure

    def save(self, name: str, rows: Sequence[Row]) -> None:
        with (self.folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(_cell, line) for line in _lines(rows))

    def show(self, name: str, title: str, rows: Sequence[Row]) -> None:
        """Save the table, and print it as Markdown."""
        self.save(name, rows)
        lines = [list(map(_text, line)) for line in _lines(rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        print(f"\n{title} ({self.folder / name}.csv)\n")
        for line in lines:
            print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")

    @contextmanager
    def plot(self, name: str, title: str, rows: int, columns: int) -> Iterator[list[list["Axes"]]]:
        """A grid of panels to draw on, saved as a PNG file afterwards."""
        figure = self._new_figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")
        figure.suptitle(title)
        panels: Any = figure.subplots(rows, columns, squeeze=False)
        yield panels.tolist()
        figure.savefig(self.folder / f"{name}.png", dpi=110)
        print(f"\nPlot: {self.folder / name}.png")


def progress(total: int, what: str) -> "tqdm[NoReturn]":
    from tqdm import tqdm

    return tqdm(total=total, desc=what, leave=False, mininterval=0.2 if sys.stderr.isatty() else 10)


def _lines(rows: Sequence[Row]) -> list[list[str | float]]:
    """The headings, then each row's cells."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [list(headings), *([row.get(heading, "") for heading in headings] for row in rows)]


def _cell(value: str | float) -> str | float:
    return as_text(value) if isinstance(value, str) else value


def _text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
