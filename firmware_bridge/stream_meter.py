"""A meter that sends telegrams at its own pace: P1, SML or HAN."""

from firmware_bridge.address import Address, SerialAddress
from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, MeterReading
from firmware_bridge.errors import DeviceError, LinkError, NoSampleYetError, NotReadyError, ReadingError
from firmware_bridge.han import HanParser
from firmware_bridge.p1 import P1Parser
from firmware_bridge.ports import Port, PortOpener, broken_port
from firmware_bridge.profiles import MeterProfile
from firmware_bridge.sml import SmlParser
from firmware_bridge.telegrams import Defect, Parser, Telegram

SHORTEST_TIMEOUT_S = 5.0
MISSED_PERIODS = 3
MAX_CHUNKS_PER_READ = 64


class StreamMeter:
    def __init__(self, profile: MeterProfile, address: Address, clock: Clock, open_port: PortOpener) -> None:
        self._address = address
        self._setup = profile.setup
        self._timeout_s = max(SHORTEST_TIMEOUT_S, MISSED_PERIODS * profile.period_s)
        self._protocol = profile.protocol
        self._clock = clock
        self._open_port = open_port
        self._port: Port | None = None
        self._failure: DeviceError | None = None
        self._polled_s = clock.monotonic()
        self._start_over()

    def read(self) -> MeterReading:
        """The latest telegram. Never waits for one."""
        now_s = self._clock.monotonic()
        # What piled up while nobody was reading is of unknown age, and a full buffer drops the newest bytes.
        if now_s - self._polled_s > self._timeout_s:
            self.close()
        if self._port is None:
            self._port = self._open_port(self._address)
            self._start_over()
        self._polled_s = now_s
        if fresh := self._receive(self._port):
            self._received_s, self._failure = now_s, None
        if now_s - self._received_s > self._timeout_s:
            self._failure = self._silence()
            self.close()
        if self._failure:
            raise self._failure.with_traceback(None)
        if self._latest is None:
            raise NoSampleYetError(f"no telegram from {self._address} yet")
        return MeterReading(self._latest.power_w, self._latest.phases_w, fresh, now_s - self._received_s)

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None

    def _start_over(self) -> None:
        key, protocol = self._address.key, self._protocol
        self._parser: Parser = (
            P1Parser(key) if protocol == "p1" else HanParser(key) if protocol == "han" else SmlParser()
        )
        self._latest: Telegram | None = None
        self._flaw: Defect | None = None
        self._received_s = self._clock.monotonic()

    def _receive(self, port: Port) -> bool:
        """Parse what has arrived, and say whether it held a reading."""
        before = self._latest
        for _ in range(MAX_CHUNKS_PER_READ):
            try:
                data = port.receive(0)
            except OSError as error:
                self.close()
                raise broken_port(self._address, error) from None
            if not data:
                break
            self._flaw = self._flaw or Defect.DAMAGED  # Until these bytes prove to be a telegram.
            for telegram in self._parser.feed(data):
                if isinstance(telegram, Defect):
                    self._flaw = telegram
                elif abs(telegram.power_w) <= PLAUSIBLE_POWER_W:
                    self._latest, self._flaw = telegram, None
        return self._latest is not before

    def _silence(self) -> DeviceError:
        source = f"the meter at {self._address}"
        match self._flaw:
            case None:
                return LinkError(f"{source} sends nothing", "wrong port, or a loose cable", self._setup)
            case Defect.NO_POWER:
                return ReadingError(f"{source} sends no power reading", self._setup)
            case Defect.UNSIGNED:
                message = f"{source} sends power with no sign, so it does not tell import from export"
                return ReadingError(message, "it needs a meter beside it that does")
            case Defect.NO_KEY:
                cure = "ask the grid operator for the encryption key, and add it to the URL as ?key=..."
                return NotReadyError(f"{source} sends encrypted telegrams: {cure}")
            case Defect.WRONG_KEY:
                hint = "it must be this meter's encryption key, not its authentication key"
                return NotReadyError(f"{source} sends encrypted telegrams that the URL's key does not open: {hint}")
            case Defect.UNKNOWN_CIPHER:
                cure = "ask the grid operator to switch encryption off"
                return NotReadyError(f"{source} sends telegrams that are encrypted in an unsupported way: {cure}")
            case Defect.DAMAGED:
                tried = f" (tried {self._address.line})" if isinstance(self._address, SerialAddress) else ""
                return LinkError(f"{source} sends no valid telegram", f"wrong profile or baud rate{tried}", self._setup)
