"""What the `areas` step offers the disclosure gate."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from cellpulse.areas.categories import ACTIVITIES
from cellpulse.areas.transforms import Areas
from cellpulse.public.formats import GEOMETRY
from cellpulse.public.gate import Figures, resting_on

_FROM_THE_MAP = ("squares", "area_km2", *ACTIVITIES)


def area_figures(areas: Areas, *, exempt: bool) -> dict[str, Figures]:
    """`exempt` is for summed activity that the user has declared fit to publish."""
    figures = {name: replace(table, exempt=exempt) for name, table in _of_activity(areas)}
    if areas.land_use:
        # These come from the map alone.
        squares = areas.land_use.squares.with_columns(
            pl.col("lat", "lon").round(6), areas.land_use.grid.outlines().alias(GEOMETRY)
        )
        figures["area_squares"] = Figures(squares, ("square", "lat", "lon", "cluster", GEOMETRY), every_row=True)
    return figures


def _of_activity(areas: Areas) -> Iterator[tuple[str, Figures]]:
    clusters, activity = (
        areas.clusters.with_columns(pl.col(f"^({'|'.join(ACTIVITIES)}|area_km2)$").round(4)),
        pl.col("activity"),
    )
    labels = ["cluster", *(name for name in _FROM_THE_MAP if name in clusters)]
    rates = [name for name in clusters.columns if name not in (*labels, "activity", "subscribers")]
    yield "area_clusters", Figures(clusters, labels, values=resting_on(*rates), every_row=True, digits=2)
    share = {"share": activity / activity.sum().over("cluster")}
    yield "area_weekdays", Figures(areas.weekdays, ("cluster", "weekday"), {}, resting_on("activity"), share, digits=3)
    share = {"share": activity / activity.sum().over("cluster", "day")}
    yield "area_curves", Figures(areas.curves, ("cluster", "day", "hour"), {}, resting_on("activity"), share, digits=2)
    # The band rests on the same hour of other weeks, which may have had fewer people.
    week_hour = ("cluster", pl.col("time").dt.weekday(), pl.col("time").dt.hour())
    hours = areas.hours.with_columns(fewest=pl.col("subscribers").filter(activity.is_not_null()).min().over(week_hour))
    band = resting_on("expected", "low", "high", behind="fewest")
    yield "area_hours", Figures(hours, ("cluster", "time"), {}, resting_on("activity") | band, digits=2)
    about = ("cluster", "start", "end", "hours", "direction", "holiday")
    yield "area_events", Figures(areas.events, about, values=resting_on("ratio", "peak_deviations"), digits=2)
    if areas.day_maps is not None:
        density = {"activity_per_km2": activity / pl.col("side_km") ** 2}
        about_day = ("kind", "day", "side_km", GEOMETRY)
        yield "area_days", Figures(areas.day_maps, about_day, resting_on("activity"), derived=density, only_map=True)
