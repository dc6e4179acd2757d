"""The zones of a simulated country: made up around its towns, or given, with the spots that people may live at."""

import numpy as np
import polars as pl
import shapely
from scipy.spatial import KDTree

from cellpulse.network.tessellation import voronoi_cells
from cellpulse.public.formats import GEOMETRY, to_geojson
from cellpulse.simulate.country import Country
from cellpulse.simulate.people import HOME, build_people

_CENSUS_SAMPLE = 100_000
# The operator has one resident in this many.
_RESIDENTS_PER_USER = 20


def town_zones(country: Country) -> bytes:
    """GeoJSON of a zone around each town, with the population that its true homes stand for."""
    users, towns = country.settings.users, len(country.town_xy)
    ids = np.unique(np.linspace(0, users - 1, _CENSUS_SAMPLE).astype(np.int64))
    homes = np.bincount(KDTree(country.town_xy).query(build_people(country, ids).spots[:, HOME])[1], minlength=towns)
    land = shapely.box(*-1.1 * country.half_size, *1.1 * country.half_size)
    shapes = voronoi_cells(country.town_xy, land)
    table = pl.DataFrame(
        {
            "zone": [f"{town + 1:03d}" for town in range(towns)],
            "name": [f"Town {town + 1}" for town in range(towns)],
            "population": np.round(homes * _RESIDENTS_PER_USER * users / len(ids)).astype(np.int64),
            GEOMETRY: shapely.to_wkb(country.projection.shapes_to_degrees(shapes)).tolist(),
        }
    )
    return to_geojson(table)
