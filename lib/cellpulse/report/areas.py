"""Areas: the counterparts of the second paper's Figures 1 to 7."""

from collections.abc import Iterator
from datetime import date, timedelta

import polars as pl

from cellpulse.areas.activity import DAY_KINDS
from cellpulse.areas.categories import ACTIVITIES
from cellpulse.areas.rhythms import EVERYWHERE
from cellpulse.areas.transforms import NO_POIS
from cellpulse.report.maps import Atlas
from cellpulse.report.parts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    RED,
    WEEKDAYS,
    Chart,
    Section,
    Spec,
    Table,
    axes,
    bars,
    figure,
    line,
    listed,
    ranking,
)
from cellpulse.report.published import Published

# The close-up shows this many degrees of latitude around the busiest spot.
_CLOSE_UP = 0.06
_DAY_TITLES = dict(zip(DAY_KINDS, ("A working day", "The weekend's first day", "The weekend's last day"), strict=True))


def areas_section(public: Published, atlas: Atlas) -> Section:
    section = Section("areas", "Land use and its rhythms", {"areas": "cellpulse areas --pois PATH"})
    if (clusters := public.table("area_clusters")) is None:
        return section
    styles: dict[str, int | str] = {name: number for number, name in enumerate(clusters["cluster"])}
    styles |= {NO_POIS: GREY, EVERYWHERE: INK}
    if (squares := public.table("area_squares")) is not None:
        mapped = clusters.drop_nulls("squares")
        section.parts += _maps(
            squares, mapped["cluster"].to_list(), (public.about("areas") or {})["settings"]["areas.square_m"], atlas
        )
        section.parts += _profiles(mapped)
        if (busiest := mapped.drop_nulls("activity_per_km2_day").sort("activity_per_km2_day")).height > 1:
            section.findings.append(
                f"Of {mapped.height} kinds of land use, “{busiest['cluster'][-1]}” has the most activity per km²."
            )
    if (weekdays := public.table("area_weekdays")) is not None:
        traces = _curves(weekdays, "weekday", list(WEEKDAYS), styles)
        reading = "Each cluster's share of its week's activity, holidays left out."
        section.parts.append(
            Chart(
                "Activity by day of the week",
                reading,
                traces,
                axes("", "share of the week", yaxis={"tickformat": ".1%"}),
                420,
            )
        )
    if (curves := public.table("area_curves")) is not None:
        section.parts += _days(curves, clusters, styles)
    events, hours, layer = public.table("area_events"), public.table("area_hours"), public.layer("area_days")
    if events is not None:
        events = events.sort(pl.col("hours") * pl.col("peak_deviations").abs(), descending=True, maintain_order=True)
        days = sorted(events["start"].str.head(10).unique(maintain_order=True)[:3])
        section.findings.append(f"Activity was most exceptional on {listed(days)}.")
        section.parts += [
            _event_table(events),
            *([] if hours is None else [_event_chart(events.row(0, named=True), hours)]),
        ]
    if layer:
        for (kind, day), own in layer[0].with_row_index().group_by("kind", "day", maintain_order=True):
            title, reading = (
                f"{'An' if kind == 'exceptional' else 'A'} {kind} day: {day}",
                "Events per km² that day. Both days have the same scale.",
            )
            scale = layer[0]["activity_per_km2"]
            section.parts.append(
                atlas.shaded(
                    title, reading, layer[1][own["index"]], own["activity_per_km2"], "events per km²", scale=scale
                )
            )
    return section


def _maps(squares: pl.DataFrame, names: list[str], side_m: float, atlas: Atlas) -> Iterator[Chart]:
    reading = f"Squares of {side_m:g} m, grouped by their mix of points of interest (POIs). White land has none."
    yield atlas.classes("Land use", reading, squares, names, side_m, whole=True)
    lat, lon = pl.col("lat"), pl.col("lon")
    spots = squares.group_by(row=(lat / _CLOSE_UP * 4).floor(), column=(lon / _CLOSE_UP * 3).floor()).agg(
        pl.mean("lat", "lon"), pl.len()
    )
    centre = spots.sort("len", "row", "column").row(-1, named=True)
    near = squares.filter(
        (lat - centre["lat"]).abs() < _CLOSE_UP / 2, (lon - centre["lon"]).abs() * lat.radians().cos() < _CLOSE_UP / 2
    )
    if near.height < 0.9 * squares.height:
        yield atlas.classes(
            "Land use, close up", "The same, where the map is densest.", near, names, side_m, whole=False
        )


