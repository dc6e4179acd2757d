"""The store's row: one user and period, each field of their events packed into one binary value.

The JVM copies such a value whole, where it would convert an array column item by item. It copies each byte several
times, so the values are kept short. docs/internals.md gives their format.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from cellpulse.arrow import plain_texts
from cellpulse.clock import DAY_MS
from cellpulse.kernels import Array, offsets_of, owners, ranks_within, renumbered
from cellpulse.store.texts import END, join_texts, split_texts, text_keys

MAX_ROW_EVENTS = 2**16
NO_CELL = -1
OUTGOING, INCOMING, UNDIRECTED = 1, -1, 0
# Each field's type, and what every event has if the packed value is empty.
_NUMBERS = {
    "time": np.array(0, "<u4"),
    "cell": np.array(NO_CELL, "<i4"),
    "peer_cell": np.array(NO_CELL, "<i4"),
    "direction": np.array(UNDIRECTED, "i1"),
    "inferred": np.array(False),
    "duration": np.array(np.nan, "<f4"),
}
# These repeat, so an event holds an index into a list of its row's texts.
_LISTED, _INDEX = {"peer": "peers", "type": "types"}, np.array(0, "<u2")
TEXTS = (*_LISTED, "call_id")
FIELDS = (*_NUMBERS, *TEXTS)
# `part` numbers the rows of a user who has more than MAX_ROW_EVENTS in the period.
ROW_SCHEMA = "user string, period int, part int, events int, has_cell boolean, " + ", ".join(
    f"{column} binary" for column in (*FIELDS, *_LISTED.values())
)


def columns_of(*fields: str) -> Iterator[str]:
    """The columns that `unpack` needs for these fields, besides `period` and `events`."""
    for field in (field.removesuffix("_key") for field in fields):
        yield from (field, _LISTED[field]) if field in _LISTED else (field,)


def pack(users: pa.Array, periods: Array, sizes: Array, events: pl.DataFrame) -> pa.RecordBatch:
    """Rows for events that are grouped by user, `sizes[i]` of them for `users[i]` in `periods[i]`."""
    parts = -(-sizes // MAX_ROW_EVENTS)
    user, part = owners(offsets_of(parts)), ranks_within(parts)
    bounds = np.append(offsets_of(sizes)[user] + part * MAX_ROW_EVENTS, events.height)
    columns = {
        "user": users.take(user).cast(pa.string()),
        "period": periods[user].astype(np.int32),
        "part": part.astype(np.int32),
        "events": np.diff(bounds).astype(np.int32),
        "has_cell": np.logical_or.reduceat(events["cell"].to_numpy() != NO_CELL, bounds[:-1]),
    }
    events = events.with_columns(time=events["time"].to_numpy() - _origins(periods, sizes))
    columns |= {field: _packed_numbers(events[field].to_numpy(), blank, bounds) for field, blank in _NUMBERS.items()}
    lists = {}
    for field, column in _LISTED.items():
        texts = plain_texts(events[field]).dictionary_encode()
        index, list_bounds, listed = renumbered(bounds, texts.indices.to_numpy(), len(texts.dictionary))
        columns[field] = _packed_numbers(index, _INDEX, bounds)
        lists[column] = _packed_texts(texts.dictionary.take(listed), list_bounds)
    calls = events["call_id"]
    columns["call_id"] = _packed_texts(plain_texts(calls), bounds) if calls.count() else _empty(len(user))
    return pa.record_batch(columns | lists)


def unpack(rows: pd.DataFrame, name: str) -> Any:
    """One field of the events in these rows, end to end: an array, or a Series of texts. `peer_key` gives hashes."""
    field, sizes = name.removesuffix("_key"), rows["events"].to_numpy()
    if field in _NUMBERS:
        values = _numbers(rows[field], _NUMBERS[field], sizes)
        return values + _origins(rows["period"].to_numpy(), sizes) if field == "time" else values
    if field not in _LISTED:
        data = _filled(rows[field], END, sizes)
        return split_texts(data).rename(name) if name == field else text_keys(data, sizes.sum())
    index, data = _numbers(rows[field], _INDEX, sizes), b"".join(rows[_LISTED[field]])
    starts = offsets_of(np.maximum.reduceat(index, offsets_of(sizes)[:-1]).astype(np.int64) + 1)
    at = np.repeat(starts[:-1], sizes) + index
    return split_texts(data).gather(at).rename(name) if name == field else text_keys(data, starts[-1]).take(at)


def unpack_events(rows: pd.DataFrame) -> pl.DataFrame:
    """Every field, and the position of each event's `row`."""
    row = owners(offsets_of(rows["events"].to_numpy()))
    return pl.DataFrame({"row": row} | {field: unpack(rows, field) for field in FIELDS})


def _origins(periods: Array, sizes: Array) -> Array:
    """Times count from the day before their period in UTC, which is early enough for any zone."""
    return np.repeat((periods.astype(np.int64) - 1) * DAY_MS, sizes)


def _packed_numbers(values: Array, blank: Array, bounds: Array) -> pa.Array:
    values = np.ascontiguousarray(values, blank.dtype)
    if (np.isnan(values) if np.isnan(blank) else values == blank).all():
        return _empty(len(bounds) - 1)
    return _slices(pa.py_buffer(values), bounds * blank.itemsize)


def _packed_texts(texts: pa.Array, bounds: Array) -> pa.Array:
    data, starts = join_texts(texts)
    return _slices(data, starts[bounds])


def _numbers(packed: pd.Series, blank: Array, sizes: Array) -> Array:
    return np.frombuffer(_filled(packed, blank.tobytes(), sizes), blank.dtype)


def _filled(packed: pd.Series, blank: bytes, sizes: Array) -> bytes:
    return b"".join([value or blank * size for value, size in zip(packed.tolist(), sizes.tolist(), strict=True)])


def _empty(rows: int) -> pa.Array:
    return pa.repeat(b"", rows)


def _slices(data: pa.Buffer, bounds: Array) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds.astype("i4")), data])
