"""A made-up electric car that is plugged in on some evenings."""

from dataclasses import replace

import numpy as np

from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording
from sim.synthetic.activity import wall_clock_s
from sim.synthetic.pulses import Pulses, energy_kwh

SHARE_OF_EVENINGS = 0.45
MEDIAN_SESSION_KWH = 14.0
LONGEST_SESSION_H = 11.0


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
