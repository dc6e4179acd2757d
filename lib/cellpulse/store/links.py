"""Finds the other party's cell for legs that share a call id: a join of all events, done on a few large parcels.

Legs travel to a shard of their call id, are paired there, and travel on to the shard of their user.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cellpulse.kernels import Array, offsets_of, owners, ranks_within
from cellpulse.store.leg_pairs import LEG, deal_legs, other_cells
from cellpulse.store.packing import NO_CELL, NUMBERS, text_keys
from cellpulse.workers import task

# A parcel is `items` grouped by the store row that they belong to, and a `header` entry for each such row.
_PARCEL = "shard int, header binary, items binary"
_HEADER = np.dtype([("row", "<i8"), ("party", "<i8"), ("size", "<i4")])
_LINK = np.dtype([("index", "<i4"), ("cell", "<i4")])


def row_key() -> Column:
    return F.xxhash64("user", "period", "part").alias("row")


def user_shard(shards: int) -> Column:
    return F.pmod(F.xxhash64("user"), F.lit(shards)).cast("int").alias("shard")


def link_parcels(rows: DataFrame, shards: int, user_shards: int, max_gap_s: float) -> DataFrame:
    """Parcels of links for these store rows, addressed to each `user_shard`."""

    def deal(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            time, cell, direction = (
                np.frombuffer(_joined(batch[name]), NUMBERS[name]) for name in ("time", "cell", "direction")
            )
            offsets = offsets_of(batch["events"].to_numpy())
            legs, sizes = deal_legs(
                text_keys(_joined(batch["call_id"]), offsets[-1]), time, cell, direction, offsets, shards
            )
            header = np.rec.fromarrays([batch["row"], batch["party"], batch["events"]], _HEADER)
            for shard, part in enumerate(np.split(legs, np.cumsum(sizes.sum(axis=1)))[:-1]):
                header["size"] = sizes[shard]
                yield _parcel(shard, header, part)

    def pair(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parcels = list(batches)
        header = np.frombuffer(b"".join(_joined(parcel["header"]) for parcel in parcels), _HEADER).copy()
        legs = np.frombuffer(b"".join(_joined(parcel["items"]) for parcel in parcels), LEG)
        del parcels
        if not len(legs):
            return
        cells = other_cells(legs, np.repeat(header["party"], header["size"]), max_gap_s)
        linked = np.flatnonzero(cells != NO_CELL)
        starts = np.searchsorted(linked, offsets_of(header["size"]))
        header["size"] = np.diff(starts)
        links = np.rec.fromarrays([legs["index"][linked], cells[linked]], _LINK).view(np.int64)
        home = header["party"] % user_shards
        order = np.argsort(home, kind="stable")
        for shard, its_rows in enumerate(np.split(order, np.searchsorted(home[order], np.arange(1, user_shards)))):
            yield _parcel(shard, header[its_rows], links[_ranges(starts[its_rows], header["size"][its_rows])])

    columns = (row_key(), F.xxhash64("user").alias("party"), "events", "time", "cell", "direction", "call_id")
    return (
        rows.select(*columns)
        .mapInArrow(task(deal), _PARCEL)
        .repartitionById(shards, "shard")
        .mapInArrow(task(pair), _PARCEL)
    )


class Links:
    """The links of one task's users."""

    def __init__(self, parcels: pd.DataFrame) -> None:
        header = np.frombuffer(b"".join(parcels["header"]), _HEADER)
        order = np.argsort(header["row"])
        self._rows, self._sizes = header["row"][order], header["size"][order]
        self._starts = offsets_of(header["size"])[order]
        self._links = np.frombuffer(b"".join(parcels["items"]), _LINK)

    @classmethod
    def take(cls, batches: Iterable[pd.DataFrame]) -> tuple["Links", Iterator[pd.DataFrame]]:
        """Split a task's input into the parcels, which come first, and the store rows."""
        rest, parcels = iter(batches), [pd.DataFrame({"header": [], "items": []})]
        for batch in rest:
            count = batch["header"].count()
            parcels.append(batch.iloc[:count])
            if count < len(batch):
                return cls(pd.concat(parcels)), chain([batch.iloc[count:]], rest)
        return cls(pd.concat(parcels)), rest

    def fill(self, rows: pd.DataFrame, peer_cell: Array) -> Array:
        """The `peer_cell` of these rows' events, with the linked cell wherever the input gave none."""
        first, last = (np.searchsorted(self._rows, rows["row"].to_numpy(), side) for side in ("left", "right"))
        entries = _ranges(first, last - first)
        base = offsets_of(rows["events"].to_numpy())[owners(offsets_of(last - first))]
        links = self._links[_ranges(self._starts[entries], self._sizes[entries])]
        linked = np.full(len(peer_cell), NO_CELL, np.int32)
        linked[np.repeat(base, self._sizes[entries]) + links["index"]] = links["cell"]
        return np.where(peer_cell == NO_CELL, linked, peer_cell)


def _parcel(shard: int, header: Array, items: Array) -> pa.RecordBatch:
    content = {"header": [header[header["size"] > 0].tobytes()], "items": [items.tobytes()]}
    return pa.record_batch({"shard": pa.array([shard], pa.int32()), **content})


def _joined(values: pa.Array) -> memoryview:
    """A binary column's values end to end, as Arrow already holds them."""
    _, bounds, data = values.buffers()
    width = np.int64 if pa.types.is_large_binary(values.type) else np.int32
    start, end = np.frombuffer(bounds, width)[[values.offset, values.offset + len(values)]]
    return memoryview(data)[start:end]


def _ranges(starts: Array, sizes: Array) -> Array:
    return np.repeat(starts, sizes) + ranks_within(sizes)
