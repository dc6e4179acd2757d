"""From a network's activity and a map to the tables of the `areas` step."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from pyspark.sql import SparkSession

from cellpulse.areas.categories import ACTIVITIES
from cellpulse.areas.grid import Squares, fill_squares
from cellpulse.areas.network import Network
from cellpulse.areas.overlay import NO_SQUARE, overlay
from cellpulse.areas.pois import Pois
from cellpulse.areas.profiles import find_profiles
from cellpulse.areas.rhythms import EVERYWHERE, Rhythms, distances_from_average
from cellpulse.areas.silhouette import positive_shares
from cellpulse.clock import Calendar, day_date, weekday
from cellpulse.errors import InputError
from cellpulse.kernels import Array
from cellpulse.public.formats import GEOMETRY
from cellpulse.settings import Settings

NO_POIS = "no POIs"
# Without a map, each of up to this many cells is a cluster of its own.
_MAX_LONE_CELLS = 30


@dataclass(frozen=True)
class LandUse:
    grid: Squares
    # `square`, `lat`, `lon`, `cluster` and the POIs of each activity.
    squares: pl.DataFrame
    # `mast`, `square`, `weight`
    overlay: pl.DataFrame
    # A row for each cluster: its squares, mix and silhouettes.
    profiles: pl.DataFrame
    # By mast and cluster, NO_POIS last.
    weights: Array


@dataclass(frozen=True)
class Areas:
    """docs/areas.md gives the tables' columns."""

    land_use: LandUse | None
    clusters: pl.DataFrame
    weekdays: pl.DataFrame
    curves: pl.DataFrame
    hours: pl.DataFrame
    events: pl.DataFrame
    day_maps: pl.DataFrame | None


def find_areas(
    spark: SparkSession, network: Network, pois: Pois | None, calendar: Calendar, settings: Settings
) -> Areas:
    land_use, units = _land_use(spark, network, pois, settings) if pois else None, len(network.names)
    if land_use:
        names, weights = [*land_use.profiles["cluster"], NO_POIS], land_use.weights
    else:
        active = np.flatnonzero(network.activity.amounts.sum(axis=1))
        active = active[: _MAX_LONE_CELLS * (1 < len(active) <= _MAX_LONE_CELLS)]
        names, weights = [f"cell {name}" for name in network.names[active]], np.arange(units)[:, None] == active
    rhythms = Rhythms(
        network.activity, np.column_stack([weights, np.ones(units)]), [*names, EVERYWHERE], calendar, settings.areas
    )
    weekdays, curves, hours = rhythms.daily(), rhythms.curves(), rhythms.hourly()
    events = rhythms.events(hours)
    clusters = _clusters(rhythms, weekdays, curves, land_use)
    return Areas(land_use, clusters, weekdays, curves, hours, events, _day_maps(network, hours, events))


def _land_use(spark: SparkSession, network: Network, pois: Pois, settings: Settings) -> LandUse:
    ground, wanted = network.ground, settings.areas
    if ground is None:
        raise InputError("To lay the activity over the map, give its cells with --cells, or its polygons with --zones.")
    grid = fill_squares(
        pois, ground.projection, ground.area, wanted.square_m, wanted.fill_km2 * (wanted.method != "paper")
    )
    shares = overlay(spark, ground.cells, grid) if len(grid) else None
    if shares is None or (shares["square"] == NO_SQUARE).all():
        raise InputError(
            f"No POI lies within the network, which is around latitude {ground.projection.lat}, longitude "
            f"{ground.projection.lon}. Check that the map covers it, and that lat and lon are not swapped."
        )
    found = find_profiles(grid.counts, wanted.neighbours, wanted.max_clusters)
    weights = np.zeros((len(ground.cells), len(found.names) + 1))
    np.add.at(weights, (shares["cell"], np.append(found.of_square, -1)[shares["square"]]), shares["weight"].to_numpy())
    names, (lat, lon), sizes = grid.names, grid.centres(), np.bincount(found.of_square)
    squares = pl.DataFrame(
        {"square": names, "lat": lat, "lon": lon, "cluster": pl.Series(found.names).gather(found.of_square)}
    )
    profiles = pl.DataFrame({"cluster": found.names, "squares": sizes, "area_km2": sizes * wanted.square_m**2 / 1e6})
    quality = positive_shares(
        network.activity, shares, found.of_square, wanted.silhouette_sample, settings.analysis.seed
    )
    profiles = profiles.hstack(pl.DataFrame(found.mixes, ACTIVITIES, orient="row")).with_row_index("number")
    return LandUse(
        grid,
        squares.hstack(pl.DataFrame(grid.counts, ACTIVITIES, orient="row")),
        pl.DataFrame(
            {
                "mast": network.names.gather(shares["cell"]),
                "square": names.append(pl.Series([NO_POIS])).gather(shares["square"]),
                "weight": shares["weight"],
            }
        ),
        profiles.join(quality, on="number", how="left", maintain_order="left").drop("number"),
        weights,
    )


