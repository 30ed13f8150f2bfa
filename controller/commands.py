"""Hide a home's load from its smart meter by steering its battery."""

# Each command imports what it needs when it runs, so that `--help`, `status` and `release` start quickly.

import argparse
import json
import logging
import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path

from controller.commandline import Subcommand, dispatch
from controller.errors import InputError, RunError

DEFAULT_CONFIG = Path("/etc/loadveil/config.toml")
CLOUD_WARNING = """\
Loadveil hides the load from the utility's meter only. If the battery or the meter reports to its maker's cloud,
the true load still shows there: switch that off, or block the device from the internet."""
LONGEST_PROBE_S = 3600


def _config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, default=DEFAULT_CONFIG, metavar="FILE", help="default: %(default)s")


def _init_arguments(parser: argparse.ArgumentParser) -> None:
    from controller.field.questions import QUESTIONS

    _config_option(parser)
    answers = parser.add_argument_group("answers", "Without all of those marked *, the rest are asked for.")
    for question in QUESTIONS:
        answers.add_argument(
            question.flag, dest=question.key, metavar="X", help=question.prompt + question.is_required * " *"
        )


def _init(args: argparse.Namespace) -> None:
    from controller.field.files import check_new
    from controller.field.interview import Interview, write_config
    from controller.field.questions import QUESTIONS

    check_new(args.config)
    given = {each.key: answer for each in QUESTIONS if (answer := getattr(args, each.key)) is not None}
    missing = [each.flag for each in QUESTIONS if each.is_required and each.key not in given]
    try:
        text = Interview(args.config, given, _ask if missing else None).config_text()
    except EOFError:
        raise InputError(f"the answers ended early, so nothing was written: give {', '.join(missing)}") from None
    write_config(args.config, text)
    print(f"\nWrote {args.config}. Next: `loadveil probe`.\n\n{CLOUD_WARNING}")


def _ask(prompt: str) -> str:
    answer = input(prompt)
    if not sys.stdin.isatty():  # Nothing echoed the end of the line.
        print()
    return answer


