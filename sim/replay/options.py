"""The options that `sim` commands share. Light to import, for the sake of `--help`."""

from __future__ import annotations

import argparse
import ast
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controller.core.policies import POLICIES
from controller.errors import InputError

if TYPE_CHECKING:
    from controller.config import Config
    from controller.core.tariff import Tariff
    from sim.recordings import ReadOptions
    from sim.replay.fleet import Fleet
    from sim.replay.setup import Setup


def number_within(low: float, high: float, hint: str, kind: type[float] = float) -> Callable[[str], float]:
    """An argparse type for a finite number in a range. `hint` says what the number is."""

    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not {hint} from {low:g} to {high:g}")
        return value

    return parse


STRENGTH = number_within(0, 10, "a strength")
SETTING_TYPES = {"cost_weight": number_within(0, 1, "a weight"), "veil_strength": STRENGTH, "decoy_strength": STRENGTH}


def add_setup_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("battery and policy (these override --config)").add_argument
    names = ", ".join(name for name in POLICIES if ":" not in name)
    add(
        "--policy",
        action="append",
        metavar="NAME",
        help=f"{names}, single:FORECASTER, oracle or my.py:Class; may repeat",
    )
    add(
        "--param",
        action="append",
        default=[],
        type=_parameter,
        metavar="NAME=X,Y",
        help="a parameter of the policy; several values are swept; may repeat",
    )
    add("--forecaster", action="append", default=[], metavar="my.py:Class", help="add your own forecaster")
    add("--requirement", action="append", default=[], metavar="my.py:NAME", help="add your own to smooth and mask")
    add("--capacity-kwh", type=number_within(0.01, 500, "an energy in kWh"), metavar="X", help="usable energy (5)")
    add("--power-kw", type=number_within(0.01, 250, "a power in kW"), metavar="X", help="each way (2.5)")
    add("--efficiency", type=number_within(0.1, 1, "a fraction"), metavar="X", help="round trip (0.9)")
    add(
        "--interval-minutes",
        type=int,
        choices=[minutes for minutes in range(1, 61) if 60 % minutes == 0],
        metavar="N",
        help="the utility meter's interval (the recording's own, or 30 if that is under 5)",
    )
    add("--warmup-days", type=number_within(0, 36_500, "a number of days"), default=0.0, metavar="N", help="not scored")
    add("--veil-strength", type=STRENGTH, metavar="X", help="the price of a leaked bit (1)")
    add("--decoy-strength", type=STRENGTH, metavar="X", help="for mask (1)")
    add("--config", type=Path, metavar="FILE", help="a gateway's config")
    add("--seed", type=number_within(0, 2**63, "a whole number", int), default=0, metavar="N", help="(0)")

    add = parser.add_argument_group("money").add_argument
    price = number_within(-1e6, 1e6, "a price")
    add(
        "--prices",
        type=_price_source,
        metavar="PRICES.csv",
        help="time,price, or a feed's URL or reply",
    )
    add("--charge-per-kwh", type=price, metavar="X", help="fees and levies to add to --prices, before VAT (0)")
    add("--vat-percent", type=_vat_percent, metavar="X", help="to add to --prices and that charge (0)")
    add("--tariff", type=_periods, metavar="00:00=0.12,07:00=0.32", help="a flat price, or by time and weekday")
    add("--feed-in", type=price, metavar="X", help="paid per exported kWh (0)")
    add("--feed-in-prices", type=_price_source, metavar="PRICES.csv", help="as --prices, per exported kWh")
    add("--feed-in-fee", type=price, metavar="X", help="per kWh, to take off --feed-in-prices (0)")
    add("--currency", metavar="NAME", help="what the prices are in, such as EUR")
    add("--cost-weight", type=SETTING_TYPES["cost_weight"], metavar="X", help="0 is privacy only, 1 cost only (0.5)")
    add("--idle-w", type=number_within(0, 1000, "a power in W"), metavar="X", help="inverter loss in bills (30)")

    add = parser.add_argument_group("running many homes").add_argument
    add("--jobs", type=number_within(1, 1024, "a whole number", int), default=1, metavar="N", help="processes (1)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_replay_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("software in the loop").add_argument
    add("--loop", choices=("memory", "modbus"), default="memory", help="modbus runs the service's loop and drivers")
    add("--meter-profile", default="eastron-sdm630", metavar="NAME", help="to emulate (%(default)s)")
    add("--battery-profile", default="kostal-plenticore", metavar="NAME", help="to emulate (%(default)s)")
    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, metavar="TRACE.csv", help="write each home's readings and battery, interval by interval")
    add("--resume", type=Path, metavar="FOLDER", help="keep finished homes here (with --out: TRACE.csv.resume)")


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("report").add_argument
    add("--report", type=Path, metavar="REPORT.html", help="write a self-contained page")
    add("--aggregate-only", action="store_true", help="leave all readings and ids out of it, for licensed data")


