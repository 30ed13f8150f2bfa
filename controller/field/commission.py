"""Takes the battery for a pulse test, hands it back whatever happens, judges the site, and stores the timing."""

import signal
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from controller.config import Config
from controller.config.schema import PHASES
from controller.errors import RunError
from controller.field.findings import Finding, Grade, count_problems
from controller.field.probe import judge_sample_period, sample_period_s
from controller.field.pulse_test import HaltError, MeasuredMove, PulseTest, meter_scale, meter_skew_s
from controller.service import faults
from controller.service.budget import Budget
from controller.service.handover import ControlHandover
from controller.service.protection import PROMPT_LOOP_S
from controller.service.release import hand_back_with_retries
from controller.service.sensor import SLOWEST_METER_S, SiteDevices
from controller.service.state_dir import StateDir
from controller.service.store import Store
from firmware_bridge.bridge import Bridge
from firmware_bridge.clock import Clock
from firmware_bridge.errors import DeviceError

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
"""SIGHUP is a dropped SSH session. Ctrl-Z counts too, since a stopped process would leave its command standing."""

FAIR_SCALE = (0.8, 1.25)
BLIND_SCALE = 0.05
ONE_PHASE_SHARE = 0.75
EVEN_PHASE_SHARE = 0.2

WHY_NO_CHARGE = "a charge needs spare capacity and power, which the sun may be taking, and site.grid_charging"
WHY_NO_DISCHARGE = "a discharge needs some charge, and the meter to show 200 W of import: switch on a heater"
NO_ROOM = Finding(
    Grade.FIX,
    "the battery's limits leave no room for a test just now",
    (
        WHY_NO_CHARGE,
        WHY_NO_DISCHARGE,
        "if the home is using power and there is no sun, the meter is reversed: change meter.reverse",
    ),
)
RESTLESS = Finding(
    Grade.FIX,
    "the meter's moves do not match the battery's from one pulse to the next",
    ("the load or the sun is restless: switch off what cycles, and try again", "the meter shows export without a sign"),
)


def commission(config: Config, bridge: Bridge, clock: Clock, say: Callable[[str], None]) -> list[Finding]:
    """For the holder of the owner lock."""
    state = StateDir(config.service.state_dir)
    with closing(Store(state)) as store, _deferred_signals() as checkpoint:
        budget, handover = Budget(store, clock), ControlHandover(state, bridge, config.battery)
        devices = SiteDevices.open(config, bridge, budget)
        pulse_test = PulseTest(config, devices, clock, say, checkpoint)
        hand_back_with_retries(handover, clock)
        try:
            first = pulse_test.sample()
            handover.take(devices.battery)
            pulse_test.run(first)
        except HaltError as halt:
            return [Finding.of_fault(halt.fault)]
        except DeviceError as error:
            return [Finding(Grade.FIX, str(error), (*filter(None, error.causes), "`loadveil probe` tells more"))]
        finally:
            _hand_back(handover, clock, say)
            budget.settle()
            store.save()
        findings = judge(config, pulse_test.moves, pulse_test.fresh_times_s)
        if not count_problems(findings):
            findings.append(_keep_timing(config, store, pulse_test.moves))
        return findings


def _hand_back(handover: ControlHandover, clock: Clock, say: Callable[[str], None]) -> None:
    if handover.release_pending:
        hand_back_with_retries(handover, clock)
        say("The battery is back under its own control")


def _keep_timing(config: Config, store: Store, moves: list[MeasuredMove]) -> Finding:
    store.persistent.lag_s, store.persistent.skew_s = lag_s(moves), meter_skew_s(moves)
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


def judge(config: Config, moves: Sequence[MeasuredMove], fresh_times_s: Sequence[float]) -> list[Finding]:
    seen = [move for move in moves if move.is_visible]
    if not seen:
        return [_judge_stillness(moves) if moves else NO_ROOM]
    period_s = sample_period_s(fresh_times_s)
    sampling = judge_sample_period(period_s) if period_s else Finding.of_fault(faults.METER_FROZEN)
    if sampling.grade is Grade.FIX:
        return [sampling]
    following = statistics.median(move.battery_w / move.commanded_w for move in seen)
    if following < 0:
        return [Finding.of_fault(faults.BATTERY_REVERSED), sampling]
    findings = [*_judge_battery(moves, following), _judge_scale(config, scale := meter_scale(seen)), sampling]
    if scale is not None and abs(scale) > BLIND_SCALE:
        findings += [*_judge_dead_time(seen, period_s or 0.0), *_judge_phase(config, seen)]
    return findings


def lag_s(moves: Sequence[MeasuredMove]) -> float:
    return round(statistics.median(move.lag_s for move in moves if move.is_visible), 1)


