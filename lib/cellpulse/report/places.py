"""Places: the counterparts of the first paper's Figures 5, 6 and 9c and Table 3."""

from collections.abc import Iterator

import polars as pl

from cellpulse.clock import WEEK_HOURS
from cellpulse.report.maps import Atlas
from cellpulse.report.parts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    WEEKDAYS,
    Chart,
    Section,
    Spec,
    Table,
    axes,
    bars,
    count,
    line,
)
from cellpulse.report.published import Published

_LABELS = {"home": ("homes", BLUE), "work": ("workplaces", ORANGE), "other": ("others", GREY)}
_HOURS = [f"{day} {hour:02d}:00" for day in WEEKDAYS for hour in range(24)]
_WEEK_AXIS = {"tickvals": _HOURS[12::24], "ticktext": WEEKDAYS, "type": "category", "showgrid": False}


def places_section(public: Published, atlas: Atlas) -> Section:
    section = Section("places", "Homes and workplaces", {"places": "cellpulse places"})
    if (counts := public.table("place_counts")) is not None:
        section.parts.append(_per_person(counts))
        home, work = (
            min(counts.filter(pl.col("places") > 0, kind=kind)["share"].sum(), 1) for kind in ("homes", "workplaces")
        )
        section.findings.append(
            f"Of the people with frequent places, {home:.0%} have a home and {work:.0%} a workplace."
        )
    if (combinations := public.table("place_combinations")) is not None:
        section.parts.append(_combinations(combinations))
    if (rhythms := public.table("place_rhythms")) is not None:
        section.parts += _weeks(rhythms, public.table("time_use"))
    if layer := public.layer("place_density"):
        reading = "People with a frequent place in each square. Darker squares hold more."
        section.parts.append(
            atlas.shaded("Where frequent places are", reading, layer[1], layer[0]["subscribers_per_km2"], "per km²")
        )
    return section


def _per_person(counts: pl.DataFrame) -> Chart:
    traces = []
    for name, (kind, colour) in (_LABELS | {"all places": ("all", INK)}).items():
        own = counts.filter(kind=kind)
        traces.append(bars(name, own["places"].cast(pl.Int64), own["share"], colour, ".1%"))
    layout = axes(
        "places",
        "share of people",
        yaxis={"tickformat": ".0%"},
        xaxis={"type": "category", "categoryorder": "category ascending"},
    )
    return Chart("Places per person", "The share of people who have each number of places, by label.", traces, layout)


def _combinations(table: pl.DataFrame) -> Table:
    rows = [
        (*(f"{number:.0f}" for number in numbers), count(people), f"{share:.1%}")
        for *numbers, people, share in table.drop("out_of").head(8).iter_rows()
    ]
    header = ("Homes", "Workplaces", "Others", "People", "Share")
    return Table("Combinations of places", "The commonest sets of places that one person has.", header, rows, 0)


def _weeks(rhythms: pl.DataFrame, survey: pl.DataFrame | None) -> Iterator[Chart]:
    def curves(grouping: str) -> list[Spec]:
        groups = rhythms.filter(grouping=grouping).partition_by("group", as_dict=True).items()
        return [
            line(name, _HOURS, _by_hour(own, "share"), _LABELS[name][1] if name in _LABELS else number, ".2%")
            for number, ((name,), own) in enumerate(groups)
        ]

    layout = axes(
        "", "share of the week's events", xaxis=_WEEK_AXIS, yaxis={"tickformat": ".1%", "rangemode": "tozero"}
    )
    gaps = "Hours with too few people are left out."
    if overall := curves("all"):
        yield Chart("The week", f"Events at all frequent places, by local hour. {gaps}", overall, layout)
    if by_label := curves("label"):
        yield Chart(
            "The week at home and at work",
            f"Each curve sums to 100%, so compare their shapes. {gaps}",
            by_label,
            layout,
        )
    if by_cluster := curves("cluster"):
        reading = "Places grouped by the shape of their week alone, and named after it."
        if survey is not None:
            reading += " Dotted: the time-use survey, scaled to the same total."
            by_cluster += [
                line(
                    f"survey: {name}",
                    _HOURS,
                    _by_hour(survey, name) / survey[name].sum(),
                    _LABELS[name][1],
                    ".2%",
                    dash="dot",
                )
                for name in ("home", "work")
                if survey[name].count()
            ]
        yield Chart("The week by cluster of places", reading, by_cluster, layout)


def _by_hour(table: pl.DataFrame, column: str) -> pl.Series:
    return pl.Series([None] * WEEK_HOURS, dtype=pl.Float64).scatter(table["hour_of_week"].cast(pl.Int64), table[column])
