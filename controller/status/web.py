"""The background service that serves the page, `/metrics` and `/healthz`.

Each client has a thread, and sees only the latest status and the saved history, so none can hold up the loop.
"""

import base64
import hmac
import io
import json
import math
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from controller.config import Config
from controller.config.devices import BatterySection
from controller.config.publishing import StatusSection
from controller.errors import RunError
from controller.service.background_services import Host
from controller.service.state_dir import StateDir
from controller.service.store import Row, read_events, read_history
from controller.status.views import (
    METRICS_TYPE,
    View,
    full_view,
    is_healthy,
    metrics_text,
    public_view,
    published,
    unless_stale,
)
from models.days import DAY_S, HOUR_S

SHOWN_DAYS = 7
LONGEST_OUTAGE_DAYS = 31
REUSED_FOR_S = 20.0

ASSETS = Path(__file__).parent / "page"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
ASSET_TYPES = {path.name: MEDIA_TYPES[path.suffix] for path in ASSETS.iterdir() if path.suffix in MEDIA_TYPES}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
MAX_REQUEST_BYTES = 16_384
MOST_EVENTS = 200
MOST_CLIENTS = 24
CLIENT_TIMEOUT_S = 10
WRONG_PASSWORD_WAIT_S = 0.5


class Week:
    """The last week's intervals, for the page. All clients share one copy: it can take megabytes to build."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._json = b""
        self._built_s = -math.inf

    def as_json(self) -> bytes:
        with self._lock:
            if time.monotonic() - self._built_s > REUSED_FOR_S:
                self._json = _week_json(self._config, time.time())
                self._built_s = time.monotonic()
            return self._json


def _week_json(config: Config, now_s: float) -> bytes:
    """Built a day at a time, to keep the gateway's memory small. What was learnt from a file was not metered here."""
    state, parts = StateDir(config.service.state_dir), []
    for since_s in range(int(now_s) - SHOWN_DAYS * DAY_S, int(now_s), DAY_S):
        rows = (row for row in read_history(state, since_s, since_s + DAY_S) if row.protected_share is not None)
        parts.append(",".join(json.dumps(_interval(row, config.battery), separators=(",", ":")) for row in rows))
    about = {
        "interval_s": config.privacy.interval_minutes * 60,
        "has_tariff": config.tariff is not None,
        "ran_earlier": _ran_before(state, now_s - SHOWN_DAYS * DAY_S),
    }
    return f'{json.dumps(about)[:-1]},"intervals":[{",".join(filter(None, parts))}]}}'.encode()


def _ran_before(state: StateDir, time_s: float) -> bool:
    """If so, a week that begins without readings begins with an outage."""
    days_s = (time_s - day * DAY_S for day in range(1, LONGEST_OUTAGE_DAYS))
    return any(row.watched_s for since_s in days_s for row in read_history(state, since_s, since_s + DAY_S))


def _interval(row: Row, battery: BatterySection) -> View:
    def watts(kwh: float | None, passed_kwh: float = row.passed_kwh) -> int | None:
        return None if kwh is None else round((kwh + passed_kwh) * 1000 * HOUR_S / row.length_s)

    percent = row.soc_percent
    if percent is None and row.stored_kwh is not None:
        # Rows of state format 1 hold only kWh. A result outside 0 to 100% was saved with another battery.
        percent = battery.soc_percent(row.stored_kwh)
    return {
        "start_s": row.start_s,
        "end_s": row.start_s + row.length_s,
        "load_w": watts(row.load_kwh),
        "grid_w": watts(row.grid_kwh),
        "solar_w": watts(row.solar_kwh, 0.0),
        "soc_percent": round(percent) if percent is not None and 0 <= round(percent) <= 100 else None,
        "protected": round(row.protected_share or 0.0, 3),
        "observed_s": round(row.watched_s),
        "bits": row.leaked_bits and round(row.leaked_bits, 3),
        "cause": row.cause,
    }


class PageReply(NamedTuple):
    code: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


