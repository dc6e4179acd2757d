"""Masts: the antennas at one position, merged."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.errors import WorkspaceError
from cellpulse.kernels import Array
from cellpulse.network.projection import Projection

MAX_MASTS = 2_000_000


@dataclass(frozen=True)
class Masts:
    """Masts in the order of their smallest cell id, so that the smaller index wins a tie as the smaller id would."""

    projection: Projection
    xy: Array
    # That smallest id. A grid point is named after its position, and can be one person's house.
    names: pl.Series
    is_grid_point: Array
    of_antenna: Array

    def __len__(self) -> int:
        return len(self.xy)


def position_name() -> pl.Expr:
    return pl.format("{},{}", pl.col("lat").round(5), pl.col("lon").round(5))


def merge_antennas(antennas: pl.DataFrame, merge_m: float) -> Masts:
    """Antennas within `merge_m` of one another share a mast, at the mean of their distinct positions."""
    from scipy.sparse import coo_array, csgraph  # Only the driver needs these.
    from scipy.spatial import KDTree

    degrees, spot = np.unique(antennas.select("lat", "lon").to_numpy(), axis=0, return_inverse=True)
    if len(degrees) > MAX_MASTS:
        raise WorkspaceError(
            f"The data has {len(degrees):,} positions, and the limit is {MAX_MASTS:,}. "
            "Ingest it into a new workspace with a larger store.grid_m."
        )
    projection = Projection.centred_on(degrees[:, 0], degrees[:, 1])
    xy = projection.to_metres(degrees[:, 0], degrees[:, 1])
    pairs = KDTree(xy).query_pairs(merge_m, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(xy), len(xy)))
    _, site = csgraph.connected_components(links, directed=False)
    _, first_antenna = np.unique(site[spot], return_index=True)
    mast = np.argsort(np.argsort(first_antenna))[site]
    centres = np.column_stack([np.bincount(mast, axis) / np.bincount(mast) for axis in xy.T])
    leaders = antennas[np.sort(first_antenna)]
    position = position_name()
    # A cell that moved gives its id to two masts.
    moved = pl.when(pl.col("cell").is_first_distinct()).then("cell").otherwise(pl.col("cell") + "@" + position)
    names = leaders.select(mast=pl.coalesce(moved, position)).to_series()
    return Masts(projection, centres, names, leaders["cell"].is_null().to_numpy(), mast[spot].astype(np.int32))
