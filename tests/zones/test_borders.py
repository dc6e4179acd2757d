import numpy as np
import polars as pl
import pytest
import shapely

from cellpulse import api
from cellpulse.zones.borders import Borders
from cellpulse.zones.gravity import distances_km
from support import settings_with

# A degree of longitude on the equator.
METRES = 111_195


def zones_of(shapes, **more):
    table = pl.DataFrame({"zone": list(shapes), "name": None, "population": None})
    return api.Zones(table, np.array(list(shapes.values())), **more)


@pytest.mark.parametrize(("lon", "lat"), [(-8, 39), (20, 69), (180, -17)])
def test_distances_to_a_border_are_geodesic_holes_included(lon, lat):
    ring = shapely.Point(lon, lat).buffer(0.2) - shapely.Point(lon + 0.05, lat).buffer(0.03)
    zones = zones_of({"far": shapely.box(30, 0, 31, 1), "ring": ring}, eastward=lon == 180)
    points = np.random.default_rng(0).uniform(-0.13, 0.13, (20, 2)) + np.array([lon, lat])
    outline = shapely.get_coordinates(shapely.segmentize(ring, 1e-4))
    exact = [distances_km(np.tile(point, (len(outline), 1)), outline).min() * 1000 for point in points]
    found = Borders.of(zones).metres_from(pl.Series(["ring"] * 20), points[:, 1], (points[:, 0] + 180) % 360 - 180)
    assert found == pytest.approx(exact, rel=0.015, abs=50)


def flows_of(spark, ends, partitions=1):
    """Each commuter's home and job lie so many metres east of the border between two zones, give or take 300."""
    zones = zones_of({"west": shapely.box(-1, -1, 0, 1), "east": shapely.box(0, -1, 1, 1)})
    rows = [
        (str(user), rank, label, 0.0, east / METRES, 300.0, "east" if east > 0 else "west")
        for user, both in enumerate(ends)
        for rank, label, east in zip((1, 2), ("home", "work"), both, strict=True)
    ]
    places = spark.createDataFrame(rows, ["user", "rank", "label", "lat", "lon", "radius_m", "zone"])
    people = api.commutes(places.repartition(partitions), zones)
    return sorted(api.count_commuting(people, 150).flows.rows())


def test_commuters_with_an_end_near_a_border_are_not_clear(spark):
    ends = [(-5000, 5000), (-220, 900), (-900, 220), (-180, 900), (900, -180), (4000, 5000)]
    assert flows_of(spark, ends, 3) == [("east", "east", 1, 0), ("east", "west", 1, 0), ("west", "east", 4, 3)]


def test_where_most_are_near_a_border_the_farther_half_is_clear(spark):
    assert flows_of(spark, [(-900, east) for east in (10, 60, 110, 160)]) == [("west", "east", 4, 2)]


@pytest.mark.slow
def test_a_planted_exponent_is_recovered_where_few_cross_a_border(site):
    random, land = np.random.default_rng(11), shapely.box(-9, 39, -7, 41)
    centres = shapely.multipoints(random.uniform([-9, 39], [-7, 41], (150, 2)))
    shapes = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=land)), land)
    zones = zones_of({str(number): shape for number, shape in enumerate(shapes)})
    settings = settings_with(simulate__users=25_000, simulate__masts=2000, simulate__distance_exponent=1.5)
    country = api.simulate_country(site.workspace.spark, settings, zones)
    histories, _ = api.group_events(country.events, site.workspace.spark.createDataFrame(country.cells), settings)
    people = api.commutes(api.join_zones(api.find_places(histories).places, zones, "user", "rank"), zones)
    terms = api.fit_gravity(api.count_commuting(people, 150).flows.drop_nulls(), zones, settings.commuting).terms
    assert terms.filter(model="doubly_constrained_power")["estimate"].item() == pytest.approx(-1.5, rel=0.1)
    assert terms.filter(model="doubly_constrained_all_power")["estimate"].item() < -1.65
