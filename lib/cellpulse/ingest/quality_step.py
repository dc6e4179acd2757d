"""Writes the state of the store: the quality table, and what may be published of it."""

from collections.abc import Iterator

import polars as pl

from cellpulse.clock import Calendar
from cellpulse.ingest.quality import quality_table
from cellpulse.ingest.summary import quality_notes
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, Step
from cellpulse.store.manifest import Manifest
from cellpulse.workspace import Workspace


def write_quality(workspace: Workspace, manifest: Manifest, settings: Settings) -> list[str]:
    calendar = Calendar(manifest.timezone, settings.calendar)
    quality = quality_table(manifest, calendar, settings.quality.unusual_volume_ratio)

    def work(out: Outputs) -> Iterator[str]:
        out.keep(quality=quality)
        counts = resting_on("events", "users", behind="users")
        values = resting_on("located_share", "unusual_volume", behind="users")
        out.publish("coverage", Figures(quality, ("day",), counts, values))
        out.publish("rows", _rows(quality, manifest.rejected))
        yield from quality_notes(quality)

    step = Step(
        "ingest",
        workspace,
        settings,
        ("calendar", "quality"),
        {"store": [manifest.generation, *sorted(manifest.paths())]},
    )
    return step.perform("Writing the quality table", work)


def _rows(quality: pl.DataFrame, rejected: dict[str, int]) -> Figures:
    """Rejected rows may have no readable user, so a count needs both that many rows and that many subscribers."""
    rows, repeats, users = quality.select(pl.sum("rows", "repeats"), pl.max("users").fill_null(0)).row(0)
    fates = {"used": rows - repeats, "repeated": repeats} | {
        f"rejected: {why}": n for why, n in sorted(rejected.items())
    }
    table = pl.DataFrame({"fate": list(fates), "rows": list(fates.values())})
    return Figures(table.with_columns(pl.col("rows").clip(0, users).alias(SUBSCRIBERS)), ("fate",), resting_on("rows"))
