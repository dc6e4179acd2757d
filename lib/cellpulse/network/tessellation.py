"""Delaunay radii, neighbourhoods and Voronoi cells (Csáji et al. 2013, sections 3.1 and 3.3.2)."""

from itertools import chain

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree

from cellpulse.errors import WorkspaceError
from cellpulse.kernels import Array, offsets_of, run_starts

MAX_NEIGHBOUR_PAIRS = 200_000_000
# Masts whose spread across their main axis is under this share of the spread along it stand in a line.
_COLLINEAR = 1e-3
_CHUNK = 20_000
_MIN_MARGIN_M, _LONE_MARGIN_M = 1000, 5000


def delaunay_edges(xy: Array, hull_edge_ratio: float) -> Array:
    """Pairs of Delaunay neighbours, less the long edges that only close the hull.

    An outer edge goes if it is `hull_edge_ratio` times longer than the shortest other edges at both its ends.
    That lays bare the edges behind it, which are judged in turn.
    """
    if len(xy) < 2:
        return np.empty((0, 2), np.int64)
    centred = xy - xy.mean(axis=0)
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    if spread[1] <= _COLLINEAR * spread[0]:
        along = np.argsort(centred @ axes[0])
        return np.column_stack([along[:-1], along[1:]])
    triangles = Delaunay(centred).simplices.astype(np.int64)
    sides = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]], axis=2)
    keys, side_edge = np.unique(sides[..., 0] * len(xy) + sides[..., 1], return_inverse=True)
    edges = np.column_stack(np.divmod(keys, len(xy)))
    side_edge = side_edge.reshape(-1, 3)
    length = edge_lengths(xy, edges)
    too_long = length > hull_edge_ratio * _local_spacing(edges, length, len(xy))[edges].max(axis=1)
    faces = np.bincount(side_edge.ravel())
    suspects = side_edge[too_long[side_edge].any(axis=1)]
    while (peeled := (too_long & (faces < 2))[suspects].any(axis=1)).any():
        np.subtract.at(faces, suspects[peeled].ravel(), 1)
        suspects = suspects[~peeled]
    return edges[~too_long | (faces == 2)]


def edge_lengths(xy: Array, edges: Array) -> Array:
    return np.linalg.norm(xy[edges[:, 0]] - xy[edges[:, 1]], axis=1)


def delaunay_radii(xy: Array, edges: Array) -> Array:
    """Equation 9: the distance to each mast's farthest Delaunay neighbour; 0 for a lone mast."""
    radii = np.zeros(len(xy))
    np.maximum.at(radii, edges.ravel(), np.repeat(edge_lengths(xy, edges), 2))
    return radii


def neighbourhoods(xy: Array, reach: Array) -> tuple[Array, Array]:
    """Equation 11: the masts within each mast's `reach`, itself included, as offsets into one ascending list."""
    # On a regular grid masts stand exactly at the reach; rounding must not decide.
    tree, reach = KDTree(xy), reach * (1 + 1e-9)
    offsets = offsets_of(tree.query_ball_point(xy, reach, return_length=True))
    if offsets[-1] > MAX_NEIGHBOUR_PAIRS:
        raise WorkspaceError(
            f"The masts' neighbourhoods hold {offsets[-1]:,} pairs, and the limit is {MAX_NEIGHBOUR_PAIRS:,}. "
            "Lower network.neighbourhood_radii, or ingest with a larger store.grid_m."
        )
    members = np.empty(offsets[-1], np.int32)
    for start in range(0, len(xy), _CHUNK):
        end = min(start + _CHUNK, len(xy))
        found = tree.query_ball_point(xy[start:end], reach[start:end], return_sorted=True)
        members[offsets[start] : offsets[end]] = np.fromiter(chain.from_iterable(found), np.int32)
    return offsets, members


def study_area(xy: Array, radii: Array) -> shapely.Geometry:
    """The masts' convex hull, widened by their usual Delaunay radius."""
    margin = max(_MIN_MARGIN_M, float(np.median(radii))) if len(xy) > 1 else _LONE_MARGIN_M
    return shapely.buffer(shapely.convex_hull(shapely.multipoints(xy)), margin)


def voronoi_cells(xy: Array, area: shapely.Geometry) -> Array:
    """Each mast's Voronoi polygon, clipped to the area."""
    # GEOS can fail on points that are cocircular to the last bit, as on a grid; a millimetre prevents it.
    points = shapely.multipoints(xy + np.random.default_rng(0).uniform(-1e-3, 1e-3, xy.shape))
    if len(xy) == 1:
        return np.array([area])
    cells = shapely.get_parts(shapely.voronoi_polygons(points, extend_to=area, ordered=True))
    shapely.prepare(area)
    crossing = ~shapely.contains(area, cells)
    cells[crossing] = shapely.intersection(cells[crossing], area)
    return cells


def _local_spacing(edges: Array, length: Array, masts: int) -> Array:
    """The mean of each mast's two shortest edges; the shortest alone if the mast has only two."""
    end, length = edges.ravel(), np.repeat(length, 2)
    order = np.lexsort((length, end))
    first = np.flatnonzero(run_starts(end[order]))
    second = first + (np.bincount(end)[end[order[first]]] > 2)
    spacing = np.zeros(masts)
    spacing[end[order[first]]] = (length[order[first]] + length[order[second]]) / 2
    return spacing
