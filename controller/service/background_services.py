"""Background services: what runs beside the control loop, on threads of its own, from a start or reload to the next."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from controller.config import Config
from controller.core.settings import Settings
from controller.service.control import ControlRequest
from controller.service.status import Status


class Host(Protocol):
    """What a background service may use, from any thread. History comes from `store.read_history`."""

    config: Config
    settings: Settings

    def answer(self, request: ControlRequest = ControlRequest.STATUS) -> Status:
        """The latest status, at once. The loop acts on `request` in its next tick."""

    def warn(self, topic: str, warning: str | None) -> None:
        """Show a warning in the status, in place of the last on that topic. None withdraws it."""


BackgroundService = Callable[[Host], AbstractContextManager[object]]
"""Entering starts it and leaving stops it; neither may block for long. One that cannot start raises `OSError` or
`RunError`, and the battery is steered without it."""

BACKGROUND_SERVICES: dict[str, Callable[[Config], object]] = {
    "controller.service.price_feed:feeding_prices": lambda config: config.tariff and config.tariff.sources,
    "controller.status.web:serving_page": lambda config: config.status.enabled,
    "controller.status.mqtt:publishing": lambda config: config.mqtt,
}
"""Each `BackgroundService` by name, with the condition under which it is imported and started."""
