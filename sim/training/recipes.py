"""How each shipped network is trained."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    curriculum: tuple[tuple[int, int], ...]
    """The kinds of group that the pool cycles through: (interval in minutes, days of history before the first step)."""
    rounds: int
    learning_rate: float = 3e-3
    synthetic_share: float = 0.05
    solar_share: float = 0.0
    tariff_share: float = 0.0
    alteration: float = 1.0
    """Scales the chance of each random change to a recorded home."""
    length_weight: float = 0.0
    """A recorded home is drawn in proportion to this power of its length."""
    usual_capacity_kwh: float = 10.0
    usual_prices: tuple[float, float] = (5.0, 58.0)
    """Of a bit and of the bill. Those of each series lie about these."""
    smoothing_share: float = 0.0
    """Of series have a leak price of 0."""
    unbilled_share: float = 0.1
    window_steps: int = 192
    windows_in_update: int = 64
    steepest_state_gradient: float = 1000.0
    """In units of the series' usual step."""
    outlier_from: float = 30.0
    """A window this many times as rough as its series counts only by its logarithm."""
    continues: str | None = None
    """The network whose weights this one starts from. It keeps that one's prior."""
    finish: "Recipe | None" = None
    """A second stage, which goes on from this one's weights."""
    groups: int = 32
    series_in_group: int = 128
    steps: int = 2688

    @property
    def draws(self) -> bool:
        return self.smoothing_share < 1

    @property
    def is_plain(self) -> bool:
        return not (self.solar_share or self.tariff_share)

    def with_effort(self, effort: float) -> "Recipe":
        """Time grows in step with `effort`. Memory grows up to an effort of 1."""
        share = min(effort, 1.0) ** 0.5
        steps = self.steps if effort >= 0.01 else self.steps // 16
        return replace(
            self,
            rounds=math.ceil(self.rounds * effort),
            groups=math.ceil(self.groups * share),
            series_in_group=max(round(self.series_in_group * share), 8),
            steps=steps,
            window_steps=min(self.window_steps, steps // 2),
            finish=self.finish and self.finish.with_effort(effort),
        )


EVERY_METER = (
    *[(30, 42)] * 2,
    *[(30, 7)] * 4,
    *[(30, 0)] * 3,
    (60, 0),
    (60, 7),
    (15, 0),
    (15, 7),
    (10, 0),
    (5, 7),
    (1, 3),
)

SMOOTHING = Recipe(
    curriculum=(*[(30, 84)] * 3, *[(30, 42)] * 3, (30, 0), (15, 7)),
    rounds=160,
    synthetic_share=0.01,
    alteration=0.6,
    length_weight=1.0,
    usual_capacity_kwh=4.0,
    smoothing_share=1.0,
    window_steps=448,
    windows_in_update=48,
    steepest_state_gradient=200.0,
    outlier_from=60.0,
    continues="general",
    groups=24,
    series_in_group=192,
)

RECIPES = {
    "general": Recipe(
        EVERY_METER, rounds=110, solar_share=0.42, tariff_share=0.38, smoothing_share=0.04, usual_prices=(8, 100)
    ),
    "flat-rate": Recipe(
        EVERY_METER,
        rounds=32,
        learning_rate=2e-3,
        window_steps=224,
        continues="general",
        groups=16,
        series_in_group=224,
    ),
    "smoothing": replace(
        SMOOTHING,
        finish=replace(
            SMOOTHING,
            curriculum=(*[(30, 84)] * 3, (30, 56), (30, 14)),
            rounds=70,
            learning_rate=1.2e-3,
            alteration=0.4,
            window_steps=672,
            outlier_from=100.0,
            groups=15,
        ),
    ),
}