def setups_from(args: argparse.Namespace, reading: ReadOptions | None = None) -> list[Setup]:
    """One setup for each `--policy` and each combination of `--param`. Prices are read as the recordings are."""
    from sim.replay.plugins import Plugin
    from sim.replay.policies import check_policy, variants
    from sim.replay.setup import Setup

    config = _config(args.config) if args.config else None
    base = _configured(config) if config else Setup()
    battery = _overridden(
        base.battery,
        capacity_kwh=args.capacity_kwh,
        charge_kw=args.power_kw,
        discharge_kw=args.power_kw,
        efficiency=args.efficiency,
    )
    if battery.reserve_kwh >= battery.capacity_kwh:
        raise InputError(f"--capacity-kwh must be more than the config's reserve of {battery.reserve_kwh:g} kWh")
    settings = _overridden(
        base.settings,
        tariff=_tariff(args, config, reading),
        cost_weight=args.cost_weight,
        veil_strength=args.veil_strength,
        decoy_strength=args.decoy_strength,
    )
    setup = _overridden(
        base,
        settings=settings,
        battery=battery,
        interval_minutes=args.interval_minutes,
        seed=args.seed,
        warmup_days=args.warmup_days,
        idle_w=args.idle_w,
        currency=args.currency or (config and config.currency),
        forecasters=tuple(map(Plugin.of, args.forecaster)),
        requirements=tuple(map(Plugin.of, args.requirement)),
    )
    policies = [setup.with_policy(policy) for policy in dict.fromkeys(args.policy or [settings.policy])]
    setups = variants(
        policies, {name: _checked(name, values) for name, values in args.param}, getattr(args, "keywords", ())
    )
    for each in setups:
        check_policy(each)
    return setups


def fleet_from(args: argparse.Namespace) -> Fleet:
    from sim.replay.fleet import Fleet

    return Fleet(jobs=args.jobs, scheduler=args.scheduler, progress=True)


def inputs_of(args: argparse.Namespace) -> list[Path | str]:
    """Everything that is read, and so must not be written."""
    code = [*(args.policy or ()), *args.forecaster, *args.requirement, *(getattr(args, "attack", None) or ())]
    scripts = [name.rpartition(":")[0] for name in code if isinstance(name, str)]
    return [*args.files, *filter(None, [*scripts, args.config, args.prices, args.feed_in_prices, args.meters_from])]


def _parameter(text: str) -> tuple[str, list[object]]:
    name, _, values = text.partition("=")
    if not (values and (name := name.strip().replace("-", "_")).isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like rate=0.1 or rate=0.1,0.3")
    return name, list(map(_literal, values.split(",")))


def _literal(text: str) -> object:
    """A number, True, False or None, or else the text itself."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        return text.strip()


def _checked(name: str, values: list[Any]) -> list[Any]:
    """A setting has the same range as a parameter that it has as an option."""
    try:
        return [SETTING_TYPES[name](str(value)) for value in values] if name in SETTING_TYPES else values
    except argparse.ArgumentTypeError as error:
        raise InputError(f"{name}: {error}") from None


def _overridden(defaults: Any, **given: object) -> Any:
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


def _configured(config: Config) -> Setup:
    from sim.replay.setup import Setup

    settings = config.settings()
    return Setup(settings, config.battery_spec(), settings.interval_s // 60, idle_w=config.battery.idle_loss_w)


def _config(path: Path) -> Config:
    from controller.config import load_config

    return load_config(path, steering=False)


def _tariff(args: argparse.Namespace, config: Config | None, reading: ReadOptions | None) -> Tariff | None:
    flags = (args.prices, args.tariff, args.charge_per_kwh, args.vat_percent, args.feed_in_prices, args.feed_in_fee)
    if not (any(flags) or (config and config.tariff)):
        return None
    from sim.recordings.options import options_from
    from sim.replay.tariff_options import tariff_from

    return tariff_from(args, config, reading or options_from(args))


def _price_source(text: str) -> str:
    from controller.config.values import check_price_url, is_url

    try:
        return check_price_url(text) if is_url(text) else text
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _vat_percent(text: str) -> float:
    if 0 < (percent := number_within(0, 100, "a percentage")(text)) < 1:
        raise argparse.ArgumentTypeError(f"{percent:g} looks like a fraction: write {percent * 100:g}")
    return percent


def _periods(text: str) -> tuple[tuple[int, float], ...]:
    from controller.config.periods import parse_periods, split_periods

    try:
        price_of = number_within(-1e6, 1e6, "a price")
        return parse_periods((start, price_of(price)) for start, price in split_periods(text))
    except (ValueError, argparse.ArgumentTypeError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 0.30 or 00:00=0.12,07:00=0.32: {error}") from None
