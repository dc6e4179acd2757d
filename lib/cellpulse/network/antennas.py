"""Antennas: where each cell stood, and when. Resolves the store's codes to them as of each event's time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cellpulse.ids import id_order
from cellpulse.kernels import Array, jit
from cellpulse.store.cell_keys import split_keys

# `valid_from` and `valid_to` are instants; `valid_to` is excluded, and null is open.
CELL_TABLE = pl.Schema(
    {"cell": pl.String()}
    | dict.fromkeys(("lat", "lon", "azimuth", "beamwidth"), pl.Float64())
    | dict.fromkeys(("valid_from", "valid_to"), pl.Int64())
)
NOWHERE = -1
ALWAYS = (-(2**62), 2**62)


@dataclass(frozen=True)
class Antennas:
    """One row of `table` for each cell and validity period, in the order of ids; then one for each grid point.

    Grid points have no `cell`. They stand in where an event has coordinates and its cell is not in the table.
    """

    table: pl.DataFrame
    # By code: its first row in the table, and how many rows it has.
    first_row: Array
    row_count: Array

    def locate(self, codes: Array, instants: Array) -> Array:
        """The row of each event's antenna, or NOWHERE."""
        starts, ends = self.table["start"].to_numpy(), self.table["end"].to_numpy()
        return _as_of(codes, instants, self.first_row, self.row_count, starts, ends)


def build_antennas(cells: pl.DataFrame, keys: pl.Series, grid_m: float, span: tuple[int, int] = ALWAYS) -> Antennas:
    """The antennas in service at some time in `span`. A cell's period ends, at the latest, where its next starts."""
    dated = cells.with_columns(start=pl.col("valid_from").fill_null(ALWAYS[0])).sort(*id_order("cell"), "start")
    following = pl.when(pl.col("cell") == pl.col("cell").shift(-1)).then(pl.col("start").shift(-1))
    dated = dated.with_columns(end=pl.min_horizontal("valid_to", following, ALWAYS[1]))
    in_service = dated.filter(pl.col("start") < span[1], pl.col("end") > span[0]).drop("valid_from", "valid_to")
    rows = in_service.with_row_index("row").group_by("cell").agg(first=pl.col("row").min(), count=pl.len())
    by_code = split_keys(keys, grid_m).join(rows, on="cell", how="left", maintain_order="left")
    points = by_code.filter(pl.col("first").is_null()).select("lat", "lon").drop_nulls().unique().sort("lat", "lon")
    by_code = by_code.join(
        points.with_row_index("point", in_service.height), on=["lat", "lon"], how="left", maintain_order="left"
    ).select(
        first=pl.coalesce("first", "point", 0).cast(pl.Int32),
        count=pl.coalesce("count", pl.col("point").is_not_null()).cast(pl.Int32),
    )
    points = points.with_columns(start=pl.lit(ALWAYS[0]), end=pl.lit(ALWAYS[1]))
    table = pl.concat([in_service, points], how="diagonal", rechunk=True)
    return Antennas(table, by_code["first"].to_numpy(), by_code["count"].to_numpy())


@jit
def _as_of(codes: Array, instants: Array, first_row: Array, row_count: Array, starts: Array, ends: Array) -> Array:
    rows = np.full(len(codes), NOWHERE, np.int32)
    for event, code in enumerate(codes):
        if code < 0:
            continue
        for row in range(first_row[code], first_row[code] + row_count[code]):
            if starts[row] <= instants[event] < ends[row]:
                rows[event] = row
                break
    return rows
