"""A profile's JSON fields on one HTTP device.

Polls and commands wait only briefly. A slower device is left to answer in the background, and its last answer stands
meanwhile. Only `read` and `write`, which take control and hand it back, wait for the device's full `reply_timeout_s`.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from firmware_bridge import json_path
from firmware_bridge.errors import WRONG_PROFILE, AbsentError, DeviceError, NoSampleYetError, ReadingError
from firmware_bridge.formula import Value, Values
from firmware_bridge.http import Exchange, HttpLink
from firmware_bridge.points import PolledPoints
from firmware_bridge.profiles.schema import Profile

WAIT_S = 0.25
"""How long a poll or a command waits for the device."""
MISSED_REPLIES = 3
"""An answer stands for this many reply timeouts beyond its time, since other requests may be queued before the next."""


@dataclass
class Resource:
    """What one GET gives."""

    every_s: float
    optional: bool
    document: object = None
    asked_s: float = -math.inf
    """When the request that gave `document` was sent."""
    pending: Exchange | None = None
    failure: DeviceError | None = None
    written: dict[str, tuple[Value, Exchange | None]] = field(default_factory=dict)
    """Values that are newer than `document`, each with the request, if any, that was under way before them."""


class HttpFields(PolledPoints):
    def __init__(self, profile: Profile, link: HttpLink) -> None:
        super().__init__(profile)
        self._link = link
        readable = {name: each for name, each in profile.fields.items() if not each.write_only}
        self._targets = {name: each.get or link.address.target for name, each in readable.items()}
        self._resources: dict[str, Resource] = {}
        for target in self._targets.values():
            fields = [each for name, each in readable.items() if self._targets[name] == target]
            self._resources[target] = Resource(min(f.every_s for f in fields), all(f.optional for f in fields))
        self._writes: list[Exchange] = []

    def __str__(self) -> str:
        return str(self._link.address)

    def poll(self, names: frozenset[str]) -> dict[str, Value]:
        link, resources = self._link, self._resources_of(names)
        link.wait(0.0)
        self._collect(resources)
        now_s = link.clock.monotonic()
        for target, resource in resources.items():
            if not resource.pending and now_s >= resource.asked_s + resource.every_s:
                resource.pending = link.ask("GET", target)
        link.wait(WAIT_S)
        self._collect(resources)
        for resource in resources.values():
            if resource.failure:
                raise resource.failure.with_traceback(None)
            if now_s - resource.asked_s > resource.every_s + MISSED_REPLIES * self._profile.reply_timeout_s:
                raise NoSampleYetError(f"no answer from {self} yet")
        return self._values(names)

    def read(self, names: frozenset[str]) -> dict[str, Value]:
        self._link.cancel_unsent()
        self._link.wait()
        self._writes.clear()
        for resource in self._resources.values():  # Drop the outcomes of earlier requests, which are stale.
            resource.pending = None
        resources = self._resources_of(names)
        for target, resource in resources.items():
            resource.pending = self._link.ask("GET", target)
        self._link.wait()
        self._collect(resources)
        if failure := next((resource.failure for resource in resources.values() if resource.failure), None):
            raise failure.with_traceback(None)
        return self._values(names)

    def rounded(self, name: str, value: Value) -> Value:
        scale = self._profile.fields[name].scale
        return value if isinstance(value, str) else round(value / scale) * scale

    def write(self, values: Values) -> None:
        exchange = self._ask_to_write(values)
        self._link.wait()
        exchange.reply()

    def start_write(self, values: Values) -> None:
        self._writes.append(self._ask_to_write(values))

    def has_settled(self) -> bool:
        if self._writes:
            self._link.wait(WAIT_S if self._writes[0].sent_s is None else 0.0)
        if any(exchange.outcome is None for exchange in self._writes):
            return False
        writes, self._writes = self._writes, []
        for exchange in writes:
            exchange.reply()
        return True

    def forget(self) -> None:
        """Values that are seldom read are read anew. The answer that is at fault stands until the next."""
        for resource in self._resources.values():
            resource.asked_s = min(resource.asked_s, self._link.clock.monotonic() - resource.every_s)

    def _resources_of(self, names: Iterable[str]) -> dict[str, Resource]:
        wanted = set(names)
        for name, each in reversed(self._profile.fields.items()):
            if name in wanted:
                wanted.update(each.references)
        return {target: self._resources[target] for name, target in self._targets.items() if name in wanted}

    def _collect(self, resources: dict[str, Resource]) -> None:
        for resource in resources.values():
            if not (exchange := resource.pending) or exchange.outcome is None:
                continue
            resource.pending = None
            try:
                resource.document = self._document(exchange, resource)
            except DeviceError as error:
                resource.failure, resource.asked_s = error, -math.inf
            else:
                resource.failure, resource.asked_s = None, exchange.sent_s or 0.0
                resource.written = {name: each for name, each in resource.written.items() if each[1] is exchange}

    def _document(self, exchange: Exchange, resource: Resource) -> object:
        try:
            return json.loads(exchange.reply().body)
        except AbsentError:
            if resource.optional:
                return None
            raise
        except (ValueError, RecursionError):
            raise ReadingError(f"the reply of {self} is not JSON", WRONG_PROFILE, "another device is there") from None

    def _values(self, names: frozenset[str]) -> dict[str, Value]:
        values: dict[str, Value] = {}
        for name, target in self._targets.items():
            resource = self._resources[target]
            if name in resource.written:
                values[name] = resource.written[name][0]
            elif (value := self._profile.fields[name].value_in(resource.document, values)) is not None:
                values[name] = value
        return {name: value for name, value in values.items() if name in names}

    def _ask_to_write(self, values: Values) -> Exchange:
        fields = self._profile.fields
        method, target = (fields[next(iter(values))].set or "").split()
        document: dict[str, Any] = {}
        for name, value in values.items():
            raw = value if isinstance(value, str) else round(value / fields[name].scale)
            if "{value}" in target:
                target = target.replace("{value}", quote(str(raw), safe=""))
            else:
                json_path.place(document, fields[name].path, str(raw) if fields[name].text else raw)
            if name in self._targets:
                resource = self._resources[self._targets[name]]
                resource.written[name] = (value, resource.pending)
        return self._link.ask(method, target, document or None)