def _judge_stillness(moves: Sequence[MeasuredMove]) -> Finding:
    if all(move.meter_w / move.commanded_w > FAIR_SCALE[0] for move in moves):
        hints = ("wrong battery profile", "a gateway or proxy that answers from its cache")
        return Finding(Grade.FIX, "the meter shows the battery moving, but the battery's own reading does not", hints)
    return Finding.of_fault(faults.NOT_FOLLOWING)


def _judge_battery(moves: Sequence[MeasuredMove], following: float) -> Iterator[Finding]:
    gives = f"the battery gives {following:.0%} of the commanded power"
    if following > FAIR_SCALE[1]:
        yield Finding(Grade.FIX, f"wrong scale: {gives}", ("wrong battery profile", "a second controller"))
    elif following < FAIR_SCALE[0]:
        yield Finding(Grade.NOTE, gives, ("it is cold, nearly full or nearly empty", "wrong battery profile"))
    else:
        yield Finding(Grade.OK, gives)
    lag = lag_s(moves)
    if lag > PROMPT_LOOP_S:
        yield Finding(Grade.NOTE, f"the battery follows after {lag:g} s, so short loads will show")
    else:
        yield Finding(Grade.OK, f"the battery follows after {lag:g} s")
    for name, is_discharge in (("charging", False), ("discharging", True)):
        tried = [move for move in moves if move.is_discharge == is_discharge]
        if not tried:
            yield Finding(Grade.NOTE, f"{name} was not tested", (WHY_NO_DISCHARGE if is_discharge else WHY_NO_CHARGE,))
        elif not any(move.is_visible for move in tried):
            hints = ("it is at a limit that is set on the battery itself", *faults.NOT_FOLLOWING.hints)
            yield Finding(Grade.FIX, f"the battery does not follow commands for {name}", hints)
    yield Finding(Grade.OK, "no second controller wrote to the battery meanwhile")


def _judge_scale(config: Config, scale: float | None) -> Finding:
    if scale is None:
        return RESTLESS
    moved = f"it moves {scale:+z.2f} W for each watt of the battery's"
    if abs(scale) < BLIND_SCALE:
        hints = ("it must sit at the grid connection, with the battery behind it", "it reports kW, not W")
        return Finding(Grade.FIX, f"the meter does not see the battery: {moved}", hints)
    if scale < 0:
        fix = f"set reverse = {str(not config.meter.reverse).lower()} under [meter], or turn its clamps round"
        return Finding(Grade.FIX, f"the meter is reversed: {moved}", (fix,))
    if not FAIR_SCALE[0] <= scale <= FAIR_SCALE[1]:
        hints = ("wrong current transformer ratio", "a clamp is missing, turned round or on another phase")
        return Finding(Grade.FIX, f"the meter has the wrong scale: {moved}", (*hints, "wrong profile"))
    return Finding(Grade.OK, f"the meter has the right sign and scale: {moved}")


def _judge_dead_time(moves: Sequence[MeasuredMove], period_s: float) -> Iterator[Finding]:
    if (skew_s := meter_skew_s(moves)) is None:
        return
    dead_s = round(max(lag_s(moves) + skew_s, 0.0), 1)
    shows, hints = f"the meter shows a command after {dead_s:g} s", ("a gateway or proxy that delays its readings",)
    if skew_s - period_s / 2 > SLOWEST_METER_S:
        yield Finding(Grade.FIX, f"{shows}: its readings are {skew_s:.0f} s old, which is too old to steer by", hints)
    elif dead_s > PROMPT_LOOP_S:
        yield Finding(Grade.NOTE, f"{shows}, so each change of load shows for that long", hints * (skew_s > period_s))
    else:
        yield Finding(Grade.OK, shows)


def _judge_phase(config: Config, moves: Sequence[MeasuredMove]) -> Iterator[Finding]:
    by_move = [[watts / move.meter_w for watts in move.phases_w] for move in moves if move.meter_w and move.phases_w]
    if config.site.phases == 1 or not by_move or any(len(shares) != len(PHASES) for shares in by_move):
        return
    shares = [statistics.median(phase) for phase in zip(*by_move, strict=True)]
    if max(shares) > ONE_PHASE_SHARE:
        found = PHASES[shares.index(max(shares))]
    elif min(shares) > EVEN_PHASE_SHARE:
        found = "all"
    else:
        return
    place = f"the meter sees the battery on {'all three phases' if found == 'all' else found}"
    if config.site.battery_phase in (None, found):
        yield Finding(Grade.OK, place)
    else:
        yield Finding(Grade.FIX, place, (f'write battery_phase = "{found}" under [site]',))
