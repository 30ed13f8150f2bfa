"""The trace's CSV, which `sim replay --out` and `loadveil export` both write."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np

from models.arrays import Floats

ENERGY_COLUMNS = ("load_kwh", "battery_kwh", "grid_kwh", "stored_kwh")
DECIMALS = 6


def trace_csv(
    meter_id: str,
    starts_s: Floats | Sequence[int],
    numbers: Mapping[str, Floats],
    texts: Mapping[str, Iterable[str]],
    *,
    header: bool = True,
) -> str:
    """One home's rows, with the columns in the order given. NaN is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if header:
        writer.writerow(["meter_id", "time", *numbers, *texts])
    stamps = np.datetime_as_string(np.asarray(starts_s, dtype=np.int64).astype("datetime64[s]"), timezone="UTC")
    form = f"z.{DECIMALS}f"
    cells = [[format(each, form) if each == each else "" for each in column.tolist()] for column in numbers.values()]
    writer.writerows(zip(repeat(meter_id), stamps.tolist(), *cells, *texts.values(), strict=False))
    return text.getvalue()
