import gzip
import os
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellpulse import api
from cellpulse.clock import DAY_MS
from cellpulse.errors import WorkspaceError
from cellpulse.stream import watermark
from support import Site, by_hours, calls_in_order, comparable, settings_with


def drain(site, settings, **options):
    (site.folder / "in").mkdir(exist_ok=True)
    return api.stream(site.workspace, settings, api.StreamOptions(site.folder / "in", drain=True, **options))


@pytest.mark.parametrize("method", ["robust", *(pytest.param(one, marks=pytest.mark.slow) for one in (None, "paper"))])
def test_stream_and_batch_give_the_same_flags_cold_or_from_a_model(site, spark, method):
    calls, model, settings = calls_in_order(spark), None, settings_with(stream__batch_mb=1)
    if method:
        earlier = Site(spark, site.folder / "earlier")
        earlier.ingest(calls.filter(pl.col("time") < "2024-03-07").write_csv())
        api.anomalies(earlier.workspace, settings_with(anomalies__method=method))
        calls, model = calls.filter(pl.col("time") >= "2024-03-07"), earlier.out / "restricted" / "anomaly_model"
    for number, part in enumerate(by_hours(calls, 31)):
        os.utime(site.file(part.write_csv(), f"in/{number:02}.csv"), (number + 1e9, number + 1e9))
        if number == 2:
            drain(site, settings, model=model)
    drain(site, settings, close_days=True)
    site.ingest(site.folder / "in")
    api.anomalies(site.workspace, settings, model)
    expected = comparable(site.table("outliers"))
    assert expected["kind"].n_unique() == (3 if method == "paper" else 4)
    assert_frame_equal(comparable(site.table("live_outliers")), expected)
    assert site.table("live_patterns")["rule"].to_list() != []
    assert not list((site.out / "stream" / "open_days").iterdir())


def test_late_malformed_and_unreadable_input_is_set_aside_and_stops_nothing(site):
    rows = "".join(f"u{n},2024-03-0{n % 3 + 1} 10:00,30\n" for n in range(30))
    site.file(f"user,time,duration\n{rows}typo,2042-03-01 10:00,30\nu1,never,3\nu1\n", "in/a.csv")
    site.file("no,such,columns\n1,2,3\n", "in/b.csv")
    numbered = "user,time\n" + "".join(f"{n},{1709460000 + n % 100}\n" for n in range(100_000))
    site.file(gzip.compress(numbered.encode())[:-5000], "in/c.csv.gz")
    site.file("user,ti", "in/d.csv.part")
    assert drain(site, settings_with())[0].startswith("Stream: 31 events scored, 2 days closed")
    site.file("time;user\n2024-03-02 23:00;late\n2024-03-03 09:00;in time\n", "in/e.csv")
    assert drain(site, settings_with())[1].endswith("1 late and 0 malformed.")
    aside = site.table("live_rejected")
    assert sorted(aside["reason"].str.split(":").list.first()) == [
        "late",
        "malformed row",
        *["unreadable input"] * 2,
        "unreadable time",
    ]
    assert '"user":"late"' in aside.filter(reason="late")["raw"][0]
    with pytest.raises(WorkspaceError, match="is in the time zone UTC"):
        drain(site, settings_with("Asia/Tokyo"))


def test_a_start_killed_in_its_first_checkpoint_goes_on_and_a_lost_checkpoint_is_refused(site):
    site.file("user,time\n1,2024-03-01 10:00\n", "in/a.csv")
    for log in ("offsets", "commits", "sources/0"):
        unfinished = site.out / "stream" / "checkpoint" / log / ".0.5bd1e995.tmp"
        unfinished.parent.mkdir(parents=True)
        unfinished.write_text("v1\n")
    assert drain(site, settings_with())[0].startswith("Stream: 1 events scored")
    shutil.rmtree(site.out / "stream" / "checkpoint")
    with pytest.raises(WorkspaceError, match="has lost stream/checkpoint"):
        drain(site, settings_with())


def test_the_watermark_passes_over_a_stray_date_but_follows_an_outage():
    days = np.array([5, 6, 8, 400]) * DAY_MS
    assert watermark.latest(days, None) == 8 * DAY_MS
    assert watermark.latest(days[3:], 8 * DAY_MS) == 8 * DAY_MS
    assert watermark.latest(days[3:].repeat(10), 8 * DAY_MS) == 400 * DAY_MS
    assert watermark.latest(days[:1], 8 * DAY_MS) == 8 * DAY_MS
