"""The homes and the battery that an audit is of."""

import argparse
from dataclasses import replace

import numpy as np

from controller.errors import InputError
from sim.audit.auditor import spread_evenly
from sim.audit.readings import SOLAR
from sim.audit.targets import recorded_policies
from sim.audit.weeks import LARGEST_POOL
from sim.recordings.dataset import Dataset
from sim.replay.setup import Setup
from sim.synthetic import with_solar

MOST_TRAINING_HOMES = 300


def prepared(dataset: Dataset, args: argparse.Namespace) -> Dataset:
    """No more homes than the attacks can use, with solar if it was asked for."""
    homes, notes = spread_evenly(dataset.homes, (args.pool or LARGEST_POOL) + MOST_TRAINING_HOMES), list(dataset.notes)
    if len(homes) < len(dataset.homes):
        notes.append(f"These are {len(homes)} of the {len(dataset.homes):,} homes read, spread evenly.")
    if args.solar_kwp:
        if recorded_policies(homes[0]):
            raise InputError("--solar-kwp cannot change a trace made earlier: give the recordings themselves")
        homes = [with_solar(home, args.solar_kwp, args.seed) for home in homes]
        notes.append(f"Synthetic solar of {args.solar_kwp:g} kWp was added to every home.")
    if any(SOLAR not in home.channels_kwh and np.any(home.load_kwh < 0) for home in homes):
        notes.append("A home exports and its generation is unknown, so the attacks are on its net load, sun included.")
    return replace(dataset, homes=homes, notes=tuple(notes))


def battery_text(setup: Setup) -> str:
    battery = setup.battery
    return (
        f"Battery {battery.capacity_kwh:g} kWh / {battery.discharge_kw:g} kW, {battery.efficiency:.0%} round trip; "
        f"{setup.warmup_days:g} warm-up days; readings in whole Wh."
    )
