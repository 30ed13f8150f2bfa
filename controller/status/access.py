"""Who may see the page."""

import base64
import hmac
import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from controller.config.publishing import StatusSection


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
