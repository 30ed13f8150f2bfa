"""What a replay is asked to do."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from controller.core.battery import BatterySpec
from controller.core.settings import Settings
from controller.errors import InputError
from models.days import DAY_S, HOUR_S
from sim.recordings.dataset import utc_text
from sim.recordings.recording import Recording

FINEST_OWN_INTERVAL_S = 300
USUAL_INTERVAL_S = 1800


@dataclass(frozen=True)
class Setup:
    settings: Settings = field(default_factory=Settings)
    """Its `interval_s` is unused: see `interval_minutes`."""
    battery: BatterySpec = field(default_factory=BatterySpec)
    interval_minutes: int | None = None
    """The utility meter's interval: by default the recording's own, or 30 for one finer than 5 minutes."""
    seed: int = 0
    warmup_days: float = 0.0
    """Left out of the scores. It changes no decision."""
    idle_w: float = 30.0
    """The inverter's own consumption. It enters cost figures only."""
    currency: str = ""
    """What prices are in. It only labels figures."""
    devices: tuple[str, str] | None = None
    """A meter's and a battery's profile. With these, the service's own loop runs on their emulators, over Modbus."""
    forecasters: tuple[str, ...] = ()
    """Researchers' own, as `file.py:Class`."""
    requirements: tuple[str, ...] = ()
    """Users' own, for `smooth` and `mask`, as `file.py:NAME`."""

    def with_policy(self, policy: str) -> "Setup":
        return replace(self, settings=replace(self.settings, policy=policy))

    def key_for(self, home: Recording) -> int:
        """What stands in for a gateway's secret. It depends on no other home."""
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{home.meter_id}".encode()).digest())

    def check(self, home: Recording) -> None:
        """Refuse a home that cannot be replayed with this setup."""
        if (tariff := self.settings_for(home).tariff) is None:
            return
        # The clock's offset does not matter here: where `periods` has prices, it has them for all times.
        rows_s = home.start_s + home.step_s * np.flatnonzero(~np.isnan(home.load_kwh)).astype(float)
        extent = f"home {home.meter_id}, which runs from {utc_text(home.start_s)} to {utc_text(home.end_s)}"
        if (unpriced := np.isnan(tariff.mean_price(rows_s, rows_s, home.step_s))).any():
            raise InputError(
                f"the prices do not cover {extent}: there is none for {utc_text(int(rows_s[unpriced][0]))}. Choose "
                "days with --from and --to, which a feed's URL is asked for too, or give --tariff for the rest"
            )
        if len(tariff.feed_in_series.price) and np.isnan(tariff.feed_in_series.at(rows_s)).all():
            raise InputError(f"the feed-in prices do not cover any of {extent}")

    def settings_for(self, home: Recording) -> Settings:
        """The controller's settings, with the meter interval that applies to `home`."""
        own_s = home.step_s if home.step_s >= FINEST_OWN_INTERVAL_S else USUAL_INTERVAL_S
        interval_s = self.interval_minutes * 60 if self.interval_minutes else own_s
        if interval_s % home.step_s:
            raise InputError(
                f"home {home.meter_id} has a reading every {home.step_s / 60:g} minutes, which cannot make up meter "
                f"intervals of {interval_s / 60:g}; give --interval-minutes a multiple of {home.step_s / 60:g}"
            )
        if interval_s > HOUR_S or DAY_S % interval_s:
            raise InputError(
                f"home {home.meter_id} would have meter intervals of {interval_s / 60:g} minutes; "
                "they must be an hour or less and divide the day"
            )
        return replace(self.settings, interval_s=interval_s)
