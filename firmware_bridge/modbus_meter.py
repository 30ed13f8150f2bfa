"""A meter that is polled over Modbus."""

from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, MeterReading
from firmware_bridge.profiles.schema import MeterFormulas
from firmware_bridge.registers import Registers


class ModbusMeter:
    def __init__(self, formulas: MeterFormulas, registers: Registers, names: frozenset[str], clock: Clock) -> None:
        """`names` may go beyond the formulas: a voltage shows that the meter is alive while power stands still."""
        self._formulas = formulas
        self._registers = registers
        self._names = names
        self._clock = clock
        self._sample: dict[str, float] = {}
        self._sampled_s = 0.0

    def read(self) -> MeterReading:
        values = self._registers.poll(self._names)
        self._registers.check_requirements(values)
        power_w = self._formulas.power_w(values)
        if power_w is None:
            raise self._registers.no_value("power")
        phases_w = [watts for formula in self._formulas.phases_w if (watts := formula(values)) is not None]
        if not all(abs(watts) <= PLAUSIBLE_POWER_W for watts in (power_w, *phases_w)):
            raise self._registers.implausible("power")
        now_s = self._clock.monotonic()
        if fresh := values != self._sample:
            self._sample, self._sampled_s = values, now_s
        has_every_phase = len(phases_w) == len(self._formulas.phases_w)
        return MeterReading(power_w, tuple(phases_w) if has_every_phase else (), fresh, now_s - self._sampled_s)
