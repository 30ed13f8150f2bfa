"""`sim study soak`: the gateway service under random faults and quirks. It exits with 1 if a requirement breaks."""

from __future__ import annotations

import argparse
import logging
import math
import random
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice
from typing import TYPE_CHECKING

from controller.errors import InputError
from models.days import DAY_S, HOUR_S
from sim.release.options import seed_number
from sim.studies.frame import progress

if TYPE_CHECKING:
    from sim.loop.soak import Case, SoakCounts, SoakRun

LONGEST_DAYS = 400
CASES_AN_HOUR = 4
CASES_A_DAY = 8.5
RECOVERY_S = 30.0
CAR_METERS = (None, "eastron-sdm120")
MEMORY_GROWTH_MIB = 4.0
BALANCED_PERCENT = 99.0
ROW = "| {:<23} | {:<28} | {:<7} | {:>5} | {:>9} | {:>9} | {:>6} | {:>10} | {:>11} | {:>12} | {:>8} | {:>7} | {}"
HEADINGS = ("meter", "battery", "wiring", "hours", "protected", "balancing", "faults", "violations", "left forced")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--days", type=float, default=14, metavar="X", help="on a battery of each kind (%(default)s)")
    parser.add_argument("--hours", type=float, default=1.5, metavar="X", help="on every profile (%(default)s)")
    parser.add_argument("--seed", type=seed_number, default=0, metavar="N", help="of all draws (%(default)s)")


def run(args: argparse.Namespace) -> int:
    from sim.loop.soak import CASES, soak

    if not (0 <= args.days <= LONGEST_DAYS and 0 <= args.hours <= 24 * LONGEST_DAYS and args.days + args.hours):
        raise InputError(f"--days and --hours must each give 0 to {LONGEST_DAYS} days, and not both 0")
    logging.getLogger("controller").setLevel(logging.ERROR)
    trials, status = _trials(args.days, args.hours, args.seed), 0
    injected = Counter(case for trial in trials for case in trial.cases)
    print("A synthetic home and emulated devices. Flash writes are the most to one register in a day.")
    print(f"Each of {len(CASES)} faults and quirks strikes at least {min(injected[case] for case in CASES)} times.\n")
    print(ROW.format(*HEADINGS, "flash writes", "recovery", "memory", "verdict"))
    with progress(injected.total(), "faults and quirks") as bar:
        for trial in trials:
            counts = soak(trial, args.seed, bar.update)
            failures = _failures(trial, counts)
            status |= bool(failures)
            bar.write(_row(trial, counts, "; ".join(failures) or "passed"))
    return status


def _trials(days: float, hours: float, seed: int) -> list[SoakRun]:
    """Every profile on real sockets and terminals, then a battery of each kind with its frames kept in memory."""
    from controller.service.loop import LONGEST_TICK_S
    from firmware_bridge.profiles import MeterProfile, load_profile
    from sim.loop.soak import SoakRun
    from sim.plant.catalogue import BATTERIES, METERS
    from sim.plant.rig import Wiring

    wirings: tuple[Wiring, ...] = ("tcp", "rtu-tcp", "pty")
    trials, rng = [], random.Random(seed)
    cases = _shuffled_cases(rng)
    for meter, battery, wiring, car_meter in zip(METERS, cycle(BATTERIES), cycle(wirings), cycle(CAR_METERS)):
        wiring = wiring if load_profile(MeterProfile, meter).protocol == "modbus" else "pty"
        chosen = list(islice(cases, math.ceil(hours * CASES_AN_HOUR)))
        trials.append(SoakRun(meter, battery, wiring, chosen, hours * HOUR_S, car_meter))
    for battery, car_meter in zip(("kostal-plenticore", "victron-ess"), reversed(CAR_METERS), strict=True):
        chosen = list(islice(_shuffled_cases(rng), math.ceil(days * CASES_A_DAY)))
        trials.append(
            SoakRun("eastron-sdm120", battery, "memory", chosen, days * DAY_S, car_meter, calm_tick_s=LONGEST_TICK_S)
        )
    return [trial for trial in trials if trial.cases]


def _shuffled_cases(rng: random.Random) -> Iterator[Case]:
    """Every case in a random order, again and again."""
    from sim.loop.soak import CASES

    while True:
        yield from rng.sample(CASES, len(CASES))


def _failures(trial: SoakRun, counts: SoakCounts) -> list[str]:
    from controller.service.budget import DAILY_WRITES

    broken = {
        f"violations: {dict(counts.violations)}": counts.violations.total(),
        f"false alarms: {dict(counts.false_alarms)}": counts.false_alarms.total(),
        "left forced": counts.left_forced_s,
        "write budget exceeded": counts.most_flash_writes > max(DAILY_WRITES.values()),
        f"slow to recover from {counts.slowest_fault}": counts.slowest_recovery_s > RECOVERY_S,
        "never balanced": trial.must_balance and counts.balanced_percent < BALANCED_PERCENT,
        "memory grew": counts.memory_growth_mib > MEMORY_GROWTH_MIB,
    }
    return [failure for failure, is_broken in broken.items() if is_broken]


def _row(trial: SoakRun, counts: SoakCounts, verdict: str) -> str:
    return ROW.format(
        trial.meter,
        trial.battery,
        trial.wiring,
        f"{counts.hours:.1f}",
        f"{counts.protected_h / counts.hours:.0%}",
        f"{counts.balancing_h:.0f} h",
        len(trial.cases),
        counts.violations.total(),
        f"{counts.left_forced_s:.0f} s",
        counts.most_flash_writes,
        f"{counts.slowest_recovery_s:.0f} s",
        f"{counts.memory_growth_mib:+.1f} MiB",
        verdict,
    )
