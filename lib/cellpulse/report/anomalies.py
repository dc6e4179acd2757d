"""Anomalies: the counterparts of the third paper's Figures 3 to 7."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cellpulse.anomalies.observations import CALL, DAY_1H, DAY_6H, SHIFT
from cellpulse.anomalies.passes import DENSITY_BINS
from cellpulse.report.parts import (
    BLUES,
    PALETTE,
    RED,
    Chart,
    Section,
    Table,
    axes,
    bars,
    line,
    listed,
    log_axis,
    numbers,
)
from cellpulse.report.published import Published

_KINDS = {CALL: "calls", DAY_1H: "days in 1-hour slots", DAY_6H: "days in 6-hour slots", SHIFT: "shifts"}


def anomalies_section(public: Published) -> Section:
    section = Section("anomalies", "Anomalies and calling patterns", {"anomalies": "cellpulse anomalies"})
    if (densities := public.table("densities")) is not None:
        section.parts += [_density(kind, own) for (kind,), own in densities.group_by("kind", maintain_order=True)]
    if (flags := public.table("flags_by_day")) is not None and flags["flags"].count():
        groups = flags.drop_nulls("flags").partition_by("kind", as_dict=True).items()
        traces = [
            bars(_KINDS[kind], own["day"], own["flags"], PALETTE[list(_KINDS).index(kind)], ",d")
            for (kind,), own in groups
        ]
        reading = "Unusual calls and user-days, and users who departed from their own history (shifts)."
        reading += " Counts of too few people are left out."
        section.parts.append(
            Chart("Flags by day", reading, traces, axes("", "flags", barmode="stack", showlegend=True))
        )
        if (
            days := flags.filter(unusual="true")
            .sort("flags", descending=True)["day"]
            .unique(maintain_order=True)
            .to_list()
        ):
            more = ", among others" * (len(days) > 3)
            section.findings.append(f"Unusually many calls or users were flagged on {listed(sorted(days[:3]))}{more}.")
    elif section.parts:
        section.notes.append("No day has enough flagged subscribers to show its flags.")
    if (shapes := public.table("pattern_shapes")) is not None:
        section.parts += _shapes(shapes)
    if (patterns := public.table("patterns")) is not None:
        rows = [
            (_KINDS[kind], rule + " (tiny and distant)" * (odd == "true"), f"{share:.1%}")
            for kind, rule, odd, share in patterns.select("kind", "rule", "tiny_and_distant", "share").iter_rows()
        ]
        reading = "Each rule puts a cluster's mean into words. A tiny, distant cluster deserves a closer look."
        section.parts.append(Table("Calling patterns as rules", reading, ("Of", "Rule", "Share"), rows, 2, wide=True))
    return section


def _density(kind: str, table: pl.DataFrame) -> Chart:
    days = table.group_by("day", maintain_order=True).agg(pl.last("threshold"))
    bins = (table["density"] * DENSITY_BINS).cast(pl.Int64).to_numpy()
    rows = np.full((bins.max() + 1, days.height), np.nan)
    rows[bins, table["day"].rank("dense") - 1] = table["rows"]
    ticks = log_axis(table["rows"])["tickvals"]
    heat = {
        "type": "heatmap",
        "x": days["day"].to_list(),
        "y0": 0.5 / DENSITY_BINS,
        "dy": 1 / DENSITY_BINS,
        "z": numbers(np.log10(rows)),
    }
    heat |= {
        "customdata": numbers(rows),
        "hovertemplate": "%{x}<br>density %{y:.2f}: %{customdata:,}<extra></extra>",
        "hoverongaps": False,
    }
    heat |= {"colorscale": [[at / (len(BLUES) - 1), colour] for at, colour in enumerate(BLUES)]}
    heat["colorbar"] = {
        "thickness": 10,
        "tickvals": np.log10(ticks).tolist(),
        "ticktext": [f"{tick:,.0f}" for tick in ticks],
    }
    threshold = line("threshold", days["day"], days["threshold"], RED, ".3f")
    reading = "Darker bins hold more of the day's rows. Ordinary rows lie high; those under the line are flagged."
    return Chart(
        f"Density of {_KINDS[kind]}",
        reading,
        [heat, threshold],
        axes("", "density", showlegend=True, hovermode="closest"),
    )


def _shapes(shapes: pl.DataFrame) -> Iterator[Chart]:
    for kind in (DAY_1H, DAY_6H):
        groups = shapes.filter(kind=kind).partition_by("cluster", as_dict=True).items()
        traces = [
            line(f"pattern {number:.0f}", own["feature"], own["mean"] / 60, int(number) - 1, ".1f")
            for (number,), own in groups
        ]
        if traces:
            reading = "The minutes that each cluster's users typically spend on outgoing calls."
            layout = axes(
                "", "minutes", xaxis={"type": "category", "nticks": 9}, yaxis={"rangemode": "tozero"}, showlegend=True
            )
            yield Chart(f"Patterns of {_KINDS[kind]}", reading, traces, layout, 380)
