"""An emulated HTTP device: requests and responses as bytes, and the logins that devices ask for."""

import base64
import hashlib
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from typing import Any, NamedTuple
from urllib.request import parse_http_list, parse_keqv_list

from sim.plant.meters import MeterSample

MAX_REQUEST_BYTES = 16384


@dataclass(frozen=True)
class WebRequest:
    method: str
    target: str
    headers: Mapping[str, str]
    """By lower-case name."""
    document: Any
    """None unless the body is JSON, and is declared so."""


class WebResponse(NamedTuple):
    document: object
    status: int = HTTPStatus.OK
    challenge: str = ""


NOT_FOUND = WebResponse({"error": "not found"}, HTTPStatus.NOT_FOUND)
BAD_REQUEST = WebResponse({"error": "bad request"}, HTTPStatus.BAD_REQUEST)
UNAUTHORIZED = WebResponse({"error": "unauthorized"}, HTTPStatus.UNAUTHORIZED)


class WebDevice:
    login = ""
    """As it stands before the @ of a URL: USER:PASSWORD, or a token."""

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        raise NotImplementedError

    def has_basic_login(self, request: WebRequest) -> bool:
        return request.headers.get("authorization") == f"Basic {base64.b64encode(self.login.encode()).decode()}"

    def has_bearer_token(self, request: WebRequest) -> bool:
        return request.headers.get("authorization") == f"Bearer {self.login}"

    def digest_challenge(self, request: WebRequest, nonce: str) -> WebResponse | None:
        """None if the request proves the login, by RFC 7616 with SHA-256."""

        def sha(*parts: str) -> str:
            return hashlib.sha256(":".join(parts).encode()).hexdigest()

        user, _, password = self.login.partition(":")
        with suppress(KeyError, ValueError):
            given = parse_keqv_list(parse_http_list(request.headers["authorization"].removeprefix("Digest ")))
            asked = sha(request.method, request.target)
            if given["response"] == sha(
                sha(user, "plant", password), nonce, given["nc"], given["cnonce"], "auth", asked
            ):
                return None
        return UNAUTHORIZED._replace(challenge=f'Digest qop="auth", realm="plant", nonce="{nonce}", algorithm=SHA-256')


def next_request(received: bytes) -> tuple[WebRequest | None, bytes]:
    """A whole request, if there is one, and what is left. Anything that is not HTTP is dropped."""
    head, blank_line, rest = received.partition(b"\r\n\r\n")
    if not blank_line:
        return None, received[:MAX_REQUEST_BYTES]
    first_line, _, header_lines = head.partition(b"\r\n")
    try:
        method, target, _ = first_line.decode().split()
        headers = {name.lower(): value for name, value in parse_headers(io.BytesIO(header_lines)).items()}
        if len(rest) < (length := min(int(headers.get("content-length", 0)), MAX_REQUEST_BYTES)):
            return None, received
        document = json.loads(rest[:length]) if length and "json" in headers.get("content-type", "") else None
    except (ValueError, HTTPException):
        return None, b""
    return WebRequest(method, target, headers, document), rest[length:]


def response_bytes(response: WebResponse) -> bytes:
    body = json.dumps(response.document).encode()
    lines = [f"HTTP/1.1 {response.status:d} {HTTPStatus(response.status).phrase}", "Content-Type: application/json"]
    lines += [f"Content-Length: {len(body)}", *[f"WWW-Authenticate: {response.challenge}"] * bool(response.challenge)]
    return "\r\n".join([*lines, "", ""]).encode() + body
