"""How often a meter gives a new sample, and whether that is often enough."""

from collections.abc import Sequence
from itertools import pairwise

from controller.field.findings import Finding, Grade
from controller.service import faults
from controller.service.protection import PROMPT_METER_S
from controller.service.sensor import SLOWEST_METER_S


def period_s(fresh_times_s: Sequence[float]) -> float | None:
    """At best, since a steady load can hide a Modbus meter's samples. The first may have been old when it was read."""
    return min((later - earlier for earlier, later in pairwise(fresh_times_s[1:])), default=None)


def judge_pace(seconds: float) -> Finding:
    pace = f"the meter gives a new reading every {max(seconds, 1):.0f} s"
    if seconds > SLOWEST_METER_S:
        return Finding(Grade.FIX, f"{pace}, which is too slow to control from", faults.METER_SLOW.hints)
    if seconds > PROMPT_METER_S:
        return Finding(Grade.NOTE, f"{pace}, so each change of load shows for that long")
    return Finding(Grade.OK, pace)
