"""The process around the loop: locks, signals, systemd, the control socket and the background services.

Other threads and signal handlers only leave requests. The main thread acts on them between ticks, and it alone feeds
the watchdog.
"""

import logging
import os
import signal
import socket
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

from controller.config import Config, load_config
from controller.errors import InputError, RunError
from controller.service import faults
from controller.service.background_services import BACKGROUND_SERVICES, BackgroundService
from controller.service.control import ControlRequest, serving
from controller.service.events import Event, EventKind, moment
from controller.service.faults import ActiveFault
from controller.service.loop import TICK_S, Loop
from controller.service.state_dir import INSTANCE_LOCK, OWNER_LOCK, StateDir
from controller.service.status import Exposure, Mode, Protection, Status
from firmware_bridge.bridge import Bridge, open_port
from firmware_bridge.ports import with_heartbeat

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config_path: Path) -> None:
        self._path = config_path
        self.config = self._next_config = load_config(config_path)
        self.settings = self.config.settings()
        self._state = StateDir(self.config.service.state_dir)
        self._version = version("loadveil")
        self._status = self._labelled(
            Status(time.time(), Mode.STOOD_DOWN, Protection.NONE, faults.STARTING.message, Exposure.NOT_STEERING)
        )
        self._pending_events: list[Event] = []
        """Events that wait for a loop to store them."""
        self._note(EventKind.START, f"Loadveil {self._version} started, {_in_brief(self.config)}")
        self._requests: deque[ControlRequest] = deque()
        self._warnings: dict[str, str | None] = {}
        self._hand_back_fault: ActiveFault | None = None
        self._must_stop = self._must_reload = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._state.create()
        if (lock := self._state.try_lock(INSTANCE_LOCK)) is None:
            raise RunError(f"another Loadveil is already running on {self._state.path}")
        with lock, serving(self._state, self.answer):
            while not self._must_stop:
                self._serve_config()
                self.config, self.settings = self._next_config, self._next_config.settings()
        if self._hand_back_fault:
            raise RunError(f"{self._hand_back_fault}; run `loadveil release` once it can be reached")

    def answer(self, request: ControlRequest = ControlRequest.STATUS) -> Status:
        if request is not ControlRequest.STATUS:
            self._requests.append(request)
        return self._status

    def warn(self, topic: str, warning: str | None) -> None:
        if warning and warning != self._warnings.get(topic):
            log.warning("Warning: %s", warning)
        self._warnings[topic] = warning

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self._must_reload = True
        else:
            self._must_stop = True
            notify("STOPPING=1")

    def _serve_config(self) -> None:
        with ExitStack() as services:
            self._start_background_services(services)
            while self._config_stands():
                if lock := self._state.try_lock(OWNER_LOCK):
                    with lock:
                        self._steer()
                if self._config_stands():
                    reason = "a technician's command is running"
                    self._publish(Status(time.time(), Mode.LENT, Protection.NONE, reason, Exposure.NOT_STEERING))
                    time.sleep(TICK_S)

    def _start_background_services(self, services: ExitStack) -> None:
        self._warnings = {}
        for name, is_wanted in BACKGROUND_SERVICES.items():
            if is_wanted(self.config):
                service: BackgroundService = resolve_name(name)
                try:
                    services.enter_context(service(self))
                except (OSError, RunError, InputError) as error:
                    self.warn(name, f"a background service did not start: {error}")

    def _steer(self) -> None:
        """Until the process is to stop, the config changes, or a command asks for the devices."""
        opener = with_heartbeat(lambda: notify("WATCHDOG=1"), open_port)
        with Bridge(time, opener) as bridge, Loop(self.config, bridge, time, settings=self.settings) as loop:
            notify("READY=1")
            while self._config_stands() and self._serve_requests(loop):
                self._store_events(loop)
                self._publish(loop.tick())
                loop.wait_for_tick()
            self._store_events(loop)
            if not self._must_stop:
                loop.leaving_for = EventKind.LENT if self._next_config is self.config else None
        self._hand_back_fault = loop.hand_back_fault

    def _serve_requests(self, loop: Loop) -> bool:
        """Say whether the devices stay ours."""
        requests = [self._requests.popleft() for _ in range(len(self._requests))]
        for request in requests:
            if request is ControlRequest.SAVE:
                loop.save()
            elif request is not ControlRequest.LEND:
                loop.set_paused(request is ControlRequest.PAUSE)
        return ControlRequest.LEND not in requests

    def _config_stands(self) -> bool:
        if self._must_reload:
            self._must_reload = False
            self._reload()
        return self._next_config is self.config and not self._must_stop

    def _reload(self) -> None:
        try:
            config = load_config(self._path)
            if config.service.state_dir != self._state.path:
                raise InputError("service.state_dir can only be changed by a restart")
        except InputError as error:
            self.warn("reload", f"the edited config was not applied: {error}")
            self._note(
                EventKind.RELOAD, "the edited config has mistakes, and was not applied"
            )  # They may quote a secret.
        else:
            self._next_config = config
            log.info("Applying the edited config")
            self._note(EventKind.RELOAD, f"the config was reloaded, {_in_brief(config)}")

    def _note(self, kind: EventKind, message: str) -> None:
        self._pending_events.append(moment(time.time(), kind, message))

    def _store_events(self, loop: Loop) -> None:
        while self._pending_events:
            loop.events.add(self._pending_events.pop(0))

    def _labelled(self, status: Status) -> Status:
        return replace(status, version=self._version, policy=self.config.privacy.policy)

    def _publish(self, status: Status) -> None:
        warnings = (*status.warnings, *filter(None, self._warnings.copy().values()))
        self._status = self._labelled(replace(status, warnings=warnings))
        # Any local user can read systemd's status line, so it says nothing that changes with the load.
        summary = f"{status.mode}: {status.fault.message}" if status.fault else status.mode
        notify("READY=1", "WATCHDOG=1", f"STATUS={summary}")


def _in_brief(config: Config) -> str:
    return f"with the policy {config.privacy.policy}" + ", read-only" * config.service.read_only


def notify(*assignments: str) -> None:
    """sd_notify(3). It does nothing outside systemd, and a lost message rightly shows as a missed watchdog."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            abstract = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, abstract)
