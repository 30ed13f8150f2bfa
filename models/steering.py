"""One decision's costs, and the inputs and outputs of a steering network, which says what the future will cost.

The policy minimises, over time,

    log roughness  +  leak price * bits each half hour  +  cost price * bill / the home's usual bill

For one reading `y` that is this interval's share of each term, the *stage*, plus the future's. Energies are in kWh.
"""

from collections.abc import Sequence
from typing import NamedTuple

from models.arrays import Math, Number
from models.load_features import CHECKPOINTS_H, Expected
from models.prior import BITS_PER_NAT, WH, MeterHistory, Prior, Setting
from models.public_features import Calendar

LEAK_PRICE, COST_PRICE = 6.2, 88.0
"""The defaults."""
LARGEST_COST_PRICE = 1000.0
PLAIN_BILL_SHARE = 0.1
"""With one price and no solar a battery saves nothing, and only its losses move the bill. They count for this much: in
full, the policy would show the load to save a few kWh."""
FEATURES, OUTPUTS = 35, 5
LARGEST_INPUT, LARGEST_OUTPUT = 5.0, 6.0
"""Of every network. In int8, a wider range would mean coarser steps."""
FUTURE_STIFFNESS = 1.0
"""Of a network's parabola, as a multiple of the stage's."""
CHECKPOINTS = tuple(CHECKPOINTS_H.tolist())


class Position(NamedTuple):
    """Where the home and the battery stand in one interval."""

    load: Number
    last_reading: Number
    stored: Number
    """At the interval's start, above the reserve."""
    lowest: Number
    """The readings that the battery can bring about."""
    highest: Number


class Stage(NamedTuple):
    """This interval's cost: `stiffness * (y - centre)²` for its roughness and bits, and a slope for its bill."""

    stiffness: Number
    centre: Number
    import_slope: Number
    """What a kWh costs now, less what it is worth later."""
    export_slope: Number

    @classmethod
    def of(
        cls,
        at: Position,
        past: MeterHistory,
        prior: Prior,
        setting: Setting,
        calendar: Calendar,
        expected: Expected,
        xp: Math,
    ) -> "Stage":
        for_roughness = 1 / (past.roughness + (0.1 * expected.scale) ** 2 / (1 + past.count) + (WH / 4) ** 2)
        # Moving a logistic distribution by z of its widths costs z² / 6 nats.
        for_bits = setting.leak_price * BITS_PER_NAT / (12 * setting.interval_h * prior.width**2)
        stiffness = for_roughness + for_bits
        per_kwh = setting.cost_price / billed_use(expected, setting, xp)
        return cls(
            stiffness,
            (for_roughness * at.last_reading + for_bits * prior.centre) / stiffness,
            per_kwh * (calendar.buy - calendar.worth),
            per_kwh * (calendar.sell - calendar.worth),
        )


class FutureCost(NamedTuple):
    """An expert's answer. The future costs `stiffness * (y - centre)²`, and the draw should have `width`."""

    stiffness: Number
    centre: Number
    width: Number

    @classmethod
    def of(
        cls,
        outputs: Sequence[Number],
        at: Position,
        stage: Stage,
        prior: Prior,
        setting: Setting,
        expected: Expected,
        xp: Math,
    ) -> "FutureCost":
        """From a steering network's outputs."""
        to_load, shift, offset, width, width_if_forced = outputs
        held, half_hours = xp.clamp(stage.centre, at.lowest, at.highest), 2 * setting.interval_h
        forced, drawing = held - stage.centre, setting.randomness
        move = (
            (at.load - held) * xp.sigmoid(to_load - 3.5)
            + 0.7 * drawing * prior.width * half_hours**0.5 * shift
            + 0.02 * expected.scale * half_hours * xp.sinh(offset)
        )
        return cls(
            FUTURE_STIFFNESS * stage.stiffness,
            held + move + (forced + move) / FUTURE_STIFFNESS,
            drawing * (prior.width * xp.exp(0.7 * width) + 0.2 * abs(forced) * xp.exp(width_if_forced)),
        )


def objective(log_roughness: Number, bits: Number, bill: Number, setting: Setting) -> Number:
    """From means over intervals. It is scaled so that a given difference matters about as much at any prices."""
    total = log_roughness + setting.leak_price * bits / (2 * setting.interval_h) + setting.cost_price * bill
    return total / (1 + setting.leak_price + setting.cost_price / 20) ** 0.5


def billed_use(expected: Expected, setting: Setting, xp: Math) -> Number:
    """What the bill is measured against: an interval's usual import, up to what the battery can shift."""
    imported = xp.maximum((expected.scale + expected.mean) / 2, expected.scale / 4)
    return xp.minimum(imported, 1.5 * setting.capacity * setting.interval_h / 24)


def position_features(
    at: Position, stage: Stage, prior: Prior, setting: Setting, expected: Expected, xp: Math
) -> list[Number]:
    """The secret inputs that depend on earlier decisions. Where nothing is drawn, the prior has no part in them."""
    course, hours, draws = stage.centre, setting.interval_h, setting.leak_price > 0
    gap, room = at.load - course, setting.capacity - at.stored
    forced = xp.clamp(course, at.lowest, at.highest) - course
    per_scale, per_quarter, per_gap = 2 / expected.scale, 4 / setting.capacity, 1 / (abs(gap) + 0.1 * expected.scale)
    from_half = at.stored * per_quarter - 2
    if_held, gain_an_hour = from_half - gap * per_quarter, (course - expected.mean) * per_quarter / hours
    return [
        at.load * per_scale,
        (at.load - expected.last) * per_scale,
        (at.load - expected.usual) * per_scale,
        course * per_scale,
        (course - expected.mean) * 2 * per_scale,
        (course - at.last_reading) * 4 * per_scale,
        gap * per_scale,
        forced * 4 * per_scale,
        setting.most_out * per_scale,
        (setting.most_out - gap) * per_scale,
        (at.stored - gap) * per_scale,
        at.stored * hours * per_scale,
        room * hours * per_scale,
        (room + gap) * hours * per_scale,
        setting.capacity * hours * per_scale,
        at.stored * per_gap,
        room * per_gap,
        4 * forced * per_gap,
        draws * (course - at.lowest) / (2 * prior.width),
        draws * (at.highest - course) / (2 * prior.width),
        draws * 10 * prior.width * per_scale,
        from_half,
        gap * per_quarter,
        if_held,
        if_held + 2 - expected.most_drawn * per_quarter,
        if_held - 2 - expected.least_drawn * per_quarter,
        if_held - expected.most_above_mean * per_quarter,
        if_held - expected.least_above_mean * per_quarter,
        if_held - expected.mean_above_mean * per_quarter,
        *[
            if_held + gain_an_hour * ahead_h - above * per_quarter
            for ahead_h, above in zip(CHECKPOINTS, expected[-len(CHECKPOINTS) :], strict=True)
        ],
    ]
