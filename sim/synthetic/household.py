"""Who lives in a synthetic home, and their comings, goings and weather in five-minute slots."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from models.arrays import Bools, Floats, Ints
from models.days import DAY_S, HOUR_S, weekday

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

SLOT_S = 300
MIDSUMMER_DAY = 195
YEAR_DAYS = 365.2425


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


@dataclass(frozen=True)
class Activity:
    household: Household
    hour: Floats
    """On the household's clock."""
    at_home: Bools
    awake: Bools
    """At home and out of bed."""
    dark: Bools
    outdoor_c: Floats

    @property
    def times_s(self) -> Floats:
        return np.arange(len(self.hour), dtype=np.float64) * SLOT_S

    @property
    def duration_s(self) -> int:
        return len(self.hour) * SLOT_S

    def slot_at(self, times_s: Floats | Ints) -> Ints:
        return np.clip(times_s // SLOT_S, 0, len(self.hour) - 1).astype(np.int64)

    def around(self, hour: float, spread_h: float) -> Floats:
        """A bell curve over the day, to weight `moments`."""
        distance_h = (self.hour - hour + 12) % 24 - 12
        return np.exp(-0.5 * (distance_h / spread_h) ** 2)

    def moments(self, rng: np.random.Generator, a_day: float, weight: Floats | float = 1.0) -> Floats:
        """Random times at which someone is up, about `a_day` of them for each day at home."""
        chance = self.awake * weight
        days_at_home = self.at_home.sum() * SLOT_S / DAY_S
        counts = rng.poisson(chance * a_day * days_at_home / max(chance.sum(), 1.0))
        slot_starts_s = np.repeat(self.times_s, counts)
        return slot_starts_s + rng.uniform(0, SLOT_S, len(slot_starts_s))

    def daily_at(self, hour: float) -> Floats:
        """The times at which a timer set to `hour` fires."""
        return self.times_s[(self.hour - hour) % 24 < SLOT_S / HOUR_S]


def simulate_activity(household: Household, clock_s: Ints, rng: np.random.Generator) -> Activity:
    """`clock_s` is the start of each slot in seconds since 1970 on the household's clock."""
    date, hour = clock_s // DAY_S, clock_s % DAY_S / HOUR_S
    day, dates = date - date[0], np.arange(date[0], date.max() + 1)
    weekdays = weekday(dates)

    def each_day(mean_h: Floats | float, spread: float = 1.0) -> Floats:
        slot_h: Floats = (mean_h + rng.normal(0, spread * household.irregularity_h, len(dates)))[day]
        return slot_h

    wake_h = each_day(household.wake_hour + 1.2 * (weekdays >= 5))
    bed_h = each_day(household.wake_hour + 16 + 0.6 * np.isin(weekdays, (4, 5)))
    workday = (weekdays < household.workdays_a_week) & (rng.random(len(dates)) < 0.92)
    at_work = workday[day] & (hour > wake_h + 1.4) & (hour < each_day(household.dinner_hour - 1.2))
    outing_start_h = rng.uniform(9, 20, len(dates))
    outing_h = rng.gamma(2, 1.4, len(dates)) * (rng.random(len(dates)) < 0.75 - 0.08 * household.residents)
    on_outing = (hour > outing_start_h[day]) & (hour < (outing_start_h + outing_h)[day])
    at_home = ~(at_work | on_outing | _on_trip(household, len(clock_s), rng))
    out_of_bed = ((hour > wake_h) & (hour < bed_h)) | (hour < bed_h - 24)

    summer = np.cos(2 * np.pi * (clock_s / DAY_S - MIDSUMMER_DAY) / YEAR_DAYS) * (-1 if household.southern else 1)
    outdoor_c = household.mean_outdoor_c + household.summer_excess_c * summer
    outdoor_c += 4 * np.cos(2 * np.pi * (hour - 15) / 24) + 3.5 * drift(rng, len(clock_s), 3 * DAY_S)
    dark = np.abs(hour - 12.5) > 5.5 + 2.5 * summer
    return Activity(household, hour, at_home, at_home & out_of_bed, dark, outdoor_c)


def drift(rng: np.random.Generator, slots: int, memory_s: float) -> Floats:
    """Noise of about unit size that wanders over `memory_s`."""
    position = np.arange(slots) * SLOT_S / memory_s + rng.random()
    knots = np.arange(int(position[-1]) + 2)
    wandering: Floats = np.interp(position, knots, rng.normal(0, 1.2, len(knots)))
    return wandering


def _on_trip(household: Household, slots: int, rng: np.random.Generator) -> Bools:
    away = np.zeros(slots, dtype=np.bool_)
    slots_a_day = DAY_S // SLOT_S
    for first in rng.integers(slots, size=rng.poisson(household.trips_a_year * slots / slots_a_day / YEAR_DAYS)):
        away[first : first + int(rng.choice([2, 2, 3, 4, 7, 14]) * slots_a_day)] = True
    return away


def wall_clock_s(times_s: Ints, timezone: str) -> Ints:
    """Rising Unix times as seconds since 1970 on the zone's clock."""
    zone, hour = ZoneInfo(timezone), times_s // HOUR_S
    hours = range(hour[0], hour[-1] + 1)
    offsets = [zone.utcoffset(datetime.fromtimestamp(each * HOUR_S, zone)) for each in hours]
    offsets_s: Ints = np.array(offsets, dtype="timedelta64[s]").astype(np.int64)[hour - hour[0]]
    return times_s + offsets_s
