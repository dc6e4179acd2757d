"""Reads a table that is no part of the store, such as flows or POIs, with the same checks as events and cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl
from pyspark.sql import functions as F

from cellpulse.errors import InputError
from cellpulse.files import Paths, shown
from cellpulse.ingest import values
from cellpulse.ingest.checked import PARCEL, REJECTED, Findings, records
from cellpulse.ingest.doubts import DECIMAL_MARK
from cellpulse.ingest.inspection import inspect
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.sources import file_sources
from cellpulse.parcels import unwrap, wrap
from cellpulse.settings.inputs import FileFormat
from cellpulse.workspace import Workspace

# Reads a batch's columns, and tells the findings which rows to reject.
ReadColumns = Callable[[Batch, Findings], pl.DataFrame]


@dataclass(frozen=True)
class TableRead:
    table: pl.DataFrame
    # A line for each reason that rows were left out.
    notes: list[str]


def read_table(
    workspace: Workspace,
    paths: Paths,
    form: FileFormat,
    read: ReadColumns,
    condense: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone,
) -> TableRead:
    """The rows that pass, on the driver. `condense` runs on each batch first, so that large inputs arrive summed."""

    def check(batch: Batch) -> list[pl.DataFrame]:
        findings = Findings(batch)
        rows = read(batch, findings)
        kept, found = findings.close()
        return [*found, records(PARCEL, pl.DataFrame({"parcel": [wrap(condense(rows.filter(kept)))]}))]

    files = workspace.files.find(paths)
    sources = file_sources(workspace.files, files, form, [])
    inspection = inspect(workspace.spark, sources, check, []) if sources else None
    try:
        if not (inspection and inspection.passed):
            raise InputError(f"{shown(files[0].path)} has no rows of {form.section}.")
        parcels = inspection.records.where(F.col("kind") == PARCEL).select("parcel").toArrow()
    finally:
        if inspection:
            inspection.records.unpersist()
    return TableRead(unwrap(parcels["parcel"].to_pylist()), list(_notes(inspection.tallies)))


def amount(batch: Batch, findings: Findings, name: str, given: pl.Series | None = None) -> pl.Series:
    """A number that may have thousands, and cannot be negative. An empty value is null."""
    given = batch[name] if given is None else given
    if given.dtype.is_numeric():
        given = number = given.cast(pl.Float64).fill_nan(None)
    else:
        given = values.text(given)
        read = values.amounts(given, batch.layout.decimal_mark)
        findings.vote(DECIMAL_MARK, given, read["vote"])
        number = read["amount"]
    number = values.within(number, 0, 1e15)
    findings.reject(f"unreadable {name}", given.is_not_null() & number.is_null())
    return number


def _notes(tallies: pl.DataFrame) -> Iterator[str]:
    for file, reason, count, raw in tallies.filter(kind=REJECTED).select("file", "key", "count", "text").iter_rows():
        yield f"Rows left out of {file} for '{reason}': {count:,}, such as {raw[:100]!r}."
