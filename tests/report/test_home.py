import numpy as np
import pytest

from controller.core.battery import BatterySpec
from sim.recordings import Recording
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.report.home import shares_by_cause, worst_moments
from sim.report.wording import percent


@pytest.mark.parametrize(
    ("battery", "cause"),
    [
        (BatterySpec(capacity_kwh=1, discharge_kw=10), "was empty"),
        (BatterySpec(capacity_kwh=50, discharge_kw=1), "battery’s power"),  # noqa: RUF001
    ],
)
def test_a_shower_that_shows_is_found_and_explained(battery, cause):
    shower_kwh = np.where(np.arange(48) == 15, 2.0, 0.0)
    home = Recording("a", 1_704_067_200, 1800, 0.1 + shower_kwh, "Europe/Berlin", {"electric_shower": shower_kwh})
    (trace,) = replay([home], Setup(battery=battery).with_policy("best-effort"))
    leak = worst_moments(trace, trace.complete, home)[0]
    assert (leak.when, leak.appliance) == ("Mon 1 Jan 2024, 08:30", "electric shower")
    assert leak.load_jump_kw == pytest.approx(4) and 0 < leak.meter_jump_kw < 4
    assert cause in leak.cause
    assert sum(share for _, share in shares_by_cause(trace, trace.complete)) == pytest.approx(1, abs=0.01)


def test_a_share_is_never_rounded_to_nothing_or_everything():
    assert [percent(share) for share in (0, 0.0004, 0.042, 0.5, 0.996, 1)] == [
        "0%",
        "<0.1%",
        "4.2%",
        "50%",
        "99.6%",
        "100%",
    ]
