"""A household, its days and its appliances, added up into a recording."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from models.days import DAY_S
from sim.recordings.recording import Recording
from sim.synthetic.appliances import APPLIANCES, energy_kwh
from sim.synthetic.household import SLOT_S, Household, random_household, simulate_activity, wall_clock_s

FIRST_MONDAY = date(2024, 1, 1)


def synthetic_home(
    seed: int,
    days: int,
    step_s: int,
    *,
    household: Household | None = None,
    first_day: date | None = None,
    timezone: str = "UTC",
) -> Recording:
    """A made-up home with a channel for each appliance and its true occupancy.

    The seed picks the household and the season unless they are given. `step_s` changes only the sampling.
    """
    household_rng, season_rng, activity_rng, appliance_rng = np.random.default_rng(seed).spawn(4)
    household = household or random_household(household_rng)
    first_day = first_day or FIRST_MONDAY + timedelta(weeks=int(season_rng.integers(52)))
    start_s = int(datetime.combine(first_day, time(), ZoneInfo(timezone)).timestamp())
    slots_s = start_s + np.arange(0, days * DAY_S, SLOT_S)
    activity = simulate_activity(household, wall_clock_s(slots_s, timezone), activity_rng)

    rows = days * DAY_S // step_s
    channels_kwh = {
        name: energy_kwh(APPLIANCES[name](activity, appliance_rng), rows, step_s) for name in household.appliances
    }
    return Recording(
        meter_id=f"synthetic-{seed}",
        start_s=start_s,
        step_s=step_s,
        load_kwh=sum(channels_kwh.values(), np.zeros(rows)),
        timezone=timezone,
        channels_kwh=channels_kwh,
        occupied=activity.at_home[activity.slot_at(np.arange(rows) * step_s + step_s // 2)],
    )


def demo_home(seed: int, days: int, step_s: int) -> Recording:
    """The home that commands use when given no file: always the same family, from the first Monday of March."""
    return synthetic_home(seed, days, step_s, household=Household(), first_day=date(2024, 3, 4))
