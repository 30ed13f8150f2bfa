"""Plain CSV and CER text to recordings."""

from pathlib import Path

import numpy as np
import polars as pl

from sim.recordings.dataset import Dataset
from sim.recordings.options import ReadOptions
from sim.recordings.recording import Recording


def read_dataset(paths: list[Path], options: ReadOptions) -> Dataset:
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    is_cer = files[0].suffix == ".txt"
    zone = options.timezone or ("Europe/Dublin" if is_cer else "UTC")
    homes = [home for file in files for home in (_cer(file) if is_cer else _plain(file, zone))]
    kept = [home for home in homes if not options.meters or home.meter_id in options.meters]
    return Dataset(kept, format="CER trial text" if is_cer else "Plain CSV")


def _cer(file: Path) -> list[Recording]:
    rows = pl.read_csv(file, separator=" ", has_header=False, new_columns=["meter_id", "code", "kwh"]).sort("code")
    day = pl.datetime(2008, 12, 31) + pl.duration(days=pl.col("code") // 100)
    midnight_s = day.dt.replace_time_zone("Europe/Dublin").dt.epoch("s")
    slot = pl.col("code").rank("dense").over("meter_id", pl.col("code") // 100).cast(pl.Int64) - 1
    rows = rows.with_columns(time_s=midnight_s + slot * 1800)
    return [_on_grid(str(key[0]), part, "kwh", "Europe/Dublin") for key, part in rows.group_by("meter_id")]


def _plain(file: Path, zone: str) -> list[Recording]:
    rows = pl.read_csv(file, infer_schema=False)
    time = "time" if "time" in rows.columns else "Time"
    rows = rows.with_columns(time_s=pl.col(time).str.to_datetime(time_zone=zone).dt.epoch("s")).drop(time)
    if "meter_id" in rows.columns:
        return [_on_grid(key[0], part, "kwh", zone) for key, part in rows.group_by("meter_id", maintain_order=True)]
    names = [name for name in rows.columns if name != "time_s"]
    if names[0] == "Aggregate":
        rows = rows.with_columns(pl.col("Aggregate").cast(pl.Float64).replace(0, None))
        home = _on_grid(file.name.partition(".")[0], rows, "Aggregate", zone)
        channels = {name: _on_grid(name, rows, name, zone).load_kwh * home.step_s / 3.6e6 for name in names}
        return [Recording(home.meter_id, home.start_s, home.step_s, channels.pop("Aggregate"), zone, channels)]
    stem = file.name.partition(".")[0]
    return [_on_grid(stem if name in ("kwh", "power_w") else name, rows, name, zone) for name in names]


def _on_grid(meter_id: str, rows: pl.DataFrame, column: str, zone: str) -> Recording:
    times_s = rows["time_s"].to_numpy()
    start_s, step_s = int(times_s.min()), int(np.median(np.diff(np.sort(times_s))))
    load_kwh = np.full((int(times_s.max()) - start_s) // step_s + 1, np.nan)
    load_kwh[(times_s - start_s) // step_s] = rows[column].cast(pl.Float64).to_numpy()
    return Recording(meter_id, start_s, step_s, load_kwh * (step_s / 3.6e6 if column == "power_w" else 1), zone)
