"""`sim plant`: an emulated meter and battery, served in real time."""

import argparse
import math
import re
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from controller.errors import InputError, RunError
from firmware_bridge.errors import SetupError
from models.days import DAY_S
from sim.inputs import dataset_from
from sim.plant.catalogue import METERS
from sim.plant.faults import SIDES, Episode, Fault, Side
from sim.plant.hardware import Hardware
from sim.plant.home import Home
from sim.plant.live import Place, listen, serve
from sim.plant.plant import Plant
from sim.plant.server import Endpoint, open_endpoint
from sim.plant.wire import Bus
from sim.recordings.options import add_recording_arguments

SYNTHETIC_DAYS = 7
SYNTHETIC_STEP_S = 5
NUMBER = r"\d+(?:\.\d+)?"
FAULT_SYNTAX = "NAME[:DEVICE][=AMOUNT][@START][+SECONDS]"
FAULT = re.compile(rf"([a-z-]+)(?::(meter|battery))?(?:=(-?{NUMBER}))?(?:@({NUMBER}))?(?:\+({NUMBER}))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("devices").add_argument
    add("--meter-profile", default="eastron-sdm630", metavar="NAME", help="default: %(default)s")
    add("--battery-profile", default="kostal-plenticore", metavar="NAME", help="default: %(default)s")
    add("--wiring", choices=("tcp", "rtu-tcp", "pty"), default="tcp", help="pty is a serial line (default: tcp)")
    add("--broker", metavar="URL", help="your MQTT broker, for a profile that needs one")
    add("--meter-port", type=_whole(65535), default=5020, metavar="N", help="default: 5020; 0 picks a free one")
    add("--battery-port", type=_whole(65535), default=5021, metavar="N", help="default: 5021; the meter's shares a bus")
    add("--car-meter-profile", metavar="NAME", help="a second meter on the car, which --fault car or a recording has")
    add("--car-meter-port", type=_whole(65535), default=5022, metavar="N", help="default: 5022")
    add("--meter-unit-id", type=_whole(255), metavar="N", help="default: the device's usual one")
    add("--battery-unit-id", type=_whole(255), metavar="N", help="default: the device's usual one")

    hardware = parser.add_argument_group("hardware")
    for flag, lowest, highest, default, meaning in (
        ("--capacity-kwh", 0.01, 1000, Hardware.capacity_kwh, "nameplate capacity"),
        ("--power-kw", 0.01, 30, Hardware.max_charge_w / 1000, "charge and discharge rating"),
        ("--efficiency", 0.01, 1, Hardware.round_trip_efficiency, "round trip"),
        ("--soc-percent", 0, 100, Hardware.soc_percent, "charge at the start"),
        ("--lag-s", 0, 600, Hardware.lag_s, "delay before the battery reacts"),
        ("--ramp-w-per-s", 1, 1e9, Hardware.ramp_w_per_s, "how fast it then moves"),
        ("--idle-loss-w", 0, 1000, Hardware.idle_loss_w, "the inverter's own use"),
        ("--meter-period-s", 0.1, 600, None, "time between samples, if not the meter's usual"),
        ("--load-w", -30000, 30000, None, "a constant load, in place of a recording"),
        ("--solar-kwp", 0, 50, None, "add synthetic solar"),
        ("--inverter-limit-kw", 0, 1000, None, "AC output shared by solar and the battery"),
        ("--export-limit-kw", 0, 1000, None, "solar is curtailed above this export"),
    ):
        text = meaning if default is None else f"{meaning} (default: {default:g})"
        hardware.add_argument(flag, type=_number(lowest, highest), default=default, metavar="X", help=text)

    add = parser.add_argument_group("running").add_argument
    faults = f"such as power-cut@60+30 or dropped-frames:meter=0.2; may repeat. Names: {', '.join(Fault)}"
    add("--fault", type=_episode, action="append", default=[], metavar=FAULT_SYNTAX, help=faults)
    add("--duration-s", type=_number(0, 1e9), default=math.inf, metavar="X", help="default: until Ctrl-C")
    add("--report-s", type=_number(0.1, 1e9), default=10.0, metavar="X", help="time between lines (default: 10)")
    add("--seed", type=_whole(2**32), default=0, metavar="N", help="for the synthetic home, solar and faults")
    add_recording_arguments(parser)


def run(args: argparse.Namespace) -> None:
    home, description = _home(args)
    try:
        plant = Plant(home, time, args.meter_profile, args.battery_profile, _hardware(args), args.seed)
    except SetupError as error:
        raise InputError(error) from None
    for episode in args.fault:
        plant.schedule(episode)
    meter_place = Place(args.meter_profile, args.meter_port, args.meter_unit_id)
    battery_place = Place(args.battery_profile, args.battery_port, args.battery_unit_id)
    places: dict[Side, Place] = {"meter": meter_place, "battery": battery_place}
    with ExitStack() as stack:
        endpoints = stack.enter_context(listen(plant, args.wiring, places, args.broker))
        if args.car_meter_profile:
            endpoints = [*endpoints, _listen_for_car(plant, args, stack)]
        print(description)
        serve(plant, endpoints, args.duration_s, args.report_s)


def _listen_for_car(plant: Plant, args: argparse.Namespace, stack: ExitStack) -> Endpoint:
    if args.car_meter_profile not in list(METERS):
        raise InputError(f"--car-meter-profile must be one of {', '.join(METERS)}")
    bus = Bus(plant.car_meter(args.car_meter_profile), ("meter",), is_rtu=args.wiring != "tcp")
    try:
        endpoint = stack.enter_context(open_endpoint(bus, on_terminal=args.wiring == "pty", port=args.car_meter_port))
    except OSError as error:
        raise RunError(f"cannot open port {args.car_meter_port}: {error.strerror}; set --car-meter-port") from None
    url = bus.url("meter", endpoint.url)
    print(f'[big_load_meter]\nprofile = "{args.car_meter_profile}"\nurl = "{url}"\n')
    return endpoint


def _home(args: argparse.Namespace) -> tuple[Home, str]:
    if args.load_w is not None:
        if args.files or args.solar_kwp:
            raise InputError("--load-w takes the place of a recording and of --solar-kwp: give one or the other")
        return Home(lambda _: args.load_w), f"Home: a constant {args.load_w:g} W"

    from sim.synthetic import demo_home, with_solar

    if args.files:
        print(dataset := dataset_from(args), file=sys.stderr)
        homes = dataset.homes
        recording, skip_s = homes[0], 0.0
        others = f" (the first of {len(homes)}; choose with --meter)" if len(homes) > 1 else ""
        description = f"Home: {recording.meter_id}{others}, from its start"
    else:
        recording, skip_s = demo_home(args.seed, SYNTHETIC_DAYS, SYNTHETIC_STEP_S), time.time() % DAY_S
        description = "Home: synthetic (built in, not measured), from the present time of day in UTC"
    if args.solar_kwp:
        recording = with_solar(recording, args.solar_kwp, args.seed)
        description += f", with {args.solar_kwp:g} kWp of synthetic solar"
    return Home.from_recording(recording, skip_s), description


def _hardware(args: argparse.Namespace) -> Hardware:
    def watts(limit_kw: float | None) -> float:
        return math.inf if limit_kw is None else 1000 * limit_kw

    return Hardware(
        capacity_kwh=args.capacity_kwh,
        max_charge_w=watts(args.power_kw),
        max_discharge_w=watts(args.power_kw),
        round_trip_efficiency=args.efficiency,
        soc_percent=args.soc_percent,
        lag_s=args.lag_s,
        ramp_w_per_s=args.ramp_w_per_s,
        idle_loss_w=args.idle_loss_w,
        meter_period_s=args.meter_period_s,
        inverter_limit_w=watts(args.inverter_limit_kw),
        export_limit_w=watts(args.export_limit_kw),
    )


def _number(lowest: float, highest: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not lowest <= float(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not between {lowest:g} and {highest:g}")
        return float(text)

    return number


def _whole(highest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        _number(0, highest)(text)
        return int(text)

    return whole_number


def _episode(text: str) -> Episode:
    if not (parts := FAULT.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"write a fault as {FAULT_SYNTAX}, such as power-cut@60+30")
    name, device = parts[1], next((side for side in SIDES if side == parts[2]), None)
    amount, start_s, duration_s = (None if part is None else float(part) for part in parts.group(3, 4, 5))
    if name not in list(Fault):
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(Fault)}")
    try:
        return Episode.of(Fault(name), start_s or 0.0, duration_s, device, amount)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
