"""What activity is counted by, with the ground that each stands for: the store's masts, or given cells or polygons."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import shapely

from cellpulse.areas.activity import Activity, count_activity
from cellpulse.areas.summed import Summed
from cellpulse.errors import InputError
from cellpulse.kernels import Array
from cellpulse.network.masts import Masts, merge_antennas
from cellpulse.network.projection import Projection
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, study_area, voronoi_cells
from cellpulse.places.transforms import require_positions
from cellpulse.public.density import MapSquares, map_squares, square_km
from cellpulse.settings import NetworkSettings
from cellpulse.store.histories import Histories
from cellpulse.zones.polygons import Zones


@dataclass(frozen=True)
class Ground:
    projection: Projection
    # A polygon in metres for each unit.
    cells: Array
    # POIs outside it are left out. None where its outline would show where people have been.
    area: shapely.Geometry | None
    map: MapSquares


@dataclass(frozen=True)
class Network:
    names: pl.Series
    activity: Activity
    ground: Ground | None = None
    notes: list[str] = field(default_factory=list)


def stored_network(histories: Histories) -> Network:
    require_positions(histories)
    ground = _around(histories.masts, histories.settings.network)
    return Network(histories.masts.names, count_activity(histories, ground.map.of_point), ground)


def summed_network(
    summed: Summed, cells: pl.DataFrame | None, zones: Zones | None, settings: NetworkSettings
) -> Network:
    """With neither a cell table nor polygons, the cells have no ground."""
    ground = None
    if zones is not None:
        ids = names = zones.table["zone"]
        unit, (lon, lat) = pl.int_range(len(zones), eager=True), zones.centroids.T
        projection = _steady(Projection.centred_on(lat, lon))
        shapes = shapely.make_valid(projection.shapes_to_metres(zones.shapes), method="structure", keep_collapsed=False)
        area = shapely.convex_hull(shapely.geometrycollections(shapes))
        ground = Ground(projection, shapes, area, map_squares(lat, lon, square_km(projection.to_metres(lat, lon))))
    elif cells is not None:
        latest = cells.sort("cell", "valid_from").unique("cell", keep="last", maintain_order=True)
        masts = merge_antennas(latest, settings.merge_m)
        ids, names, unit, ground = latest["cell"], masts.names, pl.Series(masts.of_antenna), _around(masts, settings)
    else:
        ids = names = summed.cells
        unit = pl.int_range(len(ids), eager=True)
    unknown = summed.cells.filter(~summed.cells.is_in(ids.implode()))
    if 2 * len(unknown) > len(summed.cells):
        raise InputError(
            f"The activity has cells such as {unknown[0]!r}, and the cells or polygons ids such as {ids[0]!r}."
        )
    notes = (
        [f"Cells left out for having no position: {len(unknown):,}, such as {unknown[0]!r}."] if len(unknown) else []
    )
    return Network(names, summed.by_unit(ids, unit, len(names)), ground, summed.notes + notes)


def _around(masts: Masts, settings: NetworkSettings) -> Ground:
    lat, lon = masts.projection.to_degrees(masts.xy)
    projection = _steady(masts.projection)
    xy = projection.to_metres(lat, lon)
    area = study_area(xy, delaunay_radii(xy, delaunay_edges(xy, settings.hull_edge_ratio)))
    public_area = None if masts.is_grid_point.any() else area
    return Ground(projection, voronoi_cells(xy, area), public_area, map_squares(lat, lon, square_km(xy)))


def _steady(projection: Projection) -> Projection:
    """A round centre, so that the squares stay where they are when a few masts change."""
    return Projection(float(np.round(projection.lat, 1)), float(np.round(projection.lon, 1)))
