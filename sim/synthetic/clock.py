"""Wall-clock time, which is what people and timers follow."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from models.arrays import Ints
from models.days import HOUR_S


def wall_clock_s(times_s: Ints, timezone: str) -> Ints:
    """Rising Unix times as seconds since 1970 on the zone's clock."""
    zone, hour = ZoneInfo(timezone), times_s // HOUR_S
    hours = range(hour[0], hour[-1] + 1)
    offsets = [zone.utcoffset(datetime.fromtimestamp(each * HOUR_S, zone)) for each in hours]
    offsets_s: Ints = np.array(offsets, dtype="timedelta64[s]").astype(np.int64)[hour - hour[0]]
    return times_s + offsets_s
