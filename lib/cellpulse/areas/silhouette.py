"""How well the clusters, found from the map alone, also separate the squares' activity (the paper's section 5)."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from cellpulse.areas.activity import Activity
from cellpulse.clock import weekday
from cellpulse.kernels import Array


def positive_shares(activity: Activity, overlay: pl.DataFrame, cluster: Array, sample: int, seed: int) -> pl.DataFrame:
    """For each cluster, the share of its sampled squares with a positive silhouette, by weekday and by hour."""
    drawn = np.sort(np.random.default_rng(seed).permutation(len(cluster))[:sample])
    parts = overlay.filter(pl.col("square").is_in(drawn.tolist()))
    where = (np.searchsorted(drawn, parts["square"]), parts["cell"].to_numpy())
    hourly = (
        csr_array((parts["weight"].to_numpy(), where), (len(drawn), activity.amounts.shape[0])) @ activity.amounts
    ).toarray()
    active = hourly.sum(axis=1) > 0
    hourly, labels = hourly[active], cluster[drawn[active]]
    by_weekday = hourly @ (weekday(activity.days).repeat(24)[:, None] == np.arange(7))
    by_weekday /= np.maximum(np.bincount(weekday(activity.days), minlength=7), 1)
    shares = {
        f"silhouette_{name}": silhouettes(curves / curves.sum(axis=1, keepdims=True), labels)
        for name, curves in (("by_weekday", by_weekday), ("whole_period", hourly))
    }
    table = pl.DataFrame({"number": labels, **shares}).fill_nan(None)
    return table.group_by("number").agg((pl.all() > 1e-6).mean())


def silhouettes(points: Array, labels: Array) -> Array:
    """`(b - a) / max(a, b)` by Euclidean distance; 0 for a cluster's only point, NaN if there is only one cluster."""
    own = np.unique(labels, return_inverse=True)[1]
    if own.max(initial=0) == 0:
        return np.full(len(points), np.nan)
    centred = points - points.mean(axis=0)
    norms = (centred**2).sum(axis=1)
    distance = centred @ (-2 * centred.T)
    distance += norms
    distance += norms[:, None]
    # Squares of one mast have one curve, and rounding must not tell them apart.
    distance *= distance > 1e-12 * (norms.max() + (points**2).sum(axis=1).max())
    np.sqrt(distance, out=distance)
    sums, sizes, each = distance @ np.eye(own.max() + 1)[own], np.bincount(own), np.arange(len(points))
    within = sums[each, own] / np.maximum(sizes[own] - 1, 1)
    sums[each, own] = np.inf
    between = (sums / sizes).min(axis=1)
    return np.where(sizes[own] > 1, (between - within) / np.maximum(np.maximum(within, between), 1e-300), 0)
