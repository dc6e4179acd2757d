"""Parcels: the checked events of one batch, period and shard of users, as one binary value.

Spark shuffles a few thousand parcels far faster than it would shuffle their events one by one.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa

from cellpulse.arrow import to_spark_arrow
from cellpulse.clock import DAY_MS, period_start, to_wall
from cellpulse.ingest.checked import CELL_KEY, DAY, PARCEL, records
from cellpulse.kernels import Array, jit
from cellpulse.settings.types import Period


def wrap(table: pl.DataFrame) -> bytes:
    sink, rows = pa.BufferOutputStream(), to_spark_arrow(table)
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


def unwrap(parcels: Iterable[bytes]) -> pl.DataFrame:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    tables = [pa.ipc.open_stream(parcel, options=options).read_all() for parcel in parcels]
    return pl.DataFrame(pa.concat_tables(tables).combine_chunks())


def parcel_events(events: pl.DataFrame, zone: str, period: Period, shards: int) -> list[pl.DataFrame]:
    """The records for these events: their parcels, their rows by day and the cell keys that they use."""
    if events.is_empty():
        return []
    day = to_wall(events["time"].to_numpy(), zone) // DAY_MS
    first = day.min()
    starts = period_start(np.arange(first, day.max() + 1), period)
    addressed = events.with_columns(period=starts[day - first], shard=shard_of(events["user"], shards))
    groups = addressed.partition_by("period", "shard", as_dict=True, include_key=False)
    parcels = pl.DataFrame(
        [(*key, wrap(group)) for key, group in groups.items()], ["period", "shard", "parcel"], orient="row"
    )
    days = pl.Series("key", day).filter(~events["inferred"]).value_counts()
    keys = pl.concat([events["cell"].unique(), events["peer_cell"].unique()]).drop_nulls().to_frame("key")
    return [records(PARCEL, parcels), records(DAY, days), records(CELL_KEY, keys)]


def shard_of(users: pl.Series, shards: int) -> Array:
    """`crc32(user) % shards`, as Spark computes it for the rows that are already stored."""
    texts = users.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()).cast(pa.large_binary())
    _, bounds, data = texts.buffers()
    offsets = np.frombuffer(bounds, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return _crc32(np.frombuffer(data, np.uint8), offsets) % shards


@jit
def _crc32(data: Array, offsets: Array) -> Array:
    table = np.arange(256)
    for _ in range(8):
        table = (table >> 1) ^ (0xEDB88320 * (table & 1))
    sums = np.empty(len(offsets) - 1, np.int64)
    for text in range(len(sums)):
        crc = 0xFFFFFFFF
        for byte in data[offsets[text] : offsets[text + 1]]:
            crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
        sums[text] = crc ^ 0xFFFFFFFF
    return sums
