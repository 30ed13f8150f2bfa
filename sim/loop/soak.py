"""Runs the service's loop under one fault or quirk after another. The plant keeps the score, not the service."""

import math
import mmap
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from controller.config.devices import BatterySection
from controller.service.loop import TICK_S
from controller.service.planning import PLANNER_FAILED, UNLEARNT
from controller.service.sensor import STABLE_GRID_S
from controller.service.status import Mode, Protection, Status
from controller.service.supervisor import MEMORY_S, RIVAL_WAIT_S
from models.days import DAY_S, HOUR_S
from sim.loop.bench import Bench, open_bench
from sim.loop.protection_check import ProtectionChecker
from sim.plant import Fault, Hardware, Home
from sim.plant.faults import SIDES, Side
from sim.plant.rig import Wiring
from sim.synthetic import demo_home

HARDWARE = Hardware(lag_s=3, charge_window_percent=(10, 95), idle_loss_w=30)
RIPPLE_W = 2.0
"""No real load is perfectly steady, and a meter that is would rightly pass for frozen."""
CLOCK_STEP, RESTART = "clock-step", "restart"
FALSE_CLAIM = "said Protected while the meter showed the load"
FAULT_S = (5.0, 90.0)
QUIRK_S = (130.0, 400.0)
VERDICT_S = (150.0, 150.0)
"""Long enough for the service to find the fault out by steering."""
RETRY_S = 60.0
"""Its longest wait for a retry by then."""


class Case(NamedTuple):
    name: str
    amount: tuple[float, float] | None = None
    """Like `duration_s`, the range that it is drawn from."""
    duration_s: tuple[float, float] = FAULT_S
    side: Side | None = None
    wait_s: float = 0.0
    """How long the service is meant to wait afterwards, for a stable grid or for its next retry."""
    is_quirk: bool = False
    """A sound site may do this. The service must steer on through it, and name no fault."""

    def __str__(self) -> str:
        return f"{self.name} ({self.side})" if self.side else self.name


LINK_FAULTS = (
    Case(Fault.DROPPED_FRAMES, (0.2, 1.0)),
    Case(Fault.LATE_FRAMES, (0.5, 3.0)),
    Case(Fault.CORRUPT_FRAMES, (0.2, 1.0)),
    Case(Fault.WRONG_TRANSACTION_ID),
    Case(Fault.SENTINELS),
    Case(Fault.FROZEN),
    Case(Fault.UNPLUGGED),
    Case(Fault.REBOOT),
)
QUIRKS = (
    Case(Fault.HOB, (4.0, 20.0), QUIRK_S),
    Case(Fault.OLD_READINGS, (4.0, 10.0), QUIRK_S),
    Case(Fault.SLOW_COMMANDS, (5.0, 15.0), QUIRK_S),
    Case(Fault.POWER_CAP, (100.0, 1000.0), QUIRK_S),
    Case(Fault.DERATING, (0.2, 0.8), QUIRK_S),
    Case(Fault.OWN_FLOOR, (-1.0, 10.0), QUIRK_S),  # This and the next are added to the present charge.
    Case(Fault.OWN_CEILING, (-10.0, 1.0), QUIRK_S),
    Case(Fault.SUN, (3000.0, 12000.0), QUIRK_S),
    Case(Fault.CAR, (7400.0, 11000.0), (900.0, 900.0)),
    Case(Fault.WRONG_CAR_METER, (3000.0, 11000.0), QUIRK_S),
)
CASES = (
    *(case._replace(side=side) for case in LINK_FAULTS for side in SIDES),
    Case(Fault.REVERSED_METER, None, VERDICT_S, wait_s=RETRY_S),
    Case(Fault.UNSIGNED_METER, None, VERDICT_S, wait_s=RETRY_S),
    Case(Fault.REVERSED_BATTERY, None, VERDICT_S, wait_s=RETRY_S),
    Case(Fault.IGNORES_COMMANDS, None, VERDICT_S, wait_s=RETRY_S),
    Case(Fault.IGNORES_WRITES, None, VERDICT_S, "battery", RIVAL_WAIT_S),  # It reads back as a rival's value.
    Case(Fault.SECOND_CONTROLLER, (300.0, 2000.0), FAULT_S, "battery", RIVAL_WAIT_S),
    Case(Fault.CALIBRATION, wait_s=RETRY_S),
    Case(Fault.POWER_CUT, wait_s=STABLE_GRID_S),
    Case(Fault.DROPS_CONTROL, None, (1.0, 1.0)),
    Case(Fault.CHARGE_JUMP, (-20.0, 20.0), (1.0, 1.0)),
    Case(CLOCK_STEP, (-7200.0, 7200.0), (0.0, 0.0)),
    Case(RESTART, None, (2.0, 2.0)),
    *(case._replace(is_quirk=True) for case in QUIRKS),
)
SHIPPED_BALANCING_DAYS: float = BatterySection.model_fields["balance_every_days"].default
LONGEST_BALANCING_S = 3 * DAY_S
AFTERMATH_S = 60.0
LEAD_IN_S = 15.0
LETTING_GO_S = 10.0
"""How long a battery that can be reached may stay forced once steering has stopped, on top of its own timeout."""


