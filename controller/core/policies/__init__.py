"""The policies by name. Each is imported when it is first built, so a gateway loads only the one it runs."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from controller.core.policy import Homes, Policy, Reflex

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
    "paper": "policies.paper:paper",
    "aggregate": "policies.paper:aggregate",
    **{f"single:{name}": "policies.paper:single" for name in FORECASTER_NAMES},
    "mdp": "policies.mdp:Mdp",
    "best-effort": "policies.rules:BestEffort",
    "nill": "policies.nill:Nill",
    "stepping": "policies.stepping:LazyByCharge",
    "stepping:ls1": "policies.stepping:LazyByCharge",
    "stepping:ls2": "policies.stepping:LazyByCoin",
    "stepping:lc": "policies.stepping:LazyCharging",
    "stepping:rc": "policies.stepping:RandomCharging",
    "price-led": "policies.price_led:PriceLed",
    "self-consumption": "policies.rules:SelfConsumption",
    "none": "policies.rules:Idle",
}


def build_policy(homes: Homes) -> Policy | Reflex:
    """The policy that `homes.settings` names."""
    name = homes.settings.policy
    builder = "policies.paper:single" if name.startswith("single:") else POLICIES[name]
    policy: Policy | Reflex = resolve_name(f"controller.core.{builder}")(homes)
    return policy
