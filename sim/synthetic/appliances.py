"""What each appliance draws, given the household's activity. Ratings and habits are plausible guesses, not fitted."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from models.arrays import Floats
from models.days import HOUR_S, MINUTE_S
from sim.synthetic.household import SLOT_S, Activity, drift


@dataclass(frozen=True)
class Pulses:
    """Load as rectangles of constant power, which add up to the same energy on any time grid.

    Times count from the start of the recording. The three fields broadcast against each other.
    """

    start_s: ArrayLike
    duration_s: ArrayLike
    power_kw: ArrayLike


def energy_kwh(all_pulses: Iterable[Pulses], rows: int, step_s: int) -> Floats:
    """The energy that the pulses put into each of `rows` intervals."""
    edge_times, edge_steps = [], []
    for pulses in all_pulses:
        start_s, duration_s, power_kw = np.broadcast_arrays(pulses.start_s, pulses.duration_s, pulses.power_kw)
        edge_times += [np.round(start_s), np.round(start_s + duration_s)]
        edge_steps += [power_kw, -power_kw]
    position = np.clip(np.concatenate(edge_times) / step_s, 0, rows)
    step_kw = np.concatenate(edge_steps)

    # An edge counts in part in its own interval, and in full from the next one on.
    row = position.astype(np.int64)
    late_kw = step_kw * (position - row)
    change_kw = np.bincount(row, step_kw - late_kw, rows + 2) + np.bincount(row + 1, late_kw, rows + 2)
    mean_kw = np.cumsum(change_kw[:rows]).round(9)  # Rounding makes "off" exactly zero.
    return np.maximum(mean_kw, 0.0) * (step_s / HOUR_S)


Appliance = Callable[[Activity, Generator], Iterator[Pulses]]


def standby(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    level_kw = activity.household.size * rng.lognormal(np.log(0.06), 0.5)
    wander = 0.15 * drift(rng, len(activity.hour), 20 * HOUR_S) + 0.06 * drift(rng, len(activity.hour), 900)
    yield Pulses(activity.times_s, SLOT_S, level_kw * np.exp(wander))


def fridge(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    period_s = rng.uniform(35, 100) * MINUTE_S
    duty = rng.uniform(0.22, 0.4) + 0.06 * activity.awake + 0.004 * activity.outdoor_c
    yield _thermostat(activity, rng, period_s, duty, rng.uniform(0.06, 0.16))
    defrosts_s = np.arange(rng.uniform(0, 20 * HOUR_S), activity.duration_s, rng.uniform(14, 40) * HOUR_S)
    yield Pulses(defrosts_s, 20 * MINUTE_S, rng.choice([0.0, 0.2]))


def lighting(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    lamp_kw = activity.household.size * rng.lognormal(np.log(0.035), 0.6)
    yield Pulses(activity.times_s, SLOT_S, lamp_kw * (activity.awake & activity.dark))
    starts_s = activity.moments(rng, 6 + 4 * activity.household.residents, np.where(activity.dark, 1.0, 0.13))
    yield Pulses(starts_s, _minutes(rng, starts_s, 15, 0.9), lamp_kw * rng.uniform(0.3, 1.5, len(starts_s)))


def electronics(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    evening = activity.around(activity.household.dinner_hour + 1.2, 1.3)
    starts_s = activity.moments(rng, 1.5 + activity.household.residents, 0.2 + evening)
    power_kw = rng.uniform(0.05, 0.16) * rng.uniform(0.5, 1.5, len(starts_s))
    yield Pulses(starts_s, _minutes(rng, starts_s, 80, 0.6), power_kw)


def small_appliances(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    """Toaster, iron, vacuum cleaner, hair dryer and the like."""
    starts_s = activity.moments(rng, rng.uniform(0.4, 1.3) * activity.household.residents)
    yield Pulses(starts_s, _minutes(rng, starts_s, 6, 0.9), rng.uniform(0.4, 1.8, len(starts_s)))


def kettle(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    breakfast = activity.around(activity.household.wake_hour + 0.5, 0.7)
    starts_s = activity.moments(rng, rng.uniform(1, 4) + activity.household.residents, 0.25 + breakfast)
    yield Pulses(starts_s, _minutes(rng, starts_s, 2.2, 0.3), rng.uniform(1.8, 3.0))


def microwave(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    starts_s = activity.moments(rng, rng.uniform(0.5, 3), _mealtimes(activity))
    yield Pulses(starts_s, _minutes(rng, starts_s, 2.5, 0.7), rng.uniform(1.0, 1.5))


def cooker(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    keenness = rng.uniform(0.5, 1.2) * (0.6 + 0.2 * activity.household.residents)
    oven_s = activity.moments(rng, 0.5 * keenness, _mealtimes(activity))
    yield from _heat_then_hold(oven_s, _minutes(rng, oven_s, 45, 0.4), rng.uniform(2.0, 3.2), heat_s=600, cycle_s=210)
    hob_s = activity.moments(rng, 1.4 * keenness, _mealtimes(activity))
    yield from _heat_then_hold(hob_s, _minutes(rng, hob_s, 20, 0.5), rng.uniform(1.2, 2.0), heat_s=300, cycle_s=60)


def washing_machine(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    starts_s = activity.moments(
        rng, 0.08 + 0.18 * activity.household.residents, 0.3 + activity.around(rng.uniform(8, 19), 2)
    )
    wash_s = _minutes(rng, starts_s, 75, 0.25)
    yield Pulses(starts_s, wash_s, 0.12)
    yield Pulses(starts_s + 4 * MINUTE_S, _minutes(rng, starts_s, 13, 0.4), rng.choice([0.0, 1.9, 2.0, 2.2]))
    yield Pulses(starts_s + wash_s, 8 * MINUTE_S, 0.45)


def dishwasher(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    after_dinner = activity.around(activity.household.dinner_hour + rng.uniform(1, 3), 1)
    starts_s = activity.moments(rng, 0.2 + 0.17 * activity.household.residents, 0.1 + after_dinner)
    heater_kw, cycle_s = rng.uniform(1.7, 2.2), rng.uniform(70, 140) * MINUTE_S
    yield Pulses(starts_s, cycle_s, 0.07)
    yield Pulses(starts_s + 0.1 * cycle_s, _minutes(rng, starts_s, 15, 0.15), heater_kw)
    yield Pulses(starts_s + 0.7 * cycle_s, _minutes(rng, starts_s, 13, 0.15), heater_kw)


def dryer(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    starts_s = activity.moments(rng, 0.11 * activity.household.residents, np.where(activity.outdoor_c < 14, 1.0, 0.4))
    run_s = _minutes(rng, starts_s, 80, 0.3)
    yield from _heat_then_hold(starts_s, run_s, rng.choice([0.8, 2.2, 2.6, 4.5]), heat_s=2100, cycle_s=300)


def shower(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    starts_s = _bath_times(activity, rng)
    yield Pulses(starts_s, _minutes(rng, starts_s, 6, 0.35), rng.uniform(7.5, 10.5))


def water_heater(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    """A tank that reheats after each use, and now and then for its standing loss."""
    element_kw, starts_s = rng.uniform(1.8, 4.5), _bath_times(activity, rng)
    yield Pulses(starts_s, _minutes(rng, starts_s, 100 / element_kw, 0.4), element_kw)
    yield _thermostat(activity, rng, 5 * HOUR_S, np.full(len(activity.hour), 0.06 / element_kw), element_kw)


def timed_water_heater(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    """A storage tank that makes up the day's use when its timer or off-peak relay closes."""
    element_kw, starts_s = rng.uniform(2.0, 4.8), activity.daily_at(rng.choice([22, 22.5, 23, 0, 1, 2, 4.5, 13]))
    was_used = activity.at_home[activity.slot_at(starts_s - 4 * HOUR_S)] | activity.at_home[activity.slot_at(starts_s)]
    use_kwh = was_used * activity.household.residents * rng.lognormal(np.log(1.5), 0.35, len(starts_s))
    need_kwh = (1.3 + use_kwh) * (1.25 - 0.02 * activity.outdoor_c[activity.slot_at(starts_s)])
    relay_delay_s = rng.uniform(0, rng.choice([1, 2400]), len(starts_s))
    yield Pulses(starts_s + relay_delay_s, need_kwh / element_kw * HOUR_S, element_kw)


