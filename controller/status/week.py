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
    intervals = ",".join(filter(None, parts))
    return f'{{"interval_s":{config.privacy.interval_minutes * 60},"intervals":[{intervals}]}}'.encode()


def _interval(row: Row, battery: BatterySection) -> View:
    w_per_kwh = 1000 * HOUR_S / row.length_s
    usable_percent = None if row.stored_kwh is None else 100 * row.stored_kwh / battery.capacity_kwh
    return {
        "start_s": row.start_s,
        "end_s": row.start_s + row.length_s,
        "load_w": None if row.load_kwh is None else round((row.load_kwh + row.passed_kwh) * w_per_kwh),
        "grid_w": None if row.grid_kwh is None else round((row.grid_kwh + row.passed_kwh) * w_per_kwh),
        "soc_percent": None if usable_percent is None else round(battery.min_soc_percent + usable_percent),
        "protected": round(row.protected_share or 0.0, 3),
        "observed_s": round(row.watched_s),
    }
