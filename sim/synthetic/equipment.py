"""Made-up equipment to add to any recording: an electric car, and rooftop solar under random weather."""

from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from models.arrays import Floats
from models.days import DAY_S, HOUR_S, MINUTE_S
from sim.recordings.recording import Recording
from sim.synthetic.appliances import Pulses, energy_kwh
from sim.synthetic.household import SLOT_S, YEAR_DAYS, drift, wall_clock_s

SHARE_OF_EVENINGS = 0.45
MEDIAN_SESSION_KWH = 14.0
LONGEST_SESSION_H = 11.0

SYSTEM_EFFICIENCY = 0.85
ROOF_TILT_DEG = 30.0
WINTER_SOLSTICE_DAY = -10


def with_car(recording: Recording, kw: float, seed: int) -> Recording:
    """The same home with a charger of `kw`. The channel `car` holds what it draws."""
    rng = np.random.default_rng(seed)
    hours_s = np.arange(recording.start_s, recording.end_s, HOUR_S)
    clock_hour = wall_clock_s(hours_s, recording.timezone) % DAY_S // HOUR_S
    evenings_s = hours_s[clock_hour == rng.integers(17, 24)] - recording.start_s
    evenings_s = evenings_s[rng.random(len(evenings_s)) < SHARE_OF_EVENINGS]

    starts_s = evenings_s + rng.normal(0, HOUR_S, len(evenings_s))
    session_kwh = rng.lognormal(np.log(MEDIAN_SESSION_KWH), 0.5, len(starts_s))
    sessions = Pulses(starts_s, np.minimum(session_kwh / kw, LONGEST_SESSION_H) * HOUR_S, kw)
    car_kwh = energy_kwh([sessions], len(recording.load_kwh), recording.step_s)
    channels_kwh = {**recording.channels_kwh, "car": recording.channels_kwh.get("car", 0.0) + car_kwh}
    return replace(recording, load_kwh=recording.load_kwh + car_kwh, channels_kwh=channels_kwh)


def with_solar(recording: Recording, kwp: float, seed: int, latitude_deg: float = 48.0) -> Recording:
    """The same home with panels: the load becomes net, and the channel `solar` holds the generation."""
    generated_kwh = solar_kwh(recording, kwp, seed, latitude_deg)
    channels_kwh = {**recording.channels_kwh, "solar": recording.channels_kwh.get("solar", 0.0) + generated_kwh}
    return replace(recording, load_kwh=recording.load_kwh - generated_kwh, channels_kwh=channels_kwh)


def solar_kwh(recording: Recording, kwp: float, seed: int, latitude_deg: float = 48.0) -> Floats:
    """Generation on the recording's grid. The weather depends on the seed and the date only, so homes can share it."""
    minutes_s = np.arange(recording.start_s, recording.end_s + MINUTE_S, MINUTE_S, dtype=np.float64)
    solar_time_s = minutes_s + MINUTE_S / 2 + _standard_offset_s(recording)
    power_kw = kwp * SYSTEM_EFFICIENCY * _clear_sky(solar_time_s, latitude_deg) * _clearness(solar_time_s, seed)
    so_far_kwh = np.concatenate([[0.0], np.cumsum(power_kw[:-1])]) * MINUTE_S / HOUR_S
    at_edges_kwh: Floats = np.interp(np.append(recording.times_s, recording.end_s), minutes_s, so_far_kwh)
    return np.diff(at_edges_kwh)


def _standard_offset_s(recording: Recording) -> float:
    """The sun is taken to peak at noon, winter time."""
    start = datetime.fromtimestamp(recording.start_s, ZoneInfo(recording.timezone))
    return ((start.utcoffset() or timedelta()) - (start.dst() or timedelta())).total_seconds()


def _clear_sky(solar_time_s: Floats, latitude_deg: float) -> Floats:
    """Irradiance in kW/m² on a roof that faces the equator."""
    declination = np.radians(-23.44) * np.cos(2 * np.pi * (solar_time_s / DAY_S - WINTER_SOLSTICE_DAY) / YEAR_DAYS)
    hour_angle = 2 * np.pi * (solar_time_s / DAY_S - 0.5)

    def sun_height(degrees_north: float) -> Floats:
        north = np.radians(degrees_north)
        sine: Floats = np.sin(north) * np.sin(declination) + np.cos(north) * np.cos(declination) * np.cos(hour_angle)
        return np.maximum(sine, 0.0)

    over_ground = sun_height(latitude_deg)
    over_roof = sun_height(latitude_deg - np.copysign(ROOF_TILT_DEG, latitude_deg))
    air_mass = 1 / np.maximum(over_ground, 1e-3)
    beam_kw_m2 = 1.353 * 0.7 ** (air_mass**0.678) * (over_ground > 0)  # Meinel's formula.
    return beam_kw_m2 * (over_roof + 0.1)


def _clearness(solar_time_s: Floats, seed: int) -> Floats:
    """The share of the clear-sky sun that gets through. Half-clouded days flicker the most."""
    dates = range(int(solar_time_s[0] // DAY_S), int(solar_time_s[-1] // DAY_S) + 1)
    slots_a_day, days = DAY_S // SLOT_S, []
    for date in dates:
        rng = np.random.default_rng([seed, date % 2**32])
        sunny = rng.beta(0.9, 0.7)
        clouds = drift(rng, slots_a_day, 2 * HOUR_S) + 0.7 * drift(rng, slots_a_day, 2 * SLOT_S)
        days.append(np.clip(0.12 + 0.88 * sunny + sunny * (1 - sunny) * clouds, 0.05, 1.0))
    clearness = np.concatenate(days)
    return np.interp(solar_time_s, dates[0] * DAY_S + SLOT_S * np.arange(len(clearness)), clearness)
