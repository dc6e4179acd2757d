"""Changes the events inside store rows."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from cellpulse.kernels import offsets_of, owners
from cellpulse.store.packing import FIELDS, ROW_SCHEMA, pack, unpack
from cellpulse.workers import task


def edit_events(rows: DataFrame, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> DataFrame:
    """`edit` gets a table of events, and may change or drop them but not reorder them. Rows left empty go."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            events = pl.DataFrame({field: unpack(field, batch[field].to_pylist()) for field in FIELDS})
            edited = edit(events.with_columns(row=owners(offsets_of(batch["events"].to_numpy()))))
            kept, sizes = np.unique(edited["row"], return_counts=True)
            if len(kept):
                packed = pack(batch["user"].take(kept), sizes, edited, 0)
                columns = {
                    name: batch[name].take(kept) if name in ("period", "part") else packed[name]
                    for name in packed.column_names
                }
                yield pa.record_batch(columns)

    return rows.mapInArrow(task(run), ROW_SCHEMA)
