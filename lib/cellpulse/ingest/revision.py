"""The store's next state: rewritten periods, their counts and a manifest, unread until they are committed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from cellpulse.clock import DAY_MS, day_date, day_number, to_instant
from cellpulse.ingest.quality import cells_in_service, count_days
from cellpulse.network.antennas import build_antennas
from cellpulse.progress import stage
from cellpulse.settings import Settings
from cellpulse.store.cell_keys import split_keys
from cellpulse.store.manifest import Manifest, StoredPeriod
from cellpulse.store.reading import histories_of, read_cell_table
from cellpulse.workspace import Workspace

_LONGEST_PERIOD = timedelta(days=30)


@dataclass(frozen=True)
class Revision:
    workspace: Workspace
    settings: Settings
    manifest: Manifest
    # The folder in the store that takes what is written.
    generation: str

    def write_periods(self, rows: DataFrame, starts: Sequence[date]) -> list[date]:
        """Replace these periods by the rows. Returns those that have any left."""
        seen, manifest = Observation(), self.manifest
        observed = rows.observe(
            seen,
            F.collect_set("period").alias("periods"),
            F.max("part").alias("last_part"),
            F.max("has_cell").alias("has_cells"),
            F.max(F.length("call_id") > 0).alias("has_call_ids"),
        )
        prefix, found = self.workspace.store.write_rows(observed, self.generation), seen.get
        manifest.periods = {start: period for start, period in manifest.periods.items() if start not in starts}
        for number in found["periods"]:
            manifest.periods[day_date(number)] = StoredPeriod(
                folder=f"{prefix}{number}", has_split_users=found["last_part"] > 0, has_call_ids=found["has_call_ids"]
            )
        manifest.has_cells |= bool(found["has_cells"])
        return sorted(map(day_date, found["periods"]))

    def write_cell_keys(self, keys: pl.Series) -> None:
        self.manifest.cell_keys = self.workspace.store.write_small(keys.to_frame("key"), self.generation, "cell_keys")

    def write_cell_table(self, table: pl.DataFrame, seen_keys: pl.Series) -> list[date]:
        """Returns the periods to recount: those in which it changes when a cell that had events was in service."""
        manifest, no_keys = self.manifest, seen_keys.clear()
        before, after = (
            build_antennas(cells, no_keys, 1).table.select("cell", "start", "end")
            for cells in (read_cell_table(self.workspace, manifest), table)
        )
        changed = pl.concat([before, after]).filter(pl.struct(pl.all()).is_unique())["cell"].implode()
        before, after = (spans.filter(pl.col("cell").is_in(changed)) for spans in (before, after))
        heard, stale = split_keys(seen_keys, manifest.layout.grid_m)["cell"].implode(), []
        for start, period in manifest.periods.items():
            days = sorted(period.days)
            if not days:
                continue
            first, last = to_instant(
                pl.Series([day_number(days[0]), day_number(days[-1]) + 1]) * DAY_MS, manifest.timezone
            )
            old, new = (
                spans.filter(pl.col("cell").is_in(heard), pl.col("start") < last, pl.col("end") > first).with_columns(
                    pl.col("start", "end").clip(first, last)
                )
                for spans in (before, after)
            )
            stale += [] if old.equals(new) else [start]
            for day, counts in period.days.items():
                counts.silent_cells += cells_in_service(after, day, manifest.timezone) - cells_in_service(
                    before, day, manifest.timezone
                )
        manifest.cell_table = self.workspace.store.write_small(table, self.generation, "cell_table")
        return stale

    def recount(self, starts: Sequence[date]) -> None:
        if not starts:
            return
        manifest, starts = self.manifest, sorted(set(starts))
        histories = histories_of(
            self.workspace, manifest, [starts[0], starts[-1] + _LONGEST_PERIOD], starts, self.settings
        )
        histories.one_row_each = not any(manifest.periods[start].has_split_users for start in starts)
        with stage(self.workspace.spark, "Measuring quality"):
            counts = count_days(histories)
        for start, following in zip(starts, [*starts[1:], date.max], strict=True):
            manifest.periods[start].days = {day: counts[day] for day in sorted(counts) if start <= day < following}


@contextmanager
def revise(workspace: Workspace, settings: Settings, manifest: Manifest) -> Iterator[Revision]:
    manifest.generation += 1
    revision = Revision(workspace, settings, manifest, workspace.store.new_generation(manifest.generation))
    try:
        yield revision
    except Exception:
        workspace.store.abandon(revision.generation, manifest.generation)
        raise