def _clusters(rhythms: Rhythms, weekdays: pl.DataFrame, curves: pl.DataFrame, land_use: LandUse | None) -> pl.DataFrame:
    weekend = np.flatnonzero(rhythms.calendar.is_weekend(np.arange(7))).tolist()
    table = pl.DataFrame({"cluster": rhythms.names, "activity": np.nansum(rhythms.amounts, axis=(1, 2))})
    table = table.with_columns(activity_per_day=pl.col("activity") / np.isfinite(rhythms.amounts[-1]).any(axis=1).sum())
    parts = [
        weekdays.group_by("cluster").agg(
            pl.max("subscribers"), weekend_share=pl.col("share").filter(pl.col("weekday").is_in(weekend)).sum()
        ),
        distances_from_average(curves)
        .with_columns(day="distance_" + pl.col("day"))
        .pivot("day", index="cluster", values="distance"),
    ]
    for part in [land_use.profiles, *parts] if land_use else parts:
        table = table.join(part, on="cluster", how="left", maintain_order="left")
    return (
        table.with_columns(activity_per_km2_day=pl.col("activity_per_day") / pl.col("area_km2")) if land_use else table
    )


def _day_maps(network: Network, hours: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame | None:
    """Activity by map square on the most exceptional day, and on the most typical one of the same weekday."""
    activity, ground = network.activity, network.ground
    if ground is None:
        return None
    day, oddness = pl.col("time").dt.epoch("d").alias("day"), pl.col("score").abs().clip(0, 10)
    days = (
        hours.group_by(day)
        .agg(pl.col("activity").count().alias("hours"), oddness=oddness.mean())
        .filter(pl.col("hours") > 0)
    )
    candidates, chosen = (
        days.sort(pl.col("hours") < days["hours"].max(), "oddness", "day", nulls_last=True)["day"].to_numpy(),
        {},
    )
    if events.height:
        strength = (pl.col("hours") * pl.col("peak_deviations").abs().clip(0, 10)).sum()
        middle = (pl.col("start") + (pl.col("end") - pl.col("start")) / 2).dt.epoch("d").alias("day")
        chosen["exceptional"] = events.group_by(middle).agg(strength).sort("hours", "day")["day"][-1]
        candidates = candidates[
            (weekday(candidates) == weekday(chosen["exceptional"])) & (candidates != chosen["exceptional"])
        ]
    maps = []
    for kind, number in ({"typical": int(candidates[0])} | chosen if len(candidates) else chosen).items():
        at, count = number - activity.first_day, len(ground.map.outlines)
        amounts = np.bincount(ground.map.of_point, activity.amounts[:, 24 * at : 24 * at + 24].sum(axis=1), count)
        people = (
            activity.witnesses.map_days[:count, [at]].toarray().ravel()
            if activity.witnesses
            else np.full(count, np.nan)
        )
        columns = {"kind": kind, "day": day_date(number), GEOMETRY: ground.map.outlines, "side_km": ground.map.side_km}
        maps.append(pl.DataFrame(columns | {"activity": amounts, "subscribers": people}).filter(pl.col("activity") > 0))
    return pl.concat(maps).fill_nan(None) if maps else None
