"""The controller's input and output for one tick."""

from enum import IntFlag
from typing import NamedTuple, Self

from models.arrays import Floats, Ints


class Pulsing(NamedTuple):
    """A load that switches faster than the battery can follow. Each is relative to the load of this instant."""

    to_mean_kw: Floats
    to_lowest_kw: Floats
    to_highest_kw: Floats


class Snapshot(NamedTuple):
    """The homes at one instant. A row whose load or charge is NaN has no data, and its battery idles."""

    time_s: Floats
    """Unix time. Rows may differ by whole meter intervals."""
    utc_offset_s: Floats
    """The site's clock minus UTC."""
    hold_s: float
    """The longest that the answering command will stay in force, and that this load is taken to last."""
    load_kw: Floats
    """Grid power minus battery power, both of the same instant."""
    battery_kw: Floats
    """Measured, never the commanded value."""
    stored_kwh: Floats
    """Above the bottom of the charge window. It may lie outside the window."""
    charge_limit_kw: Floats | None = None
    """What the device allows now, where it says."""
    discharge_limit_kw: Floats | None = None
    phase_load_kw: Floats | None = None
    """The load by phase, (homes, phases), where the meter reports it."""
    solar_kw: Floats | None = None
    big_load_kw: Floats | None = None
    """A second meter's reading of a load that is to pass through, such as a car charger."""
    pulsing: Pulsing | None = None
    """The battery answers the mean of such a load, and every limit holds at both of its extremes."""
    delivers_kw: tuple[Floats, Floats] | None = None
    """The most that the battery has been seen to take and to give. It bounds the plan, and not the command, so that
    a battery that recovers can show it."""

    @property
    def steady_load_kw(self) -> Floats:
        return self.load_kw if self.pulsing is None else self.load_kw + self.pulsing.to_mean_kw

    def moved(self, load_kw: Floats) -> Self:
        """With that much more load, on whichever phase is worst for a limit."""
        phases_kw = None if self.phase_load_kw is None else self.phase_load_kw + load_kw[:, None]
        return self._replace(load_kw=self.load_kw + load_kw, phase_load_kw=phases_kw)

    def without(self, big_load_kw: Floats, owed_kwh: Floats) -> Self:
        """As it would be without a big load, on which the battery has spent `owed_kwh`."""
        return self._replace(
            load_kw=self.load_kw - big_load_kw, big_load_kw=big_load_kw, stored_kwh=self.stored_kwh + owed_kwh
        )


class Limit(IntFlag):
    """What can hold a command back. An earlier limit overrules a later one."""

    NO_DATA = 1
    RATING = 2
    CHARGE_WINDOW = 4
    RESERVE = 8
    NO_EXPORT = 16
    FUSE = 32
    EXPORT_LIMIT = 64
    NO_GRID_CHARGING = 128


class Command(NamedTuple):
    """Guarded battery power. A device that takes a grid target is sent the load plus this."""

    battery_kw: Floats
    wanted_kw: Floats
    """What was asked for before the guard."""
    lowest_kw: Floats
    """The range that the limits allow. Whatever changes the power after the guard chooses within it."""
    highest_kw: Floats
    binding: Ints
    """The `Limit` that changed the power last, or 0."""
    yielded: Ints
    """The `Limit`s that the power breaks because an earlier one overruled them."""
