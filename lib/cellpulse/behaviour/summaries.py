"""Small tables about the components and the segments."""

import numpy as np
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.behaviour.model import SegmentModel
from cellpulse.kernels import Array

_VARIANCE_KEPT = (0.99, 0.98, 0.95)


def compression(model: SegmentModel) -> pl.DataFrame:
    """The paper's Table 2."""
    table = pl.DataFrame({"variance_kept": _VARIANCE_KEPT, "dimensions": map(model.dimensions_for, _VARIANCE_KEPT)})
    return table.with_columns(features=len(model.features), compression=1 - pl.col("dimensions") / len(model.features))


def importance(model: SegmentModel, centres: Array) -> pl.DataFrame:
    """The paper's Figures 3 and 4: each feature's largest `|variance * weight|`, and its largest `|centre|`."""
    by_pca = np.abs(np.array(model.components) * np.array(model.variances)[:, None]).max(axis=0)
    by_segments = np.abs(np.nan_to_num(centres)).max(axis=0, initial=0)
    table = pl.DataFrame({"feature": model.features, "by_pca": by_pca, "by_segments": by_segments})
    figures = pl.col("by_pca", "by_segments")
    return table.with_columns((figures / figures.max()).fill_nan(None)).sort("by_pca", "feature", descending=True)


def segment_means(features: DataFrame, segments: DataFrame, model: SegmentModel) -> pl.DataFrame:
    """For each segment and feature: its `mean`, the same `standardised`, and the `subscribers` who have it."""
    names = model.features
    sums = (
        features.join(segments.select("user", "segment"), "user", "inner")
        .groupBy("segment")
        .agg(
            F.count("*").alias("size"),
            F.array(*map(F.avg, names)).alias("mean"),
            F.array(*map(F.count, names)).alias("subscribers"),
        )
    )
    table = pl.DataFrame(sums.toArrow()).sort("segment").explode("mean", "subscribers")
    segments_found = table.height // len(names)
    mean, deviation = (pl.Series(np.tile(values, segments_found)) for values in (model.mean, model.deviation))
    return table.with_columns(
        feature=pl.Series(names * segments_found, dtype=pl.String), standardised=(pl.col("mean") - mean) / deviation
    ).select("segment", "size", "feature", "mean", "standardised", "subscribers")
