"""The prior, the draw, and the bound on leaked bits that follows from the two.

The policy draws each reading `y` from a distribution `p` that depends on the load. The prior `q` predicts the same
reading from public things alone: earlier readings, the clock, the prices and the battery's ratings. Then

    I(load; readings)  <=  sum over intervals of  E[ log p(y) - log q(y) ]

whatever the prior is; a poor one only loosens the bound. So nothing in `Setting` or `MeterHistory` may come from the
load. Both distributions are over whole watt-hours, which is what a meter reports. Energies are in kWh.
"""

from collections.abc import Sequence
from typing import NamedTuple

from models import losses
from models.arrays import Math, Number
from models.public_features import Calendar

WH = 0.001
BITS_PER_NAT = 1.4426950408889634
LEAST_PROBABILITY = 1e-15
LEAST_WIDTH_KWH = 0.0015
"""In half an hour. A battery's lag adds a Wh or two at each switch-on, and the draw must cover that."""
FEATURES, OUTPUTS = 22, 10


class Setting(NamedTuple):
    """The battery, the meter and the owner's two prices."""

    capacity: Number
    most_in: Number
    """What the ratings allow in one interval."""
    most_out: Number
    one_way_efficiency: Number
    interval_h: Number
    leak_price: Number
    """Of a bit each half hour, against the logarithm of roughness."""
    cost_price: Number
    """Of the home's whole bill, in the same terms."""

    @property
    def randomness(self) -> Number:
        """Scales the draw's width: near 1 at any ordinary price of a bit, and 0 where bits cost nothing."""
        return (self.leak_price / (1 + self.leak_price)) ** 0.5

    def reach(self, load: Number, stored: Number, xp: Math) -> tuple[Number, Number]:
        """The lowest and highest reading of an interval of even load, with no battery export."""
        most_out = xp.clamp(xp.minimum(stored * self.one_way_efficiency, load), 0.0, self.most_out)
        return load - most_out, load + xp.clamp((self.capacity - stored) / self.one_way_efficiency, 0.0, self.most_in)

    def stored_change(self, flow: Number, xp: Math) -> Number:
        return losses.stored_change(flow, self.one_way_efficiency, xp)


class MeterHistory(NamedTuple):
    """Running means of the readings. None is by time of day, so a routine that shows costs bits again each day."""

    last: Number
    step: Number
    step_before: Number
    recent_mean: Number
    recent_step: Number
    mean: Number
    size: Number
    roughness: Number
    exported: Number
    exported_sine: Number
    """With the next, when in the day the exports fall: where the sun stands, whatever the clock says."""
    exported_cosine: Number
    count: Number

    def after(self, reading: Number, setting: Setting, calendar: Calendar, xp: Math) -> "MeterHistory":
        step, count = (reading - self.last) * (self.count > 0), self.count + 1
        hours, half_day, days = (xp.maximum(1 / count, setting.interval_h / memory) for memory in (4, 12, 72))
        exported = xp.maximum(-reading, 0.0)
        return MeterHistory(
            reading,
            step,
            self.step,
            self.recent_mean + (reading - self.recent_mean) * half_day,
            self.recent_step + (abs(step) - self.recent_step) * hours,
            self.mean + (reading - self.mean) * days,
            self.size + (abs(reading) - self.size) * days,
            self.roughness + (step * step - self.roughness) * days,
            self.exported + (exported - self.exported) * days,
            self.exported_sine + (exported * calendar.sine - self.exported_sine) * days,
            self.exported_cosine + (exported * calendar.cosine - self.exported_cosine) * days,
            count,
        )

    def scale(self, setting: Setting) -> Number:
        """The usual size of a reading. The battery's size stands in at first, and where readings are near zero."""
        return self.size + setting.capacity * setting.interval_h / 24 * (0.05 + 1 / (1 + self.count))

    def features(self, setting: Setting, calendar: Calendar) -> list[Number]:
        scale = self.scale(setting)
        per_scale, per_step = 1 / scale, 10 / (scale * (2 * setting.interval_h) ** 0.5)
        per_export = 2 / (self.exported + 0.01 * scale)
        return [
            2 * self.last * per_scale,
            self.last / (10 * WH + 0.02 * scale) / 2,
            self.step * per_step,
            self.step_before * per_step,
            self.recent_step * per_step,
            self.roughness**0.5 * per_step,
            3 * (self.last - self.recent_mean) * per_scale,
            3 * (self.recent_mean - self.mean) * per_scale,
            2 * self.mean * per_scale,
            30 * self.exported * per_scale,
            (self.exported_sine * calendar.sine + self.exported_cosine * calendar.cosine) * per_export,
            (self.exported_cosine * calendar.sine - self.exported_sine * calendar.cosine) * per_export,
            setting.capacity * setting.interval_h * per_scale / 6,
            setting.most_in * per_scale / 2,
            setting.most_out * per_scale / 2,
            2 * scale / setting.interval_h,
            20 - 20 * setting.one_way_efficiency,
            0.5 / setting.interval_h,
            setting.leak_price / 4,
            setting.cost_price / 40,
            4 / (1 + self.count),
            4 / (1 + self.count * setting.interval_h / 6),
        ]


