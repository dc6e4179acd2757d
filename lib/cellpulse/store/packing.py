"""The store's row: one user and period, each field of their events packed into one binary value.

Numbers are little-endian arrays. Texts are UTF-8, each ended by the byte 0xFF, which UTF-8 never uses.
The JVM copies such a value whole, where it would convert an array column item by item.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cellpulse.kernels import Array, jit, offsets_of, owners, ranks_within

MAX_ROW_EVENTS = 100_000
NO_CELL = -1
NO_KEY = 0
OUTGOING, INCOMING, UNDIRECTED = 1, -1, 0
NUMBERS: dict[str, np.dtype[np.generic]] = {
    "time": np.dtype("<i8"),
    "cell": np.dtype("<i4"),
    "peer_cell": np.dtype("<i4"),
    "direction": np.dtype("i1"),
    "inferred": np.dtype("?"),
    "duration": np.dtype("<f4"),
}
TEXTS = ("peer", "type", "call_id")
FIELDS = (*NUMBERS, *TEXTS)
# `part` numbers the rows of a user who has more than MAX_ROW_EVENTS in the period.
ROW_SCHEMA = "user string, period int, part int, events int, has_cell boolean, " + ", ".join(
    f"{field} binary" for field in FIELDS
)
_END = 0xFF


def pack(users: pa.Array, sizes: Array, events: pl.DataFrame, period: int) -> pa.RecordBatch:
    """Rows for events that are grouped by user, `sizes[i]` of them for `users[i]`."""
    parts = -(-sizes // MAX_ROW_EVENTS)
    user, part = owners(offsets_of(parts)), ranks_within(parts)
    bounds = np.append(offsets_of(sizes)[user] + part * MAX_ROW_EVENTS, events.height)
    columns = {
        "user": users.take(user).cast(pa.string()),
        "period": np.full(len(user), period, np.int32),
        "part": part.astype(np.int32),
        "events": np.diff(bounds).astype(np.int32),
        "has_cell": np.logical_or.reduceat(events["cell"].to_numpy() != NO_CELL, bounds[:-1]),
    }
    for field, dtype in NUMBERS.items():
        values = np.ascontiguousarray(events[field].to_numpy(), dtype)
        columns[field] = _slices(pa.py_buffer(values), bounds * dtype.itemsize)
    for field in TEXTS:
        texts = events[field].fill_null("").to_arrow().cast(pa.binary())
        _, ends, data = pc.binary_join_element_wise(texts, b"", bytes([_END])).buffers()
        columns[field] = _slices(data, np.frombuffer(ends, np.int32)[bounds])
    return pa.record_batch(columns)


def unpack(field: str, packed: Iterable[bytes]) -> Array | pl.Series:
    """One field of the events in these rows, end to end. An empty text is null."""
    data = b"".join(packed)
    if field in NUMBERS:
        return np.frombuffer(data, NUMBERS[field])
    raw = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(raw == _END)
    bounds = np.concatenate([[0], ends - np.arange(len(ends))])
    present = np.packbits(np.diff(bounds) > 0, bitorder="little")
    buffers = [pa.py_buffer(array) for array in (present, bounds, raw[raw != _END])]
    return pl.Series(field, pa.Array.from_buffers(pa.large_string(), len(ends), buffers))


def text_keys(data: bytes | memoryview, count: int) -> Array:
    """A 64-bit hash of each of `count` packed texts, for comparing them without making strings. Empty is NO_KEY."""
    keys = np.zeros(count, np.uint64)
    if len(data) > count:
        _hash_texts(np.frombuffer(data, np.uint8), keys)
    return keys


@jit
def _hash_texts(data: Array, keys: Array) -> None:
    at = 0
    for text in range(len(keys)):
        key, word, filled = np.uint64(0), np.uint64(0), 0
        while data[at] != _END:
            word = word << np.uint64(8) | np.uint64(data[at])
            at += 1
            filled += 1
            if filled % 8 == 0:
                key, word = _scramble(key ^ word), np.uint64(0)
        keys[text] = _scramble(key + np.uint64(filled) ^ _scramble(word))
        at += 1


@jit
def _scramble(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser, which keeps 0."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


def _slices(data: pa.Buffer, bounds: Array) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds.astype("i4")), data])
