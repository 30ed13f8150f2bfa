"""What a replay is asked to do."""

import hashlib
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from controller.core.battery import BatterySpec
from controller.core.settings import Settings
from controller.errors import InputError
from models.days import DAY_S, HOUR_S
from sim.recordings.recording import Recording, utc_text
from sim.replay.plugins import Plugin, is_plugin

FINEST_OWN_INTERVAL_S = 300
USUAL_INTERVAL_S = 1800
TUNABLE = {"smooth": ("cost_weight", "veil_strength"), "mask": ("cost_weight", "veil_strength", "decoy_strength")}
"""The built-in policies' parameters: the settings that may differ between the rows of a batch."""


class DeviceLoop(Protocol):
    """A meter's and a battery's profile, on whose emulators the service's own loop runs."""

    def __iter__(self) -> Iterator[str]: ...

    def simulate(self, runs: Any, setup: "Setup", on_rows: Callable[[int], object]) -> Sequence[Any]:
        """As `engine.simulate`."""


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
    devices: DeviceLoop | None = None
    forecasters: tuple[Plugin | str, ...] = ()
    """Users' own. A string is `file.py:Class`."""
    requirements: tuple[Plugin | str, ...] = ()
    """Users' own, for `smooth` and `mask`."""
    own_policy: Plugin | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """What was set of the policy's own."""

    @property
    def name(self) -> str:
        """The policy with its parameters, as results show it: `smooth`, or `Glide(rate=0.1)`."""
        values = ", ".join(f"{name}={parameter_text(value)}" for name, value in self.parameters.items())
        return f"{self.settings.policy}({values})" if values else self.settings.policy

    def with_policy(self, policy: object) -> "Setup":
        """`policy` is a built-in one's name, `file.py:Class`, or a class."""
        own = Plugin.of(policy) if is_plugin(policy) else None
        return replace(self, settings=replace(self.settings, policy=str(own or policy)), own_policy=own, parameters={})

    def with_parameters(self, values: Mapping[str, Any]) -> "Setup":
        settings = self.settings if self.own_policy else replace(self.settings, **values)
        return replace(self, settings=settings, parameters=values)

    def pickled(self) -> bytes:
        """For another process, which cannot import a class that was defined in a notebook."""
        plugins = (self.own_policy, *self.forecasters, *self.requirements)
        if not any(isinstance(each, Plugin) and each.path is None for each in plugins):
            return pickle.dumps(self)
        import cloudpickle

        return bytes(cloudpickle.dumps(self))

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


def batched(setups: Sequence[Setup]) -> Setup:
    """One setup for a batch that has one of these in each row. The last one's policy runs."""
    last = setups[-1]
    columns = {
        name: [getattr(each.settings, name) for each in setups] for name in TUNABLE.get(last.settings.policy, ())
    }
    by_row: dict[str, Any] = {name: np.array(values) for name, values in columns.items() if len(set(values)) > 1}
    return replace(last, settings=replace(last.settings, **by_row))


def parameter_text(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
