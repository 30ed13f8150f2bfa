"""Loads too big to hide, such as a car charger: they would empty the battery and show anyway.

They pass through to the grid, and the controller hides the rest of the home as if they were not there. A second meter
names such a load. Without one, it is a large rise of the home's demand that lasts. The first time, that takes a while
to tell from a shower. By then the battery has fought it, so that start is taken off the home's account, and the
battery gets its energy back while the big load covers the meter. From then on its power is known, and gives it away.

Demand is never negative, so solar that fades only ends an export, and is no rise.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.core.policy import Homes, Interval
from controller.core.snapshot import Snapshot
from models.arrays import Bools, Floats, Number, clamp, known_or
from models.days import DAY_S, HOUR_S

DEFAULT_THRESHOLD_KW = 6.0
DEFAULT_TIMES_MEAN = 4.0
"""Of the home without its big loads. Where heating is electric, 6 kW is daily life, and the battery can soften it."""
MEAN_MEMORY_S = 14 * DAY_S
USUAL_MEMORY_S = 3 * HOUR_S
TYPICAL_KW = 0.4
"""A home's demand, until its own is known."""
LARGEST_USUAL_RISE_KW = 1.5

CONFIRM_S = 720.0
"""Longer than a shower, which is as strong as a charger but small enough in energy to hide."""
PLAIN_SHARE = 1.5
"""Below this share of the default threshold a rise could be heaters and an oven, so it must be steady, and sudden."""
SUDDEN_SHARE = 1.1
RECOGNISE_S = 90.0
SAME_POWER_KW = 0.7
"""A rise that stays this close to a known charger's power for `RECOGNISE_S` is that charger."""
SESSION_S = 2400.0
"""A charger is known while more of the rises like it have lasted this long than have not."""
MOST_CREDIT = 3
OTHER_CHARGER_KW = 2.5
TAPER_SHARE = 0.7
"""A big load stays one down to this share of the threshold."""
LEVELS_KEPT = 9

METER_TOLERANCE_KW = 0.3
METER_PATIENCE_S = 30.0
"""Two meters are not read at the same instant."""
METER_DOUBT_S = DAY_S
DAYLIGHT_S = (4 * HOUR_S, 22 * HOUR_S)
SUN_TIMES_EXPORT = 2.0
"""The home takes its share before it exports, and a brighter day may come."""
SUN_RISE_KW_PER_S = 0.005
"""A charger that follows the sun closely hides its own rise. Under a clear sky that is slower than this."""
SURPLUS_MEMORY_S = 300.0


class Onset(NamedTuple):
    """What big loads drew before they were known, and what the battery gave for it. Zero for the other homes."""

    hours: Floats
    load_kwh: Floats
    battery_kwh: Floats


class SecondMeter:
    """Believes the meter of a big load unless it has lately read more than the whole home can have drawn.

    By day, solar that no device reports can feed that load unseen, up to a multiple of what the home has exported.
    But the sun does not come out just as a load starts, so the main meter must show each sudden rise of the reading.
    """

    def __init__(self, rows: int) -> None:
        self._excess_s, self._doubt_s, self._export_s, self._peak_export_kw = np.zeros((4, rows))
        self._confirmed_kw = np.zeros(rows)
        """The part of the reading that the main meter has borne out."""
        self._surplus_kw = np.zeros(rows)
        """The most that the rest of the home has lately had to spare."""

    @property
    def is_doubted(self) -> Bools:
        return self._doubt_s > 0

    def restore(self, rest_kw: Floats, passed_kw: Floats) -> None:
        self._peak_export_kw = np.fmax(self._peak_export_kw, -rest_kw - passed_kw)
        self._confirmed_kw, self._surplus_kw = np.fmax(passed_kw, 0.0), np.fmax(-rest_kw, 0.0)

    def believed_kw(self, reading_kw: Floats, now: Snapshot, step_s: float) -> Floats:
        """NaN where the meter is silent or not believed."""
        net_kw = _with_reported_solar_kw(now)
        self._note_export(-net_kw, step_s)
        clock_s = (now.time_s + now.utc_offset_s) % DAY_S
        most_sun_kw = SUN_TIMES_EXPORT * self._peak_export_kw * ((clock_s >= DAYLIGHT_S[0]) & (clock_s < DAYLIGHT_S[1]))
        shown_kw = np.maximum(self._confirmed_kw, now.load_kw + self._surplus_kw + SUN_RISE_KW_PER_S * step_s)
        most_kw = np.maximum(clamp(shown_kw, net_kw, net_kw + most_sun_kw), 0.0)

        confirmed_kw = clamp(reading_kw, 0.0, most_kw)
        self._confirmed_kw = known_or(confirmed_kw, self._confirmed_kw)
        surplus_kw = np.maximum(confirmed_kw - now.load_kw, 0.0)
        fading_kw = np.maximum(self._surplus_kw - surplus_kw, 0.0) * math.exp(-step_s / SURPLUS_MEMORY_S)
        self._surplus_kw = known_or(surplus_kw + fading_kw, self._surplus_kw)

        impossible = (reading_kw > 1.05 * most_kw + METER_TOLERANCE_KW) | (reading_kw < -METER_TOLERANCE_KW)
        self._excess_s = (self._excess_s + step_s) * impossible
        self._doubt_s = np.where(self._excess_s >= METER_PATIENCE_S, METER_DOUBT_S, self._doubt_s - step_s)
        return np.where(self.is_doubted, np.nan, clamp(reading_kw, 0.0, np.fmax(most_kw, 0.0) + METER_TOLERANCE_KW))

    def _note_export(self, export_kw: Floats, step_s: float) -> None:
        """A brief one proves nothing, since the load's estimate can dip while the battery moves."""
        self._export_s = (self._export_s + step_s) * (export_kw > METER_TOLERANCE_KW / 3)
        lasts = self._export_s >= METER_PATIENCE_S
        self._doubt_s *= ~lasts | (self._peak_export_kw > 0)  # The first sign of solar may explain the reading.
        self._peak_export_kw = np.where(lasts, np.maximum(self._peak_export_kw, export_kw), self._peak_export_kw)


