"""Reads event sources: the first pass of an ingest."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from pyspark.sql import SparkSession

from cellpulse.clock import day_date, period_start
from cellpulse.errors import InputError
from cellpulse.files import File
from cellpulse.ingest.checked import CELL_KEY, DAY
from cellpulse.ingest.inspection import Inspection, inspect
from cellpulse.ingest.pseudonyms import Pseudonyms
from cellpulse.ingest.sources import Source
from cellpulse.ingest.transforms import EventCheck
from cellpulse.session import task_count
from cellpulse.store.cell_keys import MAX_KEYS, extended
from cellpulse.store.manifest import Manifest

# A shard is merged in one task's memory, at some 400 bytes an event.
_SHARD_EVENTS = 1_500_000
_BYTES_PER_EVENT, _BYTES_PER_COMPRESSED_EVENT = 50, 10
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".snappy", ".deflate", ".parquet")


@dataclass(frozen=True)
class EventsRead:
    inspection: Inspection
    shards: int
    # The store's keys, with the new ones at the end.
    cell_keys: pl.Series
    rows_by_day: dict[date, int]
    # The first day of each period that has new rows.
    periods: list[date]


def shard_count(spark: SparkSession, files: Sequence[File], stored_events: int) -> int:
    """Enough shards for the new files together with the store's largest period."""
    new_events = sum(
        file.size / (_BYTES_PER_COMPRESSED_EVENT if file.path.endswith(_COMPRESSED) else _BYTES_PER_EVENT)
        for file in files
    )
    return task_count(spark, (new_events + stored_events) / _SHARD_EVENTS)


def read_events(
    spark: SparkSession,
    sources: Sequence[Source],
    manifest: Manifest,
    cell_keys: pl.Series,
    shards: int,
    pseudonyms: Pseudonyms | None,
) -> EventsRead:
    inspection = inspect(
        spark, sources, EventCheck(manifest.timezone, manifest.layout, shards, pseudonyms), manifest.sources
    )
    keys = extended(cell_keys, inspection.keys(CELL_KEY))
    if len(keys) > MAX_KEYS:
        raise InputError(
            f"The events have {len(keys):,} distinct cells and grid points, and the limit is {MAX_KEYS:,}. "
            "Check events.columns.cell, or set a larger store.grid_m."
        )
    by_day = {int(day): count for day, count in inspection.counts(DAY).items()}
    starts = np.unique(period_start(np.array(list(by_day), np.int64), manifest.layout.period))
    rows_by_day = {day_date(day): count for day, count in by_day.items()}
    return EventsRead(inspection, shards, keys, rows_by_day, [day_date(start) for start in starts])
