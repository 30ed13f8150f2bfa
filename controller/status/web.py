"""The background service that serves the page, `/metrics` and `/healthz`.

Each client has a thread, and sees only the latest status and the saved history, so none can hold up the loop.
"""

import base64
import hmac
import io
import json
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

from controller.config.publishing import StatusSection
from controller.errors import RunError
from controller.service.background_services import Host
from controller.service.state_dir import StateDir
from controller.service.store import read_events
from controller.status import metrics
from controller.status.views import View, full_view, is_healthy, public_view, published, unless_stale
from controller.status.week import Week
from models.days import DAY_S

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
        """Who looks at the page, and when, is not for the journal."""

    def _refusal(self) -> PageReply | None:
        section, authorization = self.server.config.status, self.headers.get("Authorization", "")
        if not knows_host(section, self.headers.get("Host", "")):
            return PageReply(
                HTTPStatus.FORBIDDEN, b"Use the gateway's IP address, or add this name to status.hostnames.\n"
            )
        if not is_let_in(section, authorization):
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
            return PageReply(HTTPStatus.OK, metrics.render(view).encode(), metrics.CONTENT_TYPE)
        case "healthz":
            return _json(public_view(status), HTTPStatus.OK if is_healthy(status) else HTTPStatus.SERVICE_UNAVAILABLE)
    return PageReply(HTTPStatus.NOT_FOUND, b"There is no such page.\n")


def _json(view: View, code: HTTPStatus = HTTPStatus.OK) -> PageReply:
    return PageReply(code, json.dumps(view).encode(), "application/json")


def knows_host(section: StatusSection, header: str) -> bool:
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
    if section.password:  # Any device on the network can claim these two.
        names += [socket.gethostname(), f"{socket.gethostname()}.local"]
    return name in map(str.lower, names)


def is_let_in(section: StatusSection, authorization: str) -> bool:
    if section.password is None:
        return True
    scheme, _, credentials = authorization.partition(" ")
    try:
        password = base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return False
    return scheme.lower() == "basic" and hmac.compare_digest(password, section.password.encode())
