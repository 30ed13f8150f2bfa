"""How a technician's command reaches the service: a Unix socket in the state folder, one line of JSON each way.

A request is one word. The answer is always the latest `Status`.
"""

import os
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum

from pydantic import TypeAdapter, ValidationError

from controller.errors import RunError
from controller.service.state_dir import OWNER_LOCK, StateDir
from controller.service.status import Status

SOCKET = "control.sock"
TIMEOUT_S = 5.0
LEND_TIMEOUT_S = 20.0


class ControlRequest(StrEnum):
    STATUS = "status"
    PAUSE = "pause"
    RESUME = "resume"
    SAVE = "save"
    LEND = "lend"
    """Hand the battery back, close the devices and the state, and free the owner lock for a moment."""


def ask(state: StateDir, request: ControlRequest = ControlRequest.STATUS) -> Status | None:
    """The service's status, from just before it acts on `request`; None if it is not running."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, _address(state) as address:
            connection.settimeout(TIMEOUT_S)
            connection.connect(address)
            connection.sendall(f"{request}\n".encode())
            with connection.makefile("rb") as answer:
                return TypeAdapter(Status).validate_json(answer.readline())
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    except PermissionError:
        raise RunError(f"only the service's user may use {state.path}: use sudo") from None
    except (OSError, ValidationError):
        raise RunError("the service does not answer: try again, or restart it") from None


def have_saved(state: StateDir) -> bool:
    """Let the service save what it holds in memory, and say whether it is running. One that hangs is not waited for."""
    if (status := ask(state, ControlRequest.SAVE)) is None:
        return False
    ticks, deadline_s = {status.time_s}, time.monotonic() + TIMEOUT_S
    while len(ticks) < 3 and time.monotonic() < deadline_s:  # The next tick may have begun before the request.
        time.sleep(0.1)
        ticks.add((ask(state) or status).time_s)
    return True


@contextmanager
def ownership(state: StateDir) -> Iterator[None]:
    """Have the devices and the state to oneself. A running service makes way, and starts afresh afterwards."""
    state.create()
    deadline_s = time.monotonic() + LEND_TIMEOUT_S
    if (lock := state.try_lock(OWNER_LOCK)) is None:
        ask(state, ControlRequest.LEND)
    while lock is None:
        if time.monotonic() > deadline_s:
            raise RunError(f"another loadveil command is using {state.path}: wait for it to end")
        time.sleep(0.05)
        lock = state.try_lock(OWNER_LOCK)
    with lock:
        yield


@contextmanager
def serving(state: StateDir, answer: Callable[[ControlRequest], Status]) -> Iterator[None]:
    """For the holder of the instance lock. `answer` is called on other threads."""
    adapter = TypeAdapter(Status)

    class Handler(socketserver.StreamRequestHandler):
        timeout = TIMEOUT_S

        def handle(self) -> None:
            with suppress(ValueError, OSError):  # A garbled request, or a closed connection, gets no reply.
                request = ControlRequest(self.rfile.readline(100).decode().strip())
                self.wfile.write(adapter.dump_json(answer(request)) + b"\n")

    (state.path / SOCKET).unlink(missing_ok=True)
    with _address(state) as address:
        server = socketserver.ThreadingUnixStreamServer(address, Handler)
    (state.path / SOCKET).chmod(0o600)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, name="control", daemon=True).start()
    try:
        yield
    finally:
        (state.path / SOCKET).unlink(missing_ok=True)
        server.shutdown()
        server.server_close()


@contextmanager
def _address(state: StateDir) -> Iterator[str]:
    """A short name for the socket, whose real path may be longer than the 107 bytes that an address holds."""
    folder = os.open(state.path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET}"
    finally:
        os.close(folder)
