"""An HTTP connection on a thread of its own, so that no name lookup, handshake or dripping reply can hold its user."""

import logging
import socket
import ssl
import threading
from contextlib import suppress
from http.client import HTTPException
from queue import Empty, SimpleQueue

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from firmware_bridge.address import WebAddress
from firmware_bridge.errors import LinkError, PortError
from firmware_bridge.http import Reply, Request
from firmware_bridge.ports import broken_port, connection_failure

# urllib3 logs whole URLs when it meets an odd header, and a URL may hold a password.
logging.getLogger("urllib3.connection").disabled = True

MAX_REPLY_BYTES = 2_000_000
SOCKET_TIMEOUT_S = 10.0
"""Only ends a thread that has been given up. The link keeps the real deadline."""


class HttpClient:
    def __init__(self, address: WebAddress) -> None:
        self._address = address
        self._connection = _connection(address)
        self._requests: SimpleQueue[Request | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Reply | LinkError] = SimpleQueue()
        self._is_closed = False
        self._socket: socket.socket | None = None
        threading.Thread(target=self._serve, name="http", daemon=True).start()

    def send(self, request: Request) -> None:
        self._requests.put(request)

    def receive(self, timeout_s: float) -> Reply | None:
        try:
            outcome = self._outcomes.get(timeout=timeout_s)
        except Empty:
            return None
        if isinstance(outcome, LinkError):
            raise outcome
        return outcome

    def close(self) -> None:
        self._is_closed = True
        self._requests.put(None)
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        while request := self._requests.get():
            try:
                self._outcomes.put(self._exchange(request))
            except (OSError, HTTPError, HTTPException, ValueError) as error:
                self._outcomes.put(self._failure(error))
        self._connection.close()

    def _exchange(self, request: Request) -> Reply | LinkError:
        connection = self._connection
        if connection.is_connected:
            # Small devices drop a kept connection without notice. Every request here is safe to repeat.
            with suppress(ConnectionError):
                return self._ask(request)
        if not self._is_closed:
            connection.close()
            connection.connect()
            self._socket = connection.sock
        return self._ask(request)

    def _ask(self, request: Request) -> Reply | LinkError:
        if self._is_closed:  # Connecting may have taken until long after this request was given up.
            return LinkError("closed")
        self._connection.request(request.method, request.target, request.body, request.headers, preload_content=False)
        response = self._connection.getresponse()
        body = response.read(MAX_REPLY_BYTES + 1, decode_content=True)
        if len(body) > MAX_REPLY_BYTES:
            return LinkError(f"the reply of {self._address} is over {MAX_REPLY_BYTES // 10**6} MB", "wrong address")
        return Reply(response.status, body, response.headers.get("WWW-Authenticate", ""))

    def _failure(self, error: Exception) -> LinkError:
        """The error's own text may quote the URL or a header, so it is never passed on."""
        address = self._address
        other_scheme = f"the device needs {'http' if address.scheme == 'https' else 'https'}:// in the URL"
        match error:
            case NewConnectionError(__cause__=OSError() as cause):
                return connection_failure(address, cause)
            case ssl.SSLCertVerificationError() | SSLError():
                cure = "give the device's own certificate, as ?fingerprint=SHA256 or ?ca=FILE"
                return PortError(f"the certificate of {address} is not the trusted one", cure)
            case ssl.SSLError():
                return PortError(f"cannot start TLS with {address}", other_scheme)
            case FileNotFoundError() | PermissionError() | IsADirectoryError():
                return PortError(f"cannot read certificates from {address.ca_file}", "wrong path, or no permission")
            case OSError():
                return broken_port(address, error)
        return LinkError(f"no valid HTTP reply from {address}", "wrong port", other_scheme)


def _connection(address: WebAddress) -> HTTPConnection:
    if address.scheme == "http":
        return HTTPConnection(address.host, address.port, timeout=SOCKET_TIMEOUT_S)
    skips_authority = address.fingerprint or address.trusts_any_certificate
    return HTTPSConnection(
        address.host,
        address.port,
        timeout=SOCKET_TIMEOUT_S,
        cert_reqs=ssl.CERT_NONE if skips_authority else ssl.CERT_REQUIRED,
        ca_certs=address.ca_file,
        assert_fingerprint=address.fingerprint,
        # A device's own authority names it by its serial number, not by its address.
        assert_hostname=False if address.ca_file else None,
    )