@contextmanager
def serving_page(host: Host) -> Iterator[None]:
    try:
        server = Server(host)
    except OSError as error:
        raise RunError(f"cannot serve {host.config.status.url}: {error.strerror}; change [status]") from None
    with server:
        threading.Thread(target=server.serve_forever, name="page", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class Server(socketserver.ThreadingTCPServer):
    """With too many clients, the one that has stayed longest makes way: an honest request takes milliseconds."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = MOST_CLIENTS

    def __init__(self, host: Host) -> None:
        self.host = host
        self.config = host.config
        self.week = Week(host.config)
        self._clients: list[socket.socket] = []
        section = self.config.status
        self.address_family = socket.AF_INET6 if ":" in section.address else socket.AF_INET
        super().__init__((section.address, section.port), Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._clients = [*(client for client in self._clients if client.fileno() >= 0), request]
        if len(self._clients) > MOST_CLIENTS:
            with suppress(OSError):
                self._clients.pop(0).shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = CLIENT_TIMEOUT_S

    def handle(self) -> None:
        with suppress(OSError):  # The client closed the connection.
            with self.rfile as stream:
                self.rfile = io.BytesIO(_request_head(stream))
            super().handle()

    def do_GET(self) -> None:
        reply = self._refusal() or _reply(self.path.partition("?")[0], self.server)
        headers = HEADERS | {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        # The page's own requests get no challenge: it would open a prompt at each, and look like a dead gateway.
        if reply.code is HTTPStatus.UNAUTHORIZED and "X-Requested-With" not in self.headers:
            headers["WWW-Authenticate"] = 'Basic realm="Loadveil", charset="UTF-8"'
        self.send_response_only(reply.code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET  # noqa: N815 - the base class looks for this name

    def log_message(self, *_: object) -> None:
        """Requests are not logged, since they show who looks at the page and when."""

    def _refusal(self) -> PageReply | None:
        section, authorization = self.server.config.status, self.headers.get("Authorization", "")
        if not is_allowed_host(section, self.headers.get("Host", "")):
            return PageReply(
                HTTPStatus.FORBIDDEN, b"Use the gateway's IP address, or add this name to status.hostnames.\n"
            )
        if not is_authorised(section, authorization):
            if authorization:
                time.sleep(WRONG_PASSWORD_WAIT_S)
            return PageReply(HTTPStatus.UNAUTHORIZED, b"This page needs its password, with any user name.\n")
        return None


def _request_head(stream: io.BufferedIOBase) -> bytes:
    """The base class would take megabytes of headers from anyone."""
    head = b""
    while (line := stream.readline(MAX_REQUEST_BYTES - len(head))).strip():
        head += line
    return head


def _reply(path: str, server: Server) -> PageReply:
    status = unless_stale(server.host.answer(), time.time())
    match path.removeprefix("/") or "index.html":
        case name if name in ASSET_TYPES:
            return PageReply(HTTPStatus.OK, (ASSETS / name).read_bytes(), f"{ASSET_TYPES[name]}; charset=utf-8")
        case "status.json":
            return _json(full_view(status))
        case "history.json":
            try:
                return PageReply(HTTPStatus.OK, server.week.as_json(), "application/json")
            except RunError as error:
                return PageReply(HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n".encode())
        case "events.json":
            try:
                events = read_events(StateDir(server.config.service.state_dir), time.time() - 7 * DAY_S, MOST_EVENTS)
            except RunError as error:
                return PageReply(HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n".encode())
            return PageReply(HTTPStatus.OK, json.dumps(list(map(asdict, events))).encode(), "application/json")
        case "metrics":
            view = published(status, with_readings=server.config.status.publish_readings)
            return PageReply(HTTPStatus.OK, metrics_text(view).encode(), METRICS_TYPE)
        case "healthz":
            return _json(public_view(status), HTTPStatus.OK if is_healthy(status) else HTTPStatus.SERVICE_UNAVAILABLE)
    return PageReply(HTTPStatus.NOT_FOUND, b"There is no such page.\n")


def _json(view: View, code: HTTPStatus = HTTPStatus.OK) -> PageReply:
    return PageReply(code, json.dumps(view).encode(), "application/json")


def is_allowed_host(section: StatusSection, header: str) -> bool:
    """A web site can point a name of its own at the gateway, and so read the page through a visitor's browser.

    It cannot do that with an IP address, so only names need to be known.
    """
    try:
        name = (urlsplit(f"//{header}").hostname or "").removesuffix(".")
    except ValueError:
        return False
    with suppress(ValueError):
        return bool(ip_address(name))
    names = ["localhost", *section.hostnames]
    if section.password:  # Any device on the network can spoof these names, so they need a password.
        names += [socket.gethostname(), f"{socket.gethostname()}.local"]
    return name in map(str.lower, names)


def is_authorised(section: StatusSection, authorization: str) -> bool:
    if section.password is None:
        return True
    scheme, _, credentials = authorization.partition(" ")
    try:
        password = base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return False
    return scheme.lower() == "basic" and hmac.compare_digest(password, section.password.encode())
