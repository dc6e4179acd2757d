import random

import polars as pl
import pytest

from cellpulse import api
from cellpulse.errors import NoDataError
from cellpulse.places.step import _public
from cellpulse.places.transforms import Places
from cellpulse.public.gate import screen
from cellpulse.settings import DisclosureSettings
from support import Site, settings_with

# Masts about a kilometre apart, each with three sectors.
CELLS = "cell,lat,lon\n" + "".join(
    f"{row}.{column}{sector},{39 + row / 100},{-9 + column / 100}\n"
    for row in range(20) for column in range(20) for sector in "abc"
)  # fmt: skip
WEEKDAYS = [day for day in range(4, 18) if day not in (9, 10, 16, 17)]


def calls(user, cell, hours, days=range(4, 18)):
    return [f"{user},2024-03-{day:02} {hour:02}:30,{cell}\n" for day in days for hour in hours]


def commuter(user, home, work):
    return calls(user, home, (6, 21, 22)) + calls(user, work, (9, 10, 11, 14, 15), WEEKDAYS)


ROWS = [
    *commuter("007", "2.2a", "15.15a"),
    *commuter("7", "15.15b", "2.2c"),
    *calls("7", "9.17a", (12, 13), (9, 16)),
    *calls("7", "9.17a", (14, 15), (9, 16)),
    *calls("one place", "5.5a", (21,)),
    *calls("one place", "5.5b", (22,)),
    *calls("one place", "5.5c", (23,)),
    *calls("tie", "10.3a", (22,)),
    *calls("tie", "9.3a", (23,)),
    *calls("mostly unknown", "8.8a", (22,)),
    *calls("mostly unknown", "nowhere", range(24)),
    *calls("mostly unknown", "nowhere else", range(24)),
    *calls("rare", "8.8a", (22,), (4, 5)),
    *(f"machine,{1709510400 + second},8.8a\n" for second in range(0, 14 * 86400, 100)),
]


def ingested(spark, folder, seed):
    site = Site(spark, folder)
    rows = random.Random(seed).sample(ROWS, len(ROWS))
    for part in range(1 + 2 * seed):
        site.file("user,time,cell\n" + "".join(rows[part :: 1 + 2 * seed]), f"events/{part}.csv")
    site.ingest(folder / "events", CELLS)
    return site


@pytest.fixture(scope="module")
def town(spark, tmp_path_factory):
    site = ingested(spark, tmp_path_factory.mktemp("town"), 0)
    site.places(places__method="paper", places__clusters=4, places__sweep=True)
    return site


def places_of(site, user):
    rows = site.table("places").filter(user=user).sort("rank")
    return rows.select("label", pl.col("lat", "lon").round(4), "events").rows()


def test_published_shares_count_the_people_of_withheld_combinations(town):
    combinations = {
        "homes": 1,
        "workplaces": [0, 1, 1, 1, 1],
        "others": [0, 0, 1, 2, 3],
        "subscribers": [60] + [10] * 4,
    }
    small = (town.table(f"place_{name}") for name in ("rhythms", "time_shares", "clusters"))
    figures = _public(Places(None, pl.DataFrame(combinations), *small, ()), 3)
    listed, counts = (screen(figures[f"place_{name}"], DisclosureSettings()) for name in ("combinations", "counts"))
    assert listed.rows() == [(1, 0, 0, 60, 100, 0.6)]
    assert counts.filter(kind="workplaces").select("places", "share").rows() == [(0, 0.6), (1, 0.4)]
    assert counts.filter(kind="others")["places"].to_list() == [0]


def test_the_home_ranks_first_and_the_workplace_second(town):
    assert places_of(town, "007") == [("home", 39.02, -8.98, 42), ("work", 39.15, -8.85, 50)]
    assert places_of(town, "7") == [("home", 39.15, -8.85, 42), ("work", 39.02, -8.98, 50), ("other", 39.09, -8.83, 8)]


def test_three_sectors_are_one_place_at_their_mast(town):
    assert places_of(town, "one place") == [("home", 39.05, -8.95, 42)]
    assert town.table("masts")["antennas"].to_list() == [3] * 400