def _profiles(clusters: pl.DataFrame) -> Iterator[Chart]:
    names, height = clusters["cluster"], 150 + 24 * max(clusters.height, 5)
    rows = {"autorange": "reversed", "type": "category", "dtick": 1}
    traces = [
        bars(name, names, clusters[name], PALETTE[number], ".0%", flat=True) for number, name in enumerate(ACTIVITIES)
    ]
    layout = axes(
        "share of weighted POIs", "", barmode="stack", xaxis={"tickformat": ".0%"}, yaxis=rows, hovermode="closest"
    )
    yield Chart(
        "What each cluster is made of",
        "The activities of each cluster's POIs. Rare ones weigh more.",
        traces,
        layout,
        height,
    )
    if (known := clusters.drop_nulls("activity_per_km2_day").sort("activity_per_km2_day", descending=True)).height:
        reading = "Each mast's events are shared evenly over the ground that it serves."
        yield ranking(
            "Density of activity", reading, known["cluster"], known["activity_per_km2_day"], "events per km² and day"
        )
    if clusters["silhouette_by_weekday"].count():
        traces = [
            bars(name, names, clusters[column], colour, ".0%", flat=True)
            for name, column, colour in (
                ("by day of the week", "silhouette_by_weekday", BLUE),
                ("hour by hour", "silhouette_whole_period", ORANGE),
            )
        ]
        reading = "The share of squares with a positive silhouette: their activity is most like their own cluster's."
        layout = axes(
            "share of squares", "", xaxis={"tickformat": ".0%", "range": [0, 1]}, yaxis=rows, hovermode="closest"
        )
        yield Chart("Do the clusters also behave alike?", reading, traces, layout, height)


def _curves(
    table: pl.DataFrame, column: str, labels: list[str] | list[int], styles: dict[str, int | str]
) -> list[Spec]:
    def spread(own: pl.DataFrame) -> pl.Series:
        return pl.Series([None] * len(labels), dtype=pl.Float64).scatter(own[column].cast(pl.Int64), own["share"])

    groups = table.partition_by("cluster", as_dict=True).items()
    return [
        line(name, labels, spread(own), styles[name], ".1%", width=3 if name == EVERYWHERE else 1.5)
        for (name,), own in groups
    ]


def _days(curves: pl.DataFrame, clusters: pl.DataFrame, styles: dict[str, int | str]) -> Iterator[Chart]:
    layout = axes("hour", "share of the day", xaxis={"dtick": 3}, yaxis={"tickformat": ".0%", "rangemode": "tozero"})
    for (kind,), own in curves.group_by("day", maintain_order=True):
        reading, column = "Each cluster's activity by local hour.", f"distance_{kind}"
        if column in clusters and (apart := clusters.filter(pl.col(column) > 0).sort(column)).height:
            reading += f" “{apart['cluster'][-1]}” lies farthest from the average."
        yield Chart(_DAY_TITLES[kind], reading, _curves(own, "hour", list(range(24)), styles), layout, 420)


def _event_table(events: pl.DataFrame) -> Table:
    rows = [
        (
            event["cluster"],
            event["start"],
            event["holiday"] or "",
            f"{event['hours']:.0f}",
            figure(event["ratio"] and event["ratio"] - 1, "+.0%"),
        )
        for event in events.head(8).iter_rows(named=True)
    ]
    reading = (
        f"The strongest of {events.height:,} runs of hours outside the typical band, against the expected activity."
    )
    return Table("Exceptional events", reading, ("Cluster", "From", "Holiday", "Hours", "Change"), rows, 3)


def _event_chart(event: dict[str, str], hours: pl.DataFrame) -> Chart:
    first, last = date.fromisoformat(event["start"][:10]), date.fromisoformat(event["end"][:10])
    times = pl.datetime_range(first - timedelta(days=1), last + timedelta(days=2), "1h", eager=True).dt.to_string(
        "%Y-%m-%d %H:%M"
    )
    own = times.to_frame("time").join(
        hours.filter(cluster=event["cluster"]), on="time", how="left", maintain_order="left"
    )
    band = own.drop_nulls("low")
    traces = [
        line("", band["time"], band["low"], GREY, width=0, showlegend=False, hoverinfo="skip"),
        line(
            "typical band",
            band["time"],
            band["high"],
            GREY,
            width=0,
            fill="tonexty",
            fillcolor="#dde3e9",
            hoverinfo="skip",
        ),
        line("expected", times, own["expected"], GREY, dash="dash"),
        line("observed", times, own["activity"], RED),
    ]
    reading = f"Activity in “{event['cluster']}” around {first}, against the same hours of the other weeks."
    return Chart(
        "The strongest event", reading, traces, axes("", "activity per hour", yaxis={"rangemode": "tozero"}), wide=True
    )
