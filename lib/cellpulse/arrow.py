"""Polars tables in the Arrow types that Spark takes."""

import polars as pl
import pyarrow as pa

_NARROW = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


def to_spark_arrow(table: pl.DataFrame) -> pa.Table:
    wide = table.to_arrow(compat_level=pl.CompatLevel.oldest())
    return wide.cast(pa.schema((column.name, _NARROW.get(column.type, column.type)) for column in wide.schema))
