"""HTTP for price feeds.

- HTTPS certificates are always checked, against the system's authorities.
- The login goes only to the URL's own host: neither a redirect nor a link to a next page takes it elsewhere.
- Nothing here logs, and `redacted` takes the URL's secrets out of a message.
"""

import base64
import re
import ssl
import time
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib import request as web
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qsl, quote, unquote, urljoin, urlsplit

from controller.prices.replies import error_message_in
from controller.prices.requests import MAX_REQUESTS, FeedRequest
from firmware_bridge.address import without_login

TIMEOUT_S = 30
"""For any silence, and for a reply's whole body."""
SECRET_OPTION = re.compile(r"(?i)token|key|secret|pass|auth|sig")
URL_CHARACTERS = "%/:?@!$&'()*+,;=[]#"


class Download:
    """All requests for one source, within one limit on their bytes. Each failure is a `ValueError`."""

    def __init__(self, source: str, max_bytes: int) -> None:
        parts = urlsplit(source)
        login, _, host = parts.netloc.rpartition("@")
        self.url = parts._replace(netloc=host).geturl()
        self._login = unquote(login)
        self._max_bytes = self._bytes_left = max_bytes
        self._asked: set[FeedRequest] = set()
        self._opener = web.build_opener(_NoDowngrade)

    def next_page(self, link: str) -> FeedRequest:
        url = urljoin(self.url, link)
        if urlsplit(url)[:2] != urlsplit(self.url)[:2]:
            raise ValueError("its next page is on another server")
        return FeedRequest(url)

    def fetch(self, request: FeedRequest) -> bytes:
        if request in self._asked:
            raise ValueError("its pages lead back to one another")
        if len(self._asked) == MAX_REQUESTS:
            raise ValueError(f"it has over {MAX_REQUESTS:,} pages")
        self._asked.add(request)
        try:
            with self._opener.open(self._with_headers(request), timeout=TIMEOUT_S) as response:
                return self._body(response)
        except HTTPError as error:
            with error:
                raise ValueError(f"HTTP status {error.code}: {_why_refused(error)}") from None
        except (OSError, HTTPException) as error:
            raise ValueError(_why_failed(error.reason if isinstance(error, URLError) else error)) from None

    def _with_headers(self, request: FeedRequest) -> web.Request:
        made = web.Request(quote(request.url, URL_CHARACTERS), request.body, {"User-Agent": "Loadveil"})
        if request.body:
            made.add_header("Content-Type", "application/json")
        if ":" in self._login:
            made.add_unredirected_header("Authorization", f"Basic {base64.b64encode(self._login.encode()).decode()}")
        elif self._login:
            made.add_unredirected_header("Authorization", f"Bearer {quote(self._login, URL_CHARACTERS)}")
        return made

    def _body(self, response: HTTPResponse) -> bytes:
        deadline_s, parts = time.monotonic() + TIMEOUT_S, []
        while part := response.read1(2**16):
            parts.append(part)
            self._bytes_left -= len(part)
            if self._bytes_left < 0:
                raise ValueError(f"it is over {self._max_bytes // 10**6} MB")
            if time.monotonic() > deadline_s:
                raise TimeoutError
        if response.length:
            raise ValueError("the reply was cut short")
        return b"".join(parts)


class _NoDowngrade(web.HTTPRedirectHandler):
    def redirect_request(self, request: web.Request, *details: Any) -> web.Request | None:
        if urlsplit(details[-1]).scheme not in (request.type, "https"):
            raise ValueError("it redirects to an address that is not HTTPS")
        return super().redirect_request(request, *details)


def _why_refused(error: HTTPError) -> str:
    try:
        message = error_message_in(error.read(2**16).decode(errors="replace"))
    except (OSError, HTTPException):
        message = ""
    hint = "; check the token" if error.code in (401, 403) else ""
    return (message or "".join(filter(str.isprintable, error.reason[:100])) or "refused") + hint


def _why_failed(cause: object) -> str:
    match cause:
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({cause.verify_message}); check this computer's clock too"
        case TimeoutError():
            return f"no whole answer within {TIMEOUT_S} s"
        case OSError(strerror=str(words)):
            return words
    return "no valid answer"


def shown(url: str) -> str:
    """The server and, if the URL ends in one, a file's name. Any other part may be a token."""
    parts = urlsplit(without_login(url))
    file_name = re.search(r"/[\w.-]+\.(csv|txt|json|xml)$", parts.path)
    return f"{parts.scheme}://{parts.netloc}{file_name[0] if file_name else ''}"


def redacted(message: str, url: str) -> str:
    """A server may quote the request in its complaint."""
    parts = urlsplit(url)
    options = [value for name, value in parse_qsl(parts.query) if SECRET_OPTION.search(name)]
    secrets = {*options, unquote(parts.password or parts.username or "")} - {""}
    for spelling in sorted({*secrets, *(quote(each, "") for each in secrets)}, key=len, reverse=True):
        message = message.replace(spelling, "...")
    return message
