"""Runs the service's loop under one seeded random fault after another. The plant keeps the score, not the service."""

import math
import mmap
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from controller.service.loop import TICK_S, Loop
from controller.service.sensor import STABLE_GRID_S
from controller.service.status import Mode, Status
from models.days import DAY_S, HOUR_S
from sim.loop.bench import Bench, open_bench
from sim.plant import Fault, Hardware, Home
from sim.plant.faults import EITHER_DEVICE, SIDES
from sim.plant.rig import Wiring
from sim.synthetic import demo_home

HARDWARE = Hardware(lag_s=3, charge_window_percent=(10, 95), idle_loss_w=30)
RIPPLE_W = 2.0
"""No real load is perfectly steady, and a meter that is would rightly pass for frozen."""
CLOCK_STEP = "clock-step"
AMOUNTS: dict[str, tuple[float, float] | None] = {
    Fault.DROPPED_FRAMES: (0.2, 1.0),
    Fault.LATE_FRAMES: (0.5, 3.0),
    Fault.CORRUPT_FRAMES: (0.2, 1.0),
    Fault.SENTINELS: None,
    Fault.FROZEN: None,
    Fault.UNPLUGGED: None,
    Fault.REBOOT: None,
    Fault.CHARGE_JUMP: (-20.0, 20.0),
    Fault.DERATING: (0.2, 0.8),
    Fault.POWER_CUT: None,
    CLOCK_STEP: (-7200.0, 7200.0),
}
"""The faults, each with the range that its amount is drawn from."""
FAULT_S = (5.0, 90.0)
AFTERMATH_S = 60.0
LETTING_GO_S = 10.0
"""How long a battery that can be reached may stay forced once steering has stopped, on top of its own timeout."""


@dataclass(frozen=True)
class Trial:
    meter: str
    battery: str
    wiring: Wiring
    duration_s: float
    calm_s: float
    """The mean time between faults."""
    calm_tick_s: float = TICK_S
    """The time between ticks while there is no fault. A longer one makes a month affordable."""


@dataclass
class Tally:
    faults: int = 0
    violations: Counter[str] = field(default_factory=Counter)
    left_forced_s: float = 0.0
    most_flash_writes: int = 0
    """To one register in one day."""
    slowest_recovery_s: float = 0.0
    """From a fault's end, or from five minutes after a power cut's."""
    slowest_fault: str = ""
    memory_growth_mib: float = 0.0
    """Of resident memory, after the first tenth of the trial."""


def soak(trial: Trial, seed: int, on_seconds: Callable[[float], object] = lambda _: None) -> Tally:
    recording = demo_home(seed, int(trial.duration_s // DAY_S) + 2, step_s=10)
    skip_s = 15 * HOUR_S  # Even a short trial gets an evening.
    home = Home.from_recording(recording, skip_s)
    with (
        TemporaryDirectory() as folder,
        open_bench(
            Home(lambda at_s: home.load_w(at_s) + RIPPLE_W * math.sin(at_s), home.solar_w),
            HARDWARE,
            Path(folder),
            meter=trial.meter,
            battery=trial.battery,
            wiring=trial.wiring,
            start_s=recording.start_s + skip_s,
            seed=seed,
        ) as bench,
        bench.start() as loop,
    ):
        return _Soak(trial, bench, loop, random.Random(f"{seed}/{trial.meter}/{trial.battery}")).run(on_seconds)


class _Soak:
    def __init__(self, trial: Trial, bench: Bench, loop: Loop, dice: random.Random) -> None:
        self._trial = trial
        self._bench = bench
        self._loop = loop
        self._dice = dice
        self._tally = Tally()
        self._now_s = bench.clock.monotonic
        self._letting_go_s = LETTING_GO_S + (bench.config.battery.profile.timeout_s or 0.0)
        self._fault = "start"
        self._unreachable_until_s = self._steered_s = self._ticked_s = 0.0
        self._over_s = AFTERMATH_S
        self._day, self._flash_before = 0, Counter[int]()

    def run(self, on_seconds: Callable[[float], object]) -> Tally:
        settled_mib = None
        while (started_s := self._now_s()) < self._trial.duration_s:
            self._run_until(self._over_s + AFTERMATH_S, TICK_S)
            self._run_until(self._now_s() + self._dice.uniform(0, 2 * self._trial.calm_s), self._trial.calm_tick_s)
            if self._now_s() + FAULT_S[1] + STABLE_GRID_S + AFTERMATH_S < self._trial.duration_s:
                self._strike()
            if settled_mib is None and self._now_s() > self._trial.duration_s / 10:
                settled_mib = _resident_mib()
            on_seconds(self._now_s() - started_s)
        self._tally.memory_growth_mib = _resident_mib() - (settled_mib or 0.0)
        self._tally.violations = self._bench.plant.violations
        return self._tally

    def _strike(self) -> None:
        dice, name = self._dice, self._dice.choice(list(AMOUNTS))
        amount = dice.uniform(*limits) if (limits := AMOUNTS[name]) else None
        side = dice.choice(SIDES) if name in EITHER_DEVICE else None
        duration_s = 0.0 if name in (CLOCK_STEP, Fault.CHARGE_JUMP) else dice.uniform(*FAULT_S)
        if name == CLOCK_STEP:
            self._bench.clock.step_wall(amount or 0.0)
        else:
            self._bench.plant.inject(Fault(name), duration_s, device=side, amount=amount)
        self._fault = f"{name} ({side})" if side else name
        self._tally.faults += 1
        self._over_s = self._now_s() + duration_s + (STABLE_GRID_S if name == Fault.POWER_CUT else 0.0)
        if side == "battery":
            self._unreachable_until_s = self._over_s

    def _run_until(self, until_s: float, tick_s: float) -> None:
        while self._now_s() < min(until_s, self._trial.duration_s):
            self._score(self._loop.tick())
            self._bench.clock.sleep(tick_s - TICK_S)
            self._loop.wait_for_tick()

    def _score(self, status: Status) -> None:
        plant, tally, now_s = self._bench.plant, self._tally, self._now_s()
        elapsed_s, self._ticked_s = now_s - self._ticked_s, now_s
        if status.mode is Mode.STEERING:
            self._steered_s = now_s
        else:
            if now_s - self._over_s > tally.slowest_recovery_s:
                tally.slowest_recovery_s, tally.slowest_fault = now_s - self._over_s, self._fault
            if now_s - max(self._steered_s, self._unreachable_until_s) > self._letting_go_s and plant.state().forced:
                tally.left_forced_s += elapsed_s
        tally.most_flash_writes = max([tally.most_flash_writes, *(plant.flash_writes - self._flash_before).values()])
        if now_s // DAY_S > self._day:
            self._day, self._flash_before = self._day + 1, plant.flash_writes.copy()


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20
