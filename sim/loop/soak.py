"""Runs the service's loop under one seeded random fault after another. The plant keeps the score, not the service."""

import math
import mmap
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from controller.service.loop import TICK_S
from controller.service.sensor import STABLE_GRID_S
from controller.service.status import Mode, Status
from models.days import DAY_S, HOUR_S
from sim.loop.bench import Bench, open_bench
from sim.loop.witness import Witness
from sim.plant import Fault, Hardware, Home
from sim.plant.faults import EITHER_DEVICE, SIDES
from sim.plant.rig import Wiring
from sim.synthetic import demo_home

HARDWARE = Hardware(lag_s=3, charge_window_percent=(10, 95), idle_loss_w=30)
RIPPLE_W = 2.0
"""No real load is perfectly steady, and a meter that is would rightly pass for frozen."""
CLOCK_STEP, RESTART = "clock-step", "restart"
FALSE_CLAIM = "said Protected while the meter showed the load"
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
    Fault.REVERSED_METER: None,
    CLOCK_STEP: (-7200.0, 7200.0),
    RESTART: None,
}
"""The faults, each with the range that its amount is drawn from."""
FAULT_S = (5.0, 90.0)
QUIRKS: dict[str, tuple[float, float]] = {
    Fault.HOB: (4.0, 20.0),
    Fault.OLD_READINGS: (4.0, 10.0),
    Fault.SLOW_COMMANDS: (5.0, 15.0),
    Fault.POWER_CAP: (100.0, 1000.0),
    Fault.OWN_FLOOR: (-1.0, 10.0),  # This and the next are added to the present charge.
    Fault.OWN_CEILING: (-10.0, 1.0),
    Fault.SUN: (3000.0, 12000.0),
    Fault.CAR: (7400.0, 11000.0),
    Fault.WRONG_CAR_METER: (3000.0, 11000.0),
}
"""What a sound site may do. The service must steer on through each, and name no fault."""
QUIRK_S = (130.0, 400.0)
CAR_S = 900.0
REVERSED_S = 150.0
WAITS_S: dict[str, float] = {Fault.POWER_CUT: STABLE_GRID_S, Fault.REVERSED_METER: 60.0}
"""How long the service is meant to wait after these, for a stable grid or for its next retry."""
LONGEST_BALANCING_S = 3 * DAY_S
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
    car_meter: str | None = None
    faults: Sequence[str] = (*AMOUNTS, *QUIRKS)


@dataclass
class Tally:
    faults: int = 0
    violations: Counter[str] = field(default_factory=Counter)
    false_alarms: Counter[str] = field(default_factory=Counter)
    """Faults that the service named on a sound site, by what was going on."""
    left_forced_s: float = 0.0
    most_flash_writes: int = 0
    """To one register in one day."""
    slowest_recovery_s: float = 0.0
    """From a fault's end, and any wait that it calls for."""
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
            car_meter=trial.car_meter,
            wiring=trial.wiring,
            start_s=recording.start_s + skip_s,
            seed=seed,
        ) as bench,
        ExitStack() as service,
    ):
        return _Soak(trial, bench, service, random.Random(f"{seed}/{trial.meter}/{trial.battery}")).run(on_seconds)


class _Soak:
    def __init__(self, trial: Trial, bench: Bench, service: ExitStack, dice: random.Random) -> None:
        self._trial = trial
        self._bench = bench
        self._service = service
        self._loop = service.enter_context(bench.start())
        self._witness = Witness()
        self._dice = dice
        self._tally = Tally()
        self._now_s = bench.clock.monotonic
        self._letting_go_s = LETTING_GO_S + (bench.config.battery.profile.timeout_s or 0.0)
        self._fault = "start"
        self._unreachable_until_s = self._steered_s = self._ticked_s = 0.0
        self._over_s = self._busy_s = AFTERMATH_S
        self._unbalanced_s = 0.0
        self._had_fault = False
        self._day, self._flash_before = 0, Counter[int]()

    def run(self, on_seconds: Callable[[float], object]) -> Tally:
        settled_mib = None
        while (started_s := self._now_s()) < self._trial.duration_s:
            self._run_until(max(self._over_s, self._busy_s) + AFTERMATH_S, TICK_S)
            self._run_until(self._now_s() + self._dice.uniform(0, 2 * self._trial.calm_s), self._trial.calm_tick_s)
            if self._now_s() + CAR_S + AFTERMATH_S < self._trial.duration_s:
                self._strike()
            if settled_mib is None and self._now_s() > self._trial.duration_s / 10:
                settled_mib = _resident_mib()
            on_seconds(self._now_s() - started_s)
        self._tally.memory_growth_mib = _resident_mib() - (settled_mib or 0.0)
        self._tally.violations += self._bench.plant.violations + Counter({FALSE_CLAIM: self._witness.false_claims})
        return self._tally

    def _strike(self) -> None:
        dice, plant = self._dice, self._bench.plant
        self._fault = name = dice.choice(self._trial.faults)
        self._tally.faults += 1
        amount = dice.uniform(*limits) if (limits := (AMOUNTS | QUIRKS)[name]) else 0.0
        if name in QUIRKS:
            if name in (Fault.OWN_FLOOR, Fault.OWN_CEILING):
                amount = min(max(plant.state().soc_percent + amount, 0.0), 100.0)
            duration_s = CAR_S if name == Fault.CAR else dice.uniform(*QUIRK_S)
            plant.inject(Fault(name), duration_s, amount=amount)
            self._busy_s = self._now_s() + duration_s
            return

        side = dice.choice(SIDES) if name in EITHER_DEVICE else None
        duration_s = REVERSED_S if name == Fault.REVERSED_METER else dice.uniform(*FAULT_S)
        if name == CLOCK_STEP:
            self._bench.clock.step_wall(amount)
        elif name == RESTART:
            self._service.close()
            self._bench.clock.sleep(2)
            self._loop = self._service.enter_context(self._bench.start())
        else:
            plant.inject(Fault(name), duration_s, device=side, amount=amount if limits else None)
        self._fault = f"{name} ({side})" if side else name
        self._over_s = self._now_s() + duration_s * (name not in (CLOCK_STEP, RESTART, Fault.CHARGE_JUMP))
        self._over_s += WAITS_S.get(name, 0.0)
        if side == "battery":
            self._unreachable_until_s = self._over_s

    def _run_until(self, until_s: float, tick_s: float) -> None:
        while self._now_s() < min(until_s, self._trial.duration_s):
            self._score(self._bench.tick(self._loop))
            self._bench.clock.sleep(tick_s - TICK_S)
            self._loop.wait_for_tick()

    def _score(self, status: Status) -> None:
        plant, tally, now_s = self._bench.plant, self._tally, self._now_s()
        elapsed_s, self._ticked_s = now_s - self._ticked_s, now_s
        self._witness.watch(now_s, status, plant.state())
        self._unbalanced_s = self._unbalanced_s if status.balancing else now_s
        if now_s - self._unbalanced_s > LONGEST_BALANCING_S:
            tally.violations["endless-balancing"] += 1
        if status.fault and not self._had_fault and now_s > self._over_s + AFTERMATH_S:
            tally.false_alarms[f"{status.fault.cause} after {self._fault}"] += 1
        self._had_fault = status.fault is not None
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
