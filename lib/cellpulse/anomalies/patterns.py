"""Clusters in words (the paper's section 5.3.1), and the days that have unusually many flags."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from cellpulse.anomalies.blocks import day_of
from cellpulse.anomalies.density import merged
from cellpulse.anomalies.flags import clock, span
from cellpulse.anomalies.model import Model
from cellpulse.anomalies.observations import CALL
from cellpulse.anomalies.passes import DENSITY_BINS, Name, Scanned
from cellpulse.anomalies.spaces import FEATURES
from cellpulse.clock import Calendar
from cellpulse.kernels import Array

PATTERNS = pl.Schema(
    {"kind": pl.String(), "cluster": pl.Int32(), "size": pl.Int64(), "share": pl.Float64(), "rule": pl.String()}
    | {"means": pl.List(pl.Float64()), "tiny_and_distant": pl.Boolean()}
)
# A cluster under this share of rows, and this many root mean square distances from the mean, deserves a look.
_TINY, _DISTANT = 0.01, 2
_AMOUNTS = ((0.5, "MOST"), (0.15, "SOME"), (0.08, "A FEW"))
_QUIET_CELL, _SCATTERED = 3, 0.6


def describe(kind: str, model: Model, means: Array, sizes: Array) -> pl.DataFrame:
    """A row for each cluster that has rows, from the mean of their points."""
    overall = merged(*model.detectors[kind].baselines)[:, :-1]
    distant = ((means - overall[1]) ** 2).sum(axis=1) > _DISTANT**2 * overall[2].sum() / max(overall[0, 0], 1)
    readable, shares = model.space(kind, 0).readable(means).astype(np.float64), sizes / max(sizes.sum(), 1)
    rules = [
        f"IF {' AND '.join(f'({term})' for term in _terms(kind, own, mean, model.paper))} THEN pattern {number}"
        for number, (own, mean) in enumerate(zip(readable, means, strict=True), 1)
    ]
    columns = ([kind] * len(means), np.arange(len(means)) + 1, sizes.round(), shares, rules, readable.tolist())
    table = pl.DataFrame(dict(zip(PATTERNS, (*columns, (shares < _TINY) & distant), strict=True)))
    return table.cast(PATTERNS).filter(pl.col("size") > 0)


def _terms(kind: str, readable: Array, mean: Array, paper: bool) -> list[str]:
    if kind == CALL:
        hour, lasting = pl.select(
            clock(pl.lit(readable[0])), span(pl.lit(float(f"{readable[1]:.2g}"))).alias("span")
        ).row(0)
        when = f"made around {hour}" if paper or np.hypot(*mean[:2]) > _SCATTERED else "made at any hour"
        return [when, f"lasting about {lasting}", *["at a quiet cell"] * int(not paper and readable[2] > _QUIET_CELL)]
    total = readable.sum()
    if total < 1:
        return ["NO calls"]
    terms = []
    for slot in sorted(np.argsort(-readable, kind="stable")[:4]):
        if amount := next((word for least, word in _AMOUNTS if readable[slot] >= least * total), None):
            name = FEATURES[kind][slot]
            terms.append(f"{amount} calls {'at' if name == 'night' or name[0].isdigit() else 'in the'} {name}")
    lasting = pl.select(span(pl.lit(float(f"{total:.2g}")))).item()
    return [*(terms or ["calls spread over the day"]), f"about {lasting} in all"]


def patterns(scanned: Scanned, model: Model) -> pl.DataFrame:
    """With each cluster's prototype, and a lower bound on its distinct `subscribers`: those of its fullest block."""
    tables = []
    for kind in model.detectors:
        own = [census for (of, _), census in scanned.censuses.items() if of == kind]
        if own:
            sizes = np.sum([census.sizes for census in own], axis=0)
            means = np.sum([census.sums for census in own], axis=0) / np.maximum(sizes, 1)[:, None]
            nearest = pl.concat([census.nearest for census in own], how="vertical_relaxed")
            prototypes = nearest.sort("distance", maintain_order=True).unique("cluster", keep="first")
            users = pl.Series(np.max([census.users for census in own], axis=0), dtype=pl.Int64)
            who = prototypes.select(
                cluster=pl.col("cluster") + 1,
                subscribers=pl.lit(users).gather("cluster"),
                prototype_user="user",
                prototype_time=pl.col("time").cast(pl.Int64).cast(pl.Datetime("ms", "UTC")),
            )
            tables.append(describe(kind, model, means, sizes).join(who, on="cluster", maintain_order="left"))
    more = {"subscribers": pl.Int64(), "prototype_user": pl.String(), "prototype_time": pl.Datetime("ms", "UTC")}
    return pl.concat([pl.DataFrame(schema=dict(PATTERNS) | more), *tables])


def densities(histograms: Mapping[Name, Array], thresholds: Mapping[Name, float]) -> pl.DataFrame:
    """For each kind, day and bin of density: its `rows`, and the `threshold` at the day's end."""
    names, counts = list(histograms), np.array(list(histograms.values())).reshape(-1, 2, DENSITY_BINS)
    table = pl.DataFrame(
        {
            "kind": pl.Series([kind for kind, _ in names], dtype=pl.String).gather(
                np.arange(len(names)).repeat(DENSITY_BINS)
            ),
            "day": pl.Series(np.repeat([day_of(key) for _, key in names], DENSITY_BINS), dtype=pl.Int32).cast(pl.Date),
            "density": np.tile((np.arange(DENSITY_BINS) + 0.5) / DENSITY_BINS, len(names)),
            "rows": counts[:, 0].ravel().astype(np.int64),
            "subscribers": counts[:, 1].ravel().astype(np.int64),
            "threshold": np.repeat([thresholds[name] for name in names], DENSITY_BINS),
        }
    )
    binned = table.group_by("kind", "day", "density", maintain_order=True)
    return binned.agg(pl.sum("rows"), pl.max("subscribers"), pl.last("threshold")).filter(pl.col("rows") > 0)


def mark_unusual(by_day: pl.DataFrame, calendar: Calendar) -> pl.DataFrame:
    """A day is `unusual` for a kind if its `flags` are twice the median day's, and more so than chance allows.

    The first working day and the first day off are not judged, as their baselines are still forming.
    """
    flags, off = pl.col("flags"), pl.Series(calendar.is_day_off(by_day["day"].to_physical().to_numpy()))
    usual = flags.median().over("kind")
    return by_day.with_columns(
        unusual=(pl.col("day") > pl.min("day").over(off))
        & (flags > 2 * usual)
        & (2 * ((flags + 0.375).sqrt() - (usual + 0.375).sqrt()) > 3.5)
    )
