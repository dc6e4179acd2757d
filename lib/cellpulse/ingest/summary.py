"""What an ingest did, in figures and in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from cellpulse.ingest.checked import POSSIBLE_DURATION, TIME_OF_DAY, UNREADABLE
from cellpulse.ingest.inspection import Inspection
from cellpulse.ingest.memory import chosen_settings
from cellpulse.settings.inputs import FileFormat

_LOSSES = {POSSIBLE_DURATION: "an impossible duration", "lat": "impossible coordinates"}


@dataclass
class IngestSummary:
    """Rows read = used + repeated + rejected."""

    used: int = 0
    repeated: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    cells: int = 0
    rejected_cells: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def read(self) -> int:
        return self.used + self.repeated + sum(self.rejected.values())

    def lines(self) -> Iterator[str]:
        if self.read:
            rejected = _by_reason(self.rejected)
            yield f"Events: {self.read:,} rows read = {self.used:,} used + {self.repeated:,} repeated + {rejected}."
        if self.cells:
            yield f"Cells: {self.cells:,} read, {_by_reason(self.rejected_cells)}."
        yield from self.notes


def input_notes(inspection: Inspection, given: FileFormat) -> Iterator[str]:
    """What was passed over in rows that were kept, and which settings came from earlier ingests."""
    for name, count, example in inspection.tallies.filter(kind=UNREADABLE).select("key", "count", "text").iter_rows():
        if name == TIME_OF_DAY:
            yield f"{count:,} rows have a date and no time, such as {example!r}; they count as midnight."
        else:
            loss = _LOSSES.get(name, f"an unreadable {name}")
            yield f"{count:,} rows have {loss}, such as {example[:60]!r}; they are kept without it."
    layouts = [source.layout for source in inspection.sources]
    settings = {name for layout in layouts for name in chosen_settings(layout.form)} - chosen_settings(given).keys()
    if settings:
        names = ", ".join(f"{given.section}.{name}" for name in sorted(settings))
        yield f"Settings taken over from earlier files with these columns: {names}."
    unused = {name for layout in layouts for index, name in enumerate(layout.names) if index not in layout.used}
    if unused := unused - {""}:
        yield f"Columns not used: {', '.join(sorted(unused))} (see {given.section}.columns)."


def quality_notes(quality: pl.DataFrame) -> Iterator[str]:
    if not (events := quality["events"].sum()):
        return
    located = quality.select(pl.col("located_share").dot("events") / events).item()
    first, last = quality["day"][0], quality["day"][-1]
    yield f"The store holds {events:,} subscribers' events from {first} to {last}; {located:.1%} have a position."
    for count, what in (
        ((quality["unknown_cells"] > 0).sum(), "cells that no cell table places"),
        (quality["unusual_volume"].sum(), "unusual volume"),
        ((quality["machine_users"] > 0).sum(), "machine-like users, who are left out of segments, places and areas"),
    ):
        if count:
            yield f"Days with {what}: {count:,} of {quality.height:,} (see restricted/quality)."


def _by_reason(counts: dict[str, int]) -> str:
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
    return f"{sum(counts.values()):,} rejected" + (f" ({reasons}; see restricted/rejected)" if counts else "")
