"""The Modbus meters, each from its maker's register list."""

from typing import Literal, NamedTuple

from sim.plant.device import ModbusDevice, lay_out_sunspec, sunspec_exponent


class MeterSample(NamedTuple):
    number: int
    phases_w: tuple[float, float, float]
    volts: float
    valid: bool = True
    """If not, the meter shows its marker for "no value"."""

    @property
    def power_w(self) -> float:
        return sum(self.phases_w)

    def shown(self, number: float) -> float | None:
        """No meter resolves the 1e-14 W that rounding leaves of a balanced grid."""
        return round(number, 6) if self.valid else None


class ModbusMeter(ModbusDevice):
    period_s = 1.0
    mains_powered = True

    def show(self, sample: MeterSample) -> None:
        raise NotImplementedError


class EastronSdm630(ModbusMeter):
    max_read = 80

    def __init__(self) -> None:
        super().__init__()
        self.input.reserve(0, 0x4F)

    def show(self, sample: MeterSample) -> None:
        for phase, watts in enumerate(sample.phases_w):
            self.input.put(2 * phase, "f", sample.volts)
            self.input.put(12 + 2 * phase, "f", sample.shown(watts))
        self.input.put(52, "f", sample.shown(sample.power_w))


class EastronSdm72(ModbusMeter):
    def show(self, sample: MeterSample) -> None:
        self.input.put(52, "f", sample.shown(sample.power_w))


class EastronSdm120(ModbusMeter):
    baud = 2400

    def show(self, sample: MeterSample) -> None:
        self.input.put(0, "f", sample.volts)
        self.input.put(12, "f", sample.shown(sample.power_w))


class GavazziEm24(ModbusMeter):
    low_word_first = True
    max_read = 11
    two_way_setting = (4353, 7)
    OVERFLOW = 0x7FFF_0000

    def __init__(self) -> None:
        super().__init__()
        self.input = self.holding
        self.holding.reserve(0, 0x37)
        self.holding.update([self.two_way_setting])

    def show(self, sample: MeterSample) -> None:
        self.holding.put(0, "i", sample.volts * 10)
        for address, watts in zip((18, 20, 22, 40), (*sample.phases_w, sample.power_w), strict=True):
            self.holding.put(address, "i", watts * 10 if sample.valid else self.OVERFLOW)


class GavazziEm24Ethernet(GavazziEm24):
    max_read = 125
    two_way_setting = (40960, 7)


class GavazziEm340(GavazziEm24):
    max_read = 20
    two_way_setting = (4355, 1)


class ShellyPro3em(ModbusMeter):
    low_word_first = True

    def __init__(self) -> None:
        super().__init__()
        self.input.reserve(1000, 1075)

    def show(self, sample: MeterSample) -> None:
        self.input.put(1013, "f", sample.shown(sample.power_w))
        for phase, watts in enumerate(sample.phases_w):
            self.input.put(1020 + 20 * phase, "f", sample.volts)
            self.input.put(1024 + 20 * phase, "f", sample.shown(watts))


class SunSpecMeter(ModbusMeter):
    unit_id = 200
    import_sign = 1

    def __init__(self, model: int = 203, base: int = 40000) -> None:
        super().__init__()
        self._is_float = model > 210
        self._phases = min(model % 10, 3)
        self._start = lay_out_sunspec(self.holding, {1: 65, model: 124 if self._is_float else 105}, base)[model]

    def show(self, sample: MeterSample) -> None:
        phases_w = sample.phases_w if self._phases == 3 else (sample.power_w / self._phases,) * self._phases
        powers_w = [self.import_sign * watts for watts in (sample.power_w, *phases_w)]
        if self._is_float:
            self.holding.put(self._start + 12, "f", sample.volts)
            for index, watts in enumerate(powers_w):
                self.holding.put(self._start + 28 + 2 * index, "f", sample.shown(watts))
            return
        exponent = sunspec_exponent(powers_w, limit=32000)
        self.holding.put(self._start + 8, "h", sample.volts * 10)
        self.holding.put(self._start + 15, "h", -1)
        self.holding.put(self._start + 22, "h", exponent)
        for index, watts in enumerate(powers_w):
            self.holding.put(self._start + 18 + index, "h", sample.shown(watts / 10**exponent))


class SolarEdgeMeter(SunSpecMeter):
    unit_id = 1
    import_sign = -1


class InverterMeter(ModbusMeter):
    """A grid reading that the battery's inverter serves, under the same unit id."""

    mains_powered = False


class VictronGxMeter(InverterMeter):
    unit_id = 100

    def __init__(self) -> None:
        super().__init__()
        self.input = self.holding

    def show(self, sample: MeterSample) -> None:
        for phase, watts in enumerate(sample.phases_w):
            self.holding.put(820 + phase, "h", watts if sample.valid else 0)  # A GX has no marker: it answers 0.


class SmaInverterMeter(InverterMeter):
    unit_id = 3

    def show(self, sample: MeterSample) -> None:
        self.input = self.holding
        self.holding.put(30865, "i", sample.shown(max(sample.power_w, 0)))
        self.holding.put(30867, "i", sample.shown(max(-sample.power_w, 0)))


class SignedInverterMeter(InverterMeter):
    """One that has a signed total, a signed power for each phase, or both."""

    def __init__(
        self,
        unit_id: int,
        table: Literal["holding", "input"],
        letter: str,
        counts_per_w: float,
        total: int | None,
        phases: tuple[int, ...] = (),
        *,
        low_word_first: bool = False,
        baud: int = 9600,
    ) -> None:
        """`counts_per_w` is negative if + is export."""
        self.unit_id, self.low_word_first, self.baud = unit_id, low_word_first, baud
        super().__init__()
        self._table = self.holding if table == "holding" else self.input
        self._letter, self._counts_per_w, self._addresses = letter, counts_per_w, (total, *phases)

    def show(self, sample: MeterSample) -> None:
        for address, watts in zip(self._addresses, (sample.power_w, *sample.phases_w), strict=False):
            if address is not None:
                self._table.put(address, self._letter, sample.shown(watts * self._counts_per_w))
