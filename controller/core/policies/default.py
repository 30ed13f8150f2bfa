"""What runs unless another policy is named."""

from controller.core.policies.smooth import Smooth
from controller.core.policies.sun import SunAware
from controller.core.policy import Homes, Policy


def smooth(homes: Homes) -> Policy:
    return SunAware(homes, Smooth(homes))
