"""The policies by name. Each is imported when it is first built, so a gateway loads only the one it runs."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from controller.core.policy import Homes, InstantRule, Policy

FORECASTER_NAMES = (
    "ses",
    "des",
    "dses",
    "psf",
    "psf-temporal",
    "ann",
    "floating-average",
    "previous-day",
    "previous-week",
)
POLICIES = {
    "smooth": "smooth.policy:smooth",
    "mask": "smooth.policy:mask",
    "paper": "baselines.paper:paper",
    "aggregate": "baselines.paper:aggregate",
    **{f"single:{name}": "baselines.paper:single" for name in FORECASTER_NAMES},
    "mdp": "baselines.mdp:Mdp",
    "best-effort": "baselines.rules:BestEffort",
    "nill": "baselines.nill:Nill",
    "stepping": "baselines.stepping:LazyByCharge",
    "stepping:ls1": "baselines.stepping:LazyByCharge",
    "stepping:ls2": "baselines.stepping:LazyByCoin",
    "stepping:lc": "baselines.stepping:LazyCharging",
    "stepping:rc": "baselines.stepping:RandomCharging",
    "price-led": "baselines.price_led:PriceLed",
    "self-consumption": "baselines.rules:SelfConsumption",
    "none": "baselines.rules:Idle",
}


def build_policy(homes: Homes) -> Policy | InstantRule:
    """The policy that `homes.settings` names."""
    name = homes.settings.policy
    builder = "baselines.paper:single" if name.startswith("single:") else POLICIES[name]
    policy: Policy | InstantRule = resolve_name(f"controller.core.{builder}")(homes)
    return policy