def _with_reported_solar_kw(now: Snapshot) -> Floats:
    return now.load_kw if now.solar_kw is None else now.load_kw + np.fmax(now.solar_kw, 0.0)


class BigLoads:
    def __init__(self, homes: Homes) -> None:
        rows, settings = len(homes.batteries), homes.settings
        self._batteries, self._interval_s = homes.batteries.as_numbers(), settings.interval_s
        self._xp = self._batteries.xp
        zero = self._xp.number(np.zeros(rows))
        self._least_threshold_kw = settings.pass_through_kw or DEFAULT_THRESHOLD_KW
        self._times_mean, self._plain_share = (
            (0.0, 1.0) if settings.pass_through_kw else (DEFAULT_TIMES_MEAN, PLAIN_SHARE)
        )
        self._threshold_kw = zero + self._least_threshold_kw
        self._mean_kw = self._usual_kw = zero + TYPICAL_KW
        self._watched_s = zero + DAY_S / 2
        self._time_s, self._earlier_s, self._usual_s = math.nan, 0.0, CONFIRM_S
        self.second_meter = SecondMeter(rows)

        self._levels_kw = np.full((rows, LEVELS_KEPT), np.nan)
        self._level_kw = self._session_peak_kw = self._credit = zero
        self._began_s = zero + np.nan
        self._high_s = self._alike_s = self._least_kw = self._owed_kwh = zero
        self._is_on = self._was_sudden = self._has_timer = zero > 0
        self._earlier_kw = (self._usual_kw, self._usual_kw)
        """The load at two instants, at least `RECOGNISE_S` apart."""
        self._last_rise_kw = self._last_battery_kw = self._calm_battery_kw = zero
        self._suspect = [zero] * len(Onset._fields)
        self._is_active = False
        self._repayment_kw = self._unaided_kw = zero
        self.aside_kw: Number | None = None
        """The part of the battery's measured power that repays it, and is not the policy's."""

    def observe(self, past: Interval) -> None:
        """The threshold follows the home's mean demand."""
        if self._times_mean:
            xp = self._xp
            demand_kw = xp.maximum(xp.number(past.load_kwh), 0.0) * (HOUR_S / self._interval_s)
            self._watched_s = xp.minimum(self._watched_s + (demand_kw == demand_kw) * self._interval_s, MEAN_MEMORY_S)
            change_kw = xp.known_or(demand_kw - self._mean_kw, 0.0) * (self._interval_s / self._watched_s)
            self._mean_kw = self._mean_kw + change_kw
            self._threshold_kw = xp.maximum(self._times_mean * self._mean_kw, self._least_threshold_kw)

    def restore(self, past: Interval) -> None:
        """Learn from a stored interval what its ticks once taught."""
        powers_kw = np.multiply(np.broadcast_arrays(past.load_kwh, past.passed_kwh), HOUR_S / self._interval_s)
        self.observe(past)
        self.second_meter.restore(*powers_kw)
        xp = self._xp
        load_kw, passed_kw = map(xp.number, powers_kw)
        self._follow_usual(xp.known_or(xp.maximum(load_kw, 0.0) - self._usual_kw, 0.0), self._interval_s)
        is_high = passed_kw >= self._threshold_kw
        self._session_peak_kw = xp.where(is_high, xp.maximum(self._session_peak_kw, passed_kw), 0.0)
        self._level_kw = xp.where(is_high, self._session_peak_kw, self._level_kw)
        self._credit = xp.where(is_high, MOST_CREDIT, self._credit)

    def rest_of_home(self, now: Snapshot) -> tuple[Snapshot, Onset | None]:
        """`now` as it would be without big loads, and the start of any that has just been recognised."""
        xp, time_s, before_s = self._xp, now.time_s.item(0), self._time_s
        self._time_s, step_s = time_s, min(now.hold_s, abs(time_s - before_s))
        demand_kw = xp.maximum(xp.known_or(xp.number(_with_reported_solar_kw(now)), 0.0), 0.0)
        unexplained_kw = rise_kw = demand_kw - self._usual_kw
        big_kw = onset = metered_kw = self.aside_kw = None
        if now.big_load_kw is not None:
            metered_kw = xp.number(self.second_meter.believed_kw(now.big_load_kw, now, step_s))
            unexplained_kw, big_kw = rise_kw * (metered_kw != metered_kw), xp.known_or(metered_kw, 0.0)
        if self._is_active or xp.any(unexplained_kw >= self._threshold_kw):
            found_kw, onset = self._detect(unexplained_kw, now, step_s)
            big_kw = found_kw if metered_kw is None else xp.known_or(metered_kw, found_kw)

        self._last_battery_kw = xp.number(now.battery_kw)
        if abs(time_s - self._earlier_s) >= RECOGNISE_S:
            self._earlier_kw, self._earlier_s = (self._earlier_kw[1], xp.number(now.load_kw)), time_s
        if big_kw is None:
            self._last_rise_kw = rise_kw
            self._follow_usual(rise_kw, step_s)
            return now, None
        self._last_rise_kw = rise_kw - big_kw
        self._follow_usual(self._last_rise_kw * (self._high_s == 0), step_s)
        return now.without(xp.array(big_kw), xp.array(self._owed_kwh)), onset

    def with_repayment(self, wanted_kw: Floats, now: Snapshot) -> Floats:
        """`wanted_kw` plus the charging that gives the battery back what it is owed."""
        if not self._is_active:
            return wanted_kw
        xp, batteries, power_kw = self._xp, self._batteries, self._xp.number(wanted_kw)
        due_kw = batteries.intake_kwh(self._owed_kwh) / (now.hold_s / HOUR_S)
        self._repayment_kw = xp.known_or(xp.clamp(batteries.charge_kw - power_kw, 0.0, due_kw), 0.0)
        self._unaided_kw = xp.maximum(power_kw, -batteries.discharge_kw)
        total_kw: Floats = wanted_kw + self._repayment_kw
        return total_kw

    def _follow_usual(self, rise_kw: Number, step_s: float) -> None:
        self._usual_s = min(self._usual_s + step_s, USUAL_MEMORY_S + step_s)
        self._usual_kw = self._usual_kw + self._xp.minimum(rise_kw, LARGEST_USUAL_RISE_KW) * (step_s / self._usual_s)

    def _detect(self, rise_kw: Number, now: Snapshot, step_s: float) -> tuple[Number, Onset | None]:
        """A charger draws a steady power, so only that passes and the home's changes on top stay hidden."""
        xp, was_high, was_on, is_coarse = self._xp, self._high_s > 0, self._is_on, step_s >= CONFIRM_S
        self._follow_rise(rise_kw, xp.number(now.load_kw), step_s)
        began = self._is_on & xp.logical_not(was_on)
        onset = self._keep_account(was_high, began, xp.known_or(xp.number(now.battery_kw), 0.0), step_s)
        passes = self._is_on | was_on
        if is_coarse:
            passes |= self._timer_is_due(began, xp.number(now.time_s + now.utc_offset_s), step_s) & (
                rise_kw > SAME_POWER_KW
            )
        self._is_active = bool(xp.any(self._high_s + self._repayment_kw + self._has_timer))
        return xp.clamp(rise_kw, 0.0, self._level_kw) * passes, onset

    def _follow_rise(self, rise_kw: Number, load_kw: Number, step_s: float) -> None:
        """Decide where a big load is on. A gap in the data changes nothing.

        A recording's row of `CONFIRM_S` or more hides when a load ended. The rest of the home may have drawn nothing
        in it, so the load has ended only if the row's whole demand falls short of its power.
        """
        xp, was_on, before_s, is_coarse = self._xp, self._is_on, self._high_s, step_s >= CONFIRM_S
        stay_kw = self._threshold_kw * TAPER_SHARE
        if is_coarse:
            stay_kw = xp.maximum(stay_kw, self._level_kw - SAME_POWER_KW - self._usual_kw)
        is_high = rise_kw >= xp.where(was_on, stay_kw, self._threshold_kw)
        self._high_s = xp.where((load_kw != load_kw) & (not is_coarse), before_s, (before_s + step_s) * is_high)
        is_alike = is_high & (is_coarse | (abs(rise_kw - self._level_kw) <= SAME_POWER_KW))
        self._alike_s = self._alike_s + step_s * is_alike

        older, newer = (load_kw - kw >= SUDDEN_SHARE * self._threshold_kw for kw in self._earlier_kw)
        self._was_sudden = older | newer | (self._was_sudden & (before_s > 0))
        is_steady = (before_s > 0) & (abs(rise_kw - self._least_kw) <= SAME_POWER_KW)
        is_plain = rise_kw >= self._plain_share * self._threshold_kw
        lasts = (self._high_s >= CONFIRM_S) & (is_plain | (self._was_sudden & is_steady))
        was_alike = self._alike_s >= RECOGNISE_S
        self._is_on = (self._high_s > 0) & (was_on | lasts | (was_alike & (self._credit > 0)))

        has_ended = self._high_s == 0
        is_session = self._is_on & (self._high_s >= SESSION_S)
        verdict = (before_s < SESSION_S) * xp.where(has_ended, -1.0 * was_alike, is_session)
        self._credit = xp.clamp(self._credit + verdict, -MOST_CREDIT, MOST_CREDIT)
        self._alike_s = xp.where(has_ended, 0.0, self._alike_s)

        # The least of a period is the charger's own power, unless something else ran throughout.
        least_kw = rise_kw if is_coarse else xp.where(before_s % CONFIRM_S < RECOGNISE_S, rise_kw, self._least_kw)
        self._least_kw = xp.where(is_high, xp.minimum(least_kw, rise_kw), self._least_kw)
        ends_period = self._high_s // CONFIRM_S > before_s // CONFIRM_S
        self._learn_level(self._is_on & (ends_period | (lasts & xp.logical_not(was_on))))

    def _learn_level(self, sampled: Number) -> None:
        if self._xp.any(sampled):
            rows, least_kw, level_kw = (np.array(each, ndmin=1) for each in (sampled, self._least_kw, self._level_kw))
            self._levels_kw[rows & (np.abs(least_kw - level_kw) > OTHER_CHARGER_KW)] = np.nan
            levels_kw = np.column_stack([least_kw[rows], self._levels_kw[rows, :-1]])
            self._levels_kw[rows] = levels_kw
            middle = np.count_nonzero(levels_kw == levels_kw, axis=1) // 2
            level_kw[rows] = np.sort(levels_kw)[np.arange(len(middle)), middle]
            self._level_kw = self._xp.number(level_kw)

    def _timer_is_due(self, began: Number, clock_s: Number, step_s: float) -> Number:
        """A charger that twice began at the same time of day is expected partway through the row before that."""
        xp, since_s = self._xp, clock_s - self._began_s
        self._has_timer = xp.where(began, since_s % DAY_S == 0, self._has_timer & (since_s < 7 * DAY_S))
        self._began_s = xp.where(began, clock_s, self._began_s)
        return self._has_timer & ((since_s + step_s) % DAY_S == 0)

    def _keep_account(self, was_high: Number, began: Number, battery_kw: Number, step_s: float) -> Onset | None:
        """The row before the first high one is suspect too: the load may have started partway through it."""
        xp = self._xp
        self._calm_battery_kw = xp.where(was_high, self._calm_battery_kw, xp.known_or(self._last_battery_kw, 0.0))
        drawn_kw = xp.maximum(self._last_rise_kw, 0.0)
        given_kw = xp.clamp(battery_kw - self._calm_battery_kw, -drawn_kw, 0.0)
        rates = zip(self._suspect, (self._high_s > 0, drawn_kw, given_kw), strict=True)
        self._suspect = [total * was_high + rate * (step_s / HOUR_S) for total, rate in rates]
        onset = Onset(*(total * began for total in self._suspect))
        self.aside_kw = xp.known_or(xp.clamp(battery_kw - self._unaided_kw, 0.0, self._repayment_kw), 0.0)
        repaid_kwh = self._batteries.stored_change_kwh(onset.battery_kwh + self.aside_kw * (step_s / HOUR_S))
        self._owed_kwh = xp.maximum(self._owed_kwh - repaid_kwh, 0.0) * self._is_on
        return Onset(*map(xp.array, onset)) if xp.any(began) else None
