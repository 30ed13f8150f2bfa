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
    "smooth": "default:smooth",
    "mask": "mask:Mask",
    "paper": "paper:paper",
    "aggregate": "paper:aggregate",
    **{f"single:{name}": "paper:single" for name in FORECASTER_NAMES},
    "mdp": "mdp:Mdp",
    "best-effort": "rules:BestEffort",
    "nill": "nill:Nill",
    "stepping": "stepping:LazyByCharge",
    "stepping:ls1": "stepping:LazyByCharge",
    "stepping:ls2": "stepping:LazyByCoin",
    "stepping:lc": "stepping:LazyCharging",
    "stepping:rc": "stepping:RandomCharging",
    "price-led": "price_led:PriceLed",
    "self-consumption": "rules:SelfConsumption",
    "none": "rules:Idle",
}


def build_policy(homes: Homes) -> Policy | Reflex:
    """The policy that `homes.settings` names."""
    name = homes.settings.policy
    builder = "paper:single" if name.startswith("single:") else POLICIES[name]
    policy: Policy | Reflex = resolve_name(f"{__name__}.{builder}")(homes)
    return policy
