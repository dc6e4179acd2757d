"""Metres east and north of the network's centre."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyproj
import shapely

from cellpulse.kernels import Array

# Along a meridian of the mean sphere.
METRES_PER_DEGREE = 111_195.0


@dataclass(frozen=True)
class Projection:
    """Azimuthal equidistant on WGS 84. Lengths are right to 0.1% within 500 km of the centre, 2% within 2,000."""

    lat: float
    lon: float

    @classmethod
    def centred_on(cls, lat: Array, lon: Array) -> "Projection":
        """The median of unit vectors: it holds across the antimeridian, and a mistyped mast does not move it."""
        if not len(lat):
            return cls(0.0, 0.0)
        north, east = np.radians(lat), np.radians(lon)
        x, y, z = np.median([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)
        return cls(
            round(float(np.degrees(np.arctan2(z, np.hypot(x, y)))), 4), round(float(np.degrees(np.arctan2(y, x))), 4)
        )

    @cached_property
    def _proj(self) -> pyproj.Proj:
        return pyproj.Proj(proj="aeqd", lat_0=self.lat, lon_0=self.lon, ellps="WGS84")

    def to_metres(self, lat: Array, lon: Array) -> Array:
        """One row of x and y for each position."""
        return np.column_stack(self._proj(lon, lat))

    def to_degrees(self, xy: Array) -> tuple[Array, Array]:
        """Latitudes and longitudes."""
        lon, lat = self._proj(xy[:, 0], xy[:, 1], inverse=True)
        return np.atleast_1d(lat), np.atleast_1d(lon)

    def shapes_to_metres(self, shapes: Array) -> Array:
        return shapely.transform(shapes, lambda degrees: self.to_metres(degrees[:, 1], degrees[:, 0]))

    def shapes_to_degrees(self, shapes: Array) -> Array:
        """In longitude and latitude."""
        return shapely.transform(shapes, lambda xy: np.column_stack(self.to_degrees(xy)[::-1]))

    def bearings(self, xy: Array, steps: Array) -> Array:
        """The direction of a short step from each point, in degrees clockwise from true north."""
        (lat, lon), (next_lat, next_lon) = self.to_degrees(xy), self.to_degrees(xy + steps)
        return np.atleast_1d(pyproj.Geod(ellps="WGS84").inv(lon, lat, next_lon, next_lat)[0]) % 360

    def directions(self, xy: Array, bearings: Array) -> Array:
        """Unit vectors in the projection for bearings from true north, which is not straight up off the centre."""
        up = np.broadcast_to([0.0, 100.0], xy.shape)
        angle = np.radians(bearings - self.bearings(xy, up))
        return np.column_stack([np.sin(angle), np.cos(angle)])
