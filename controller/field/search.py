"""When a device cannot be read, tries the usual mistakes one by one, to name the one that was made.

It only reads, and only on the configured port or connection.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote

from controller.config.devices import BatterySection, MeterSection
from controller.field.review import unit_id
from firmware_bridge.address import Line, NetworkAddress, SerialAddress, without_login

Device = MeterSection | BatterySection

USUAL_UNIT_IDS = (1, 2, 3, 4, 5, 71, 100, 126, 200, 240, 247, 255)
MODBUS_LINES = tuple(Line(baud, 8, parity) for parity in "NE" for baud in (9600, 2400, 19200, 38400, 115200, 4800))
TELEGRAM_LINES = (Line(115200, 8, "N"), Line(9600, 7, "E"), Line(9600, 8, "N"), Line(115200, 7, "E"))
HAN_LINES = (Line(2400, 8, "E"), Line(2400, 8, "N"), Line(115200, 8, "N"))
TIMEOUT_SHARE = 0.4
"""A profile allows for a device at its slowest. A search need not."""


@dataclass(frozen=True)
class Guess:
    section: Device
    mistakes: tuple[str, ...]
    """Each names what was wrong, and what to write instead."""


def find_link(section: Device, taken_ids: set[int], answers: Callable[[Device], bool]) -> Guess | None:
    """Settings under which the device answers. `taken_ids` belong to the other devices on its bus."""
    timeout_s = TIMEOUT_SHARE * section.profile.reply_timeout_s
    quick = section.model_copy(update={"profile": section.profile.model_copy(update={"reply_timeout_s": timeout_s})})
    for guess in _guesses(Guess(quick, ()), taken_ids):
        if answers(guess.section):
            return replace(guess, section=guess.section.model_copy(update={"profile": section.profile}))
    return None


def other_word_order(section: Device) -> Guess:
    profile = section.profile
    order = "low-first" if profile.word_order == "high-first" else "high-first"
    base = "" if profile.name.endswith(".toml") else f'extends = "{profile.name}" and '
    mistake = f'wrong word order: use a profile file of your own, with {base}word_order = "{order}"'
    return Guess(section.model_copy(update={"profile": profile.model_copy(update={"word_order": order})}), (mistake,))


def _guesses(configured: Guess, taken_ids: set[int]) -> Iterator[Guess]:
    """One mistake before two."""
    section = configured.section
    usual_ids = (section.profile.unit_id, *USUAL_UNIT_IDS) if section.profile.protocol == "modbus" else ()
    other_ids = [each for each in dict.fromkeys(usual_ids) if each not in {unit_id(section), *taken_ids}]
    other_links = list(_other_links(section))
    yield from (_with_unit(configured, each) for each in other_ids[:1])
    yield from other_links
    yield from (_with_unit(configured, each) for each in other_ids[1:])
    yield from (_with_unit(guess, each) for each in other_ids[:1] for guess in other_links)


def _with_unit(guess: Guess, unit: int) -> Guess:
    mistake = f"wrong unit id: a device answers as unit {unit}. If it is this one, write unit_id = {unit}"
    return Guess(guess.section.model_copy(update={"unit_id": unit}), (*guess.mistakes, mistake))


def _other_links(section: Device) -> Iterator[Guess]:
    address, protocol = section.profile.address(section.url), section.profile.protocol

    def guess(url: str, mistake: str) -> Guess:
        url += f"&key={address.key.hex()}" if address.key else ""
        return Guess(section.model_copy(update={"url": url}), (f'{mistake}: write url = "{without_login(url)}"',))

    match address:
        case SerialAddress():
            for line in {"modbus": MODBUS_LINES, "han": HAN_LINES}.get(protocol, TELEGRAM_LINES):
                if line != address.line:
                    mistake = "wrong baud rate" if line.baud != address.line.baud else "wrong parity"
                    yield guess(f"{address.scheme}://{quote(address.path, '/:')}?{_options(line)}", mistake)
        case NetworkAddress(scheme="tcp" | "rtu-tcp") if protocol == "modbus":
            yield guess(f"{'rtu-tcp' if address.scheme == 'tcp' else 'tcp'}://{address}", "wrong framing")


def _options(line: Line) -> str:
    return f"baud={line.baud}&bits={line.bits}&parity={line.parity}"
