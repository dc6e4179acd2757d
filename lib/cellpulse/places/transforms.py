"""From users' histories to labelled, ranked places."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from cellpulse.errors import NoDataError
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, edge_lengths, neighbourhoods
from cellpulse.places.clustering import Clustering, fit_clusters
from cellpulse.places.found import FOUND_SCHEMA, HOME, OTHER, Method, PlaceRows, unpack_patterns
from cellpulse.places.paper import PaperMethod
from cellpulse.places.patterns import Week, nearest_centre
from cellpulse.places.summaries import cluster_table, combinations, rhythms, time_shares
from cellpulse.store.histories import Histories

SWEEP = range(2, 11)
# A lone mast has no neighbour to bound its cell.
_LONE_CELL_RADIUS_M = 5000.0


@dataclass(frozen=True)
class Places:
    """The tables of the `places` step; docs/outputs.md gives their columns. Call `release` when done with them."""

    places: DataFrame
    combinations: pl.DataFrame
    rhythms: pl.DataFrame
    time_shares: pl.DataFrame
    clusters: pl.DataFrame
    cached: tuple[DataFrame, ...]

    def release(self) -> None:
        for frame in self.cached:
            frame.unpersist()


def find_places(histories: Histories) -> Places:
    """Each person's frequent places, labelled home, work or other, and their summaries."""
    settings = histories.settings
    if not (histories.antennas.row_count > 0).any():
        raise NoDataError(
            "No event has a position. Give --cells with the events' cell ids, or events with lat and lon."
        )
    found = histories.map_users(PlaceRows(_paper_method(histories), histories.masts), FOUND_SCHEMA).persist()
    ks = SWEEP if settings.places.sweep else [settings.places.clusters]
    week = Week.of(histories.calendar, settings.places)
    fits = fit_clusters(found, ks, week, settings.places.cluster_sample, settings.analysis.seed)
    ranked = _ranked(_labelled(found, fits.get(settings.places.clusters)), histories.partitions).persist()
    weekly = rhythms(ranked)
    return Places(
        ranked.drop("number", "pattern"),
        combinations(ranked),
        weekly,
        time_shares(weekly),
        cluster_table(fits),
        (ranked, found),
    )


def _paper_method(histories: Histories) -> Method:
    xy, network = histories.masts.xy, histories.settings.network
    edges = delaunay_edges(xy, network.hull_edge_ratio)
    around = neighbourhoods(xy, network.neighbourhood_radii * delaunay_radii(xy, edges))
    degree = np.bincount(edges.ravel(), minlength=len(xy))
    total = np.bincount(edges.ravel(), np.repeat(edge_lengths(xy, edges), 2), len(xy))
    cell_radius = np.where(degree > 0, total / np.maximum(degree, 1) / 2, _LONE_CELL_RADIUS_M)
    return PaperMethod(histories.masts, around, cell_radius, len(histories.days), histories.settings.places.paper)


def _labelled(found: DataFrame, clustering: Clustering | None) -> DataFrame:
    if clustering is None:
        return found.withColumns({"cluster": F.lit(None).cast("int"), "label": F.lit(None).cast("string")})
    centres = clustering.centres

    @F.pandas_udf("int")  # type: ignore[call-overload, untyped-decorator]
    def cluster(pattern: pd.Series) -> pd.Series:
        return pd.Series(nearest_centre(unpack_patterns(pattern), centres))

    names = F.array(*map(F.lit, clustering.names))
    return found.withColumn("cluster", cluster("pattern")).withColumn("label", names[F.col("cluster")])


def _ranked(places: DataFrame, partitions: int) -> DataFrame:
    """The main home first, then the main workplace, then the rest by their events."""
    by_use = [F.desc("events"), F.asc("number")]
    is_main = (F.row_number().over(Window.partitionBy("user", "label").orderBy(*by_use)) == 1) & (
        F.col("label") != OTHER
    )
    tier = F.when(is_main, F.when(F.col("label") == HOME, 0).otherwise(1)).otherwise(2)
    rank = F.row_number().over(Window.partitionBy("user").orderBy("tier", *by_use))
    return (
        places.repartition(partitions, "user")
        .withColumn("tier", tier)
        .select(
            "user",
            rank.alias("rank"),
            *("label", "lat", "lon", "radius_m", "events", "share", "cluster", "mast", "centroid_offset_m"),
            *("number", "pattern"),
        )
    )
