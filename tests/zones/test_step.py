import json
import re

import polars as pl
import pytest
import shapely

from cellpulse import api, pipeline
from support import Site, geojson, settings_with

# Longitude of each settlement, and how many people live there and work in each.
SETTLEMENTS = {"=1+1": -8.0, "Águeda": -7.7, "village": -7.0, "faraway": -4.0, "empty": -6.0, "abroad": -9.9}
PEOPLE = {("=1+1", "=1+1"): 43, ("=1+1", "Águeda"): 21, ("Águeda", "=1+1"): 16, ("abroad", None): 2}
FEW = {("village", "=1+1"): 3, ("=1+1", "faraway"): 1}


def country(spark, folder, people):
    site, rows = Site(spark, folder), ["user,time,cell"]
    for group, ((home, work), count) in enumerate(people.items()):
        job = f"job{home}" if home == work else work or home
        for person in range(count):
            for day in range(4, 30):
                spots = {2: home, 21: home} | dict.fromkeys((10, 13, 15), job if (day - 4) % 7 < 5 else home)
                rows += [f"person{group}x{person},2024-03-{day:02} {hour:02}:00,{spot}" for hour, spot in spots.items()]
    cells = "".join(f"{name},40.02,{lon}\njob{name},40.08,{lon}\n" for name, lon in SETTLEMENTS.items())
    shapes = {name: shapely.box(lon - 0.15, 39.9, lon + 0.15, 40.2) for name, lon in SETTLEMENTS.items()}
    del shapes["abroad"]
    files = site.file("\n".join(rows)), site.file("cell,lat,lon\n" + cells), site.file(geojson(shapes), "zones.geojson")
    site.said = list(pipeline.run(site.workspace, settings_with(), *files))
    return site


@pytest.fixture(scope="module")
def site(spark, tmp_path_factory):
    return country(spark, tmp_path_factory.mktemp("with"), PEOPLE | FEW)


def test_restricted_counts_are_exact_and_account_for_everyone(site):
    assert dict(site.table("zones").select("zone", "homes").rows()) == {
        "=1+1": 65,
        "Águeda": 16,
        "village": 3,
        "faraway": 0,
        "empty": 0,
    }
    flows = {(origin, destination): count for origin, destination, count in site.table("flows").rows()}
    assert flows == {pair: count for pair, count in (PEOPLE | FEW).items() if pair[1]}
    assert site.table("commutes")["distance_km"].max() == pytest.approx(341.5, abs=3)
    assert any("86 homes and 84 workplaces, of which 2 and 0 lie outside" in line for line in site.said)


def test_published_counts_are_rounded_and_small_ones_look_like_none(site):
    zones = pl.read_csv(site.out / "public" / "zones.csv").select("zone", "homes", "workplaces").rows()
    assert zones == [
        ("'=1+1", 65, 60),
        ("empty", None, None),
        ("Águeda", 20, 20),
        ("faraway", None, None),
        ("village", None, None),
    ]
    flows = pl.read_csv(site.out / "public" / "flows.csv").select("origin", "destination", "commuters").rows()
    assert flows == [("'=1+1", "'=1+1", 45), ("'=1+1", "Águeda", 20), ("Águeda", "'=1+1", 20)]
    assert pl.read_csv(site.out / "public" / "gravity.csv").is_empty()
    assert pl.read_csv(site.out / "public" / "commute_distances.csv")["to_km"].max() < 40


def test_nothing_public_singles_out_the_village_or_the_lone_commuter(site):
    for file in (path for path in (site.out / "public").rglob("*") if path.is_file()):
        text = file.read_text()
        assert not re.search(rf"person\d|{re.escape(str(site.folder))}", text), file
        if file.stem not in ("zones", "report"):
            assert not re.search("village|faraway", text), file
        if file.suffix == ".geojson" and file.stem != "zones":
            assert all(-8.2 < lon < -7.5 for lon, _ in shapely.get_coordinates(shapely.from_geojson(text))), file
    properties = [
        zone["properties"] for zone in json.loads((site.out / "public/zones.geojson").read_text())["features"]
    ]
    by_zone = {zone.pop("zone"): zone for zone in properties}
    assert by_zone["village"] == by_zone["faraway"] == by_zone["empty"]
    assert by_zone["=1+1"]["homes"] == 65


def test_the_report_says_why_it_has_no_gravity_model(site):
    assert "Too few pairs of zones" in (site.out / "public" / "report.html").read_text()


def test_zones_follow_the_places_as_last_run_and_never_stale_ones(site):
    polygons = site.folder / "zones.geojson"
    api.places(site.workspace, settings_with(analysis__sample=0.5))
    assert "older results of zones," in api.report(site.workspace, settings_with())[-1]
    api.zones(site.workspace, settings_with(), polygons)
    assert len(api.report(site.workspace, settings_with())) == 1
    assert 20 < site.table("zones")["homes"].sum() < 65
    api.zones(site.workspace, settings_with(analysis__sample=1), polygons)
    assert site.table("zones")["homes"].sum() == 84
    site.ingest("user,time,cell\nlate,2024-03-05 10:00,village\n")
    assert "of anomalies, features, places, segments and zones," in api.report(site.workspace, settings_with())[-1]
