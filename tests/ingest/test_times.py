from datetime import datetime, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellpulse.ingest.doubts import CLOCK_DIGITS, DATE_ORDER
from cellpulse.ingest.times import TimeRules, join_date_and_clock, read_times
from support import instant


def read(*stamps, zone="UTC", **rules):
    return read_times(pl.Series(stamps), TimeRules(zone, **rules))["instant"].to_list()


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-14 08:15:00", "2024-03-14T08:15", "2024-03-14T00:15:00Z", "2024-03-14 00:15:00 UTC",
        "2024-03-14T05:45:00+05:30", "2024-03-13 19:15:00-0500", "2024-03-14 01:15:00.000+01", "20240314 0815",
        "20240314081500", "202403140815", "20240314T001500Z", "14/03/2024 08:15", "14.03.2024 8:15:00",
        "2024/3/14 8:15 am", "14 Mar 2024 08:15:00", "14-MAR-24 08.15.00.000000 AM", "March 14, 2024, 8:15 AM",
        "14MAR2024:08:15:00", "1710375300", "1710375300.0", "1710375300000",
        "1710375300000000", "  2024-03-14  08:15:00 ", "14/3/2024 8:15\u202fAM",
    ],
)  # fmt: skip
def test_every_spelling_of_one_moment_in_shanghai(stamp):
    assert read(stamp, zone="Asia/Shanghai") == [instant("2024-03-14T00:15:00")]


@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%d %B %Y", "%d-%b-%y"]),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%SZ", " %I:%M:%S %p", " %H.%M.%S"]),
)
def test_what_strftime_writes_reads_back(moments, date, clock):
    order = "month_first" if date.startswith("%m") else "day_first"
    expected = [int(moment.replace(microsecond=0, tzinfo=timezone.utc).timestamp()) * 1000 for moment in moments]
    assert read(*(moment.strftime(date + clock) for moment in moments), date_order=order) == expected


@pytest.mark.parametrize(
    "stamp",
    ["10:00:00", "2024-02-30 10:00:00", "2024-03-14 25:00", "45365.34", "soon", "2024-03-14 10:00 CET", "1.71E+09"],
)
def test_what_is_no_time_is_null(stamp):
    assert read(stamp, "2024-03-14 10:00:00") == [None, instant("2024-03-14T10:00")]


def test_midnight_in_all_its_spellings():
    stamps = ("2024-03-15 00:00:00", "2024-03-15", "2024-03-14 24:00:00", "15/03/2024 12:00:00 AM", "20240315 0000")
    assert set(read(*stamps)) == {instant("2024-03-15T00:00")}


def test_both_clock_changes():
    skipped, repeated, second_pass = read(
        "2024-03-31 02:30", "2024-10-27 02:30", "2024-10-27 02:30+01:00", zone="Europe/Rome"
    )
    assert skipped == instant("2024-03-31T01:30")
    assert (repeated, second_pass) == (instant("2024-10-27T00:30"), instant("2024-10-27T01:30"))


def test_the_last_day_of_a_validity_is_included_however_it_is_written():
    stamps = pl.Series(["2024-03-10", "2024-03-10T00:00:00", "2024-03-10 12:00"])
    ends = read_times(stamps, TimeRules("UTC"), end_of_day=True)["instant"].to_list()
    assert ends == [instant("2024-03-11T00:00")] * 2 + [instant("2024-03-10T12:00")]


def test_milliseconds_are_kept():
    assert set(read("2024-03-14 00:15:00.123", "2024-03-14 00:15:00,1239", "1710375300.123")) == {1710375300123}


def test_a_format_of_the_users_own():
    assert read("14|03|2024 08h15", time_format="%d|%m|%Y %Hh%M") == [instant("2024-03-14T08:15")]


def test_date_and_clock_columns_join():
    dates, clocks = ["20240314", "2024-03-14 00:00:00", "x"], ["81500", "08:15", "1710404100"]
    joined = join_date_and_clock(pl.Series(dates), pl.Series(clocks), "HHmmss")
    assert set(read(*joined["stamp"])) == {instant("2024-03-14T08:15")}


@pytest.mark.parametrize(
    ("clocks", "digits", "first"),
    [
        ([1230, 231500], {"HHmmss"}, "00:12:30"),
        (["1230", "0815"], {"HHmm"}, "12:30"),
        ([815], {"HHmmss", "HHmm"}, "08:15"),
    ],
)
def test_the_rows_vote_on_the_digits_of_a_clock(clocks, digits, first):
    joined = join_date_and_clock(pl.Series([20240314] * len(clocks)), pl.Series(clocks), min(digits))
    assert CLOCK_DIGITS.fitting(dict(joined["vote"].value_counts().iter_rows())) == digits
    assert read(joined["stamp"][0]) == [instant(f"2024-03-14T{first}")]


@pytest.mark.parametrize(
    ("dates", "orders"),
    [
        (["03/04/2024", "13/04/2024"], {"day_first"}),
        (["03/04/2024", "04/13/2024"], {"month_first"}),
        (["03/04/2024", "05/04/2024"], {"day_first", "month_first"}),
        (["14/03/24"], {"day_first", "year_first"}),
        (["13/04/2024", "04/13/2024"], set()),
    ],
)
def test_the_rows_vote_on_the_order_of_dates(dates, orders):
    votes = read_times(pl.Series(dates), TimeRules("UTC"))["vote"].value_counts()
    assert DATE_ORDER.fitting(dict(votes.iter_rows())) == orders
