"""The battery, policy and fleet options that `sim` commands share. Light to import, for the sake of `--help`."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controller.core.policies import POLICIES
from controller.errors import InputError
from models.days import HOUR_S

if TYPE_CHECKING:
    from controller.core.tariff import PriceSeries, Tariff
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


def add_setup_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("battery and policy (these override --config)").add_argument
    names = ", ".join(name for name in POLICIES if ":" not in name)
    add(
        "--policy",
        action="append",
        metavar="NAME",
        help=f"{names}, single:FORECASTER, oracle or my.py:Class; may repeat",
    )
    add("--forecaster", action="append", default=[], metavar="my.py:Class", help="add your own forecaster")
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
    add("--veil-strength", type=number_within(0, 10, "a strength"), metavar="X", help="for smooth (1)")
    add("--decoy-strength", type=number_within(0, 10, "a strength"), metavar="X", help="for mask (1)")
    add("--config", type=Path, metavar="FILE", help="a gateway's config")
    add("--seed", type=number_within(0, 2**63, "a whole number", int), default=0, metavar="N", help="(0)")

    add = parser.add_argument_group("money").add_argument
    add("--prices", type=Path, metavar="PRICES.csv", help="time,price per imported kWh")
    add("--tariff", type=_periods, metavar="00:00=0.12,07:00=0.32", help="a flat price, or prices by time of day")
    add("--feed-in", type=number_within(-1e6, 1e6, "a price"), metavar="X", help="paid per exported kWh (0)")
    add("--cost-weight", type=number_within(0, 1, "a weight"), metavar="X", help="0 is privacy only, 1 cost only (0)")
    add("--idle-w", type=number_within(0, 1000, "a power in W"), metavar="X", help="inverter loss in bills (30)")

    add = parser.add_argument_group("running many homes").add_argument
    add("--jobs", type=number_within(1, 1024, "a whole number", int), default=1, metavar="N", help="processes (1)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def setups_from(args: argparse.Namespace) -> list[Setup]:
    """One setup for each `--policy`."""
    from sim.replay.policies import check_policy
    from sim.replay.setup import Setup

    base = _configured(args.config) if args.config else Setup()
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
        tariff=_tariff(args, base.settings.tariff),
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
        forecasters=tuple(args.forecaster),
    )
    setups = [setup.with_policy(name) for name in dict.fromkeys(args.policy or [settings.policy])]
    for each in setups:
        check_policy(each)
    return setups


def fleet_from(args: argparse.Namespace) -> Fleet:
    from sim.replay.fleet import Fleet

    return Fleet(jobs=args.jobs, scheduler=args.scheduler, progress=True)


def _overridden(defaults: Any, **given: object) -> Any:
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


def _configured(path: Path) -> Setup:
    from controller.config import load_config
    from controller.config.prices import read_prices
    from sim.replay.setup import Setup

    config = load_config(path, steering=False)
    settings = config.settings()
    if settings.tariff and config.tariff and config.tariff.dynamic_prices:
        settings.tariff.series = read_prices(config.tariff.dynamic_prices, config.timezone())
    return Setup(settings, config.battery_spec(), settings.interval_s // 60, idle_w=config.battery.idle_loss_w)


def _tariff(args: argparse.Namespace, configured: Tariff | None) -> Tariff | None:
    from controller.core.tariff import Tariff

    if not (args.prices or args.tariff or configured):
        return None
    unpriced = Tariff(periods=((0, math.nan),))
    series = _price_series(args) if args.prices else None
    tariff: Tariff = _overridden(configured or unpriced, periods=args.tariff, feed_in=args.feed_in, series=series)
    return tariff


def _price_series(args: argparse.Namespace) -> PriceSeries:
    from zoneinfo import ZoneInfo

    from controller.config.prices import prices_in
    from sim.recordings.cells import read_table
    from sim.recordings.options import options_from

    options = options_from(args)
    return prices_in(read_table(args.prices), ZoneInfo(options.home_clock("UTC")), options.date_order, options.decimal)


def _periods(text: str) -> tuple[tuple[int, float], ...]:
    from datetime import time

    periods = {}
    try:
        for part in text.split(","):
            clock, _, price = part.strip().rpartition("=")
            start = time.fromisoformat(clock or "00:00")
            periods[start.hour * HOUR_S + start.minute * 60] = number_within(-1e6, 1e6, "a price")(price)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 0.30 or 00:00=0.12,07:00=0.32") from None
    return tuple(sorted(periods.items()))
