"""Tells systemd how the service is doing, by the datagram protocol of sd_notify(3)."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    """Does nothing outside systemd. A message that is lost shows as a missed watchdog, which is the right outcome."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            abstract = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, abstract)
