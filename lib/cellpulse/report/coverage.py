"""The state of the data."""

import polars as pl

from cellpulse.report.parts import BLUE, ORANGE, Chart, Section, Table, axes, bars, count
from cellpulse.report.published import Published


def coverage_section(public: Published) -> Section:
    section = Section("data", "The data", {"ingest": "cellpulse ingest --events PATH"})
    rows = []
    if (fates := public.table("rows")) is not None:
        rows = [(fate.capitalize(), count(number)) for fate, number in fates.iter_rows()]
    if (days := public.table("coverage")) is not None:
        events, users, located = days.select(
            pl.sum("events"), pl.max("users"), pl.col("located_share").dot("events") / pl.sum("events")
        ).row(0)
        section.findings.append(
            f"The data holds {events:,.0f} events on {days.height:,} days from {days['day'][0]} to {days['day'][-1]}, "
            f"from up to {users:,.0f} subscribers a day. "
            + (f"{located:.0%} of them have a position." if located else "None has a position.")
        )
        rows.append(("Events with a position", f"{located:.1%}"))
        unusual = pl.col("unusual_volume") == "true"
        traces = [
            bars(name, own["day"], own["events"], colour, ",d")
            for name, own, colour in (
                ("usual", days.filter(~unusual), BLUE),
                ("unusual volume", days.filter(unusual), ORANGE),
            )
            if own.height
        ]
        reading = "A dip or a gap is usually a missing file. Days with too few subscribers are left out."
        section.parts.append(Chart("Events by day", reading, traces, axes("", "events", barmode="overlay")))
    if rows:
        reading = "Every row of the input was used, repeated another, or was rejected. Small counts are not listed."
        section.parts.append(Table("What became of the rows", reading, ("Rows", "Count"), rows))
    return section
