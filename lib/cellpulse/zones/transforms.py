"""Joins places to zones with Sedona, and counts homes, workplaces and commutes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import shapely
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cellpulse.arrow import to_spark_arrow
from cellpulse.jars import start_sedona
from cellpulse.places.found import HOME, WORK
from cellpulse.workers import task
from cellpulse.zones.borders import Borders
from cellpulse.zones.polygons import Zones

# Commute distances are counted in bins of equal width on a logarithmic scale, the first from 0.
_BINS_PER_DECADE, _FIRST_BIN = 10, -10
# A place is clear of a border at one deviation of its error, which is this share of `radius_m`. Nearer places are
# told apart in this many steps.
_CLEAR, _CLEARANCE_STEPS = 2 / 3, 8
_COMMUTES = (
    "user string, homes long, workplaces long, origin string, destination string, distance_km double, clearance double"
)


def join_zones(points: DataFrame, zones: Zones, *keys: str) -> DataFrame:
    """The rows, which `keys` tell apart, with the `zone` that holds each `lat` and `lon`; null outside all zones.

    A point on a border, or where zones overlap, goes to the smallest of them, and then to the first id.
    """
    spark = points.sparkSession
    start_sedona(spark)
    size = pl.Series(zones.areas_km2).round_sig_figs(6).rank("ordinal").cast(pl.Int32)
    outlines = pl.DataFrame({"size": size, "zone": zones.table["zone"], "wkb": shapely.to_wkb(zones.shapes).tolist()})
    shapes = spark.createDataFrame(to_spark_arrow(outlines)).withColumn("shape", F.expr("ST_GeomFromWKB(wkb)"))
    lon = F.pmod("lon", F.lit(360.0)) if zones.eastward else F.col("lon")
    located = points.withColumn("point", F.call_function("ST_Point", lon, F.col("lat")))
    pairs = located.join(F.broadcast(shapes.drop("wkb")), F.expr("ST_Intersects(shape, point)"), "left")
    others = (F.first(name).alias(name) for name in points.columns if name not in keys)
    return pairs.groupBy(*keys).agg(*others, F.min_by("zone", "size").alias("zone")).select(*points.columns, "zone")


def commutes(zoned_places: DataFrame, zones: Zones) -> DataFrame:
    """For each user: the zones of their main home and workplace, how many they have of each, and the distance.

    Commuters between zones get a `clearance`: the least distance of an end from its zone's border, in its `radius_m`.
    """
    borders = zoned_places.sparkSession.sparkContext.broadcast(Borders.of(zones))

    def add_clearance(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from to_spark_arrow(_with_clearance(pl.DataFrame(batch), borders.value)).to_batches()

    def main(label: str, column: str) -> Column:
        return F.min_by(F.when(F.col("label") == label, F.col(column)), F.when(F.col("label") == label, F.col("rank")))

    start_sedona(zoned_places.sparkSession)
    home, work = (F.call_function("ST_Point", main(label, "lon"), main(label, "lat")) for label in (HOME, WORK))
    people = (
        zoned_places.where(F.col("label").isin(HOME, WORK))
        .groupBy("user")
        .agg(
            F.count_if(F.col("label") == HOME).alias("homes"),
            F.count_if(F.col("label") == WORK).alias("workplaces"),
            main(HOME, "zone").alias("origin"),
            main(WORK, "zone").alias("destination"),
            (F.call_function("ST_DistanceSpheroid", home, work) / 1000).alias("distance_km"),
            *(
                main(label, name).alias(f"{label}_{name}")
                for label in (HOME, WORK)
                for name in ("lat", "lon", "radius_m")
            ),
        )
    )
    is_commuter = (F.col("homes") == 1) & (F.col("workplaces") == 1)
    people = people.withColumn("distance_km", F.when(is_commuter, F.col("distance_km")))
    return people.mapInArrow(task(add_clearance), _COMMUTES)


def _with_clearance(people: pl.DataFrame, borders: Borders) -> pl.DataFrame:
    crosses = (pl.col("origin") != pl.col("destination")) & pl.col("distance_km").is_not_null()
    crossing, clearance = people.with_row_index().filter(crosses), np.full(people.height, np.nan)
    ends = (
        borders.metres_from(crossing[zone], crossing[f"{label}_lat"].to_numpy(), crossing[f"{label}_lon"].to_numpy())
        / crossing[f"{label}_radius_m"].clip(1).to_numpy()
        for label, zone in ((HOME, "origin"), (WORK, "destination"))
    )
    clearance[crossing["index"]] = np.minimum(*ends)
    return people.select(pl.exclude(f"^({HOME}|{WORK})_.*$"), clearance=pl.Series(clearance, nan_to_null=True))


@dataclass(frozen=True)
class Commuting:
    """Each count is of distinct subscribers. A null zone stands for everywhere outside the zones."""

    # `zone`, `homes`, `workplaces`
    by_zone: pl.DataFrame
    # `origin`, `destination`, `commuters`, and how many of those between zones are `clear` of the borders
    flows: pl.DataFrame
    # `from_km`, `to_km`, `commuters`
    distances: pl.DataFrame
    # The mean and deviation of log km below the regime split, and how many commuters they rest on.
    mu: float | None
    sigma: float | None
    fitted: int


def count_commuting(people: DataFrame, split_km: float) -> Commuting:
    """From the table that `commutes` gives."""
    km = F.col("distance_km")
    step = F.when(F.col("clearance") >= _CLEAR, _CLEARANCE_STEPS).otherwise(
        F.floor(F.col("clearance") / _CLEAR * _CLEARANCE_STEPS)
    )
    counts = people.groupBy("origin", "destination", step.alias("step")).agg(
        *(F.count_if(F.col(name) > 0).alias(name) for name in ("homes", "workplaces")), F.count(km).alias("commuters")
    )
    pairs = pl.DataFrame(counts.toArrow())
    homes = pairs.group_by(zone="origin").agg(pl.sum("homes"))
    workplaces = pairs.group_by(zone="destination").agg(pl.sum("workplaces"))
    by_zone = homes.join(workplaces, on="zone", how="full", coalesce=True, nulls_equal=True)
    # Whole millionths add up alike in any order.
    log = F.when((km > 0) & (km < split_km), F.round(F.log(km) * 1e6).cast("long"))
    which = F.greatest(F.floor(F.log10(km) * _BINS_PER_DECADE), F.lit(_FIRST_BIN))
    binned = people.where(km.isNotNull()).groupBy(which.alias("bin"))
    sums = (F.sum(log).alias("sum"), F.sum((log * log).cast("decimal(38)")).cast("double").alias("squares"))
    bins = pl.DataFrame(binned.agg(F.count("*").alias("commuters"), F.count(log).alias("n"), *sums).toArrow()).sort(
        "bin"
    )
    n, total, squares = bins.select(pl.sum("n", "sum", "squares")).row(0)
    edge = pl.col("bin") / _BINS_PER_DECADE
    return Commuting(
        by_zone.with_columns(pl.col("homes", "workplaces").fill_null(0)),
        _flows(pairs.filter(pl.col("commuters") > 0)),
        bins.select(
            from_km=pl.when(pl.col("bin") > _FIRST_BIN).then(10**edge).otherwise(0).round_sig_figs(4),
            to_km=(10 ** (edge + 1 / _BINS_PER_DECADE)).round_sig_figs(4),
            commuters="commuters",
        ),
        total / n / 1e6 if n else None,
        float(np.sqrt(max(squares / n - (total / n) ** 2, 0))) / 1e6 if n else None,
        n,
    )


def _flows(by_step: pl.DataFrame) -> pl.DataFrame:
    """Where zones are small beside the places' errors, less clearance will do: at least half must count as clear."""
    commuters = pl.col("commuters")
    steps = by_step.drop_nulls("step").group_by("step").agg(commuters.sum()).sort("step", descending=True)
    enough = steps.filter(commuters.cum_sum() * 2 >= commuters.sum()).select(pl.max("step").fill_null(0)).item()
    return by_step.group_by("origin", "destination").agg(
        commuters.sum(), clear=commuters.filter(pl.col("step") >= enough).sum()
    )
