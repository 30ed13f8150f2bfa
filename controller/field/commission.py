"""Takes the battery for an exercise, hands it back whatever happens, and stores the timing."""

import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from controller.config import Config
from controller.errors import RunError
from controller.field import verdict
from controller.field.exercise import Exercise, HaltError, MeasuredMove, meter_skew_s
from controller.field.findings import Finding, Grade, count_problems
from controller.service.budget import Budget
from controller.service.devices import Devices
from controller.service.handover import ControlHandover
from controller.service.release import hand_back_patiently
from controller.service.state_dir import StateDir
from controller.service.store import Store
from firmware_bridge.bridge import Bridge
from firmware_bridge.clock import Clock
from firmware_bridge.errors import DeviceError

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
"""SIGHUP is a dropped SSH session. Ctrl-Z counts too, since a stopped process would leave its command standing."""


def commission(config: Config, bridge: Bridge, clock: Clock, say: Callable[[str], None]) -> list[Finding]:
    """For the holder of the owner lock."""
    state = StateDir(config.service.state_dir)
    with closing(Store(state)) as store, _deferred_signals() as checkpoint:
        budget, handover = Budget(store, clock), ControlHandover(state, bridge, config.battery)
        devices = Devices.open(config, bridge, budget)
        exercise = Exercise(config, devices, clock, say, checkpoint)
        hand_back_patiently(handover, clock)
        try:
            first = exercise.look()
            handover.take(devices.battery)
            exercise.run(first)
        except HaltError as halt:
            return [Finding.of_fault(halt.fault)]
        except DeviceError as error:
            return [Finding(Grade.FIX, str(error), (*filter(None, error.causes), "`loadveil probe` tells more"))]
        finally:
            _let_go(handover, clock, say)
            budget.settle()
            store.save()
        findings = verdict.judge(config, exercise.moves, exercise.fresh_times_s)
        if not count_problems(findings):
            findings.append(_keep_timing(config, store, exercise.moves))
        return findings


def _let_go(handover: ControlHandover, clock: Clock, say: Callable[[str], None]) -> None:
    if handover.release_pending:
        hand_back_patiently(handover, clock)
        say("The battery is back under its own control")


def _keep_timing(config: Config, store: Store, moves: list[MeasuredMove]) -> Finding:
    store.memo.lag_s, store.memo.skew_s = verdict.lag_s(moves), meter_skew_s(moves)
    if not store.save():
        raise RunError(store.failure)
    if config.battery.lag_s is not None:
        return Finding(
            Grade.NOTE, f"the timing is stored, but the service starts from battery.lag_s = {config.battery.lag_s:g}"
        )
    return Finding(Grade.OK, "the timing is stored for the service")


@contextmanager
def _deferred_signals() -> Iterator[Callable[[], None]]:
    """Signals take effect only where the yielded function is called, so none can cut a hand-back short."""
    received: list[int] = []

    def checkpoint() -> None:
        if received:
            raise KeyboardInterrupt

    handlers = {each: signal.signal(each, lambda number, _: received.append(number)) for each in ENDING_SIGNALS}
    try:
        yield checkpoint
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
