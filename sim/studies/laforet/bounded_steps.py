"""Use case 3: a pedometer's published counts may change only slowly, and should be as true as that allows."""

import numpy as np

from controller.core.framework.problem import Problem
from controller.core.framework.requirements import NonNegative, least_error
from controller.core.framework.stream import repeat_last
from sim.studies.laforet.experiment import Rules, SplitStream, StreamResult, compare_methods, forecast

LARGEST_CHANGE = 50
HORIZON = 12


def bounded_step_results(sample: SplitStream) -> list[StreamResult]:
    rises = NonNegative(lambda path: LARGEST_CHANGE - np.diff(path.y))
    falls = NonNegative(lambda path: LARGEST_CHANGE + np.diff(path.y))
    problem = Problem([rises, falls, least_error()])
    rules = Rules(problem, start=lambda x: problem.beginning(x, 0.0), fallback=repeat_last)
    return [compare_methods("3: bounded steps", sample.name, forecast(sample, HORIZON), rules)]