def test_an_unknown_cell_with_most_calls_is_no_place(town):
    assert places_of(town, "mostly unknown") == [("home", 39.08, -8.92, 14)]


def test_a_tie_goes_to_the_smaller_id_and_the_place_lies_between(town):
    assert town.table("places").filter(user="tie")["mast"].to_list() == ["9.3a"]
    assert places_of(town, "tie") == [("home", pytest.approx(39.095, abs=1e-3), pytest.approx(-8.97, abs=1e-3), 28)]


def test_rare_and_machine_like_users_have_no_places(town):
    assert set(town.table("places")["user"]) == {"007", "7", "one place", "tie", "mostly unknown"}


def test_summaries_count_distinct_subscribers(town):
    assert town.table("place_combinations").with_columns(pl.col("share").round(6)).rows() == [
        (1, 0, 0, 3, 0.6),
        (1, 1, 1, 1, 0.2),
        (1, 1, 0, 1, 0.2),
    ]
    monday_ten = town.table("place_time_shares").filter(hour_of_week=10).select("label", "share", "subscribers")
    assert monday_ten.rows() == [("home", 0, 0), ("other", 0, 0), ("work", 1, 2)]
    everywhere = town.table("place_rhythms").filter(grouping="all")
    assert everywhere["events"].sum() == town.table("places")["events"].sum()
    assert everywhere.filter(hour_of_week=22).select("events", "subscribers").rows() == [(10, 5)]


def test_the_sweep_fits_every_k(town):
    costs = dict(town.table("place_clusters").select("k", "cost").iter_rows())
    assert list(costs) == list(range(2, 11))
    assert costs[10] < costs[3] < costs[2]


@pytest.mark.parametrize("method", ["paper", "routine"])
def test_row_order_and_partitioning_do_not_matter(spark, tmp_path, method):
    expected = ingested(spark, tmp_path / "once", 0).places(places__method=method)
    shuffled = ingested(spark, tmp_path, 2)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "2")
    try:
        assert shuffled.places(places__method=method).equals(expected)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def test_dataframes_give_the_same_places_as_files(spark, town):
    events, cells = (spark.read.csv(str(town.folder / name), header=True) for name in ("events", "input2.csv"))
    histories, rejected = api.group_events(
        events.repartition(3), cells, settings_with(places__method="paper", places__clusters=4)
    )
    found = api.find_places(histories)
    assert rejected.count() == 0
    assert pl.DataFrame(found.places.toArrow()).sort("user", "rank").equals(town.table("places").sort("user", "rank"))


def test_a_sample_is_seeded(town):
    drawn = [set(town.events(analysis__sample=0.5, analysis__seed=seed)["user"]) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize("method", ["paper", "routine"])
def test_a_network_of_one_mast_and_ranges_with_too_few_events(site, method):
    site.ingest("user,time,cell\n" + "".join(calls("a", "A", (22,))), "cell,lat,lon\nA,-17,179.99")
    places = site.places(places__method=method)
    assert places.select("label", "lat", "lon").rows() == [("home", pytest.approx(-17), pytest.approx(179.99))]
    strict = {"places__paper__min_events_per_day": 5, "places__routine__min_events": 15}
    assert site.places(places__method=method, **strict).is_empty()
    with pytest.raises(NoDataError, match="from 2024-03-04 to 2024-03-17"):
        site.places(**{"analysis.from": "2025-01-01"})


def test_by_default_the_latest_home_ranks_first_and_every_place_has_a_cluster(site):
    office = calls("a", "40.75,-73.99", (9, 11, 14, 16), [day for day in range(1, 32) if day % 7 not in (2, 3)])
    nights = calls("a", "40.70,-73.95", (6, 21, 23), range(1, 21)) + calls(
        "a", "40.80,-73.95", (6, 21, 23), range(21, 32)
    )
    site.ingest("user,time,lat,lon\n" + "".join(office + nights))
    places = site.places()
    assert places["label"].to_list() == ["home", "work", "home"]
    assert places["lat"].to_list() == pytest.approx([40.80, 40.75, 40.70], abs=5e-4)
    assert places["confidence"].min() > 0.95
    assert places["cluster"][0] != places["cluster"][1]
