"""The `expire` step."""

from datetime import date, timedelta

import polars as pl
from pyspark.sql import functions as F

from cellpulse.clock import DAY_MS, day_number, to_instant
from cellpulse.ingest.checked import REJECTED_TABLE
from cellpulse.ingest.quality_step import write_quality
from cellpulse.ingest.revision import Revision, revise
from cellpulse.progress import stage
from cellpulse.settings import Settings
from cellpulse.steps import exclusive
from cellpulse.store.reading import stored_manifest
from cellpulse.stream.ledger import FLAGS
from cellpulse.upkeep.rows import edit_events
from cellpulse.upkeep.tables import rewrite_matching
from cellpulse.workspace import Workspace
from cellpulse.workspace.store import REJECTED


@exclusive
def expire(workspace: Workspace, settings: Settings, keep: date | int) -> list[str]:
    """Drop the days before a date, or all but so many up to the store's last."""
    manifest = stored_manifest(workspace)
    days = manifest.days()
    first = keep if isinstance(keep, date) else max(days, default=date.max) - timedelta(days=min(keep, 36_500) - 1)
    old = {day: counts for day, counts in days.items() if day < first}
    with stage(workspace.spark, f"Dropping the days before {first}"):
        steps = _drop_results(workspace, first)
        if old:
            with revise(workspace, settings, manifest) as revision:
                _drop_events(revision, first)
                workspace.store.commit(manifest, revision.generation)
    write_quality(workspace, manifest, settings)
    events = sum(counts.with_cell if manifest.has_cells else counts.events for counts in old.values())
    return [
        f"Dropped {events:,} events on {len(old):,} days before {first}, and the restricted tables of {steps:,} steps."
    ]


def _drop_events(revision: Revision, first: date) -> None:
    manifest = revision.manifest
    manifest.periods = {start: period for start, period in manifest.periods.items() if max(period.days) >= first}
    manifest.rows_by_day = {day: rows for day, rows in manifest.rows_by_day.items() if day >= first}
    if cut := [start for start, period in manifest.periods.items() if min(period.days) < first]:
        midnight = to_instant(pl.Series([day_number(first) * DAY_MS]), manifest.timezone).item()
        rows = revision.workspace.store.read_rows(manifest.periods[start].folder for start in cut)
        revision.recount(
            revision.write_periods(edit_events(rows, lambda events: events.filter(pl.col("time") >= midnight)), cut)
        )


def _drop_results(workspace: Workspace, first: date) -> int:
    """What describes individuals on those days: analyses that reach back to them, rejected rows and live flags."""
    manifest, steps = stored_manifest(workspace), 0
    last_days = manifest.rejected_until
    files = workspace.store.rejected_files()
    removed = [path for path, number in files.items() if last_days.get(number, date.max) < first]
    for prefix in workspace.prefixes():
        with workspace.at(prefix):
            for record in workspace.step_records().values():
                # A step whose inputs are files alone has read nothing of the store.
                if record.period and record.period[0] < first and "files" not in record.stamp["inputs"]:
                    own = [path for path in record.outputs if path.startswith(f"{prefix}restricted/")]
                    if any(map(workspace.has_file, own)):
                        removed, steps = removed + own, steps + 1
    with workspace.change() as change:
        if files and files.keys() <= set(removed):
            change.put_file(f"{REJECTED}/g00000000-00000000.parquet", pl.DataFrame(schema=REJECTED_TABLE))
        workspace.commit(change, removed)
    if workspace.has_file(FLAGS):
        rewrite_matching(workspace, [FLAGS], lambda _: F.col("day") < F.lit(first))
    return steps
