import zlib

import numpy as np
import polars as pl
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import oracles
from cellpulse.ingest.event_parcels import wrap_events
from cellpulse.ingest.merge import merge_shard
from cellpulse.parcels import shard_of
from cellpulse.store.packing import MAX_ROW_EVENTS, unpack, unpack_events

SCHEMA = {"user": pl.String, "time": pl.Int64, "cell": pl.String, "peer_cell": pl.String, "direction": pl.Int8}
SCHEMA |= {"inferred": pl.Boolean, "duration": pl.Float32, "peer": pl.String, "type": pl.String, "call_id": pl.String}
EVENT = st.fixed_dictionaries(
    {
        "user": st.sampled_from(["7", "007"]),
        "time": st.integers(0, 2),
        "cell": st.sampled_from([None, "9", "10"]),
        "peer_cell": st.sampled_from([None, "9"]),
        "direction": st.sampled_from([-1, 0, 1]),
        "inferred": st.booleans(),
        "duration": st.sampled_from([None, 12.0]),
        "peer": st.sampled_from([None, "9", "ü0"]),
        "type": st.just("call"),
        "call_id": st.sampled_from([None, "x"]),
    }
)


def merged(new, keys, stored=None):
    rows = pa.table({"parcel": list(wrap_events(pl.DataFrame(new, SCHEMA), np.unique([0, len(new) // 2, len(new)])))})
    if stored:
        rows = pa.concat_tables([rows, stored], promote_options="default")
    return pa.Table.from_batches(merge_shard(rows, pl.Series(keys), 0))


def events_of(rows, keys):
    events = unpack_events(rows.to_pandas()).drop("row")
    return events.with_columns(
        pl.col("cell", "peer_cell").replace_strict(dict(enumerate(keys)), default=None, return_dtype=pl.String),
        pl.col("duration").fill_nan(None),
        user=pl.Series(np.repeat(rows["user"].to_pylist(), rows["events"])),
    ).sort("user", maintain_order=True).to_dicts()  # fmt: skip


@given(st.lists(EVENT, min_size=1, max_size=15), st.lists(EVENT, min_size=1, max_size=15))
def test_two_ingests_in_either_order_equal_one_and_the_oracle(first, second):
    keys = ["9", "10"]
    at_once = events_of(merged(first + second + first, keys), keys)
    assert events_of(merged(second, keys, merged(first, keys)), keys) == at_once
    assert events_of(merged(first, keys[::-1], merged(second, keys[::-1])), keys[::-1]) == at_once
    expected = oracles.merged(first + second)
    assert len(at_once) == len(expected)
    assert all(event in at_once for event in expected)
    order = [(event["user"], event["time"], len(event["peer"] or "")) for event in at_once]
    assert order == sorted(order)


def test_a_heavy_user_is_split_into_ordered_rows():
    count = 2 * MAX_ROW_EVENTS + 1
    new = dict.fromkeys(SCHEMA) | {"user": "a", "time": np.arange(count)[::-1], "direction": 0, "inferred": False}
    rows = merged(pl.DataFrame(new | {"peer": np.arange(count)[::-1]}).cast(SCHEMA), ["9"])
    assert rows.select(["part", "events"]).to_pydict() == {"part": [0, 1, 2], "events": [MAX_ROW_EVENTS] * 2 + [1]}
    for field in ("time", "peer"):
        assert pl.Series(unpack(rows.to_pandas(), field)).cast(int).to_list() == list(range(count))


@given(st.lists(st.text(min_size=1), min_size=2))
def test_shards_are_crc32(users):
    assert shard_of(pl.Series(users)[1:], 1000).tolist() == [zlib.crc32(user.encode()) % 1000 for user in users[1:]]
