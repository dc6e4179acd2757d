"""Reads a cell table."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from cellpulse.errors import InputError
from cellpulse.ingest.cell_checks import split_conflicts
from cellpulse.ingest.checked import PARCEL, REJECTED, REJECTED_TABLE
from cellpulse.ingest.inspection import MAX_CONFLICT_SHARE, Inspection, inspect
from cellpulse.ingest.sources import Source
from cellpulse.ingest.transforms import CellCheck, rejected_rows
from cellpulse.parcels import unwrap
from cellpulse.store.manifest import KnownSource

_CONFLICT = "cell in two places at once"


@dataclass(frozen=True)
class CellsRead:
    table: pl.DataFrame
    rejected: pl.DataFrame
    inspection: Inspection


def read_cells(spark: SparkSession, sources: Sequence[Source], zone: str, known: Sequence[KnownSource]) -> CellsRead:
    """The checked table, on the driver: it is bounded by the network."""
    inspection = inspect(spark, sources, CellCheck(zone), known)
    try:
        if not inspection.passed:
            raise InputError(f"The cell table {sources[0].name} has no rows.")
        parcels = inspection.records.where(F.col("kind") == PARCEL).select("parcel").toArrow()
        rejected = pl.DataFrame(schema=REJECTED_TABLE)
        if inspection.counts(REJECTED):
            rejected = pl.DataFrame(rejected_rows(inspection.records).toArrow())
    finally:
        inspection.records.unpersist()
    table, conflicts = split_conflicts(unwrap(parcels["parcel"].to_pylist()))
    if conflicts["cell"].n_unique() > max(1, MAX_CONFLICT_SHARE * table.height) or table.is_empty():
        example = conflicts.sort("cell", "raw").row(0, named=True)
        raise InputError(
            f"In {example['file']}, the cell {example['cell']!r} is in two places at once (cells so placed: "
            f"{conflicts['cell'].n_unique():,}). If the id spans several columns, such as the area and the cell, list "
            "them in cells.columns.cell and events.columns.cell. If cells moved, give each row a valid_from."
        )
    conflicting = conflicts.select("file", reason=pl.lit(_CONFLICT), raw="raw")
    return CellsRead(table, pl.concat([rejected, conflicting]), inspection)
