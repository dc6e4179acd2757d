"""Instants and local time.

An instant is milliseconds since 1970 in UTC. A wall time is the same count read off a local clock,
so that its hour and day come from plain division. A day is the number of local days since 1970.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import get_args

import numpy as np
import polars as pl

from cellpulse.kernels import Array
from cellpulse.public_holidays import public_holidays
from cellpulse.settings import CalendarSettings
from cellpulse.settings.types import DayName, Period

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
WEEK_HOURS = 168
# Clocks change on a quarter of an hour, so one offset holds for each quarter.
_QUARTER_MS = HOUR_MS // 4
_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def day_date(day: int) -> date:
    return _EPOCH + timedelta(days=int(day))


def weekday(day: Array) -> Array:
    """Monday is 0."""
    return (day + 3) % 7


def hour_of_week(wall: Array) -> Array:
    """0 is the first hour of Monday."""
    return (wall // HOUR_MS + 72) % WEEK_HOURS


def within_hours(hour: Array, span: tuple[int, int]) -> Array:
    """The span may cross midnight, as 20 to 7 does."""
    return (hour - span[0]) % 24 < (span[1] - span[0]) % 24


def period_start(day: Array, period: Period) -> Array:
    """The first day of the period that holds each day."""
    if period == "month":
        return day.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return day - weekday(day) if period == "week" else day


def to_wall(instants: Array, zone: str) -> Array:
    def convert(starts: pl.Series) -> pl.Series:
        local = starts.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
        return local.dt.replace_time_zone(None).dt.epoch("ms")

    return _by_quarter(instants, convert)


def to_instant(wall: pl.Series, zone: str) -> pl.Series:
    """A repeated autumn hour is read as its first pass; a skipped hour keeps the offset before the change."""

    def resolve(times: pl.Series) -> pl.Series:
        local = times.cast(pl.Datetime("ms"))
        return local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("ms")

    def convert(times: pl.Series) -> pl.Series:
        return resolve(times).fill_null(resolve(times - DAY_MS) + DAY_MS)

    if wall.has_nulls():
        known = wall.is_not_null().arg_true()
        return wall.clone().scatter(known, to_instant(wall.gather(known), zone))
    return pl.Series(_by_quarter(wall.to_numpy(), convert))


def _by_quarter(times: Array, convert: Callable[[pl.Series], pl.Series]) -> Array:
    """Convert each quarter of an hour once, unless there are fewer times than quarters."""
    quarter = times // _QUARTER_MS
    if not len(times) or np.ptp(quarter) > len(times):
        return convert(pl.Series(times)).to_numpy()
    first = quarter.min()
    starts = np.arange(first, quarter.max() + 1) * _QUARTER_MS
    return times + (convert(pl.Series(starts)).to_numpy() - starts)[quarter - first]


@dataclass(frozen=True)
class Calendar:
    """Where people live, and which days they have off."""

    zone: str
    settings: CalendarSettings

    def is_weekend(self, day_of_week: Array) -> Array:
        return np.isin(day_of_week, [get_args(DayName).index(name) for name in self.settings.weekend])

    def is_day_off(self, day: Array) -> Array:
        return self.is_weekend(weekday(day)) | np.isin(day, list(self._holidays(day)))

    def holiday_names(self, day: Array) -> pl.Series:
        """Null on a day that is no holiday."""
        return pl.Series(list(map(self._holidays(day).get, day.tolist())), dtype=pl.String)

    def _holidays(self, day: Array) -> dict[int, str]:
        """The country's public ones around these days, and those that the user lists."""
        names = dict.fromkeys(self.settings.holidays, "listed holiday")
        if self.settings.country and len(day):
            years = range(day_date(day.min()).year, day_date(day.max()).year + 1)
            names |= public_holidays(self.settings.country, years)
        return {day_number(holiday): name for holiday, name in names.items()}
