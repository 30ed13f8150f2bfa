"""Every policy that a replay can run: the gateway's, the oracle, and users' own, with their parameters."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from controller.core.policies import POLICIES, build_policy
from controller.core.policies.one_home import EachHome, HomePolicy, HomeSetup
from controller.core.policy import Homes, InstantRule, Policy
from controller.errors import InputError
from sim.recordings.recording import Recording
from sim.replay.plugins import load_forecasters, load_requirements
from sim.replay.setup import TUNABLE, Setup
from sim.replay.timeline import Timeline

DRAWING_POLICIES = ("smooth", "mask")
HOME_BY_HOME = ("paper", "aggregate", "single", "oracle")
MOST_VARIANTS = 1000


def check_policy(setup: Setup) -> None:
    """Refuse, before any work is done, a policy that cannot be built."""
    name, settings = setup.settings.policy, setup.settings
    known = [*POLICIES, "oracle", *(f"single:{own}" for own in load_forecasters(setup.forecasters))]
    if setup.own_policy:
        _check_own_policy(setup, known)
    elif name not in known:
        raise InputError(f"there is no policy {name!r}; {_hint(name, known, ', or give my.py:Class')}")
    load_requirements(setup.requirements)
    if settings.tariff is None and name == "price-led":
        raise InputError("--policy price-led needs prices: give --prices, --tariff, or a --config with a tariff")


def _hint(name: str, known: Sequence[str], otherwise: str = "") -> str:
    nearest = get_close_matches(name, known, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}{otherwise}"


def parameters_of(setup: Setup) -> list[str]:
    """A user's policy has the keywords of its `__init__` and its public class attributes."""
    if not setup.own_policy:
        return list(TUNABLE.get(setup.settings.policy, ()))
    policy = _own_class(setup)
    attributes = inspect.getmembers_static(policy, lambda member: not hasattr(member, "__get__"))
    return [*_keywords(policy), *(name for name, _ in attributes if not name.startswith("_"))]


def variants(setups: Sequence[Setup], values: Mapping[str, Sequence[Any]], options: Sequence[str] = ()) -> list[Setup]:
    """Each policy with every combination of the values of those parameters that it has.

    `options` are the other names that the user may have meant.
    """
    known = list(dict.fromkeys(name for setup in setups for name in parameters_of(setup)))
    if unknown := [name for name in values if name not in known]:
        nearest = get_close_matches(unknown[0], [*known, *options], n=1)
        advice = f"; {_hint(unknown[0], nearest or known)}" if nearest or known else ""
        raise InputError(f"no policy of this run has a parameter {unknown[0]!r}{advice}")
    if not 0 < np.prod([len(each) for each in values.values()], dtype=float) <= MOST_VARIANTS:
        raise InputError(f"a sweep takes from 1 to {MOST_VARIANTS} combinations of values")
    by_name: dict[str, Setup] = {}
    for setup in setups:
        names = [name for name in values if name in parameters_of(setup)]
        for chosen in product(*(values[name] for name in names)):
            variant = setup.with_parameters(dict(zip(names, chosen, strict=True)))
            if by_name.setdefault(variant.name, variant) is not variant:
                raise InputError(f"two policies of this run are called {variant.name}; rename one, or leave it out")
    return list(by_name.values())


def references_for(setups: Sequence[Setup], homes: Sequence[Recording]) -> list[Setup]:
    """What the battery would do without Loadveil, where a tariff or solar gives it something to do."""
    has_solar = any(np.any(home.load_kwh < 0) for home in homes)
    names = ["none", "self-consumption", "price-led"] if setups[0].settings.tariff else ["self-consumption"] * has_solar
    asked = {setup.name for setup in setups}
    return [replace(setups[0], devices=None).with_policy(name) for name in names if name not in asked]


def decides_in_batches(setup: Setup) -> bool:
    is_slow = setup.settings.policy.partition(":")[0] in HOME_BY_HOME
    return not (is_slow or setup.own_policy or setup.forecasters or setup.devices)


def policy_for(homes: Homes, timelines: Sequence[Timeline], setup: Setup) -> Policy | InstantRule:
    if setup.own_policy:
        return own_policies([setup] * len(timelines), homes)
    if setup.settings.policy == "oracle":
        from sim.replay.oracle import Oracle

        return Oracle(homes, timelines)
    return build_policy(homes)


def own_policies(setups: Sequence[Setup], homes: Homes) -> Policy:
    """A user's policy, with one setup's parameters for each row."""
    return EachHome(homes, [partial(_instance, _own_class(setup), setup.parameters) for setup in setups])


def _instance(policy: type[HomePolicy], parameters: Mapping[str, Any], home: HomeSetup) -> HomePolicy:
    """Attributes are set before `__init__` runs, so that it sees them."""
    instance = policy.__new__(policy)
    keywords = {name: value for name, value in parameters.items() if name in _keywords(policy)}
    vars(instance).update({name: value for name, value in parameters.items() if name not in keywords}, home=home)
    policy.__init__(instance, home, **keywords)
    return instance


def _own_class(setup: Setup) -> type[HomePolicy]:
    assert setup.own_policy is not None
    policy: type[HomePolicy] = setup.own_policy.subclass_of(HomePolicy, "decide(self, now)")
    return policy


def _keywords(policy: type[HomePolicy]) -> list[str]:
    after_home = list(inspect.signature(policy).parameters.values())[1:]
    return [each.name for each in after_home if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def _check_own_policy(setup: Setup, built_in: Sequence[str]) -> None:
    policy, name = _own_class(setup), setup.settings.policy
    if name in built_in:
        raise InputError(f"a built-in policy is called {name}; rename your class")
    keywords = {key: value for key, value in setup.parameters.items() if key in _keywords(policy)}
    try:
        inspect.signature(policy).bind("home", **keywords)
    except TypeError as error:
        raise InputError(f"{name} is built as {policy.__name__}(home, **parameters): {error}") from None