class Prior(NamedTuple):
    """A logistic distribution, mixed with a heavy-tailed one for emergencies. Exports are `export_odds` as likely."""

    centre: Number
    width: Number
    tail_width: Number
    tail_share: Number
    export_odds: Number

    @classmethod
    def of(
        cls, outputs: Sequence[Number], past: MeterHistory, setting: Setting, calendar: Calendar, xp: Math
    ) -> "Prior":
        """From the prior network's outputs."""
        coasting, to_zero, to_mean, to_recent, shift, jump, width, tail_width, tail_share, export_odds = outputs
        half_hours, scale = 2 * setting.interval_h, past.scale(setting)
        width = (scale * xp.exp(1.2 * width - 2.8) + LEAST_WIDTH_KWH) * half_hours**0.5
        drift = 0.1 * (to_mean * (past.mean - past.last) + to_recent * (past.recent_mean - past.last)) * half_hours
        going_on = past.last + 0.3 * coasting * past.step + drift
        kept = xp.sigmoid(5 - 2 * to_zero - 6 * xp.maximum(calendar.change, 0.0))
        jump = scale * (0.03 * half_hours * xp.sinh(jump) + xp.maximum(-calendar.change, 0.0) * (1 + jump / 2))
        return cls(
            kept * going_on + 0.5 * width * shift + jump,
            width,
            width + scale * xp.exp(tail_width - 1.5),
            xp.sigmoid(1.5 * tail_share - 4),
            xp.sigmoid(2 * export_odds),
        )

    def probability(self, reading: Number, xp: Math) -> Number:
        """Of the watt-hour about `reading`."""
        imports = self._between(-WH / 2, 1e4, xp)
        odds = xp.where(reading < -WH / 2, self.export_odds, 1.0)
        whole = imports + self.export_odds * (1 - imports)
        return odds * self._between(reading - WH / 2, reading + WH / 2, xp) / whole

    def _between(self, low: Number, high: Number, xp: Math) -> Number:
        low, high = low - self.centre, high - self.centre
        core = _logistic_between(low / self.width, high / self.width, xp)
        tail = _logistic_between(2 * xp.asinh(low / self.tail_width), 2 * xp.asinh(high / self.tail_width), xp)
        return core + self.tail_share * (tail - core)


class Draw(NamedTuple):
    """A logistic distribution, cut off at the readings that the battery can reach.

    It is never clipped: a reading at a limit would equal the load plus a constant, and give all of it away.
    """

    centre: Number
    """Within reach."""
    width: Number
    lowest: Number
    highest: Number

    def reading(self, chance: Number, xp: Math) -> Number:
        """The quantile `chance`, which is between 0 and 1."""
        under, over = self._beyond(xp)
        below, above = under + chance * (1 - under - over), over + (1 - chance) * (1 - under - over)
        return xp.clamp(self.centre + self.width * xp.log(below / above), self.lowest, self.highest)

    def probability(self, reading: Number, xp: Math) -> Number:
        """Of the watt-hour about `reading`."""
        lowest, highest = self.lowest - self.centre, self.highest - self.centre
        low = xp.maximum(reading - self.centre - WH / 2, lowest)
        high = xp.minimum(reading - self.centre + WH / 2, highest)
        within = _logistic_between(low / self.width, high / self.width, xp)
        whole = _logistic_between(lowest / self.width, highest / self.width, xp)
        return (within + LEAST_PROBABILITY) / (whole + LEAST_PROBABILITY)

    def _beyond(self, xp: Math) -> tuple[Number, Number]:
        return xp.sigmoid((self.lowest - self.centre) / self.width), xp.sigmoid(
            (self.centre - self.highest) / self.width
        )


def leaked_bits(drawn: Number, expected: Number, xp: Math) -> Number:
    """From a reading's probability under the draw and under the prior. The first is 1 if the reading was forced."""
    return BITS_PER_NAT * (xp.log(drawn) - xp.log(expected + LEAST_PROBABILITY))


def _logistic_between(low: Number, high: Number, xp: Math) -> Number:
    """In a form that keeps its precision far out in either tail."""
    return xp.sigmoid(high) * xp.sigmoid(-low) * (1 - xp.exp(xp.minimum(low - high, 0.0)))
