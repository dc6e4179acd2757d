"""People counted on a grid that is fixed to the globe, so that no corner of it depends on where anyone is."""

import numpy as np
import polars as pl
import shapely
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.kernels import Array
from cellpulse.public.formats import GEOMETRY
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on

_KM_PER_DEGREE = 111.195
_SIDES_KM = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0)
_SQUARES_ACROSS = 100


def square_km(mast_xy: Array) -> float:
    """A round side that cuts the bulk of the network into at most a hundred squares across."""
    extent = np.ptp(np.quantile(mast_xy, [0.02, 0.98], axis=0), axis=0).max() / 1000 if len(mast_xy) else 0
    return next((side for side in _SIDES_KM if side * _SQUARES_ACROSS >= extent), _SIDES_KM[-1])


def density_grid(points: DataFrame, side_km: float) -> Figures:
    """The distinct `user`s with a `lat` and `lon` in each square."""
    height = side_km / _KM_PER_DEGREE
    row = F.floor(F.col("lat") / height)
    across = F.greatest(F.round(360 / height * F.cos(F.radians((row + 0.5) * height))), F.lit(1.0))
    squares = points.where(F.col("lat").isNotNull()).select(
        "user", row.alias("row"), across.alias("across"), F.floor(F.col("lon") / 360 * across).alias("column")
    )
    counts = squares.groupBy("row", "across", "column").agg(F.count_distinct("user").alias(SUBSCRIBERS))
    table = pl.DataFrame(counts.toArrow()).sort("row", "column")
    south, width = table["row"].to_numpy() * height, 360 / table["across"].to_numpy()
    west = table["column"].to_numpy() * width
    outlines = shapely.to_wkb(shapely.box(west, south, west + width, south + height)).tolist()
    table = table.with_columns(pl.Series(GEOMETRY, outlines, pl.Binary), side_km=side_km)
    per_km2 = pl.col(SUBSCRIBERS) / side_km**2
    return Figures(
        table, (GEOMETRY, "side_km"), resting_on(SUBSCRIBERS), derived={"subscribers_per_km2": per_km2}, only_map=True
    )
