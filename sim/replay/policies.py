"""Every policy that a replay can run: the gateway's, the oracle, and researchers' own."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from controller.core.policies import POLICIES, build_policy
from controller.core.policies.one_home import EachHome
from controller.core.policy import Homes, InstantRule, Policy
from controller.errors import InputError
from sim.recordings.recording import Recording
from sim.replay.plugins import is_plugin, load_forecasters, load_policy, load_requirements
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline

HOME_BY_HOME = ("paper", "aggregate", "single", "oracle")


def check_policy(setup: Setup) -> None:
    """Refuse, before any work is done, a policy that cannot be built."""
    name, settings = setup.settings.policy, setup.settings
    known = [*POLICIES, "oracle", *(f"single:{own}" for own in load_forecasters(setup.forecasters))]
    if is_plugin(name):
        load_policy(name)
    elif name not in known:
        nearest = get_close_matches(name, known, n=1)
        hint = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}, or give my.py:Class"
        raise InputError(f"there is no policy {name!r}; {hint}")
    load_requirements(setup.requirements)
    if settings.tariff is None and name == "price-led":
        raise InputError("--policy price-led needs prices: give --prices, --tariff, or a --config with a tariff")


def references_for(setups: Sequence[Setup], homes: Sequence[Recording]) -> list[Setup]:
    """What the battery would do without Loadveil, where a tariff or solar gives it something to do."""
    has_solar = any(np.any(home.load_kwh < 0) for home in homes)
    names = ["none", "self-consumption", "price-led"] if setups[0].settings.tariff else ["self-consumption"] * has_solar
    asked = {setup.settings.policy for setup in setups}
    return [replace(setups[0], devices=None).with_policy(name) for name in names if name not in asked]


def decides_in_batches(setup: Setup) -> bool:
    name = setup.settings.policy
    return not (is_plugin(name) or setup.forecasters or setup.devices or name.partition(":")[0] in HOME_BY_HOME)


def policy_for(homes: Homes, timelines: Sequence[Timeline], setup: Setup) -> Policy | InstantRule:
    name = setup.settings.policy
    if is_plugin(name):
        return EachHome(homes, load_policy(name))
    if name == "oracle":
        from sim.replay.oracle import Oracle

        return Oracle(homes, timelines)
    return build_policy(homes)
