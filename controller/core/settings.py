"""What stays fixed while a controller runs. It is the same for every home of a batch, but for the three `Number`s."""

import math
from dataclasses import dataclass, field

from controller.core.tariff import Tariff
from models.arrays import Number
from models.days import DAY_S, HOUR_S


@dataclass(frozen=True)
class Site:
    """The limits that the wiring and the grid operator set."""

    fuse_kw: float = math.inf
    """Per phase, in either direction."""
    battery_phases: tuple[float, ...] = (1.0,)
    """The share of battery power on each of the site's phases: `(0, 1, 0)` is a battery on L2 of three."""
    meter_nets_phases: bool = True
    export_limit_kw: float = math.inf
    inverter_kw: float = math.inf
    """A hybrid inverter's AC rating, which solar and battery share."""
    grid_charging: bool = True


@dataclass(frozen=True)
class Settings:
    policy: str = "smooth"
    interval_s: int = 1800
    """The utility meter's interval. It divides the day."""
    site: Site = field(default_factory=Site)
    lag_s: float = 0.0
    """How long the battery takes to follow a command."""
    cover_exports: bool = False
    """Whether to hide what that lag exports, by exporting a few Wh in every interval."""
    tariff: Tariff | None = None
    cost_weight: Number = 0.5
    """From 0, privacy only, to 1, cost only. The default keeps most of what the battery saves."""
    veil_strength: Number = 1.0
    """The price of a leaked bit, as a multiple of the usual one. At 0 nothing is drawn, and the meter is smoothest."""
    decoy_strength: Number = 1.0
    """How much smoothness `mask` gives up to be unlinkable."""
    pass_through_kw: float | None = None
    """A lasting rise in load of at least this much is left to the grid. None chooses one to suit the home."""
    balance_every_days: float = 0.0
    """The mean time between the full charges that balance the cells; 0 for none."""
    rest_when_away: bool = False

    @property
    def interval_h(self) -> float:
        return self.interval_s / HOUR_S

    @property
    def per_day(self) -> int:
        return DAY_S // self.interval_s
