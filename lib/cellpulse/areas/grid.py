"""The squares that hold points of interest, and how many of each activity. Empty squares are never built."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import shapely

from cellpulse.areas.categories import ACTIVITIES
from cellpulse.areas.pois import Pois
from cellpulse.errors import InputError
from cellpulse.kernels import Array, offsets_of, owners, ranks_within
from cellpulse.network.projection import Projection

MAX_SQUARES = 10_000_000
_CANDIDATES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Squares:
    """`cells` holds each square's column and row, counted from the projection's centre, in ascending order."""

    projection: Projection
    side_m: float
    cells: Array
    counts: Array

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> pl.Series:
        return pl.DataFrame(self.cells, ["x", "y"]).select(square=pl.format("E{}N{}", "x", "y")).to_series()

    def centres(self) -> tuple[Array, Array]:
        """Latitudes and longitudes."""
        return self.projection.to_degrees((self.cells + 0.5) * self.side_m)

    def outlines(self) -> pl.Series:
        """WKB in longitude and latitude."""
        corners = (self.cells[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]).reshape(-1, 2) * self.side_m
        rings = np.column_stack(self.projection.to_degrees(corners)[::-1]).reshape(-1, 4, 2)
        parts = np.array_split(rings, len(rings) // 20_000 + 1)
        return pl.concat(
            [pl.Series(shapely.to_wkb(shapely.polygons(part)).tolist(), dtype=pl.Binary) for part in parts]
        )


def fill_squares(
    pois: Pois, projection: Projection, within: shapely.Geometry | None, side_m: float, fill_km2: float
) -> Squares:
    """A POI counts in the square of a point inside it. An area of up to `fill_km2` counts in all that it covers."""
    inner = shapely.get_coordinates(shapely.point_on_surface(pois.shapes))
    xy = projection.to_metres(inner[:, 1], inner[:, 0])
    kept = np.flatnonzero(np.isfinite(xy).all(axis=1) if within is None else shapely.contains_xy(within, *xy.T))
    polygons = kept[shapely.get_dimensions(pois.shapes[kept]) == 2] if fill_km2 else kept[:0]
    outlines = projection.shapes_to_metres(pois.shapes[polygons])
    filled = (shapely.area(outlines) <= fill_km2 * 1e6) & (shapely.area(outlines) > side_m**2)
    if shapely.area(outlines[filled]).sum() > MAX_SQUARES * side_m**2:
        raise _too_many()
    owner, cells = _covered(outlines[filled], side_m)
    poi = np.concatenate([kept, polygons[filled][owner]])
    cells = np.concatenate([np.floor(xy[kept] / side_m).astype(np.int64), cells])
    mask = pl.col("mask")
    table = (
        pl.DataFrame({"poi": poi, "x": cells[:, 0], "y": cells[:, 1], "mask": pois.masks[poi]})
        .unique(["poi", "x", "y"])
        .group_by("x", "y")
        .agg(((mask & 1 << bit) > 0).sum().alias(name) for bit, name in enumerate(ACTIVITIES))
        .sort("x", "y")
    )
    if table.height > MAX_SQUARES:
        raise _too_many()
    return Squares(projection, side_m, table.select("x", "y").to_numpy(), table.select(ACTIVITIES).to_numpy())


def _covered(outlines: Array, side_m: float) -> tuple[Array, Array]:
    """The squares whose centre lies in an outline: the outline's index, and the square's column and row."""
    bounds = np.floor(shapely.bounds(outlines) / side_m).astype(np.int64)
    low, size = bounds[:, :2], bounds[:, 2:] - bounds[:, :2] + 1
    candidates = size.prod(axis=1)
    # An outline of far-flung parts counts by its point alone.
    candidates[candidates > _CANDIDATES_AT_ONCE] = 0
    found = [np.empty((0, 3), np.int64)]
    batch = np.cumsum(candidates) // _CANDIDATES_AT_ONCE
    for members in (np.flatnonzero(batch == number) for number in np.unique(batch)):
        owner = members[owners(offsets_of(candidates[members]))]
        cells = low[owner] + np.column_stack(np.divmod(ranks_within(candidates[members]), size[owner, 1]))
        shapely.prepare(outlines[members])
        found.append(np.column_stack([owner, cells])[shapely.contains_xy(outlines[owner], *((cells + 0.5) * side_m).T)])
        shapely.destroy_prepared(outlines[members])
    rows = np.concatenate(found)
    return rows[:, 0], rows[:, 1:]


def _too_many() -> InputError:
    return InputError(
        f"The POIs cover over {MAX_SQUARES:,} squares, which is the limit. "
        "Use a smaller map, a larger areas.square_m or a smaller areas.fill_km2."
    )
