"""The network as a table for people: a row per mast, with its Voronoi cell."""

import numpy as np
import polars as pl
import shapely

from cellpulse.network.masts import Masts
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, study_area, voronoi_cells
from cellpulse.settings import NetworkSettings


def mast_table(masts: Masts, settings: NetworkSettings) -> pl.DataFrame:
    radii = delaunay_radii(masts.xy, delaunay_edges(masts.xy, settings.hull_edge_ratio))
    cells = voronoi_cells(masts.xy, study_area(masts.xy, radii))
    outlines = masts.projection.shapes_to_degrees(cells)
    lat, lon = masts.projection.to_degrees(masts.xy)
    return pl.DataFrame(
        {
            "mast": masts.names,
            "lat": lat,
            "lon": lon,
            "antennas": np.bincount(masts.of_antenna),
            "is_grid_point": masts.is_grid_point,
            "delaunay_radius_m": radii,
            "voronoi_km2": shapely.area(cells) / 1e6,
            "voronoi_wkb": pl.Series(shapely.to_wkb(outlines).tolist(), dtype=pl.Binary),
        }
    )
