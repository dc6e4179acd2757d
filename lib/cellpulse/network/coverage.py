"""What the default method knows of the radio network: each mast's sectors, its rivals and its spacing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.kernels import Array, offsets_of, ranks_within
from cellpulse.network.masts import Masts
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii

RIVALS = 18
NO_MAST = -1
_USUAL_BEAMWIDTH = 65.0
# Carriers that point within this many degrees share a sector.
_SECTOR_STEP = 15
_LONE_SPACING_M = 5000.0
# A grid point's place takes in the points that touch it.
_GRID_REACH = 1.6


@dataclass(frozen=True)
class Coverage:
    """Sectors are grouped by mast. A cell with no azimuth is a sector of its own, with a zero `facing`."""

    sector_of_antenna: Array
    sector_mast: Array
    sector_offsets: Array
    # A unit vector in the projection, and the width in radians at which the signal has halved.
    facing: Array
    beamwidth: Array
    # For each mast: itself, then the masts that may also serve a spot that it serves, padded with NO_MAST.
    rivals: Array
    spacing_m: Array
    # How far from the mast a spot that it serves can be.
    reach_m: Array


def build_coverage(masts: Masts, antennas: pl.DataFrame, grid_m: float, hull_edge_ratio: float) -> Coverage:
    width = pl.col("beamwidth").fill_null(_USUAL_BEAMWIDTH)
    azimuth = pl.when(width < 360).then("azimuth")
    heading = pl.coalesce((azimuth / _SECTOR_STEP).round() % (360 / _SECTOR_STEP), 1000 + pl.int_range(pl.len()))
    table = antennas.with_columns(mast=masts.of_antenna).select("mast", heading=heading, azimuth=azimuth, width=width)
    table = table.with_columns(sector=pl.struct("mast", "heading").rank("dense") - 1)
    sectors = table.unique("sector", keep="first").sort("sector")
    mast = sectors["mast"].to_numpy()
    facing = masts.projection.directions(masts.xy[mast], sectors["azimuth"].fill_null(0).to_numpy())
    facing[sectors["azimuth"].is_null().to_numpy()] = 0
    rivals = np.full((len(masts), RIVALS), NO_MAST, np.int32)
    spacing, reach = np.full(len(masts), grid_m), np.full(len(masts), grid_m)
    for is_grid in np.unique(masts.is_grid_point):
        own = np.flatnonzero(masts.is_grid_point == is_grid)
        if is_grid:
            near = _nearest(masts.xy[own], _GRID_REACH * grid_m)[1]
        else:
            near, spacing[own], reach[own] = _radio_rivals(masts.xy[own], hull_edge_ratio)
        rivals[own] = np.append(own, NO_MAST)[near]
    return Coverage(
        table["sector"].to_numpy().astype(np.int32),
        mast,
        offsets_of(np.bincount(mast)),
        facing,
        np.radians(sectors["width"].to_numpy()),
        rivals,
        spacing,
        reach,
    )


def _nearest(xy: Array, within_m: float = np.inf) -> tuple[Array, Array]:
    """Distances and indices, each point first; where there are too few, infinity and `len(xy)`."""
    from scipy.spatial import KDTree  # Only the driver needs it.

    return KDTree(xy).query(xy, RIVALS, distance_upper_bound=within_m)


def _radio_rivals(xy: Array, hull_edge_ratio: float) -> tuple[Array, Array, Array]:
    """Delaunay neighbours first, so that a mast at a town's edge has rivals on its open side; then the nearest."""
    distance, near = _nearest(xy)
    if len(xy) == 1:
        return near, np.array([_LONE_SPACING_M]), np.array([_LONE_SPACING_M])
    spacing = distance[:, 1 : min(len(xy), 5)].mean(axis=1)
    edges = delaunay_edges(xy, hull_edge_ratio)
    index = np.arange(len(xy))
    pairs = np.concatenate([np.column_stack([index, index]), edges, edges[:, ::-1]])
    others = np.column_stack([index.repeat(RIVALS), near.ravel()])[near.ravel() < len(xy)]
    tier = np.repeat([0, 1], [len(pairs), len(others)])
    pairs = np.concatenate([pairs, others])
    length = np.linalg.norm(xy[pairs[:, 0]] - xy[pairs[:, 1]], axis=1)
    table = pl.DataFrame({"mast": pairs[:, 0], "rival": pairs[:, 1], "tier": tier, "length": length})
    table = table.sort("mast", "tier", "length", "rival").unique(["mast", "rival"], keep="first", maintain_order=True)
    slot = ranks_within(np.bincount(table["mast"]))
    near[table["mast"].to_numpy()[slot < RIVALS], slot[slot < RIVALS]] = table["rival"].to_numpy()[slot < RIVALS]
    return near, spacing, np.minimum(delaunay_radii(xy, edges), 4 * spacing)
