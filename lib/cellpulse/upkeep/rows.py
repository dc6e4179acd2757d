"""Changes the events inside store rows."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from cellpulse.store.packing import ROW_SCHEMA, pack, unpack_events
from cellpulse.workers import task


def edit_events(rows: DataFrame, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> DataFrame:
    """`edit` gets a table of events, and may change or drop them but not reorder them. Rows left empty go."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            edited = edit(unpack_events(batch.to_pandas()))
            kept, sizes = np.unique(edited["row"], return_counts=True)
            if len(kept):
                packed = pack(batch["user"].take(kept), batch["period"].to_numpy()[kept], sizes, edited)
                yield packed.set_column(packed.column_names.index("part"), "part", batch["part"].take(kept))

    return rows.mapInArrow(task(run), ROW_SCHEMA)
