"""The last week's intervals, for the page."""

import json
import math
import threading
import time

from controller.config import Config
from controller.config.devices import BatterySection
from controller.service.state_dir import StateDir
from controller.service.store import Row, read_history
from controller.status.views import View
from models.days import DAY_S, HOUR_S

SHOWN_DAYS = 7
LONGEST_OUTAGE_DAYS = 31
REUSED_FOR_S = 20.0


class Week:
    """All clients share one copy: a week of minutes takes megabytes to build."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._json = b""
        self._built_s = -math.inf

    def as_json(self) -> bytes:
        with self._lock:
            if time.monotonic() - self._built_s > REUSED_FOR_S:
                self._json = _week_json(self._config, time.time())
                self._built_s = time.monotonic()
            return self._json


def _week_json(config: Config, now_s: float) -> bytes:
    """Built a day at a time, to keep the gateway's memory small. What was learnt from a file was not metered here."""
    state, parts = StateDir(config.service.state_dir), []
    for since_s in range(int(now_s) - SHOWN_DAYS * DAY_S, int(now_s), DAY_S):
        rows = (row for row in read_history(state, since_s, since_s + DAY_S) if row.protected_share is not None)
        parts.append(",".join(json.dumps(_interval(row, config.battery), separators=(",", ":")) for row in rows))
    about = {
        "interval_s": config.privacy.interval_minutes * 60,
        "has_tariff": config.tariff is not None,
        "ran_earlier": _ran_before(state, now_s - SHOWN_DAYS * DAY_S),
    }
    return f'{json.dumps(about)[:-1]},"intervals":[{",".join(filter(None, parts))}]}}'.encode()


def _ran_before(state: StateDir, time_s: float) -> bool:
    """If so, a week that begins without readings begins with an outage."""
    days_s = (time_s - day * DAY_S for day in range(1, LONGEST_OUTAGE_DAYS))
    return any(row.watched_s for since_s in days_s for row in read_history(state, since_s, since_s + DAY_S))


def _interval(row: Row, battery: BatterySection) -> View:
    def watts(kwh: float | None, passed_kwh: float = row.passed_kwh) -> int | None:
        return None if kwh is None else round((kwh + passed_kwh) * 1000 * HOUR_S / row.length_s)

    percent = row.soc_percent
    if percent is None and row.stored_kwh is not None:  # Of format 1. An impossible result means another battery.
        percent = battery.soc_percent(row.stored_kwh)
    return {
        "start_s": row.start_s,
        "end_s": row.start_s + row.length_s,
        "load_w": watts(row.load_kwh),
        "grid_w": watts(row.grid_kwh),
        "solar_w": watts(row.solar_kwh, 0.0),
        "soc_percent": round(percent) if percent is not None and 0 <= round(percent) <= 100 else None,
        "protected": round(row.protected_share or 0.0, 3),
        "observed_s": round(row.watched_s),
        "bits": row.leaked_bits and round(row.leaked_bits, 3),
        "cause": row.cause,
    }
