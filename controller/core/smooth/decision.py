"""The weighted Nelder-Mead decision.

Laforet's joint problem shares only the present action between its forecasts, so it separates:

    minimise over y:   stage(y) + sum over experts m of  w[m] * future[m](y)

The stage is this interval's roughness, bits and bill, and any further costs. The search starts where the parabolas
alone are least. The minimum, within the battery's reach, is the centre of the draw.
"""

from collections.abc import Callable, Sequence

from controller.core.simplex import minimise_line
from controller.core.smooth.experts import Expert, ExpertInput
from models.arrays import Math, Number
from models.prior import Draw

TOLERANCE = 0.02
"""As a share of the step that costs 1 in the stage."""
LEAST_WIDTH_KWH = 1e-9

Cost = Callable[[Number], Number]
"""Of a reading, in kWh²: a cost of 1 weighs as much as a reading 1 kWh off its course."""
Search = Callable[[Cost, Number, Number, Number, Math], Number]


def decide(
    inputs: ExpertInput,
    experts: Sequence[Expert],
    weights: Sequence[Number],
    costs: Sequence[Cost] = (),
    search: Search = minimise_line,
    zero: Number = 0.0,
) -> Draw:
    """`zero` is the reading at which the meter turns from export to import. A decoy moves it."""
    at, xp = inputs.at, inputs.xp
    stiffness, centre, import_slope, export_slope = inputs.stage
    future_stiffness = future_pull = width = 0.0
    for expert, weight in zip(experts, weights, strict=True):
        if xp.any(weight):  # A weighted sum of parabolas is a parabola.
            advice = expert.advise(inputs)
            future_stiffness += weight * advice.stiffness
            future_pull += weight * advice.stiffness * advice.centre
            width += weight * advice.width
    future_centre = future_pull / future_stiffness
    mean_slope, kink = (import_slope + export_slope) / 2, (import_slope - export_slope) / 2

    def objective(reading: Number) -> Number:
        now, later = reading - centre, reading - future_centre
        value = stiffness * now * now + future_stiffness * later * later
        value += mean_slope * reading + kink * abs(reading - zero)
        for cost in costs:
            value += stiffness * cost(reading)
        return value

    step = stiffness**-0.5
    start = (stiffness * centre + future_pull) / (stiffness + future_stiffness)
    best = search(objective, start, start + step, TOLERANCE * step, xp)
    return Draw(xp.clamp(best, at.lowest, at.highest), width + LEAST_WIDTH_KWH, at.lowest, at.highest)
