"""What the export register gives away.

A meter counts imports and exports apart. When a load that the battery was covering switches off, the battery feeds the
grid until it has followed, so exports mark the intervals that held a big load even while imports are flat.
"""

import numpy as np

from models.arrays import Floats, known_or
from models.days import HOUR_S
from sim.audit.findings import Measure, UnsupportedError, with_margin
from sim.audit.readings import RESOLUTION_KWH, Readings
from sim.replay.trace import Rows

COARSEST_STEP_S = 60
BIG_LOAD_KW = 1.5


def export_register(home: Readings, lag_s: float) -> list[Measure]:
    rows = home.rows
    if rows is None or rows.step_s > COARSEST_STEP_S:
        raise UnsupportedError("needs a recording with a reading every minute or oftener")
    by_interval = (len(home.meter_kwh), -1)
    register_kwh = np.cumsum(exported_kwh(rows, lag_s).reshape(by_interval).sum(axis=1))
    ticked = np.diff(np.floor(register_kwh / RESOLUTION_KWH + 1e-6), prepend=0.0) > 0
    big = rows.load_kwh.reshape(by_interval).max(axis=1) > BIG_LOAD_KW * rows.step_s / HOUR_S
    no_surplus = rows.load_kwh.reshape(by_interval).min(axis=1) >= 0
    with_big, without = ticked[no_surplus & big], ticked[no_surplus & ~big]
    if not (len(with_big) and len(without)):
        raise UnsupportedError(f"needs intervals with and without a load over {BIG_LOAD_KW:g} kW")
    title = f"intervals with a load over {BIG_LOAD_KW:g} kW that it marks"
    value, margin = with_margin(np.flatnonzero(no_surplus & big), home.per_day, lambda rows: float(ticked[rows].mean()))
    return [Measure("export_register", title, "share", value, float(without.mean()), margin)]


def exported_kwh(rows: Rows, lag_s: float) -> Floats:
    """Each row's exports if the battery kept its power for `lag_s` after every fall of the load.

    A switch-off within a row shows as falls in two rows. It was one step, and is counted as one, in the second.
    """
    load_kwh, battery_kwh = known_or(rows.load_kwh, 0.0), rows.battery_kwh
    falls = np.diff(rows.load_kwh, prepend=np.nan) < 0
    goes_on = np.roll(falls, -1)
    held_kwh = np.where(np.roll(falls, 1), np.roll(battery_kwh, 2), np.roll(battery_kwh, 1))
    steady_kwh = np.maximum(-load_kwh - battery_kwh, 0.0)
    lagging_kwh = np.maximum(-load_kwh - np.minimum(held_kwh, np.roll(battery_kwh, 1)), steady_kwh)
    exported: Floats = steady_kwh + (falls & ~goes_on) * (lagging_kwh - steady_kwh) * (lag_s / rows.step_s)
    return exported
