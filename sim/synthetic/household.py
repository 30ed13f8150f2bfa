"""Who lives in a synthetic home, in what climate, and with which appliances."""

from dataclasses import dataclass

import numpy as np

COMMON_APPLIANCES = ("standby", "fridge", "lighting", "electronics", "small_appliances", "washing_machine")
SHARE_OF_HOMES_WITH = {
    "kettle": 0.75,
    "microwave": 0.8,
    "cooker": 0.75,
    "freezer": 0.4,
    "dishwasher": 0.55,
    "dryer": 0.35,
    "pool_pump": 0.08,
}
HOT_WATER = {None: 0.4, "shower": 0.2, "timed_water_heater": 0.25, "water_heater": 0.15}
HEATING = {None: 0.45, "heat_pump": 0.25, "room_heater": 0.2, "storage_heater": 0.1}


@dataclass(frozen=True)
class Household:
    """The defaults are a working family of three in a mild climate."""

    residents: int = 3
    size: float = 1.0
    """Scales lighting, standby and heating: 0.3 is a small flat, 2.5 a large house."""
    appliances: tuple[str, ...] = (*COMMON_APPLIANCES, "kettle", "microwave", "cooker", "dishwasher", "shower")
    wake_hour: float = 6.8
    dinner_hour: float = 18.5
    irregularity_h: float = 0.4
    """The standard deviation of getting up, leaving and coming home."""
    workdays_a_week: int = 4
    """Weekdays on which the home stands empty in working hours."""
    trips_a_year: float = 0.0
    mean_outdoor_c: float = 11.0
    summer_excess_c: float = 7.0
    """Midsummer's mean above the year's."""
    southern: bool = False


def random_household(rng: np.random.Generator) -> Household:
    residents = int(rng.choice([1, 2, 3, 4, 5], p=[0.27, 0.33, 0.17, 0.15, 0.08]))
    mean_outdoor_c = rng.uniform(5, 22)
    appliances = [*COMMON_APPLIANCES]
    appliances += [name for name, share in SHARE_OF_HOMES_WITH.items() if rng.random() < share * (0.7 + residents / 8)]
    for choices in (HOT_WATER, HEATING):
        if name := list(choices)[rng.choice(len(choices), p=list(choices.values()))]:
            appliances.append(name)
    if rng.random() < (mean_outdoor_c - 9) / 14:
        appliances.append("air_conditioner")
    return Household(
        residents=residents,
        size=float(np.clip(rng.lognormal(-0.7 + 0.22 * residents, 0.45), 0.2, 3.0)),
        appliances=tuple(appliances),
        wake_hour=rng.uniform(5.3, 9.0),
        dinner_hour=rng.uniform(17.3, 20.5),
        irregularity_h=rng.uniform(0.15, 1.1),
        workdays_a_week=int(rng.choice([0, 2, 3, 5], p=[0.35, 0.1, 0.15, 0.4])),
        trips_a_year=rng.uniform(0.5, 10),
        mean_outdoor_c=mean_outdoor_c,
        summer_excess_c=rng.uniform(4, 12 - max(0, mean_outdoor_c - 15) / 2),
        southern=bool(rng.random() < 0.3),
    )
