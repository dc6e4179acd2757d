"""Reads activity that is already summed by cell or polygon and time."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from cellpulse.areas.activity import Activity
from cellpulse.clock import HOUR_MS, day_date, day_number, to_wall
from cellpulse.errors import InputError
from cellpulse.files import Paths
from cellpulse.ids import id_order
from cellpulse.ingest import values
from cellpulse.ingest.checked import TIME_OF_DAY, Findings
from cellpulse.ingest.doubts import DATE_ORDER
from cellpulse.ingest.event_checks import EARLIEST, LATEST
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.tables import amount, read_table
from cellpulse.ingest.times import read_times
from cellpulse.settings import Settings
from cellpulse.store.reading import analysed_days
from cellpulse.workspace import Workspace


@dataclass(frozen=True)
class Summed:
    # `cell`, its local `hour` since 1970 and its `amount`, within the analysed days.
    table: pl.DataFrame
    notes: list[str]

    @property
    def cells(self) -> pl.Series:
        return self.table.select(pl.col("cell").unique()).sort(id_order("cell")).to_series()

    def by_unit(self, cells: pl.Series, unit: pl.Series, units: int) -> Activity:
        """The activity of these `cells`, each added to its `unit`."""
        rows = self.table.join(pl.DataFrame({"cell": cells, "unit": unit}), on="cell").sort("unit", "hour", "amount")
        hours = self.table["hour"].to_numpy()
        first, last = hours.min() // 24, hours.max() // 24
        where = (rows["unit"].to_numpy(), rows["hour"].to_numpy() - 24 * first)
        return Activity(
            int(first), csr_array((rows["amount"].to_numpy(), where), shape=(units, 24 * (last - first + 1)))
        )


def read_summed(workspace: Workspace, paths: Paths, settings: Settings, zone: str) -> Summed:
    form = settings.activity

    def columns(batch: Batch, findings: Findings) -> pl.DataFrame:
        cell, given = values.label(batch["cell"]), batch["time"]
        times = read_times(given, batch.layout.time_rules(form.timezone or zone))
        instant = times["instant"]
        findings.vote(DATE_ORDER, given, times["vote"])
        findings.compare(TIME_OF_DAY, given, instant.set(times["date_only"], None))
        findings.reject("no cell id", cell.is_null())
        findings.reject("unreadable time", instant.is_null())
        findings.reject("impossible time", ~instant.is_between(EARLIEST, LATEST))
        parts = {name: amount(batch, findings, name, batch.column(name)) for name in batch.layout.mapping["activity"]}
        hour = to_wall(instant.fill_null(EARLIEST).clip(EARLIEST, LATEST).to_numpy(), zone) // HOUR_MS
        known = pl.any_horizontal(pl.all().is_not_null())
        return pl.DataFrame(parts).select(cell=cell, hour=hour, amount=pl.when(known).then(pl.sum_horizontal(pl.all())))

    read = read_table(workspace, paths, form, columns, lambda rows: rows.drop_nulls().group_by("cell", "hour").sum())
    if read.table.is_empty():
        raise InputError("The activity column has no value in any row. Choose it with activity.columns.activity.")
    days = analysed_days([*map(day_date, np.unique(read.table["hour"].to_numpy() // 24))], settings.analysis)
    return Summed(
        read.table.filter((pl.col("hour") // 24).is_between(day_number(days[0]), day_number(days[-1]))), read.notes
    )
