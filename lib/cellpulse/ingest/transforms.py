"""The two passes of an ingest, from DataFrames to DataFrames: check the rows, then merge them by user."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.arrow import to_spark_arrow
from cellpulse.ingest.cell_checks import check_cells
from cellpulse.ingest.checked import PARCEL, RECORD_SCHEMA, REJECTED, REJECTED_TABLE, records
from cellpulse.ingest.event_checks import check_events
from cellpulse.ingest.event_parcels import parcel_events
from cellpulse.ingest.layout import FILE_NAME, Batch, Layout
from cellpulse.ingest.merge import merge_shard
from cellpulse.ingest.pseudonyms import Pseudonyms
from cellpulse.kernels import run_starts
from cellpulse.parcels import wrap
from cellpulse.settings import StoreSettings
from cellpulse.store.packing import ROW_SCHEMA
from cellpulse.workers import task

_BATCH_BYTES = 48 * 2**20
Check = Callable[[Batch], list[pl.DataFrame]]


@dataclass(frozen=True)
class EventCheck:
    zone: str
    store: StoreSettings
    shards: int
    pseudonyms: Pseudonyms | None = None

    def events(self, batch: Batch) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        events, found = check_events(batch, self.zone, self.store.grid_m)
        if self.pseudonyms:
            # A call id may spell out the parties' numbers, and so may a raw row or the name of its file.
            events = events.with_columns(self.pseudonyms.rename(events[name]) for name in ("user", "peer", "call_id"))
            hidden = ["text", "file"] if FILE_NAME in chain(*batch.layout.mapping.values()) else ["text"]
            found = [table.with_columns(pl.when(pl.col("kind") != REJECTED).then(pl.col(hidden))) for table in found]
        return events, found

    def __call__(self, batch: Batch) -> list[pl.DataFrame]:
        events, found = self.events(batch)
        return found + parcel_events(events, self.zone, self.store.period, self.shards)


@dataclass(frozen=True)
class CellCheck:
    zone: str

    def __call__(self, batch: Batch) -> list[pl.DataFrame]:
        cells, found = check_cells(batch, self.zone)
        # Tables with a row per cell and day are mostly repeats.
        distinct = cells.group_by(pl.exclude("file", "raw")).agg(pl.col("file", "raw").min())
        return [*found, records(PARCEL, pl.DataFrame({"parcel": [wrap(distinct)]}))]


def check_rows(rows: DataFrame, layout: Layout, check: Check) -> DataFrame:
    """Records for the rows of one source: rejected rows, parcels and tallies. It keeps no state."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _gathered(batches):
            yield from to_spark_arrow(pl.concat(check(Batch(table, layout)))).to_batches(max_chunksize=10_000)

    return rows.mapInArrow(task(run), RECORD_SCHEMA)


def rejected_rows(checked: DataFrame, more: pl.DataFrame | None = None) -> DataFrame:
    """The rejected rows among the records, and any `more` that the driver holds."""
    rows = checked.where(F.col("kind") == REJECTED).select("file", "key", "text").toDF(*REJECTED_TABLE)
    if more is None or more.is_empty():
        return rows
    return rows.union(checked.sparkSession.createDataFrame(to_spark_arrow(more)))


def merge_rows(checked: DataFrame, stored: DataFrame, keys: pl.Series, shards: int) -> DataFrame:
    """The store's rows for the periods of `checked`, whose rows so far are `stored`."""
    parcels = checked.where(F.col("kind") == PARCEL).select("period", "shard", "parcel")
    stored = stored.withColumn("shard", (F.crc32(F.col("user").cast("binary")) % shards).cast("int"))
    known_keys = checked.sparkSession.sparkContext.broadcast(keys)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for (_, period), pieces in groupby(_by_shard_and_period(batches), key=lambda piece: piece[0]):
            yield from merge_shard(pa.Table.from_batches(rows for _, rows in pieces), known_keys.value, period)

    return (
        parcels.unionByName(stored, allowMissingColumns=True)
        .repartitionById(shards, "shard")
        .sortWithinPartitions("shard", "period")
        .mapInArrow(task(run), ROW_SCHEMA)
    )


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's batches are too small to be worth a round of checks each."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        waiting.append(batch)
        size += batch.nbytes
        if size >= _BATCH_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _by_shard_and_period(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[int, int], pa.RecordBatch]]:
    for batch in batches:
        shard, period = batch["shard"].to_numpy(), batch["period"].to_numpy()
        starts = np.flatnonzero(run_starts(shard, period))
        for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
            yield (int(shard[start]), int(period[start])), batch.slice(start, end - start)
