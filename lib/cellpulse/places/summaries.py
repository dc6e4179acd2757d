"""Small tables about all places. Each figure carries the count of distinct subscribers behind it."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.clock import WEEK_HOURS
from cellpulse.kernels import Array, run_starts
from cellpulse.places.clustering import Clustering
from cellpulse.places.found import HOME, OTHER, WORK, unpack_patterns
from cellpulse.store.users import whole_users
from cellpulse.workers import task

_GROUPINGS = ("all", "label", "cluster")


def combinations(places: DataFrame) -> pl.DataFrame:
    """The paper's Table 3: how many subscribers have each number of homes, workplaces and other places."""
    names = {"homes": HOME, "workplaces": WORK, "others": OTHER}
    per_user = places.groupBy("user").agg(
        *(F.count_if(F.col("label") == label).alias(name) for name, label in names.items())
    )
    counts = pl.DataFrame(per_user.groupBy(*names).agg(F.count("*").alias("subscribers")).toArrow())
    shares = counts.with_columns(share=pl.col("subscribers") / pl.col("subscribers").sum())
    return shares.sort("subscribers", *names, descending=True)


def rhythms(places: DataFrame) -> pl.DataFrame:
    """The paper's Figure 6: events by hour of the week, at all places, by label and by cluster."""

    def run(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for rows in whole_users(batches):
            patterns, user = unpack_patterns(rows["pattern"]), np.cumsum(run_starts(rows["user"].to_numpy()))
            for grouping in _GROUPINGS:
                for group, members in rows.groupby(grouping).indices.items():
                    yield _by_hour(patterns[members], user[members]).assign(grouping=grouping, group=str(group))

    rows = places.sortWithinPartitions("user").select("user", F.lit("all").alias("all"), "label", "cluster", "pattern")
    partial = rows.mapInPandas(
        task(run), "grouping string, group string, hour_of_week int, events long, subscribers long"
    )
    sums = partial.groupBy("grouping", "group", "hour_of_week").agg(
        *(F.sum(name).alias(name) for name in ("events", "subscribers"))
    )
    table = pl.DataFrame(sums.toArrow()).sort("grouping", "group", "hour_of_week")
    return table.with_columns(share=pl.col("events") / pl.col("events").sum().over("grouping", "group"))


def _by_hour(patterns: Array, user: Array) -> pd.DataFrame:
    seen = np.bitwise_or.reduceat(np.packbits(patterns > 0, axis=1), np.flatnonzero(run_starts(user)))
    subscribers = np.unpackbits(seen, axis=1).sum(axis=0, dtype=np.int64)
    return pd.DataFrame(
        {"hour_of_week": np.arange(WEEK_HOURS), "events": patterns.sum(axis=0), "subscribers": subscribers}
    )


def time_shares(weekly: pl.DataFrame) -> pl.DataFrame:
    """For each hour of the week, the share of events at each kind of place. The mean over hours is a share of time."""
    by_label = weekly.filter(grouping="label").select(
        "hour_of_week", pl.col("group").alias("label"), "events", "subscribers"
    )
    share = pl.col("events") / pl.col("events").sum().over("hour_of_week")
    return by_label.with_columns(share=share.fill_nan(None)).sort("hour_of_week", "label")


def cluster_table(fits: Mapping[int, Clustering]) -> pl.DataFrame:
    """A row for each cluster of each k that was fitted."""
    schema = {"k": pl.Int32, "cluster": pl.Int32, "name": pl.String, "cost": pl.Float64, "centre": pl.List(pl.Float64)}
    rows = [
        (k, cluster, name, fit.cost, fit.centres[cluster].tolist())
        for k, fit in fits.items()
        for cluster, name in enumerate(fit.names)
    ]
    return pl.DataFrame(rows, schema, orient="row")  # type: ignore[arg-type]
