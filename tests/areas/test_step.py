from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from cellpulse import api
from cellpulse.areas.bands import paper_band
from cellpulse.errors import InputError
from support import DATA, ROOT, Site, needs_data, settings_with

ONE_MAST = "cell,lat,lon\nA,40,-8\n"


@pytest.fixture(scope="module")
def country(spark, tmp_path_factory):
    site = Site(spark, tmp_path_factory.mktemp("areas"))
    sizes = {"simulate__users": 1500, "simulate__masts": 80, "simulate__days": 35}
    made = api.simulate_country(spark, settings_with(**sizes, simulate__festivals=2, simulate__seed=3))
    site.rows, site.festivals = pl.DataFrame(made.events.toArrow()), made.festivals
    site.ingest(site.rows.write_csv(), made.cells.to_csv(index=False), zone="Europe/Lisbon")
    api.areas(site.workspace, settings_with(None), site.file(made.files["pois.csv"]))
    return site


def test_every_event_is_conserved(country):
    sums = country.table("overlay").group_by("mast").agg(pl.sum("weight"))["weight"]
    assert sums.to_list() == pytest.approx([1] * 80)
    *clusters, everywhere = country.table("area_clusters")["activity"]
    assert sum(clusters) == pytest.approx(everywhere) == len(country.events())


def test_curves_and_subscribers_are_those_of_the_events(country):
    events = country.events().with_columns(hour=pl.col("local_time").dt.truncate("1h"))
    exact = events.group_by("hour").agg(pl.len(), pl.n_unique("user")).sort("hour")
    hours = country.table("area_hours").drop_nulls("activity")
    assert hours.filter(cluster="everywhere").select("time", "activity", "subscribers").rows() == exact.rows()
    people = hours["time"].dt.cast_time_unit("us").replace_strict(exact["hour"], exact["user"])
    assert (hours["subscribers"] <= people).all()
    noon = events.filter(pl.col("hour").dt.weekday() == 7, pl.col("hour").dt.hour() == 12)
    curve = country.table("area_curves").filter(cluster="everywhere", day="sunday", hour=12)
    assert curve.select("activity", "subscribers").row(0) == (noon.height / 5, noon["user"].n_unique())


def test_planted_festivals_are_found_and_little_else(country):
    events = country.table("area_events").with_columns(day=pl.col("start").dt.date())
    found = events.filter(cluster="everywhere")
    assert found.select("day", "direction").rows() == [(day, "above") for day in country.festivals]
    assert found["start"].dt.hour().to_list() == [18, 18]
    false = events.filter(~pl.col("day").is_in(country.festivals))
    assert (false["cluster"].value_counts()["count"] <= 1).all()
    assert country.table("area_days").filter(kind="exceptional")["day"][0] in country.festivals


def test_one_mast_and_few_people_give_a_result_but_no_public_activity(site):
    site.ingest(
        "user,time,cell\n" + "".join(f"u{n % 15},2024-03-{n % 28 + 1:02} 10:00,A\n" for n in range(400)), ONE_MAST
    )
    api.areas(site.workspace, settings_with(), site.file("lat,lon,category\n40.001,-8,cafe\n"))
    assert site.table("overlay")["weight"].sum() == pytest.approx(1)
    assert site.table("area_clusters")["cluster"].to_list() == ["eating", "no POIs", "everywhere"]
    assert pl.read_csv(site.out / "public" / "area_clusters.csv")["activity_per_day"].count() == 0
    assert all(
        pl.read_csv(site.out / "public" / f"area_{name}.csv").is_empty() for name in ("hours", "curves", "weekdays")
    )
    for pois, message in (
        ("40,-8,bench", "no point of interest of a known kind"),
        ("-8,40,cafe", "No POI lies within"),
    ):
        with pytest.raises(InputError, match=message):
            api.areas(site.workspace, settings_with(), site.file(f"lat,lon,category\n{pois}\n"))
    assert site.table("area_clusters").height == 3


def test_summed_activity_stays_restricted_and_a_gap_is_no_event(site):
    random, start = np.random.default_rng(0), datetime(2024, 5, 6)
    rows = [
        f"{cell},{start + timedelta(hours=hour)},{random.normal(100, 3) * (3 if 490 <= hour < 494 else 1):.1f}"
        for hour in range(35 * 24)
        for cell in "AB"
        if not (100 <= hour < 110 or (cell == "B" and 300 <= hour < 310))
    ]
    summed = api.SummedInput(site.file("cell,time,calls\n" + "\n".join(rows)), site.file(ONE_MAST + "B,40.01,-8\n"))
    pois = site.file("lat,lon,category\n40.001,-8,cafe\n40.011,-8,office\n")
    api.areas(site.workspace, settings_with(calendar__holidays="2024-05-26"), pois, summed=summed)
    events = site.table("area_events")
    assert events.select("start", "hours", "holiday").unique().rows() == [
        (datetime(2024, 5, 26, 10), 4, "listed holiday")
    ]
    assert events["ratio"].to_list() == pytest.approx([3] * 4, abs=0.15)
    assert not (site.out / "public").exists()
    api.areas(site.workspace, settings_with(activity__safe_to_publish=True), pois, summed=summed)
    assert pl.read_csv(site.out / "public" / "area_events.csv").height == 4


def test_the_papers_band_leaves_out_the_day_itself_and_holidays():
    activity = np.random.default_rng(1).normal(100, 10, (42, 24))
    band, others = paper_band(activity, np.arange(42) == 10, 3), activity[[3, 24, 31, 38]]
    assert band.high[17] == pytest.approx(others.mean(axis=0) + 3 * others.std(axis=0, ddof=1))


@needs_data
def test_milans_christmas_and_new_year_are_found_unlisted(site):
    api.areas(site.workspace, settings_with("Europe/Rome"), None, summed=api.SummedInput(DATA / "milan" / "ts_*.csv"))
    for _, events in site.table("area_events").group_by("cluster"):
        days = events.select(pl.date_ranges(pl.col("start").dt.date(), pl.col("end").dt.date()).explode()).to_series()
        assert {date(2013, 12, 25), date(2014, 1, 1)} <= set(days)
        assert not days.is_between(date(2013, 11, 2), date(2013, 12, 21)).any()


@needs_data
def test_milans_raw_layout(site):
    settings = api.load_settings([ROOT / "conf" / "mappings" / "milan.toml"], {"calendar.timezone": "Europe/Rome"})
    raw = DATA / "milan" / "milan_raw_format_sample.txt"
    api.areas(site.workspace, settings, None, summed=api.SummedInput(raw, (), DATA / "milan" / "milano-grid.geojson"))
    total = sum(float(value or 0) for line in raw.read_text().splitlines() for value in line.split("\t")[3:7])
    assert site.table("area_clusters")["activity"][-1] == pytest.approx(total)
