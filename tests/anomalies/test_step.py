from datetime import date, datetime, timezone

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellpulse import api
from cellpulse.anomalies.density import Rule, new_baseline, new_prototypes, scan
from support import DATA, Site, needs_data, settings_with


@pytest.fixture(scope="module")
def country(spark, tmp_path_factory):
    site = Site(spark, tmp_path_factory.mktemp("anomalies"))
    sizes = {"simulate__users": 800, "simulate__masts": 40, "simulate__start": "2024-03-18"}
    made = api.simulate_country(spark, settings_with(**sizes, simulate__anomaly_share=0.06))
    site.planted = pl.DataFrame(made.planted.toArrow())
    site.ingest(pl.DataFrame(made.events.toArrow()).write_csv(), zone="Europe/Lisbon")
    return site


def test_planted_schemes_are_found_explained_and_ranked(country):
    api.anomalies(country.workspace, settings_with(None))
    flags, planted = country.table("outliers").sort("rank"), country.planted
    shifts = flags.filter(kind="shift")
    numbers = planted.unpivot(["user", "new_user"], index=["kind", "since"]).with_row_index("case")
    hits = numbers.join(shifts, left_on="value", right_on="user").filter(pl.col("day") >= pl.col("since"))
    assert (hits["case"] % planted.height).n_unique() >= 0.9 * planted.height
    assert shifts.filter(~pl.col("user").is_in(numbers["value"].implode())).height < 0.005 * 28 * 750
    assert set(flags["user"][:20]) <= set(numbers["value"])
    assert flags["rank"].to_list() == list(range(1, flags.height + 1))
    assert flags["why"].str.contains(r"\d deviations\)$").all()
    assert (flags["density"] < flags["threshold"]).all()
    members = country.table("day_patterns")["cluster_6h"].value_counts().sort("cluster_6h")
    assert members.rows() == country.table("patterns").filter(kind="day_6h").select("cluster", "size").rows()
    assert "3519" not in "".join(file.read_text() for file in (country.out / "public").glob("*.csv"))


@pytest.mark.parametrize("method", ["robust", "paper"])
def test_the_result_is_the_same_in_any_tasks_and_blocks(country, monkeypatch, method):
    results = []
    for task, block in ((10**9, 10**9), (40_000, 2500)):
        monkeypatch.setattr("cellpulse.store.histories._EVENTS_PER_TASK", task)
        monkeypatch.setattr("cellpulse.anomalies.transforms.EVENTS_PER_BLOCK", block)
        settings = settings_with(None, anomalies__method=method, analysis__from="2024-03-28", analysis__to="2024-04-08")
        found = api.find_anomalies(api.open_histories(country.workspace, settings))
        results.append((pl.DataFrame(found.outliers.toArrow()), found.patterns.drop("subscribers", "means")))
        found.release()
    assert results[0][0].height > 100
    for one, other in zip(*results, strict=True):
        assert_frame_equal(one, other)


def test_the_papers_days_are_zero_filled_in_order_of_day_and_numeric_user(site):
    random = np.random.default_rng(4)
    user, hour, duration = random.integers(120, size=900), random.integers(120, size=900), random.integers(1, 999, 900)
    site.ingest(pl.DataFrame({"user": user, "time": 1_709_251_200 + 3600 * hour, "duration": duration}).write_csv())
    api.anomalies(site.workspace, settings_with(anomalies__method="paper"))
    ids, index = np.unique(user, return_inverse=True)
    days = np.zeros((5 * len(ids), 4))
    np.add.at(days, (hour // 24 * len(ids) + index, hour % 24 // 6), duration)
    prototypes = new_prototypes(4)
    scores = scan(days / days.max(axis=0), new_baseline(4), Rule(3), prototypes)
    flags = site.table("outliers").filter(kind="day_6h").sort("day", pl.col("user").cast(int))
    assert flags["user"].cast(int).to_list() == ids[scores.outliers % len(ids)].tolist() != []
    assert flags["density"].to_list() == pytest.approx(scores.density[scores.outliers])
    assert site.table("patterns").filter(kind="day_6h").height == (~np.isnan(prototypes[:, 0])).sum()


def test_a_single_event_gives_empty_tables(site):
    site.ingest("user,time,direction\na,2024-03-01 10:00,in\n")
    assert api.anomalies(site.workspace, settings_with()) == ["Flags: 0 shifts."]
    assert site.table("outliers").is_empty()


@needs_data
def test_vast(site):
    site.ingest(DATA / "vast2008" / "CellPhoneCallRecords.csv")
    api.anomalies(site.workspace, settings_with(anomalies__method="paper"))
    flags = set(site.table("outliers").select("kind", "user", pl.col("time").dt.truncate("1h")).rows())
    named = [
        ("day_1h", "0", 7, 0),
        ("day_1h", "369", 7, 0),
        ("day_6h", "350", 2, 0),
        ("call", "370", 2, 12),
        ("call", "349", 6, 23),
    ]
    assert {(kind, user, datetime(2006, 6, day, hour, tzinfo=timezone.utc)) for kind, user, day, hour in named} <= flags
    said = api.anomalies(site.workspace, settings_with())
    swapped = set(site.table("outliers").filter(kind="shift", day=date(2006, 6, 8))["user"].cast(int))
    assert len(swapped & {1, 2, 3, 5, 200, 309, 397, 360, 306, 300}) >= 7
    assert "Days with unusually many flags: 2006-06-08." in said
