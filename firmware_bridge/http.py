"""Requests to one device over HTTP, with its login. `http_client` does the I/O.

- One request at a time, in the order asked, each sent once.
- Nobody waits for longer than they choose. A request goes on meanwhile, until the profile's `reply_timeout_s` is over.
- A request that fails takes those behind it along, and the connection is closed, so none is delivered late.
- The login is added only here. No message names it, or anything else from the URL but the host.
"""

import base64
import hashlib
import json
import re
import secrets
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from urllib.parse import quote, urlencode

from firmware_bridge.address import WebAddress
from firmware_bridge.clock import Clock
from firmware_bridge.errors import WRONG_PROFILE, AbsentError, DeviceError, LinkError, RefusedError
from firmware_bridge.ports import Channel, PortOpener, broken_port
from firmware_bridge.profiles.schema import Profile


@dataclass(frozen=True)
class Request:
    method: str
    target: str = field(repr=False)
    body: bytes | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = field(default=b"", repr=False)
    challenge: str = ""
    """The header WWW-Authenticate."""


HttpPort = Channel[Request, Reply | None]
"""Its `receive` may also raise a `LinkError` that names the cause."""


@dataclass(eq=False)
class Exchange:
    request: Request
    sent_s: float | None = None
    outcome: Reply | DeviceError | None = None
    was_challenged: bool = False

    def reply(self) -> Reply:
        """Raises the failure, if that is what came."""
        assert self.outcome, "the exchange is over"
        if isinstance(self.outcome, DeviceError):
            raise self.outcome.with_traceback(None)
        return self.outcome


class HttpLink:
    def __init__(self, profile: Profile, address: WebAddress, clock: Clock, open_port: PortOpener) -> None:
        self.address = address
        self.clock = clock
        self._profile = profile
        self._open_port = open_port
        self._port: HttpPort | None = None
        self._queue: deque[Exchange] = deque()
        self._digest: DigestLogin | None = None

    def ask(self, method: str, target: str, document: object = None) -> Exchange:
        """Queue a request. It is sent during a `wait`."""
        body = None if document is None else json.dumps(document, separators=(",", ":")).encode()
        self._queue.append(exchange := Exchange(Request(method, target, body)))
        return exchange

    def wait(self, at_most_s: float | None = None) -> None:
        """Work through the queue: all of it, or for so long."""
        until_s = None if at_most_s is None else self.clock.monotonic() + at_most_s
        while self._queue:
            exchange = self._queue[0]
            try:
                if (reply := self._reply(exchange, until_s)) is None:
                    return
            except BaseException as error:  # Ctrl-C too: the hand-back that follows must not get this reply.
                failure = broken_port(self.address, error) if isinstance(error, OSError) else error
                self._fail(failure if isinstance(failure, DeviceError) else LinkError("interrupted"))
                if not isinstance(failure, DeviceError):
                    raise
            else:
                self._settle(exchange, reply)

    def cancel_unsent(self) -> None:
        while self._queue and self._queue[-1].sent_s is None:
            self._queue.pop().outcome = LinkError(f"a request to {self.address} was overtaken")

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None

    def _reply(self, exchange: Exchange, until_s: float | None) -> Reply | None:
        """None if it may yet come."""
        port = self._port = self._port or self._open_port(self.address)
        if exchange.sent_s is None:
            exchange.sent_s = self.clock.monotonic()
            port.send(self._with_login(exchange.request))
        deadline_s = exchange.sent_s + self._profile.reply_timeout_s
        wait_until_s = deadline_s if until_s is None else min(until_s, deadline_s)
        reply: Reply | None = port.receive(max(wait_until_s - self.clock.monotonic(), 0.0))
        if reply is None and wait_until_s == deadline_s:
            causes = ("wrong IP address", "the device is off, or its Wi-Fi is weak", "too many clients poll it")
            raise LinkError(f"no answer from {self.address} within {self._profile.reply_timeout_s:g} s", *causes)
        return reply

    def _settle(self, exchange: Exchange, reply: Reply) -> None:
        is_challenge = reply.status == HTTPStatus.UNAUTHORIZED and reply.challenge.lower().startswith("digest")
        if is_challenge and self.address.username and not exchange.was_challenged:
            self._digest = DigestLogin(reply.challenge, self.address.username, self.address.password or "")
            exchange.sent_s, exchange.was_challenged = None, True
        elif reply.status < HTTPStatus.MULTIPLE_CHOICES:
            self._queue.popleft().outcome = reply
        elif reply.status == HTTPStatus.NOT_FOUND and exchange.request.method == "GET":
            self._queue.popleft().outcome = self._refusal(reply.status)  # It may be optional, so the rest go on.
        else:
            self._fail(self._refusal(reply.status))

    def _fail(self, error: DeviceError) -> None:
        self.close()
        while self._queue:
            self._queue.popleft().outcome = error

    def _refusal(self, status: int) -> DeviceError:
        message = f"{self.address} answered with HTTP status {status}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            login = "the URL's login is wrong or has expired" if self.address.username else "the URL needs a login"
            return RefusedError(message, login, "the local API is switched off on the device")
        if status == HTTPStatus.NOT_FOUND:
            return AbsentError(message, WRONG_PROFILE)
        if status < HTTPStatus.BAD_REQUEST:  # A redirect is not followed, since it would carry the login elsewhere.
            return RefusedError(message, "the device needs https:// in the URL", "it wants a login")
        if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return LinkError(message, "the device is busy or starting")
        return RefusedError(message, WRONG_PROFILE, "the configured power is beyond the device's range")

    def _with_login(self, request: Request) -> Request:
        profile, username, password = self._profile, self.address.username, self.address.password
        headers, target = dict(profile.headers), request.target
        if request.body is not None:
            headers["Content-Type"] = "application/json"
        if self._digest:
            headers["Authorization"] = self._digest.header(request)
        elif username and profile.login == "token":
            headers |= {profile.token_header: username} if profile.token_header else _bearer(username)
        elif username and profile.login == "basic":
            headers["Authorization"] = f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"
        elif username and profile.login == "query":
            login = urlencode({"user": username, "password": password}, quote_via=quote)
            target += ("&" if "?" in target else "?") + login
        return replace(request, target=target, headers=headers)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


class DigestLogin:
    """RFC 7616 with qop=auth, which Shelly needs with SHA-256. Neither urllib3 nor urllib has that."""

    def __init__(self, challenge: str, username: str, password: str) -> None:
        pairs = re.findall(r'(\w+)=(?:"([^"]*)"|([^\s,]+))', challenge)
        self._offer = {key.lower(): quoted or bare for key, quoted, bare in pairs}
        self._algorithm = self._offer.get("algorithm", "MD5")
        self._username = username
        self._secret = self._hash(username, self._offer.get("realm", ""), password)
        self._count = 0

    def header(self, request: Request) -> str:
        self._count += 1
        count, salt, nonce = f"{self._count:08x}", secrets.token_hex(8), self._offer.get("nonce", "")
        response = self._hash(self._secret, nonce, count, salt, "auth", self._hash(request.method, request.target))
        echoed = {key: self._offer[key] for key in ("realm", "nonce", "opaque") if key in self._offer}
        quoted = {"username": self._username, **echoed, "uri": request.target, "cnonce": salt, "response": response}
        listed = ", ".join(f'{key}="{value}"' for key, value in quoted.items())
        return f"Digest {listed}, algorithm={self._algorithm}, qop=auth, nc={count}"

    def _hash(self, *parts: str) -> str:
        name = "sha256" if self._algorithm.upper() == "SHA-256" else "md5"
        return hashlib.new(name, ":".join(parts).encode()).hexdigest()
