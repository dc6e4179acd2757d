import gzip
import random
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellpulse import api
from processes import CELLPULSE, assert_same_results, running, succeed, wait_until
from support import Site, by_hours, calls_in_order, command, comparable, settings_with

pytestmark = pytest.mark.slow


def test_thirty_daily_ingests_in_any_order_equal_one(country, site):
    days = by_hours(pl.read_csv(country.folder / "events" / "*.csv", infer_schema=False), 24)
    assert len(days) == 30
    deliveries = [*days, days[3], pl.concat([days[16], days[17].head(500)])]
    random.Random(0).shuffle(deliveries)
    for rows in deliveries:
        site.ingest(rows.write_csv(), zone="Europe/Lisbon")
    list(api.run(site.workspace, country.settings, (), *(country.folder / name for name in list(country.inputs)[1:])))
    # These two count the repeats.
    assert_same_results(country.clean, site.out, but=("quality", "rows"))
    counts = [
        pl.read_parquet(out / "restricted" / "quality" / "*.parquet").drop("rows", "repeats")
        for out in (country.clean, site.out)
    ]
    assert_frame_equal(*counts)


def test_a_kill_at_ten_points_loses_nothing(country, site):
    out, log = site.out, site.folder / "run.log"
    first_days = by_hours(pl.read_csv(country.folder / "events" / "*.csv", infer_schema=False).sort("time"), 24)[:3]
    site.ingest(pl.concat(first_days).write_csv(), zone="Europe/Lisbon")
    stored = {
        site.events().height,
        pl.read_parquet(country.clean / "restricted" / "quality" / "*.parquet")["events"].sum(),
    }
    # A line of progress, then a file that shows how far the work has come.
    points = [
        ("Checking events", "."),
        ("Grouping events", "store/g00000002*/events/_temporary"),
        ("Measuring quality", "."),
        ("Measuring quality", "store/g00000002*/manifest.json store/manifest-00000002.json"),
        ("Computing features", "_staging/*/restricted/features/_SUCCESS"),
        ("Finding segments", "_staging/*/journal.json"),
        ("Finding places", "_staging/*/restricted/places"),
        ("Counting by zone", "_staging/*/journal.json"),
        ("Profiling areas", "_staging/*/public"),
        ("Scanning for anomalies", "_staging/*/journal.json"),
    ]
    for title, pattern in points:
        with running(*CELLPULSE, "run", *country.options(), "--out", out, log=log) as process:
            wait_until(lambda title=title: title in log.read_text() or process.poll() is not None, every=0.01)
            wait_until(
                lambda pattern=pattern: pattern == "." or exists(out, pattern) or process.poll() is not None,
                every=0.002,
            )
            assert process.poll() is None, log.read_text()
        assert site.events().height in stored
    succeed(*CELLPULSE, "run", *country.options(), "--out", out)
    assert_same_results(country.clean, out, but=("quality", "rows"))
    assert len(list(out.glob("store/manifest*"))) == 1
    assert not list(out.glob("_staging/*"))


def exists(folder, patterns):
    try:
        return any(any(folder.glob(pattern)) for pattern in patterns.split())
    except FileNotFoundError:
        return False


def test_a_full_disk_and_a_cut_off_file_are_named_and_lose_nothing(country, spark, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if command(program=("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk)).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        site, rows = Site(spark, disk), pl.read_csv(country.folder / "events" / "*.csv", infer_schema=False)
        site.ingest(rows.head(300).write_csv(), zone="Europe/Lisbon")
        (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(rows.write_csv().encode())[:-9000])
        for events, cause in (
            (country.folder / "events", "No space left on device"),
            (tmp_path / "cut.csv.gz", "cut.csv.gz"),
        ):
            result = command("ingest", "--events", events, "--out", site.out)
            assert result.returncode == 1
            assert cause in result.stderr.splitlines()[-1]
            assert "Traceback" not in result.stderr
            assert site.events().height == 300
        succeed("mount", "-o", "remount,size=200m", disk)
        succeed(*CELLPULSE, "run", *country.options(), "--out", site.out)
        assert_same_results(country.clean, site.out, but=("quality", "rows"))
    finally:
        command(program=("umount", "--lazy", disk))


def test_a_stream_that_is_killed_again_and_again_has_every_flag_once(site, spark):
    parts, log = by_hours(calls_in_order(spark), 28), site.folder / "stream.log"
    arguments = (*CELLPULSE, "stream", "--events", site.folder / "in", "--timezone", "UTC", "--out", site.out)
    points = ["stream/checkpoint/offsets/*", "stream/_staging/*/stream/open_days", "stream/_staging/*/journal.json"]
    points += ["stream/_staging/*/stream/users", "stream/_staging/*/journal.json"]
    for number, pattern in enumerate(points):
        site.file(pl.concat(parts[2 * number : 2 * number + 2]).write_csv(), f"in/{number}.csv")
        with running(*arguments, log=log) as process:
            wait_until(lambda: "Scoring" in log.read_text() or process.poll() is not None)
            # A journal lasts milliseconds. If a busy machine misses it, the stream is killed while it is idle.
            idle = time.monotonic() + 60
            wait_until(
                lambda pattern=pattern, idle=idle: exists(site.out, pattern) or time.monotonic() > idle, every=0.002
            )
            time.sleep(0.02 * (number == 4))
            assert process.poll() is None, log.read_text()
    site.file(pl.concat(parts[10:]).write_csv(), "in/9.csv")
    succeed(*arguments, "--close-days")
    site.ingest(site.folder / "in")
    api.anomalies(site.workspace, settings_with())
    assert_frame_equal(comparable(site.table("live_outliers")), comparable(site.table("outliers")))
