"""People counted on a grid that is fixed to the globe, so that no corner of it depends on where anyone is."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.kernels import Array
from cellpulse.network.projection import METRES_PER_DEGREE
from cellpulse.public.formats import GEOMETRY
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on

_SIDES_KM = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0)
_SQUARES_ACROSS = 100


def square_km(mast_xy: Array) -> float:
    """A round side that cuts the bulk of the network into at most a hundred squares across."""
    extent = np.ptp(np.quantile(mast_xy, [0.02, 0.98], axis=0), axis=0).max() / 1000 if len(mast_xy) else 0
    return next((side for side in _SIDES_KM if side * _SQUARES_ACROSS >= extent), _SIDES_KM[-1])


@dataclass(frozen=True)
class MapSquares:
    side_km: float
    # WKB of the squares that hold any of some points, and each point's index among them.
    outlines: pl.Series
    of_point: Array


def map_squares(lat: Array, lon: Array, side_km: float) -> MapSquares:
    height = 1000 * side_km / METRES_PER_DEGREE
    row = np.floor(lat / height)
    width = 360 / np.maximum(np.round(360 / height * np.cos(np.radians((row + 0.5) * height))), 1)
    squares, of_point = np.unique(np.column_stack([row, np.floor(lon / width), width]), axis=0, return_inverse=True)
    south, west = squares[:, 0] * height, squares[:, 1] * squares[:, 2]
    outlines = shapely.to_wkb(shapely.box(west, south, west + squares[:, 2], south + height))
    return MapSquares(side_km, pl.Series(GEOMETRY, outlines.tolist(), pl.Binary), of_point)


def density_grid(points: DataFrame, side_km: float) -> Figures:
    """The distinct `user`s with a `lat` and `lon` in each square."""
    height = 1000 * side_km / METRES_PER_DEGREE
    lat = (F.floor(F.col("lat") / height) + 0.5) * height
    width = 360 / F.greatest(F.round(360 / height * F.cos(F.radians(lat))), F.lit(1.0))
    centres = points.where(F.col("lat").isNotNull()).select(
        "user", lat.alias("lat"), ((F.floor(F.col("lon") / width) + 0.5) * width).alias("lon")
    )
    counts = centres.groupBy("lat", "lon").agg(F.count_distinct("user").alias(SUBSCRIBERS))
    table = pl.DataFrame(counts.toArrow()).sort("lat", "lon")
    squares = map_squares(table["lat"].to_numpy(), table["lon"].to_numpy(), side_km)
    table = table.with_columns(squares.outlines.gather(squares.of_point), side_km=side_km)
    per_km2 = {"subscribers_per_km2": pl.col(SUBSCRIBERS) / side_km**2}
    return Figures(table, (GEOMETRY, "side_km"), resting_on(SUBSCRIBERS), derived=per_km2, only_map=True)
