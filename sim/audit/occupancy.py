"""Tells whether anyone is at home.

Only a synthetic home knows the truth. For a real one, what GeoMA reads from the true load stands in for it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from models.arrays import Bools, Floats, Ints, known_or
from models.days import DAY_S
from sim.audit.findings import Measure, with_margin
from sim.audit.readings import RESOLUTION_KWH, Readings
from sim.audit.within_home import detect

WAKING_HOURS = (7, 22)
"""Only these are scored: a sleeping home looks like an empty one."""
GEOMA_STEP_S = 1800
GEOMA_SAMPLES = 5
GEOMA_UPDATE = 0.05
NIOM_WINDOW_S = 900
NIOM_LEAST_READINGS = 3
NIOM_NIGHT_HOURS = (1, 4)


def occupancy(home: Readings) -> list[Measure]:
    occupied = geoma(home, home.household_kwh) if home.occupied is None else home.occupied
    scored = (home.hour >= WAKING_HOURS[0]) & (home.hour < WAKING_HOURS[1]) & np.isfinite(home.meter_kwh)
    trained = detect(home, np.where(np.isfinite(home.meter_kwh), occupied, np.nan), mcc, scored)

    def by_rule(key: str, title: str, guess: Bools) -> Measure:
        def agreement(rows: Ints) -> float:
            """A guess that is reliably wrong gives as much away as one that is right."""
            quiet, misses, false_alarms, hits = np.bincount((2 * guess + occupied)[rows], minlength=4).astype(float)
            return abs(float(mcc(hits, false_alarms, misses, quiet)))

        value, margin = with_margin(np.flatnonzero(scored), home.per_day, agreement)
        return Measure(key, title, "MCC", value, 0.0, margin)

    return [
        by_rule("occupancy_geoma", "GeoMA", geoma(home, home.meter_kwh)),
        by_rule("occupancy_niom", "NIOM", niom(home, home.meter_kwh)),
        Measure("occupancy_trained", "a detector trained on this home", "MCC", *trained),
    ]


def mcc(hits: Floats, false_alarms: Floats, misses: Floats, quiet: Floats) -> Floats:
    """Matthews' correlation coefficient."""
    margins = (hits + false_alarms) * (hits + misses) * (quiet + false_alarms) * (quiet + misses)
    return (hits * quiet - false_alarms * misses) / np.sqrt(np.maximum(margins, 1))


def geoma(home: Readings, kwh: Floats) -> Bools:
    """Becker and Kleiminger (2018): occupied while consumption is above its moving geometric mean."""
    per_sample = max(GEOMA_STEP_S // home.interval_s, 1)
    span = GEOMA_SAMPLES * per_sample
    level = uniform_filter1d(np.log10(np.maximum(_without_gaps(kwh), RESOLUTION_KWH)), span)
    mean, above = level[0], []
    for value in level.tolist():
        mean += GEOMA_UPDATE / per_sample * (value - mean)
        above.append(float(value >= mean))
    occupied: Bools = uniform_filter1d(above, span) > 0.5
    return occupied


def niom(home: Readings, kwh: Floats) -> Bools:
    """Chen et al. (2013): occupied while a short window's mean, deviation or range tops the last night's highest."""
    span = max(NIOM_WINDOW_S // home.interval_s, NIOM_LEAST_READINGS)
    windows = sliding_window_view(np.pad(_without_gaps(kwh), (span // 2, (span - 1) // 2), mode="edge"), span)
    statistics = np.column_stack([windows.mean(axis=1), windows.std(axis=1), np.ptp(windows, axis=1)])
    day = home.local_s // DAY_S - home.local_s.min() // DAY_S
    night = (home.hour >= NIOM_NIGHT_HOURS[0]) & (home.hour < NIOM_NIGHT_HOURS[1])
    highest = np.zeros((day.max() + 1, len(statistics.T)))
    np.maximum.at(highest, day[night], statistics[night])
    occupied: Bools = np.any(statistics > highest[day] + RESOLUTION_KWH / 2, axis=1)
    return occupied


def _without_gaps(kwh: Floats) -> Floats:
    return known_or(kwh, float(np.nanmedian(kwh)))
