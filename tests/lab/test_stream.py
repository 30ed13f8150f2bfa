import math
import re
from pathlib import Path

import numpy as np
import pytest

from controller.core.framework.requirements import NonNegative, Soft, Strict, least_error, power_limit, smoothness
from controller.core.framework.stream import Stream, do_nothing, repeat_last, withhold
from models.forecasters import FORECASTERS, Forecaster

YESTERDAY = {"previous-day": FORECASTERS["previous-day"]}
SLOW_RISE = NonNegative(lambda path: 1 - np.diff(path.y))


def test_the_example_in_the_docs_prints_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "docs/research.md").read_text(encoding="utf-8")
    code, output = re.findall(r"```\w+\n(.*?)```", page.partition("## Requirements")[2], re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == output


@pytest.mark.parametrize(
    ("fallback", "expected"), [(do_nothing, 50), (repeat_last, 3), (withhold, math.nan), (lambda x, past: -1.0, 49)]
)
def test_an_infeasible_step_takes_the_chosen_fallback(fallback, expected):
    stream = Stream([SLOW_RISE, *power_limit(2, 2), least_error()], per_day=4, fallback=fallback, forecasters=YESTERDAY)
    assert [stream.publish(x) for x in (3, 3, 50)] == pytest.approx([3, 3, expected], abs=0.01, nan_ok=True)
    assert stream.fallbacks == 1


def test_a_feasible_step_is_decided_even_if_the_forecast_future_is_not():
    class Alarmist(Forecaster):
        def forecast(self, history, steps):
            return np.full(steps, 1000.0)

    requirements = [SLOW_RISE, *power_limit(2, 2), least_error()]
    stream = Stream(requirements, per_day=4, fallback=do_nothing, forecasters={"alarmist": Alarmist})
    assert np.diff([stream.publish(x) for x in (3, 3, 5.5)]).max() <= 1.001
    assert stream.fallbacks == 0


def test_requirements_reach_across_a_gap():
    stream = Stream([SLOW_RISE, least_error()], per_day=4, fallback=withhold, forecasters=YESTERDAY)
    published = [stream.publish(x) for x in (math.nan, 0, math.nan, 9)]
    assert published == pytest.approx([math.nan, 0, math.nan, 1], abs=0.01, nan_ok=True)


def test_any_function_can_be_a_requirement():
    within_a_tenth = Strict(lambda path: np.abs(path.a) - 0.1 * path.x)
    near_ten = Soft(lambda path: np.abs(path.y - 10))
    stream = Stream([within_a_tenth, near_ten], per_day=24, fallback=withhold, forecasters=YESTERDAY)
    assert [stream.publish(x) for x in (5, 10.5, 20)] == pytest.approx([5.5, 10, 18], abs=0.02)


def test_drift_brings_a_refit_that_the_schedule_would_not():
    fitted_after = []

    class Recorder(FORECASTERS["previous-day"]):
        def fit(self, history, steps):
            fitted_after.append(len(history.values) // 2)

    stream = Stream([smoothness(), least_error()], per_day=2, fallback=withhold, forecasters={"own": Recorder})
    for x in [1.0] * 2 * 16 + [5.0] * 2 * 6:
        stream.publish(x)
    assert [day for day in fitted_after if day > 14] == [19]
