"""The checked events of one batch, period and shard of users, as one binary value.

A large ingest has millions of these, so they do without the header of `parcels.wrap`. Texts carry their lengths, which
compress, in place of Arrow's offsets, which do not.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from cellpulse.arrow import plain_texts, text_buffers, texts_from
from cellpulse.clock import DAY_MS, period_start, to_wall
from cellpulse.ingest.checked import CELL_KEY, DAY, PARCEL, records
from cellpulse.kernels import Array, run_starts
from cellpulse.parcels import shard_of
from cellpulse.settings.types import Period

_NUMBERS = {"time": "<i8", "direction": "i1", "inferred": "?", "duration": "<f4"}
_TEXTS = ("user", "cell", "peer", "peer_cell", "type", "call_id")
# The bytes in each piece: a piece for each number, and two for each text.
_SIZES = struct.Struct(f"<{len(_NUMBERS) + 2 * len(_TEXTS)}I")
_CODEC = "lz4_raw"


def parcel_events(events: pl.DataFrame, zone: str, period: Period, shards: int) -> list[pl.DataFrame]:
    """The records for these events: their parcels, their rows by day and the cell keys that they use."""
    if events.is_empty():
        return []
    day = to_wall(events["time"].to_numpy(), zone) // DAY_MS
    first = day.min()
    periods, period_of_day = np.unique(period_start(np.arange(first, day.max() + 1), period), return_inverse=True)
    address = period_of_day[day - first] * shards + shard_of(events["user"], shards)
    order = np.argsort(address.astype(np.min_scalar_type(address.max())), kind="stable")
    starts = np.flatnonzero(run_starts(address[order]))
    which, shard = np.divmod(address[order[starts]], shards)
    wrapped = list(wrap_events(events.select(*_NUMBERS, *_TEXTS)[order], np.append(starts, len(order))))
    parcels = pl.DataFrame({"period": periods[which], "shard": shard, "parcel": wrapped})
    days = pl.Series("key", day).filter(~events["inferred"]).value_counts()
    keys = pl.concat([events["cell"].unique(), events["peer_cell"].unique()]).drop_nulls().to_frame("key")
    return [records(PARCEL, parcels), records(DAY, days), records(CELL_KEY, keys)]


def wrap_events(events: pl.DataFrame, bounds: Array) -> Iterator[bytes]:
    """A parcel for each stretch of the events."""
    columns = [(events[name].to_numpy().astype(dtype, copy=False), bounds) for name, dtype in _NUMBERS.items()]
    for name in _TEXTS:
        data, starts = text_buffers(plain_texts(events[name]))
        columns += [(np.diff(starts).astype("<u4"), bounds), (data, starts[bounds])]
    codec = pa.Codec(_CODEC)
    for pieces in zip(*([values[a:b] for a, b in pairwise(cuts.tolist())] for values, cuts in columns), strict=True):
        yield _SIZES.pack(*(piece.nbytes for piece in pieces)) + codec.compress(b"".join(pieces), asbytes=True)


def unwrap_events(parcels: Iterable[bytes]) -> pl.DataFrame:
    """An unknown duration is NaN."""
    codec = pa.Codec(_CODEC)

    def pieces(parcel: bytes) -> list[memoryview]:
        cuts = np.cumsum([0, *_SIZES.unpack_from(parcel)]).tolist()
        content = memoryview(codec.decompress(memoryview(parcel)[_SIZES.size :], cuts[-1]))
        return [content[a:b] for a, b in pairwise(cuts)]

    columns = map(b"".join, zip(*map(pieces, parcels), strict=True))
    numbers = {name: np.frombuffer(next(columns), dtype) for name, dtype in _NUMBERS.items()}
    texts = {name: texts_from(lengths=np.frombuffer(next(columns), "<u4"), data=next(columns)) for name in _TEXTS}
    return pl.DataFrame(numbers | texts)
