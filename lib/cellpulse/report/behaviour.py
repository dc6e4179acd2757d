"""Behaviour: the counterparts of the first paper's Figures 1, 3 and 4 and Tables 1 and 2."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cellpulse.behaviour.catalogue import FAMILIES, FEATURES, in_words
from cellpulse.report.maps import Atlas
from cellpulse.report.parts import DIVERGING, Chart, Section, Spec, Table, axes, count, figure, numbers, ranking
from cellpulse.report.published import Published

# The pairs of the paper's Table 1.
_PAIRS = (
    ("events", "contacts"),
    ("mast_count", "hull_diameter_km"),
    ("duration_mean_s", "distance_mean_km"),
    ("events", "mast_count"),
    ("duration_mean_s", "hull_diameter_km"),
    ("mast_count", "path_length_km"),
    ("distance_std_km", "gyration_km"),
)
_RANKED, _TELLING = 15, 16


def behaviour_section(public: Published, atlas: Atlas) -> Section:
    section = Section("behaviour", "Behaviour", {"segments": "cellpulse segments"})
    if layer := public.layer("mean_positions"):
        reading = "Each subscriber counts once, at the mean of their positions. Darker squares hold more."
        section.parts.append(
            atlas.shaded("Where subscribers are", reading, layer[1], layer[0]["subscribers_per_km2"], "per km²")
        )
    if (pairs := public.table("feature_correlations")) is not None:
        section.parts += _correlations(pairs)
    if (kept := public.table("feature_compression")) is not None:
        rows = [
            (f"{share:.0%}", f"{needed:.0f} of {every:.0f}", f"{saved:.0%}")
            for share, needed, every, saved in kept.iter_rows()
        ]
        reading = "The features repeat one another, so a few principal components carry most of what they say."
        section.parts.append(
            Table("How far the features compress", reading, ("Variance kept", "Components", "Saved"), rows, 0)
        )
    if (importance := public.table("feature_importance")) is not None:
        for column, title, reading in (
            (
                "by_pca",
                "Features that explain most variance",
                "Each feature's largest weight in a component, times that component's variance.",
            ),
            (
                "by_segments",
                "Features that set segments apart",
                "How far the most distinct segment's mean lies from everyone's.",
            ),
        ):
            top = importance.drop_nulls(column).sort(column, descending=True).head(_RANKED)
            if top.height:
                section.parts.append(
                    ranking(title, reading, map(in_words, top["feature"]), top[column], "importance (top = 1)")
                )
    if (means := public.table("segments")) is not None:
        section.parts += _segments(means)
        sizes = means.group_by("segment").agg(pl.max("size"))["size"].to_numpy()
        if len(sizes) > 1:
            section.findings.append(
                f"People fall into {len(sizes)} behaviour segments; the largest holds {sizes.max() / sizes.sum():.0%}."
            )
    return section


def _correlations(pairs: pl.DataFrame) -> Iterator[Chart | Table]:
    present = {*pairs["feature_a"], *pairs["feature_b"]}
    names = [name for name in FEATURES if name in present]
    words = [*map(in_words, names)]
    matrix, found = np.full((len(names), len(names)), np.nan), {}
    for first, second, scale, r in pairs.select("feature_a", "feature_b", "scale", "r").iter_rows():
        found[first, second, scale] = None if r is None else round(r, 2) + 0.0  # No "-0.00".
        matrix[tuple(map(names.index, (second, first) if scale == "plain" else (first, second)))] = r
    trace: Spec = {
        "type": "heatmap",
        "x": words,
        "y": words,
        "z": numbers(matrix),
        "zmin": -1,
        "zmax": 1,
        "hoverongaps": False,
    }
    trace |= {"colorscale": DIVERGING, "colorbar": {"thickness": 10, "title": {"text": "r"}}}
    trace["hovertemplate"] = "%{y}<br>%{x}<br>r = %{z:.2f}<extra></extra>"
    small = {"tickfont": {"size": 9}, "showgrid": False}
    reading = "Red pairs rise together and blue ones oppose. Values are below the diagonal, their logarithms above."
    yield Chart(
        "Correlations between features",
        reading,
        [trace],
        axes("", "", xaxis=small, yaxis=small | {"autorange": "reversed"}),
        520,
    )
    rows = [
        (*map(in_words, pair), *(figure(found.get((*pair, scale))) for scale in ("plain", "log")))
        for pair in _PAIRS
        if (*pair, "plain") in found
    ]
    if rows:
        reading = "Pearson's r, from -1 to 1, for the pairs that Csáji et al. (2013) report."
        yield Table("Selected correlations", reading, ("Feature", "Feature", "Values", "Logarithms"), rows, 2)


def _segments(means: pl.DataFrame) -> Iterator[Chart | Table]:
    distance = pl.col("standardised").abs()
    telling = (
        means.group_by("feature").agg(distance.max()).sort("standardised", "feature", descending=True).head(_TELLING)
    )
    grid = means.pivot("segment", index="feature", values="standardised").join(
        telling.select("feature"), on="feature", maintain_order="left"
    )
    trace: Spec = {
        "type": "heatmap",
        "x": [f"{float(name):.0f}" for name in grid.columns[1:]],
        "y": [*map(in_words, grid["feature"])],
    }
    trace |= {
        "z": numbers(grid.drop("feature").to_numpy()),
        "zmin": -2,
        "zmax": 2,
        "colorscale": DIVERGING,
        "xgap": 2,
        "ygap": 2,
    }
    trace |= {"colorbar": {"thickness": 10, "title": {"text": "deviations", "side": "right"}}}
    trace["hovertemplate"] = "segment %{x}<br>%{y}: %{z:+.2f} deviations<extra></extra>"
    layout = axes(
        "segment",
        "",
        xaxis={"type": "category", "showgrid": False},
        yaxis={"autorange": "reversed", "showgrid": False, "dtick": 1},
    )
    yield Chart("Segment profiles", "Red is above the average subscriber, and blue below.", [trace], layout, 420)
    family = {name: family for family, names in FAMILIES.items() for name in names}
    rows, means = [], means.with_columns(family=pl.col("feature").replace_strict(family))
    for (segment,), own in means.sort(distance, descending=True).group_by("segment"):
        marks = [
            f"{'high' if value > 0 else 'low'} {in_words(name)}"
            for name, value in own.unique("family", keep="first", maintain_order=True)
            .select("feature", "standardised")
            .head(3)
            .iter_rows()
        ]
        rows.append((f"{segment:.0f}", "; ".join(marks), count(own["size"][0])))
    reading = "Where each segment's mean lies farthest from everyone's, in three families of features."
    yield Table(
        "Segments", reading, ("Segment", "Stands out by", "People"), sorted(rows, key=lambda row: int(row[0])), 2
    )
