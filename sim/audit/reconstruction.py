"""Rebuilds the household's load, and tells when its appliances ran, from the readings."""

import numpy as np

from models.arrays import Floats
from sim.audit.findings import Measure, UnsupportedError
from sim.audit.inference import clock_clues, detect, estimate, meter_clues, weather_clues
from sim.audit.readings import Readings

ON_KW = 0.01
"""NILMTK's threshold, here on an interval's mean power."""
LEAST_RUNS = 20
MOST_TIME_ON = 0.5
"""An appliance that is on for longer, such as a fridge, gives nothing away by being on."""


def reconstruction(home: Readings) -> list[Measure]:
    clock = clock_clues(home)
    meter = np.column_stack([clock, meter_clues(home.meter_kwh)])
    measures = [Measure("load", "from the readings", "R²", _explained(home, meter), _explained(home, clock))]
    if home.solar_kwh is not None:
        sun = np.column_stack([clock, weather_clues(None, home.solar_kwh)])
        both = np.column_stack([meter, weather_clues(home.meter_kwh, home.solar_kwh)])
        title = "from the readings and the weather"
        measures.append(Measure("load_with_weather", title, "R²", _explained(home, both), _explained(home, sun)))
    return measures


def appliances(home: Readings) -> list[Measure]:
    measures = []
    for name, kwh in home.appliances_kwh.items():
        on = np.where(np.isnan(kwh + home.meter_kwh), np.nan, kwh > ON_KW * home.interval_h)
        if np.nansum(on) >= LEAST_RUNS and np.nanmean(on) <= MOST_TIME_ON:
            measures.append(Measure(f"appliance:{name}", name, "F1", *detect(home, on, f1)))
    if not measures:
        raise UnsupportedError(f"needs a channel for an appliance that is on in {LEAST_RUNS} intervals or more")
    return measures


def f1(hits: Floats, false_alarms: Floats, misses: Floats, _quiet: Floats) -> Floats:
    return 2 * hits / np.maximum(2 * hits + false_alarms + misses, 1)


def _explained(home: Readings, clues: Floats) -> float:
    """The share of the load's variance that the estimate accounts for. Worse than the mean counts as none."""
    errors_kwh = estimate(home, clues, home.household_kwh) - home.household_kwh
    variance = np.nanvar(home.household_kwh)
    return max(1 - float(np.nanmean(errors_kwh**2) / variance), 0.0) if variance > 1e-12 else 0.0