def _check(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.review import advice, overview

    config = load_config(args.config)
    print(f"{args.config} has no mistakes.")
    for label, text in overview(config):
        print(f"  {label:<8} {text}")
    for text in advice(config, args.config):
        print(f"Note: {text}")


def _probe_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--seconds", type=int, default=5, metavar="N", help="how long to watch (default: 5)")
    parser.add_argument(
        "--direct", action="store_true", help="read the devices even if the service is steering; it stops meanwhile"
    )


def _probe(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.findings import report
    from controller.field.probe import Probe, check_broker, check_prices, watch_service
    from controller.service.control import ask, ownership
    from controller.service.state_dir import StateDir
    from controller.service.status import Mode

    if not 1 <= args.seconds <= LONGEST_PROBE_S:
        raise InputError(f"--seconds must be from 1 to {LONGEST_PROBE_S}")
    config, say = load_config(args.config, steering=False), partial(print, flush=True)
    state = StateDir(config.service.state_dir)
    status = ask(state)
    if status and status.mode is Mode.STEERING and not args.direct:
        findings = list(watch_service(state, args.seconds, time, say))
    else:
        with ownership(state) if state.path.exists() else nullcontext():
            findings = Probe(config, time, say).findings(args.seconds)
    report([*findings, *check_broker(config, time), *check_prices(config, time.time())])


def _commission_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def _commission(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.commission import commission
    from controller.field.findings import report
    from controller.field.pulse_test import PULSE_W
    from controller.field.review import where
    from controller.service.control import ownership
    from controller.service.state_dir import StateDir
    from firmware_bridge.bridge import Bridge

    config = load_config(args.config)
    if config.service.read_only:
        raise InputError("service.read_only is set, and commissioning writes to the battery: remove it first")
    print(f"This charges and discharges the battery ({where(config.battery)})")
    print(f"at up to {PULSE_W:.0f} W for a minute or a few, then hands it back. Keep the home's load steady meanwhile.")
    if not args.yes and not _is_confirmed():
        raise RunError("nothing was sent to the battery")
    with ownership(StateDir(config.service.state_dir)), Bridge() as bridge:
        report(commission(config, bridge, time, _say))


def _is_confirmed() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise InputError("nobody answered, so nothing was sent to the battery: add --yes") from None


def _say(progress: str) -> None:
    with suppress(OSError):  # The terminal may be gone.
        print(progress, flush=True)


def _run(args: argparse.Namespace) -> None:
    os.umask(0o077)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    from controller.service.daemon import Daemon

    Daemon(args.config).run()


def _status_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--json", action="store_true", help="for scripts; it holds the true load")


def _status(args: argparse.Namespace) -> None:
    from controller.field.status_report import as_installed, locate_state, present_status, summary
    from controller.status.views import full_view

    status, is_running = present_status(locate_state(args.config), time.time())
    if not is_running:
        status = as_installed(status, args.config)
    print(json.dumps({"running": is_running, **full_view(status)}, indent=2) if args.json else summary(status))


def _events_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--since", metavar="WHEN", help="such as 12h, yesterday, 03:00 or 2027-01-31; default: all")
    parser.add_argument("--json", action="store_true", help="for scripts, with Unix times")


def _events(args: argparse.Namespace) -> None:
    from tzlocal import get_localzone

    from controller.config import load_config
    from controller.field.event_report import as_lines, parse_since
    from controller.field.status_report import locate_state
    from controller.service.control import have_saved
    from controller.service.store import read_events

    state, zone = locate_state(args.config), get_localzone()
    with suppress(InputError):
        zone = load_config(args.config, steering=False).timezone()
    since_s = -math.inf if args.since is None else parse_since(args.since, datetime.now(zone))
    is_running = have_saved(state)
    events = read_events(state, since_s)
    if args.json:
        print(json.dumps([asdict(event) for event in events], indent=2))
        return
    print("\n".join(as_lines(events, zone, is_running=is_running)) or "There are no events in that time.")
    if not is_running:
        print("The service is not running.")


def _pause(args: argparse.Namespace) -> None:
    from controller.field.status_report import locate_state, set_paused

    is_running = set_paused(locate_state(args.config), paused=True)
    print(f"{'Paused' if is_running else 'The service will start paused'}: no protection until `loadveil resume`.")


def _resume(args: argparse.Namespace) -> None:
    from controller.field.status_report import locate_state, set_paused

    is_running = set_paused(locate_state(args.config), paused=False)
    print("Resumed." if is_running else "No longer paused, but the service is not running: `systemctl start loadveil`.")


def _release_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument(
        "--state-dir", type=Path, metavar="DIR", help="where the hand-back record is, if the config no longer says"
    )
    rescue = parser.add_mutually_exclusive_group()
    rescue.add_argument("--url", help="the battery's new address, if it has moved since it was taken")
    rescue.add_argument(
        "--forget", action="store_true", help="set the record aside, for a battery that is gone for good"
    )


def _release(args: argparse.Namespace) -> None:
    from controller.service.release import release

    print(release(args.config, args.state_dir, url=args.url, forget=args.forget))


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file; default: standard output")


def _export(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.files import write_for_caller
    from controller.field.history import as_csv, on_one_grid
    from controller.service.state_dir import StateDir
    from controller.service.store import read_history

    config = load_config(args.config, steering=False)
    if not (stored := read_history(StateDir(config.service.state_dir))):
        raise RunError("there is no history yet: the service saves each meter interval once it is over")
    rows = on_one_grid(stored, config.timezone())
    if args.out is None:
        sys.stdout.write(as_csv(rows))
    else:
        write_for_caller(args.out, as_csv(rows))
        print(f"Wrote {len(rows)} intervals of {rows[0].length_s // 60} min to {args.out}. It holds the true load.")


def _learn_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `loadveil export` or `sim replay --out`")
    _config_option(parser)
    parser.add_argument("--meter", metavar="ID", help="which home, if the file has several")


def _learn(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.learn import learn

    print(learn(load_config(args.config, steering=False), args.file, args.meter, time.time()))


def _backup_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new file")


def _backup(args: argparse.Namespace) -> None:
    from controller.field.backup import back_up

    print(back_up(args.config, args.out))


def _restore_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `loadveil backup`")
    _config_option(parser)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a config and a state that are there; they are set aside"
    )


def _restore(args: argparse.Namespace) -> None:
    from controller.field.backup import restore

    print(restore(args.file, args.config, overwrite=args.overwrite))


def _rollback_arguments(parser: argparse.ArgumentParser) -> None:
    """It acts on the installed service, so it takes no config."""


def _rollback(args: argparse.Namespace) -> None:
    from controller.deploy import Gateway

    if os.geteuid() != 0:
        raise RunError("only root may change the installed version: use sudo")
    print(Gateway().roll_back())


def _support_arguments(parser: argparse.ArgumentParser) -> None:
    _config_option(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file; default: loadveil-support-TIME.json")


def _support(args: argparse.Namespace) -> None:
    from controller.field.files import write_for_caller
    from controller.field.support import bundle

    path = args.out or Path(time.strftime("loadveil-support-%Y%m%d-%H%M%S.json"))
    write_for_caller(path, json.dumps(bundle(args.config), indent=2) + "\n")
    print(f"Wrote {path}. It holds no readings, keys or passwords, but it does name the devices' addresses.")


COMMANDS = {
    "init": Subcommand("Write a first config.", _init_arguments, _init),
    "check": Subcommand("List every mistake in the config. Needs no device.", _config_option, _check),
    "probe": Subcommand(
        "Read the devices, and name the cause if that fails. Writes nothing.", _probe_arguments, _probe
    ),
    "commission": Subcommand(
        "Charge and discharge a little, to measure sign, scale and lag.", _commission_arguments, _commission
    ),
    "run": Subcommand("Run the gateway service.", _config_option, _run),
    "status": Subcommand("Say whether the home is protected now, and why.", _status_arguments, _status),
    "events": Subcommand(
        "List faults, pauses, reloads and starts, with their times and causes.", _events_arguments, _events
    ),
    "pause": Subcommand("Leave the battery to its own controller until `resume`.", _config_option, _pause),
    "resume": Subcommand("End a pause.", _config_option, _resume),
    "release": Subcommand("Hand the battery back to its own controller.", _release_arguments, _release),
    "export": Subcommand("Write the history as CSV, for `sim replay` and `sim audit`.", _export_arguments, _export),
    "learn": Subcommand("Give a new gateway a history to start from.", _learn_arguments, _learn),
    "backup": Subcommand("Write the config, profiles and whole state to one file.", _backup_arguments, _backup),
    "restore": Subcommand("Bring a bare gateway to where a backup was made.", _restore_arguments, _restore),
    "rollback": Subcommand("Go back to the version before the last upgrade.", _rollback_arguments, _rollback),
    "support": Subcommand(
        "Write a file for a bug report, without readings, keys or passwords.", _support_arguments, _support
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them slows every start.
    return dispatch("loadveil", __name__, COMMANDS, argv)
