"""Gives the attacker Loadveil's own prior, which is public: it shows which part of each reading the policy chose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from controller.core.battery import Batteries
from controller.core.policy import Homes
from controller.core.smooth.public import PriorModel, Timetable, setting_of
from models.arrays import Floats, math_for
from models.networks import PRIOR, shipped_networks
from sim.audit.readings import Readings
from sim.replay.setup import Setup

DRAWING_POLICIES = ("smooth", "mask")


def with_innovations(homes: Sequence[Readings], setup: Setup) -> list[Readings]:
    """The same readings with their `innovation`, if `setup`'s policy has a prior."""
    result = list(homes)
    if setup.settings.policy in DRAWING_POLICIES:
        for interval_s in {home.interval_s for home in homes}:
            rows = [row for row, home in enumerate(homes) if home.interval_s == interval_s]
            for row, innovation in zip(rows, _innovations([homes[row] for row in rows], setup), strict=True):
                result[row] = replace(homes[row], innovation=innovation[: len(homes[row].meter_kwh)])
    return result


def _innovations(homes: Sequence[Readings], setup: Setup) -> Floats:
    """(homes, intervals of the longest)"""
    settings, xp = replace(setup.settings, interval_s=homes[0].interval_s), math_for(len(homes))
    setting = setting_of(Homes(Batteries.of([setup.battery] * len(homes)), settings, keys=()), xp)
    timetable, model = Timetable(len(homes), settings, xp), PriorModel(shipped_networks()[PRIOR], setting, xp)

    longest = max(len(home.meter_kwh) for home in homes)
    meter_kwh = np.full((longest, len(homes)), np.nan)
    slots = np.empty(meter_kwh.shape, dtype=np.int64)
    for column, home in enumerate(homes):
        meter_kwh[: len(home.meter_kwh), column] = home.meter_kwh
        slots[:, column] = (home.local_s // home.interval_s).take(np.arange(longest), mode="clip")
    start_s, innovations = np.array([home.start_s for home in homes], dtype=float), np.empty_like(meter_kwh)
    for step, (slot, reading_kwh) in enumerate(zip(slots, meter_kwh, strict=True)):
        moment = timetable.at(start_s + step * settings.interval_s, slot)
        prior = model.forecast(moment).prior
        innovations[step] = (reading_kwh - prior.centre) / prior.width
        model.observe(moment, xp.number(reading_kwh))
    return innovations.T
