"""Every policy that a replay can run."""

from collections.abc import Sequence

from controller.core.policies import build_policy
from controller.core.policy import Homes, Policy, Reflex
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline


def check_policy(setup: Setup) -> None:
    pass


def decides_in_batches(setup: Setup) -> bool:
    return True


def policy_for(homes: Homes, timelines: Sequence[Timeline], setup: Setup) -> Policy | Reflex:
    return build_policy(homes)