@dataclass(frozen=True)
class SoakRun:
    meter: str
    battery: str
    wiring: Wiring
    cases: Sequence[Case]
    """They strike in this order."""
    duration_s: float = 0.0
    """The cases are spread over this time, or over as long as they need."""
    car_meter: str | None = None
    calm_tick_s: float = 4.0
    """The time between ticks from one case's aftermath to the next one's lead-in. Otherwise it is a second."""
    balance_every_days: float = SHIPPED_BALANCING_DAYS

    @property
    def must_balance(self) -> bool:
        """A trial starts just before a balancing cycle, whose charge begins in its first half and takes a day."""
        return self.duration_s >= (self.balance_every_days / 2 + 2) * DAY_S


@dataclass
class SoakCounts:
    hours: float = 0.0
    protected_h: float = 0.0
    balancing_h: float = 0.0
    balanced_percent: float = 0.0
    """The highest charge while balancing."""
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


def soak(trial: SoakRun, seed: int, on_case: Callable[[], object] = lambda: None) -> SoakCounts:
    recording = demo_home(seed, int(trial.duration_s // DAY_S) + 2, step_s=10)
    skip_s = 15 * HOUR_S  # Even a short trial gets an evening.
    home = Home.from_recording(recording, skip_s)
    cycle_s = trial.balance_every_days * DAY_S
    eve_of_cycle_s = recording.start_s // cycle_s * cycle_s // DAY_S * DAY_S - DAY_S
    with (
        TemporaryDirectory() as folder,
        open_bench(
            Home(lambda at_s: home.load_w(at_s) + RIPPLE_W * math.sin(at_s // 1), home.solar_w),
            HARDWARE,
            Path(folder),
            meter=trial.meter,
            battery=trial.battery,
            car_meter=trial.car_meter,
            wiring=trial.wiring,
            tables={"battery": {"balance_every_days": trial.balance_every_days}},
            start_s=eve_of_cycle_s + (recording.start_s + skip_s) % DAY_S,
            seed=seed,
        ) as bench,
        ExitStack() as service,
    ):
        return _Soak(trial, bench, service, random.Random(f"{seed}/{trial.meter}/{trial.battery}")).run(on_case)


class _Soak:
    def __init__(self, trial: SoakRun, bench: Bench, service: ExitStack, rng: random.Random) -> None:
        self._trial = trial
        self._bench = bench
        self._service = service
        self._loop = service.enter_context(bench.start())
        self._checker = ProtectionChecker()
        self._rng = rng
        self._counts = SoakCounts()
        self._now_s = bench.clock.monotonic
        self._letting_go_s = LETTING_GO_S + (bench.config.battery.profile.timeout_s or 0.0)
        self._fault = "start"
        self._unreachable_until_s = self._steered_s = self._ticked_s = 0.0
        self._over_s = self._busy_s = AFTERMATH_S
        self._unbalanced_s = 0.0
        self._had_fault = False
        self._day, self._flash_before = 0, Counter[int]()

    def run(self, on_case: Callable[[], object]) -> SoakCounts:
        cases, settled_mib = self._trial.cases, 0.0
        self._run_until(AFTERMATH_S, TICK_S)
        for number, case in enumerate(cases, 1):
            self._inject(case)
            self._run_until(max(self._over_s, self._busy_s) + AFTERMATH_S, TICK_S)
            calm_s = self._rng.uniform(MEMORY_S, 1.2 * MEMORY_S)  # The service forgets its failed retries.
            due_s = max(self._now_s() + calm_s, self._trial.duration_s * number / len(cases))
            self._run_until(due_s, self._trial.calm_tick_s)
            self._run_until(self._now_s() + LEAD_IN_S, TICK_S)
            if not settled_mib and number >= len(cases) / 10:
                settled_mib = _resident_mib()
            on_case()
        self._counts.hours, self._counts.memory_growth_mib = self._now_s() / HOUR_S, _resident_mib() - settled_mib
        self._counts.violations += self._bench.plant.violations + Counter({FALSE_CLAIM: self._checker.false_claims})
        return self._counts

    def _inject(self, case: Case) -> None:
        plant, self._fault = self._bench.plant, str(case)
        amount, duration_s = case.amount and self._rng.uniform(*case.amount), self._rng.uniform(*case.duration_s)
        if case.is_quirk:
            self._busy_s = self._now_s() + duration_s
        else:
            self._over_s = self._now_s() + duration_s + case.wait_s
        if case.side == "battery":
            self._unreachable_until_s = self._over_s

        if case.name == CLOCK_STEP:
            self._bench.clock.step_wall(amount or 0.0)
        elif case.name == RESTART:
            self._service.close()
            self._bench.reconnect()
            self._bench.clock.sleep(duration_s)
            self._loop = self._service.enter_context(self._bench.start())
        else:
            if amount is not None and case.name in (Fault.OWN_FLOOR, Fault.OWN_CEILING):
                amount = min(max(plant.state().soc_percent + amount, 0.0), 100.0)
            plant.inject(Fault(case.name), duration_s, device=case.side, amount=amount)
            if case.name == Fault.SECOND_CONTROLLER:  # It lets go when it leaves.
                plant.inject(Fault.DROPS_CONTROL, 1.0, after_s=duration_s)

    def _run_until(self, until_s: float, tick_s: float) -> None:
        while self._now_s() < until_s:
            self._score(self._bench.tick(self._loop))
            self._bench.clock.sleep(tick_s - TICK_S)
            self._loop.wait_for_tick()

    def _score(self, status: Status) -> None:
        plant, counts, now_s = self._bench.plant, self._counts, self._now_s()
        elapsed_s, self._ticked_s = now_s - self._ticked_s, now_s
        self._checker.watch(now_s, status, plant.state())
        counts.protected_h += (status.protection is Protection.FULL) * elapsed_s / HOUR_S
        counts.balancing_h += status.balancing * elapsed_s / HOUR_S
        counts.balanced_percent = max(counts.balanced_percent, status.balancing * plant.state().soc_percent)
        self._unbalanced_s = self._unbalanced_s if status.balancing else now_s
        if now_s - self._unbalanced_s > LONGEST_BALANCING_S:
            counts.violations["endless-balancing"] += 1
        if PLANNER_FAILED in status.warnings or UNLEARNT in status.warnings:
            counts.violations["planner-error"] = 1
        if status.fault and not self._had_fault and now_s > self._over_s + AFTERMATH_S:
            counts.false_alarms[f"{status.fault.cause} after {self._fault}"] += 1
        self._had_fault = status.fault is not None
        if status.mode is Mode.STEERING:
            self._steered_s = now_s
        else:
            if now_s - self._over_s > counts.slowest_recovery_s:
                counts.slowest_recovery_s, counts.slowest_fault = now_s - self._over_s, self._fault
            if now_s - max(self._steered_s, self._unreachable_until_s) > self._letting_go_s and plant.state().forced:
                counts.left_forced_s += elapsed_s
        counts.most_flash_writes = max([counts.most_flash_writes, *(plant.flash_writes - self._flash_before).values()])
        if now_s // DAY_S > self._day:
            self._day, self._flash_before = self._day + 1, plant.flash_writes.copy()


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20
