import numpy as np
import pytest
import shapely
from scipy.spatial import Delaunay

import oracles
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, neighbourhoods, voronoi_cells

SCATTER = np.random.default_rng(0).uniform(0, 50_000, (1500, 2))
GRID = np.mgrid[0:8, 0:8].reshape(2, -1).T * 100.0
LINE = np.array([[0.0, 0], [3000, 4000], [600, 800]])


def radii(xy):
    return delaunay_radii(xy, delaunay_edges(xy, 4))


def test_inner_masts_have_the_papers_radius():
    starts, neighbours = Delaunay(SCATTER).vertex_neighbor_vertices
    inner = np.flatnonzero((abs(SCATTER - 25_000) < 20_000).all(axis=1))
    expected = [
        np.linalg.norm(SCATTER[neighbours[starts[i] : starts[i + 1]]] - SCATTER[i], axis=1).max() for i in inner
    ]
    assert radii(SCATTER)[inner] == pytest.approx(expected)


def test_no_edge_spans_the_hull_or_a_bay():
    coast = SCATTER[(abs(SCATTER[:, 0] - 25_000) > 10_000) | (SCATTER[:, 1] < 20_000)]
    assert radii(coast).min() > 0
    assert radii(coast).max() < 10_000


def test_one_two_three_and_collinear_masts():
    assert radii(LINE[:1]).tolist() == [0]
    assert radii(LINE[:2]).tolist() == [5000, 5000]
    assert radii(LINE).tolist() == [1000, 4000, 4000]
    assert radii(np.array([[0.0, 0], [3000, 0], [0, 4000]])).tolist() == [4000, 5000, 5000]


@pytest.mark.parametrize("xy", [SCATTER[:200], GRID, LINE, LINE[:1]])
def test_neighbourhoods_agree_with_the_oracle(xy):
    offsets, members = neighbourhoods(xy, 2 * radii(xy))
    assert [part.tolist() for part in np.split(members, offsets[1:-1])] == [
        disc.tolist() for disc in oracles.discs(xy, 2 * radii(xy))
    ]


@pytest.mark.parametrize("xy", [SCATTER[:200], GRID, LINE, LINE[:2], LINE[:1]])
def test_voronoi_cells_tile_the_area_and_hold_the_nearest_points(xy):
    cells = voronoi_cells(xy, shapely.buffer(shapely.convex_hull(shapely.multipoints(xy)), 1000))
    assert shapely.area(cells).sum() == pytest.approx(shapely.multipoints(xy).convex_hull.buffer(1000).area, rel=0.01)
    probes = np.resize(xy, (300, 2)) + np.random.default_rng(1).uniform(-600, 600, (300, 2))
    nearest = np.linalg.norm(probes[:, None] - xy, axis=2).argmin(axis=1)
    assert shapely.contains_xy(cells[nearest], *probes.T).all()
