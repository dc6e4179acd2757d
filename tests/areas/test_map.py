import numpy as np
import pytest
import shapely
from sklearn.metrics import adjusted_rand_score, homogeneity_score, silhouette_samples

from cellpulse.areas.categories import ACTIVITIES, read_categories
from cellpulse.areas.grid import Squares, fill_squares
from cellpulse.areas.overlay import NO_SQUARE, overlay
from cellpulse.areas.pois import read_pois
from cellpulse.areas.profiles import find_profiles
from cellpulse.areas.silhouette import silhouettes
from cellpulse.errors import InputError
from cellpulse.network.projection import Projection
from cellpulse.network.tessellation import voronoi_cells
from cellpulse.settings.inputs import PoiFormat
from support import DATA, needs_data

# As Overpass writes it, the nodes last: a factory 300 m wide with a yard, a platform, a bakery and a bench.
OSM = """<osm version="0.6">
<relation id="1"><member type="way" ref="1" role="outer"/><member type="way" ref="2" role="inner"/>
  <tag k="type" v="multipolygon"/><tag k="landuse" v="industrial"/></relation>
<way id="2"><nd ref="5"/><nd ref="6"/><nd ref="7"/><nd ref="8"/><nd ref="5"/><tag k="leisure" v="park"/></way>
<way id="1"><nd ref="1"/><nd ref="2"/><nd ref="3"/><nd ref="4"/><nd ref="1"/></way>
<way id="3"><nd ref="9"/><nd ref="404"/><tag k="railway" v="platform"/></way>
<node id="10" lat="0.0102" lon="0.0102"><tag k="shop" v="bakery"/></node>
<node id="9" lat="0.0202" lon="0.0202"><tag k="amenity" v="bench"/></node>
<node id="1" lat="0" lon="0"/><node id="2" lat="0" lon="0.0027"/>
<node id="3" lat="0.0027" lon="0.0027"/><node id="4" lat="0.0027" lon="0"/>
<node id="5" lat="0.0009" lon="0.0009"/><node id="6" lat="0.0009" lon="0.0018"/>
<node id="7" lat="0.0018" lon="0.0018"/><node id="8" lat="0.0018" lon="0.0009"/>
</osm>"""


def names_of(mask):
    return {name for bit, name in enumerate(ACTIVITIES) if mask >> bit & 1}


def test_nodes_ways_and_multipolygons_fill_their_squares(site):
    pois = read_pois(site.workspace, site.file(OSM, "map.osm"), PoiFormat(), read_categories())
    for fill_km2, factory, yard in ((2, 32, 4), (0, 1, 1)):
        counts = fill_squares(pois, Projection(0, 0), None, 50, fill_km2).counts.sum(axis=0)
        found = {name: count for name, count in zip(ACTIVITIES, counts, strict=True) if count}
        assert found == {"working": factory, "outdoor": yard, "eating": 1, "shopping": 1, "transport": 1}


@pytest.mark.parametrize(
    ("category", "activities"),
    [
        ("Eating", {"eating"}),
        ("Fast Food", {"eating"}),
        ("shop=anything", {"shopping"}),
        ("shop=hairdresser", {"outdoor"}),
        ("shop=vacant", set()),
        ("pub;office", {"entertainment", "working"}),
        ("*", set()),
    ],
)
def test_categories(category, activities):
    assert names_of(read_categories().of_text(category)) == activities


def test_a_users_own_categories_replace_ours():
    assert names_of(read_categories(b'[sport]\namenity = ["pub"]').of_text("pub;cafe")) == {"sport"}
    with pytest.raises(InputError, match="mine has 'sports'"):
        read_categories(b"[sports]", "mine")


def test_planted_land_uses_are_found_in_any_row_order():
    random = np.random.default_rng(0)
    truth = random.integers(4, size=3000)
    rates = np.full((4, 10), 0.02)
    rates[0, 9], rates[1, 8], rates[2, :2], rates[3, 4] = 3, 3, 4, 3
    counts = random.poisson(rates[truth]) + (rates[truth] > 1)
    found, order = find_profiles(counts, 40, 30), random.permutation(3000)
    assert homogeneity_score(truth, found.of_square) > 0.97
    assert len(found.names) <= 5
    assert {"residential", "working", "education"} < set(found.names)
    assert (find_profiles(counts[order], 40, 30).of_square == found.of_square[order]).all()


@pytest.mark.parametrize("kinds", [1, 2, 10])
def test_squares_of_one_activity_each_make_a_cluster_for_each(kinds):
    assert sorted(find_profiles(np.eye(10, dtype=int)[:kinds].repeat(3, axis=0), 40, 30).names) == sorted(
        ACTIVITIES[:kinds]
    )


def test_weights_are_shapelys_areas_and_sum_to_one(spark):
    random = np.random.default_rng(1)
    cells = voronoi_cells(
        np.vstack([random.uniform(-400, 400, (12, 2)), [[5000, 0]]]), shapely.box(-600, -600, 6000, 600)
    )
    corners = np.unique(random.integers(-14, 14, (300, 2)), axis=0)
    found = overlay(spark, cells, Squares(Projection(0, 0), 50, corners, None))
    boxes = shapely.box(*(corners.T * 50), *(corners.T * 50 + 50))
    exact = shapely.area(shapely.intersection(cells[:, None], boxes)) / shapely.area(cells)[:, None]
    weights = np.zeros((13, len(corners) + 1))
    weights[found["cell"], found["square"]] = found["weight"]
    assert weights[:, :-1] == pytest.approx(exact, abs=1e-12)
    assert weights.sum(axis=1) == pytest.approx(1)
    assert found.filter(cell=12).rows() == [(12, NO_SQUARE, 1)]


def test_silhouettes_are_scikit_learns():
    random = np.random.default_rng(2)
    labels = np.append(random.integers(3, size=80), 7)
    points = random.normal(size=(81, 5)) + labels[:, None]
    assert silhouettes(points, labels) == pytest.approx(silhouette_samples(points, labels))


@needs_data
def test_trentos_clusters_hold_when_the_neighbours_halve_or_double(site):
    pois = read_pois(site.workspace, DATA / "trento" / "trento.osm.pbf", PoiFormat(), read_categories())
    counts = fill_squares(pois, Projection(46.1, 11.1), None, 50, 2).counts
    usual = find_profiles(counts, 40, 30).of_square
    assert min(adjusted_rand_score(usual, find_profiles(counts, k, 30).of_square) for k in (20, 80)) > 0.85
