"""From users' histories to labelled, ranked places."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from cellpulse.errors import NoDataError
from cellpulse.network.coverage import build_coverage
from cellpulse.network.tessellation import delaunay_edges, delaunay_radii, edge_lengths, neighbourhoods
from cellpulse.places.clustering import Clustering, fit_clusters
from cellpulse.places.found import FOUND_SCHEMA, HOME, OTHER, Method, PlaceRows, unpack_patterns
from cellpulse.places.paper import PaperMethod
from cellpulse.places.patterns import Week, nearest_centre
from cellpulse.places.routine.method import POWER_SCHEMA, RoutineMethod
from cellpulse.places.summaries import cluster_table, combinations, rhythms, time_shares
from cellpulse.store.histories import Histories

SWEEP = range(2, 11)
_COLUMNS = ("label", "lat", "lon", "radius_m", "events", "share", "confidence", "cluster", "mast", "centroid_offset_m")
# Events for each mast: with fewer its power cannot be learnt, and more add little.
_MIN_POWER_EVENTS, _MAX_POWER_EVENTS = 200, 1500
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
    require_positions(histories)
    method = _paper_method(histories) if settings.places.method == "paper" else _routine_method(histories)
    found = histories.map_users(PlaceRows(method, histories.masts), FOUND_SCHEMA).persist()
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


def require_positions(histories: Histories) -> None:
    if not (histories.antennas.row_count > 0).any():
        raise NoDataError(f"No event has a position. {_why_unplaced(histories)}")


def _why_unplaced(histories: Histories) -> str:
    if histories.cell_table.is_empty() or histories.cell_keys.is_empty():
        return "Give --cells with the events' cell ids, or events with lat and lon."
    return (
        f"The events have cells such as {histories.cell_keys[0]!r}, and the cell table such as "
        f"{histories.cell_table['cell'][0]!r}. The ids must be spelt alike, and valid on the events' dates."
    )


def _routine_method(histories: Histories) -> Method:
    """The default method, with each mast's power learnt from a first pass over a sample of users."""
    masts, settings = histories.masts, histories.settings
    coverage = build_coverage(masts, histories.antennas.table, histories.grid_m, settings.network.hull_edge_ratio)
    method = RoutineMethod(masts, coverage, histories.calendar, settings.places, np.zeros(len(masts)))
    radio_masts = int(np.count_nonzero(~masts.is_grid_point))
    if radio_masts < 2 or histories.size * settings.analysis.sample < _MIN_POWER_EVENTS * radio_masts:
        return method
    evidence = histories.thinned(_MAX_POWER_EVENTS * radio_masts).map_users(method.power_evidence, POWER_SCHEMA)
    return method.with_power(evidence.toArrow().to_pandas().groupby("mast", as_index=False).sum())


def _paper_method(histories: Histories) -> Method:
    xy, network = histories.masts.xy, histories.settings.network
    edges = delaunay_edges(xy, network.hull_edge_ratio)
    around = neighbourhoods(xy, network.neighbourhood_radii * delaunay_radii(xy, edges))
    degree = np.bincount(edges.ravel(), minlength=len(xy))
    total = np.bincount(edges.ravel(), np.repeat(edge_lengths(xy, edges), 2), len(xy))
    cell_radius = np.where(degree > 0, total / np.maximum(degree, 1) / 2, _LONE_CELL_RADIUS_M)
    return PaperMethod(histories.masts, around, cell_radius, len(histories.days), histories.settings.places)


def _labelled(found: DataFrame, clustering: Clustering | None) -> DataFrame:
    if clustering is None:
        return found.withColumn("cluster", F.lit(None).cast("int"))
    centres = clustering.centres

    @F.pandas_udf("int")  # type: ignore[call-overload, untyped-decorator]
    def cluster(pattern: pd.Series) -> pd.Series:
        return pd.Series(nearest_centre(unpack_patterns(pattern), centres))

    names = F.array(*map(F.lit, clustering.names))
    clustered = found.withColumn("cluster", cluster("pattern"))
    return clustered.withColumn("label", F.coalesce("label", names[F.col("cluster")]))


def _ranked(places: DataFrame, partitions: int) -> DataFrame:
    """The main home first, then the main workplace, then earlier homes, then the rest by their events."""
    # A method that labels its places lists the latest home first.
    by_use = [
        F.asc_nulls_last(F.when(F.col("confidence").isNotNull(), F.col("number"))),
        F.desc("events"),
        F.asc("number"),
    ]
    first_of_label = F.row_number().over(Window.partitionBy("user", "label").orderBy(*by_use)) == 1
    is_main = first_of_label & (F.col("label") != OTHER)
    tier = F.when(is_main, F.when(F.col("label") == HOME, 0).otherwise(1)).otherwise(2)
    rank = F.row_number().over(Window.partitionBy("user").orderBy("tier", *by_use))
    tiered = places.repartition(partitions, "user").withColumn("tier", tier)
    return tiered.select("user", rank.alias("rank"), *_COLUMNS, "number", "pattern")
