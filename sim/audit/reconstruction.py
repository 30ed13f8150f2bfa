"""Rebuilds the household's load, and tells when its appliances ran, from the readings."""

import numpy as np

from models.arrays import Floats
from sim.audit.findings import Measure, UnsupportedError
from sim.audit.readings import Readings
from sim.audit.regressors import r_squared
from sim.audit.within_home import (
    best_score,
    clock_features,
    cross_predictions,
    detect,
    floor_score,
    meter_features,
    weather_features,
)

ON_KW = 0.01
"""NILMTK's threshold, here on an interval's mean power."""
LEAST_RUNS = 20
MOST_TIME_ON = 0.5
"""An appliance that is on for longer, such as a fridge, gives nothing away by being on."""


def reconstruction(home: Readings) -> list[Measure]:
    clock = clock_features(home)
    meter = np.column_stack([clock, meter_features(home.meter_kwh)])
    measures = [_rebuilt(home, "load", "from the readings", meter, clock, knows_solar=home.solar_kwh is None)]
    if home.solar_kwh is not None:
        sun = np.column_stack([clock, weather_features(None, home.solar_kwh)])
        both = np.column_stack([meter, weather_features(home.meter_kwh, home.solar_kwh)])
        measures.append(
            _rebuilt(home, "load_with_weather", "from the readings and the weather", both, sun, knows_solar=True)
        )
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


def _rebuilt(
    home: Readings, key: str, title: str, features: Floats, without_meter: Floats, *, knows_solar: bool
) -> Measure:
    """With no battery, an attacker who knows the generation reads the load off the meter, and needs no model."""
    truth = home.household_kwh
    floor = max(floor_score(home, without_meter, truth, r_squared), 0.0)
    predicted = truth[None] if home.is_unprotected and knows_solar else cross_predictions(home, features, truth)
    value, margin = best_score(home, predicted, truth, r_squared)
    return Measure(key, title, "R²", value, floor, margin)
