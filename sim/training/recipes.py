"""How each shipped network is trained."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    curriculum: tuple[tuple[int, int], ...]
    """The kinds of group that the pool cycles through: (interval in minutes, days of history before the first step)."""
    synthetic_share: float
    solar_share: float
    alteration: float
    """Scales the chance of each random change to a recorded home."""
    learning_rate: float
    lesson_steps: int
    rounds: int
    steepest_state_gradient: float
    """In units of the series' usual step."""
    outlier_from: float
    """A lesson this many times as rough as its series counts only by its logarithm."""
    continues: str | None = None
    """The network whose weights this one starts from."""
    groups: int = 32
    series_in_group: int = 224
    steps: int = 2688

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
            lesson_steps=min(self.lesson_steps, steps),
        )


RECIPES = {
    "general": Recipe(
        curriculum=(*[(30, 70)] * 4, *[(30, 28)] * 4, *[(30, 0)] * 4, (60, 0), (15, 7), (10, 0), (5, 7)),
        synthetic_share=0.05,
        solar_share=0.06,
        alteration=1.0,
        learning_rate=4e-3,
        lesson_steps=336,
        rounds=80,
        steepest_state_gradient=70.0,
        outlier_from=30.0,
    ),
    "half-hourly": Recipe(
        curriculum=((30, 84), (30, 56), (30, 84), (30, 14)),
        synthetic_share=0.0,
        solar_share=0.0,
        alteration=0.4,
        learning_rate=2e-3,
        lesson_steps=672,
        rounds=72,
        steepest_state_gradient=200.0,
        outlier_from=100.0,
        continues="general",
        groups=20,
    ),
}
