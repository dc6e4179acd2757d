import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from cellpulse.clock import DAY_MS, HOUR_MS
from cellpulse.store.packing import pack, unpack, unpack_events
from cellpulse.store.texts import NO_KEY

SCHEMA = {"time": pl.Int64, "cell": pl.Int32, "peer_cell": pl.Int32, "direction": pl.Int8, "inferred": pl.Boolean}
SCHEMA |= {"duration": pl.Float32, "peer": pl.String, "type": pl.String, "call_id": pl.String}
TEXT = st.sampled_from([None, "7", "007", "ÿ", "a text of more than sixteen bytes"])
# A month's first and last moment, in the zones farthest east and west.
TIME = st.sampled_from([-14 * HOUR_MS, 0, 31 * DAY_MS + 12 * HOUR_MS - 1])
CELL = st.sampled_from([-1, 0, 19_999_999])
EVENT = st.tuples(TIME, CELL, CELL, st.integers(-1, 1), st.booleans(), st.sampled_from([np.nan, 0.0]), TEXT, TEXT, TEXT)
USERS = st.lists(st.lists(EVENT, min_size=1, max_size=4), min_size=1, max_size=3)


@given(st.lists(st.tuples(st.sampled_from([3652, 47_451]), USERS), min_size=1, max_size=3))
def test_rows_that_were_packed_apart_unpack_together(batches):
    tables, rows = [], []
    for period, users in batches:
        events = pl.DataFrame([event for user in users for event in user], SCHEMA, orient="row")
        tables.append(events.with_columns(pl.col("time") + period * DAY_MS))
        sizes = np.array([*map(len, users)])
        rows.append(pack(pa.array(["u"] * len(users)), np.full(len(users), period), sizes, tables[-1]).to_pandas())
    expected, packed = pl.concat(tables), pd.concat(rows)
    assert_frame_equal(unpack_events(packed).drop("row"), expected)
    for name in ("peer", "call_id"):
        pairs = set(zip(expected[name], unpack(packed, f"{name}_key").tolist(), strict=True))
        assert len(pairs) == len({text for text, _ in pairs}) == len({key for _, key in pairs})
        assert all((text is None) == (key == NO_KEY) for text, key in pairs)
