"""Merges new events into the stored ones of the same period and shard: ordered, each counted once."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cellpulse.arrow import plain_texts
from cellpulse.ids import id_order
from cellpulse.ingest.event_parcels import unwrap_events
from cellpulse.kernels import Array, run_starts
from cellpulse.store.packing import FIELDS, INCOMING, NO_CELL, OUTGOING, UNDIRECTED, pack, unpack_events

_CELLS = ("cell", "peer_cell")
_ROWS_PER_BATCH = 2000


def merge_shard(rows: pa.Table, keys: pl.Series, period: int) -> Iterator[pa.RecordBatch]:
    """Store rows from a table in which each row is either a new `parcel` or a stored row."""
    is_new = rows["parcel"].is_valid()
    parts = []
    if parcels := rows["parcel"].drop_null().to_pylist():
        parts.append(_coded(unwrap_events(parcels), keys))
    if len(stored := rows.drop_columns("parcel").filter(pc.invert(is_new))):
        earlier = unpack_events(stored.to_pandas())
        parts.append(earlier.select(pl.Series("user", stored["user"]).gather(earlier["row"]), *FIELDS))
    events = pl.concat(parts, rechunk=True)
    users = plain_texts(events["user"]).dictionary_encode()
    user = users.indices.to_numpy()
    order = _event_order(events, user, keys)
    sizes = np.bincount(user[order], minlength=len(users.dictionary))
    packed = pack(users.dictionary, np.full(len(sizes), period), sizes, events.drop("user")[order])
    for start in range(0, len(packed), _ROWS_PER_BATCH):
        yield packed.slice(start, _ROWS_PER_BATCH)


def _coded(events: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    known = plain_texts(keys)
    codes = {name: pl.Series(pc.index_in(plain_texts(events[name]), known)).fill_null(NO_CELL) for name in _CELLS}
    return events.with_columns(**codes).select("user", *FIELDS)


def _event_order(events: pl.DataFrame, user: Array, keys: pl.Series) -> Array:
    """The rows to keep, by user and time. Only events that share both need their other fields compared."""
    time = events["time"].to_numpy()
    # A period is shorter than 2**32 ms.
    moment = (user.astype(np.int64) << 32) | (time - time.min())
    order = np.argsort(moment)
    alone = run_starts(moment[order])
    alone[:-1] &= alone[1:].copy()
    slots = np.flatnonzero(~alone)
    keep = np.ones(len(events), bool)
    if len(slots):
        tied = _ordered(events[order[slots]].with_columns(moment=moment[order[slots]], row=order[slots]), keys)
        order[slots] = tied["row"].to_numpy()
        keep[order[slots]] = tied.select(pl.struct("moment", *FIELDS).is_first_distinct()).to_series().to_numpy()
        keep[_replaced(tied, "time")] = False
    if events["inferred"].any() and events["call_id"].count():
        keep[_replaced(events.with_row_index("row").drop_nulls("call_id"), "call_id")] = False
    return order[keep[order]]


def _ordered(tied: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    """Ties break on ids, never on codes, which depend on the order of ingests."""
    named = tied.with_columns(keys.gather(tied[name].replace(NO_CELL, None)).alias(f"{name}_id") for name in _CELLS)
    ids = [key for name in ("cell_id", "peer_cell_id", "type", "call_id") for key in id_order(name)]
    return named.sort("moment", *id_order("peer"), "direction", "duration", *ids, "inferred")


def _replaced(events: pl.DataFrame, same: str) -> Array:
    """The rows of inferred events that the party's own record covers: same peer, direction and `same`."""
    match = ["user", "peer", same, "direction"]
    recorded = events.filter(~pl.col("inferred")).select(match)
    undirected = recorded.filter(direction=UNDIRECTED)
    either_way = [undirected.with_columns(direction=pl.lit(way, pl.Int8)) for way in (OUTGOING, INCOMING)]
    covered = events.filter("inferred").join(pl.concat([recorded, *either_way]), on=match, how="semi")
    return covered["row"].to_numpy()
