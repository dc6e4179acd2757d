"""Between Polars and the Arrow types that Spark and the kernels take."""

import numpy as np
import polars as pl
import pyarrow as pa

from cellpulse.kernels import Array, offsets_of

_NARROW = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


def to_spark_arrow(table: pl.DataFrame) -> pa.Table:
    wide = table.to_arrow(compat_level=pl.CompatLevel.oldest())
    return wide.cast(pa.schema((column.name, _NARROW.get(column.type, column.type)) for column in wide.schema))


def plain_texts(texts: pl.Series) -> pa.Array:
    """One array of large strings, with an empty one for null."""
    filled = texts.fill_null("") if texts.has_nulls() else texts
    return filled.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def text_buffers(texts: pa.Array) -> tuple[Array, Array]:
    """The bytes of large strings, and where in them each starts and the last one ends."""
    _, starts, data = texts.buffers()
    return np.frombuffer(data, np.uint8), np.frombuffer(starts, np.int64)[texts.offset : texts.offset + len(texts) + 1]


def texts_from(data: Array | bytes, lengths: Array) -> pl.Series:
    """The texts that lie end to end in `data`, with null for an empty one."""
    buffers = (np.packbits(lengths > 0, bitorder="little"), offsets_of(lengths), data)
    return pl.Series(pa.Array.from_buffers(pa.large_string(), len(lengths), [*map(pa.py_buffer, buffers)]))
