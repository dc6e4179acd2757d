"""How far places lie from the borders of their zones."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from cellpulse.kernels import Array
from cellpulse.network.projection import METRES_PER_DEGREE
from cellpulse.zones.polygons import Zones


@dataclass(frozen=True)
class Borders:
    """Each zone's outline in metres, by the scale at its own centroid."""

    ids: pl.Series
    outlines: Array
    scales: Array
    eastward: bool

    @classmethod
    def of(cls, zones: Zones) -> "Borders":
        shrink = np.cos(np.radians(zones.centroids[:, 1]))
        scales = METRES_PER_DEGREE * np.column_stack([shrink, np.ones(len(zones))])
        outlines = shapely.boundary(zones.shapes)
        points, owner = shapely.get_coordinates(outlines, return_index=True)
        return cls(
            zones.table["zone"], shapely.set_coordinates(outlines, points * scales[owner]), scales, zones.eastward
        )

    def metres_from(self, zone: pl.Series, lat: Array, lon: Array) -> Array:
        own = zone.replace_strict(self.ids, np.arange(len(self.ids)), return_dtype=pl.Int64).to_numpy()
        points = shapely.points(np.column_stack([lon % 360 if self.eastward else lon, lat]) * self.scales[own])
        # `shortest_line` uses a prepared outline's index, and `distance` does not.
        shapely.prepare(self.outlines)
        return np.asarray(shapely.length(shapely.shortest_line(self.outlines[own], points)))
