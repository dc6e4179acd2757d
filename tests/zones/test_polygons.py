import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from cellpulse import api
from cellpulse.errors import InputError
from support import geojson, settings_with

WEST, EAST = shapely.box(-9, 39, -8, 40), shapely.box(-8, 39, -7, 40)


def read(site, path, **overrides):
    return api.read_zones(site.workspace.spark, path, settings_with(**overrides))


def zones_of(site, zones, *lon_lat):
    points = site.workspace.spark.createDataFrame(
        [(n, *map(float, at)) for n, at in enumerate(lon_lat)], "n int, lon double, lat double"
    )
    return [row.zone for row in api.join_zones(points, zones, "n").orderBy("n").collect()]


def test_each_point_counts_once_on_borders_in_enclaves_and_outside(site):
    bow_tie = shapely.Polygon([(-6, 39), (-5, 40), (-5, 39), (-6, 40)])
    shapes = {"10": WEST, "9": EAST, "enclave": shapely.box(-8.6, 39.4, -8.4, 39.6), "bow": bow_tie}
    zones = read(site, site.file(geojson(shapes), "zones.geojson"))
    points = [(-8.9, 39.1), (-8, 39.5), (-9, 39), (-8.5, 39.5), (-5.9, 39.5), (-5.1, 39.5), (-5.5, 39.9), (0, 0)]
    assert zones_of(site, zones, *points) == ["10", "9", "10", "enclave", "bow", "bow", None, None]
    assert zones.repaired == 1


@pytest.mark.parametrize(("name", "crs"), [("zones.gpkg", "EPSG:3763"), ("zones.shp", "EPSG:32629")])
def test_projected_files_with_islands_and_their_own_column_names(site, name, crs):
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    shapes = shapely.transform(np.array([WEST, EAST, shapely.box(-10, 39, -9.5, 40)]), project, interleaved=False)
    fields = [np.array(["0101", "0102", "0101"], object), np.array(["1 200", "35", "1 200"], object)]
    path = site.folder / name
    pyogrio.raw.write(path, shapely.to_wkb(shapes), fields, ["DICO", "POP"], geometry_type="Polygon", crs=crs)
    with pytest.raises(InputError, match=r"no zone column. Its columns are: DICO, POP"):
        read(site, path)
    zones = read(site, path, zones__columns__zone="dico")
    assert zones.table.select("zone", "population").rows() == [("0101", 1200), ("0102", 35)]
    assert zones_of(site, zones, (-8.5, 39.5), (-7.5, 39.5), (-9.7, 39.5), (-9.2, 39.5)) == [
        "0101",
        "0102",
        "0101",
        None,
    ]


def test_a_zone_across_the_antimeridian(site):
    halves = shapely.multipolygons([shapely.box(179, -17, 180, -16), shapely.box(-180, -17, -179, -16)])
    zones = read(site, site.file(geojson({"fiji": halves}), "zones.geojson"))
    assert zones_of(site, zones, (179.5, -16.5), (-179.5, -16.5), (0, -16.5)) == ["fiji", "fiji", None]
    assert zones.centroids[0].tolist() == [180, -16.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (geojson({"a": shapely.box(1e5, 1e5, 2e5, 2e5)}), "--set zones.crs"),
        (geojson({"a": shapely.Point(1, 1)}), "'a' has no polygon"),
        (geojson({"a": WEST}, population="many"), "'many' is not a population"),
        (geojson({"a": WEST})[:-20], "Cannot read"),
    ],
)
def test_bad_zones_are_named(site, text, message):
    with pytest.raises(InputError, match=message):
        read(site, site.file(text, "zones.geojson"))
