"""The share of each mast's cell that lies in each square, by a Sedona join (the paper's section 4.2)."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import shapely
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from cellpulse.areas.grid import Squares
from cellpulse.jars import start_sedona
from cellpulse.kernels import Array
from cellpulse.session import distributed, task_count

NO_SQUARE = -1
_SQUARES_PER_TASK = 250_000


def overlay(spark: SparkSession, cells: Array, squares: Squares) -> pl.DataFrame:
    """`cell`, `square` and `weight = area(cell ∩ square) / area(cell)`, for polygons in the squares' projection.

    What is left of a cell goes to NO_SQUARE, so that its weights sum to 1.
    """
    start_sedona(spark)
    side = squares.side_m
    outlines = pa.table(
        {"cell": np.arange(len(cells), dtype=np.int32), "wkb": pa.array(shapely.to_wkb(cells), pa.binary())}
    )
    shapes = distributed(spark, outlines).select("cell", _sedona("ST_GeomFromWKB", "wkb").alias("shape"))
    x, y = np.ascontiguousarray(squares.cells.T) * float(side)
    corners = distributed(spark, pa.table({"square": np.arange(len(squares), dtype=np.int32), "x": x, "y": y}))
    box = _sedona("ST_PolygonFromEnvelope", "x", "y", F.col("x") + side, F.col("y") + side)
    boxes = corners.coalesce(task_count(spark, len(squares) / _SQUARES_PER_TASK)).select("square", box.alias("box"))
    shared = F.when(_sedona("ST_Covers", "shape", "box"), float(side) ** 2).otherwise(
        _sedona("ST_Area", _sedona("ST_Intersection", "shape", "box"))
    )
    pairs = boxes.join(F.broadcast(shapes), _sedona("ST_Intersects", "shape", "box"), "inner")
    parts = pl.DataFrame(pairs.select("cell", "square", shared.alias("area")).toArrow()).sort("cell", "square")
    parts = parts.filter(pl.col("area") > 0)
    weights = parts.select("cell", "square", weight=pl.col("area") / shapely.area(cells)[parts["cell"].to_numpy()])
    left = 1 - np.bincount(weights["cell"], weights["weight"], len(cells))
    rest = pl.DataFrame({"cell": np.arange(len(cells)), "square": NO_SQUARE, "weight": left}, weights.schema)
    return pl.concat([weights, rest.filter(pl.col("weight") > 1e-12)]).sort("cell", "square")


def _sedona(name: str, *arguments: Any) -> Any:
    return F.call_function(name, *(F.col(one) if isinstance(one, str) else one for one in arguments))
