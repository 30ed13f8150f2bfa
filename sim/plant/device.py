"""An emulated Modbus device: two tables of words, and the requests that read and write them."""

import math
import struct
from collections.abc import Sequence

ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE = 1, 2, 3
NO_VALUE = {"H": 0xFFFF, "h": -0x8000, "I": 0xFFFF_FFFF, "i": -0x8000_0000, "f": math.nan}
RANGES = {"H": (0, 0xFFFE), "h": (-0x7FFE, 0x7FFE), "I": (0, 2**32 - 2), "i": (-(2**31) + 1, 2**31 - 2)}


class RegisterTable(dict[int, int]):
    """Words by address. Numbers are typed by their `struct` letter."""

    def __init__(self, *, low_word_first: bool = False) -> None:
        self._order = "<" if low_word_first else ">"

    def reserve(self, first: int, last: int) -> None:
        self.update(dict.fromkeys(range(first, last + 1), 0))

    def put(self, address: int, letter: str, number: float | None) -> None:
        if number is None:
            number = NO_VALUE[letter]
        elif letter != "f":
            number = min(max(round(number), RANGES[letter][0]), RANGES[letter][1])
        packed = struct.pack(self._order + letter, number)
        self.update(enumerate(struct.unpack(f"{self._order}{len(packed) // 2}H", packed), address))

    def number(self, address: int, letter: str) -> float:
        words = [self[address + offset] for offset in range(struct.calcsize(letter) // 2)]
        return float(struct.unpack(self._order + letter, struct.pack(f"{self._order}{len(words)}H", *words))[0])


class RefusalError(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class ModbusDevice:
    unit_id = 1
    baud = 9600
    max_read = 125
    low_word_first = False
    write_functions: tuple[int, ...] = (6, 16)

    def __init__(self) -> None:
        self.holding = RegisterTable(low_word_first=self.low_word_first)
        self.input = RegisterTable(low_word_first=self.low_word_first)

    def answer(self, request: bytes) -> bytes:
        """The reply to a request. Both start at the function code."""
        function = request[0]
        try:
            address, count = struct.unpack_from(">HH", request, 1)
            if function in (3, 4):
                words = self.read(self.holding if function == 3 else self.input, address, count)
                return struct.pack(f">BB{count}H", function, 2 * count, *words)
            if function not in self.write_functions:
                raise RefusalError(ILLEGAL_FUNCTION)
            written = [count] if function == 6 else struct.unpack_from(f">{count}H", request, 6)
            if self.accepts(function, range(address, address + len(written))):
                self.write(address, written)
            return request[:5]
        except struct.error:
            return bytes([function | 0x80, ILLEGAL_VALUE])
        except RefusalError as refusal:
            return bytes([function | 0x80, refusal.code])

    def accepts(self, function: int, addresses: range) -> bool:
        """Whether a write of this shape is carried out. If not, it is acknowledged and lost, or else refused here."""
        return True

    def write(self, address: int, words: Sequence[int]) -> None:
        raise RefusalError(ILLEGAL_ADDRESS)

    def read(self, table: RegisterTable, address: int, count: int) -> list[int]:
        if not 1 <= count <= self.max_read:
            raise RefusalError(ILLEGAL_VALUE)
        try:
            return [table[each] for each in range(address, address + count)]
        except KeyError:
            raise RefusalError(ILLEGAL_ADDRESS) from None


def lay_out_sunspec(table: RegisterTable, lengths: dict[int, int], base: int = 40000) -> dict[int, int]:
    """Chain empty models of the given lengths after the marker, and give the address of each one's ID."""
    table.update(enumerate(struct.unpack(">2H", b"SunS"), base))
    address, starts = base + 2, {}
    for model, length in (lengths | {0xFFFF: 0}).items():
        table.reserve(address, address + 1 + length)
        table[address], table[address + 1] = model, length
        starts[model] = address
        address += 2 + length
    return starts


def sunspec_exponent(numbers: Sequence[float], limit: int) -> int:
    """The finest scale factor at which all the numbers fit. Like a real device's, it changes with them."""
    largest = max(map(abs, numbers))
    return next(exponent for exponent in range(-2, 11) if largest <= limit * 10.0**exponent)
