"""Finds the other party's cell for legs that share a call id: a join of all events, done on a few large parcels.

Legs travel to a shard of their call id, are paired there, and travel on to the shard of their user.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cellpulse.kernels import Array, offsets_of, ranks_within
from cellpulse.store.leg_pairs import LEG, LINK, deal_legs, fill_links, keep_links, other_cells
from cellpulse.store.packing import unpack
from cellpulse.workers import task

# A parcel is `items` grouped by the store row that they belong to, and a `header` entry for each such row.
_PARCEL = "shard int, header binary, items binary"
_HEADER = np.dtype([("row", "<i8"), ("party", "<i8"), ("size", "<i4")])


def row_key() -> Column:
    return F.xxhash64("user", "period", "part").alias("row")


def user_shard(shards: int) -> Column:
    return F.pmod(F.xxhash64("user"), F.lit(shards)).cast("int").alias("shard")


def link_parcels(rows: DataFrame, shards: int, user_shards: int, max_gap_s: float) -> DataFrame:
    """Parcels of links for these store rows, addressed to each `user_shard`."""

    def deal(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in (batch.to_pandas() for batch in batches if len(batch)):
            calls, time, cell, direction = (unpack(rows, name) for name in ("call_id_key", "time", "cell", "direction"))
            legs, sizes = deal_legs(calls, time, cell, direction, offsets_of(rows["events"].to_numpy()), shards)
            header = np.rec.fromarrays([rows["row"], rows["party"], rows["events"]], _HEADER)
            for shard, part in enumerate(np.split(legs, np.cumsum(sizes.sum(axis=1)))[:-1]):
                header["size"] = sizes[shard]
                yield _parcel(shard, header, part)

    def pair(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parcels = list(batches)
        header = np.frombuffer(_joined(parcels, "header"), _HEADER)
        legs = np.frombuffer(_joined(parcels, "items"), LEG)
        del parcels
        if not len(legs):
            return
        cells = other_cells(legs, np.repeat(header["party"], header["size"]), max_gap_s)
        order = np.argsort(header["party"] % user_shards, kind="stable")
        links, homeward = np.empty(len(legs) + 1, LINK), header.take(order)
        homeward["size"] = keep_links(legs, cells, header["size"].copy(), order, links)
        cuts = np.searchsorted(homeward["party"] % user_shards, np.arange(user_shards + 1))
        starts = offsets_of(homeward["size"])
        for shard, (first, last) in enumerate(pairwise(cuts)):
            yield _parcel(shard, homeward[first:last], links[starts[first] : starts[last]])

    columns = (row_key(), F.xxhash64("user").alias("party"), "period", "events", "time", "cell", "direction", "call_id")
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
        self._links = np.frombuffer(b"".join(parcels["items"]), LINK)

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
        entries = np.repeat(first, last - first) + ranks_within(last - first)
        base, filled = np.repeat(offsets_of(rows["events"].to_numpy())[:-1], last - first), peer_cell.copy()
        fill_links(filled, self._links, self._starts[entries], self._sizes[entries], base)
        return filled


def _parcel(shard: int, header: Array, items: Array) -> pa.RecordBatch:
    content = {"header": [header[header["size"] > 0].tobytes()], "items": [items.tobytes()]}
    return pa.record_batch({"shard": pa.array([shard], pa.int32()), **content})


def _joined(parcels: Iterable[pa.RecordBatch], column: str) -> bytes:
    return b"".join(value.as_buffer() for batch in parcels for value in batch[column])
