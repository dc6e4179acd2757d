"""Parcels: tables as single binary values, which Spark shuffles far faster than it would their rows."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa

from cellpulse.arrow import plain_texts, text_buffers, to_spark_arrow
from cellpulse.kernels import Array, jit

_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])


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


def shard_of(users: pl.Series, shards: int) -> Array:
    """`crc32(user) % shards`, as Spark computes it for the rows that are already stored."""
    return _crc32(*text_buffers(plain_texts(users))) % shards


@jit
def _crc32(data: Array, offsets: Array) -> Array:
    sums = np.empty(len(offsets) - 1, np.int64)
    for text in range(len(sums)):
        crc = 0xFFFFFFFF
        for byte in data[offsets[text] : offsets[text + 1]]:
            crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
        sums[text] = crc ^ 0xFFFFFFFF
    return sums
