"""The policies by name. Each is imported when it is first built, so a gateway loads only the one it runs."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from controller.core.policy import Homes, Policy, Reflex

POLICIES = {
    "smooth": "rules:BestEffort",
    "best-effort": "rules:BestEffort",
    "self-consumption": "rules:SelfConsumption",
    "none": "rules:Idle",
}


def build_policy(homes: Homes) -> Policy | Reflex:
    """The policy that `homes.settings` names."""
    policy: Policy | Reflex = resolve_name(f"{__name__}.{POLICIES[homes.settings.policy]}")(homes)
    return policy
