"""What an event says of its position: a cell id, a grid point, or both, as one text.

The store keeps these keys in an append-only list, and each event holds its key's index, the code.
"""

import polars as pl

from cellpulse.network.projection import METRES_PER_DEGREE

MAX_KEYS = 20_000_000
_SEPARATOR = "\x1f"


def cell_key(cell: pl.Expr, lat: pl.Expr, lon: pl.Expr, grid_m: float) -> pl.Expr:
    """Coordinates snap to a global grid: rows `grid_m` apart, each with a point about every `grid_m`."""
    row = (lat * METRES_PER_DEGREE / grid_m).round().cast(pl.Int64)
    points = _points_in_row(row, grid_m)
    column = (lon / 360 * points).round().cast(pl.Int64) % points
    return pl.coalesce(pl.concat_str(cell.fill_null(""), row, column, separator=_SEPARATOR), cell)


def split_keys(keys: pl.Series, grid_m: float) -> pl.DataFrame:
    """The `cell`, `lat` and `lon` of each key, null where it has none."""
    parts = keys.str.split_exact(_SEPARATOR, 2).struct.rename_fields(["cell", "row", "column"]).struct.unnest()
    row, column = pl.col("row").cast(pl.Int64), pl.col("column").cast(pl.Int64)
    return parts.select(
        cell=pl.col("cell").replace("", None),
        lat=_latitude(row, grid_m),
        lon=(column * 360 / _points_in_row(row, grid_m) + 180) % 360 - 180,
    )


def extended(keys: pl.Series, seen: pl.Series) -> pl.Series:
    """The keys, then those of `seen` that are new."""
    return pl.concat([keys, seen.filter(~seen.is_in(keys.implode())).unique().sort()]).rename("key")


def _latitude(row: pl.Expr, grid_m: float) -> pl.Expr:
    return (row * grid_m / METRES_PER_DEGREE).clip(-90, 90)


def _points_in_row(row: pl.Expr, grid_m: float) -> pl.Expr:
    length = 360 * METRES_PER_DEGREE * _latitude(row, grid_m).radians().cos()
    return (length / grid_m).round().cast(pl.Int64).clip(lower_bound=1)