def heat_pump(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    rated_kw = activity.household.size * rng.uniform(1.6, 3.6)
    setback_c = rng.uniform(0, 5) * ~activity.awake
    duty = (16 - setback_c - activity.outdoor_c) / (30 - activity.household.mean_outdoor_c / 2)
    if rng.random() < 0.3:  # The utility locks it out at its daily peak.
        duty *= (activity.hour - rng.choice([11, 17])) % 24 > 1.5
    if rng.random() < 0.5:
        yield _thermostat(activity, rng, rng.uniform(40, 150) * MINUTE_S, duty, rated_kw)
    else:
        yield _modulating(activity, rng, duty, rated_kw)


def room_heater(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    threshold_c = rng.uniform(10, 17) + 2.5 * drift(rng, len(activity.hour), 4 * HOUR_S)
    duty = activity.awake * (activity.outdoor_c < threshold_c) * (0.45 + (threshold_c - activity.outdoor_c) / 15)
    yield _thermostat(activity, rng, rng.uniform(8, 25) * MINUTE_S, duty, rng.uniform(1.0, 2.4))


def storage_heater(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    starts_s = activity.daily_at(rng.choice([22, 23, 0, 0.5]))
    need_h = np.clip((12 - activity.outdoor_c[activity.slot_at(starts_s)]) / 2.2, 0, 7)
    for _ in range(1 + round(2 * activity.household.size)):
        yield Pulses(starts_s, need_h * HOUR_S * rng.uniform(0.6, 1.0, len(starts_s)), rng.uniform(1.2, 2.5))


def air_conditioner(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    rated_kw = np.sqrt(activity.household.size) * rng.uniform(1.2, 3.5)
    threshold_c = rng.uniform(21, 27) + 1.5 * drift(rng, len(activity.hour), 5 * HOUR_S)
    wanted = (activity.at_home if rng.random() < 0.4 else activity.awake) & (activity.outdoor_c > threshold_c)
    duty = wanted * (0.35 + (activity.outdoor_c - threshold_c) / 10)
    if rng.random() < 0.5:
        yield _thermostat(activity, rng, rng.uniform(12, 30) * MINUTE_S, duty, rated_kw)
    else:
        yield _modulating(activity, rng, duty, rated_kw)


def pool_pump(activity: Activity, rng: Generator) -> Iterator[Pulses]:
    yield Pulses(activity.daily_at(int(rng.integers(6, 23))), rng.uniform(3, 8) * HOUR_S, rng.uniform(0.6, 1.3))


APPLIANCES: dict[str, Appliance] = {
    "standby": standby,
    "fridge": fridge,
    "freezer": fridge,
    "lighting": lighting,
    "electronics": electronics,
    "small_appliances": small_appliances,
    "kettle": kettle,
    "microwave": microwave,
    "cooker": cooker,
    "washing_machine": washing_machine,
    "dishwasher": dishwasher,
    "dryer": dryer,
    "shower": shower,
    "water_heater": water_heater,
    "timed_water_heater": timed_water_heater,
    "heat_pump": heat_pump,
    "room_heater": room_heater,
    "storage_heater": storage_heater,
    "air_conditioner": air_conditioner,
    "pool_pump": pool_pump,
}


def _minutes(rng: Generator, starts_s: Floats, median_min: float, spread: float) -> Floats:
    """A log-normal duration in seconds for each start."""
    return rng.lognormal(np.log(median_min * MINUTE_S), spread, len(starts_s))


def _mealtimes(activity: Activity) -> Floats:
    return 0.02 + 0.35 * activity.around(12.3, 0.7) + activity.around(activity.household.dinner_hour - 0.5, 0.6)


def _bath_times(activity: Activity, rng: Generator) -> Floats:
    morning, evening = activity.around(activity.household.wake_hour + 0.5, 0.7), activity.around(21, 1.2)
    return activity.moments(rng, 0.6 * activity.household.residents, 0.03 + morning + rng.uniform(0.1, 0.8) * evening)


def _thermostat(activity: Activity, rng: Generator, period_s: float, duty: Floats, power_kw: float) -> Pulses:
    periods_s = period_s * rng.uniform(0.8, 1.2, int(activity.duration_s / (0.8 * period_s)) + 2)
    starts_s = np.cumsum(periods_s) - periods_s - rng.uniform(0, period_s)
    return Pulses(starts_s, periods_s * np.clip(duty[activity.slot_at(starts_s)], 0, 1), power_kw)


def _modulating(activity: Activity, rng: Generator, duty: Floats, rated_kw: float) -> Pulses:
    """An inverter compressor, which stops when less than a sixth of its rating is wanted."""
    wanted = duty * np.exp(0.2 * drift(rng, len(activity.hour), 1500))
    return Pulses(activity.times_s, SLOT_S, rated_kw * np.where(wanted > 1 / 6, np.minimum(wanted, 1), 0))


def _heat_then_hold(starts_s: Floats, run_s: Floats, power_kw: float, heat_s: int, cycle_s: int) -> Iterator[Pulses]:
    """An element that is on for `heat_s`, and then for 40% of each cycle."""
    yield Pulses(starts_s, np.minimum(run_s, heat_s), power_kw)
    offsets_s = np.arange(heat_s + 0.6 * cycle_s, run_s.max(initial=0), cycle_s)
    yield Pulses((starts_s[:, None] + offsets_s)[offsets_s < run_s[:, None]], 0.4 * cycle_s, power_kw)
