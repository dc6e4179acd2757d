"""Outliers as rows for an analyst: who, when, how far out, and why in words."""

import numpy as np
import polars as pl

from cellpulse.anomalies.density import Scores
from cellpulse.anomalies.observations import CALL
from cellpulse.anomalies.spaces import FEATURES, CallSpace, Space
from cellpulse.kernels import Array

FLAG_SCHEMA = (
    "kind string, user string, time long, day int, density double, threshold double, deviations double, why string"
)
FLAGS = pl.Schema(
    {"kind": pl.String(), "user": pl.String(), "time": pl.Int64(), "day": pl.Int32()}
    | dict.fromkeys(("density", "threshold", "deviations"), pl.Float64())
    | {"why": pl.String()}
)
# Features besides the farthest are mentioned if they are this many deviations out, up to three in all.
_WORTH_A_WORD, _MOST_WORDS = 2.5, 3


def flag_rows(kind: str, space: Space, points: Array, scores: Scores, who: pl.DataFrame) -> pl.DataFrame:
    """`who` has the `user`, `time` and `day` of each outlier."""
    own = points[scores.outliers]
    apart, seen, usual = scores.apart(own), space.readable(own), space.readable(scores.usual)
    if isinstance(space, CallSpace):
        # The hour's circle is one feature.
        apart = np.column_stack([np.hypot(apart[:, 0], apart[:, 1]), apart[:, 2:]])
    phrases, each = [], np.arange(len(own))
    for place, feature in enumerate(np.argsort(-apart, axis=1, kind="stable").T[:_MOST_WORDS]):
        table = pl.DataFrame(
            {"name": pl.Series(FEATURES[kind]).gather(feature), "apart": apart[each, feature]}
            | {"seen": seen[each, feature], "usual": usual[each, feature]}
        ).cast(dict.fromkeys(("apart", "seen", "usual"), pl.Float64))
        phrase = pl.format("{} ({} deviations)", _phrase(kind, space), pl.col("apart").round(1))
        phrases.append(
            table.select(pl.when((pl.col("apart") >= _WORTH_A_WORD) | (place == 0)).then(phrase)).to_series()
        )
    return (
        who.with_columns(
            kind=pl.lit(kind),
            density=scores.density[scores.outliers],
            threshold=scores.threshold,
            deviations=np.linalg.norm(np.sort(apart, axis=1)[:, -_MOST_WORDS:], axis=1),
            why=pl.concat_str(*phrases, separator="; ", ignore_nulls=True),
        )
        .select(list(FLAGS))
        .cast(FLAGS)
    )


def _phrase(kind: str, space: Space) -> pl.Expr:
    name, seen, usual = map(pl.col, ("name", "seen", "usual"))
    if kind != CALL:
        return pl.format("{}: {} of calls, usually {}", name, span(seen), span(usual))
    tower = pl.format("tower {}, far from the mean number {}", _whole(seen), _whole(usual))
    if isinstance(space, CallSpace):
        tower = pl.format("at a cell {} times quieter than the average", _whole(seen))
    return (
        pl.when(name == "hour")
        .then(pl.format("made at {}, usually around {}", clock(seen), clock(usual)))
        .when(name == "duration")
        .then(pl.format("lasted {}, usually {}", span(seen), span(usual)))
        .otherwise(tower)
    )


def span(seconds: pl.Expr) -> pl.Expr:
    return (
        pl.when(seconds < 120)
        .then(pl.format("{} s", _whole(seconds)))
        .otherwise(pl.format("{} min", _whole(seconds / 60)))
    )


def clock(hour: pl.Expr) -> pl.Expr:
    return pl.format("{} h", (hour + 1e-3).floor().cast(pl.Int64, strict=False) % 24)


def _whole(value: pl.Expr) -> pl.Expr:
    return value.round().cast(pl.Int64, strict=False)
