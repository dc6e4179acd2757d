from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from cellpulse.clock import DAY_MS, Calendar, hour_of_week, to_instant, to_wall
from support import instant, settings_with

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.parametrize("count", [500, 40_000])
def test_conversions_agree_with_zoneinfo(zone, count):
    times = np.sort(np.random.default_rng(0).integers(instant("2018-01-01T00:00"), instant("2019-01-01T00:00"), count))
    stamps = [EPOCH + timedelta(milliseconds=int(time)) for time in times]
    ahead = [stamp.astimezone(ZoneInfo(zone)).utcoffset().total_seconds() * 1000 for stamp in stamps]
    assert (to_wall(times, zone) - times).tolist() == ahead
    behind = [stamp.replace(tzinfo=ZoneInfo(zone)).utcoffset().total_seconds() * 1000 for stamp in stamps]
    assert (times - to_instant(pl.Series(times), zone).to_numpy()).tolist() == behind


def test_days_off_are_the_weekend_the_countrys_holidays_and_the_users_own():
    settings = settings_with(calendar__weekend="fri", calendar__country="pt", calendar__holidays="2024-04-23")
    week = np.arange(7) + instant("2024-04-22T00:00") // DAY_MS
    assert np.flatnonzero(Calendar("UTC", settings.calendar).is_day_off(week)).tolist() == [1, 3, 4]


def test_the_week_starts_on_monday_at_midnight():
    walls = np.array([instant("2024-03-04T00:00:00"), instant("2024-03-03T23:59:59")])
    assert hour_of_week(walls).tolist() == [0, 167]
