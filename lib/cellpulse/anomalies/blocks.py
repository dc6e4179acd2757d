"""Puts observations in order, as blocks: a stretch of one day's calls by time, or of its user-days by user.

Blocks depend on the data alone, never on the partitioning. User-days pass through a shard of their user first, where
the `shift` detector has each user's days together.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.anomalies.observations import DAY_COUNTS, SLOTS, Events, in_time_order, ranked
from cellpulse.anomalies.shift import MEMORY, SUBSCRIBER, Day, advance
from cellpulse.arrow import to_spark_arrow
from cellpulse.clock import HOUR_MS
from cellpulse.parcels import shard_of, unwrap, wrap
from cellpulse.workers import task

# A parcel's `rows` are a table. Where they name users by index, `ids` holds the users.
PARCELS = "what string, key long, rows binary, ids binary"
CALLS, DAYS, MEMORIES, SHIFTS = "calls", "days", "memories", "shifts"
_MAX_SLICES = 2**20
# How many users are drawn for each slice, to find where it starts.
_DRAWN_PER_SLICE = 50
Parcel = tuple[str, int, bytes, bytes | None]


def day_of(key: int) -> int:
    return key // _MAX_SLICES


@dataclass(frozen=True)
class Layout:
    days: Mapping[int, Day]
    shards: int
    # How many blocks a day's calls make, and the ids at which its blocks of user-days start.
    slices: int
    splitters: Sequence[str]

    def deal_calls(self, events: Events) -> Iterator[Parcel]:
        calls = events.calls()
        start = pl.col("day").replace_strict({number: day.start for number, day in self.days.items()})
        part = ((pl.col("time") - start) * self.slices // (26 * HOUR_MS)).clip(0, self.slices - 1)
        ids = events.ids.to_frame("user")
        for (key,), rows in calls.group_by((pl.col("day").cast(pl.Int64) * _MAX_SLICES + part).alias("key")):
            first = rows["user"].diff().fill_null(1) != 0
            yield CALLS, key, wrap(rows.with_columns(user=first)), wrap(ids[rows["user"].filter(first)])

    def deal_users(self, what: str, rows: pl.DataFrame) -> Iterator[Parcel]:
        for (shard,), own in rows.group_by(pl.Series("shard", shard_of(rows["user"], self.shards))):
            yield what, shard, wrap(own), None

    def slice_of(self, ids: pl.Series) -> pl.Series:
        return _sortable(pl.Series(self.splitters, dtype=pl.String)).search_sorted(_sortable(ids), "right")


def splitters(users: DataFrame, slices: int) -> list[str]:
    if slices == 1:
        return []
    drawn = users.select("user").distinct().orderBy(F.xxhash64("user"), "user").limit(slices * _DRAWN_PER_SLICE)
    ids = ranked(pl.Series(drawn.toArrow()["user"]))[0]
    return ids.gather([len(ids) * part // slices for part in range(1, slices)] if len(ids) else []).to_list()


def parcels_of(what: str, rows: DataFrame, layout: Layout) -> DataFrame:
    """For a plain table of user-days or memories."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return _batches(parcel for batch in batches for parcel in layout.deal_users(what, pl.DataFrame(batch)))

    return rows.mapInArrow(task(run), PARCELS)


def table_of(what: str, parcels: DataFrame, schema: str) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from to_spark_arrow(unwrap(batch["rows"].to_pylist())).to_batches()

    return parcels.where(F.col("what") == what).select("rows").mapInArrow(task(run), schema)


@dataclass(frozen=True)
class Gather:
    """Makes blocks of the calls. For each shard of users, finds the shifts and deals the user-days into blocks."""

    layout: Layout
    shift_width: float
    # The paper's method gives every subscriber a row each day: from the first day, or else from their own first.
    fill: bool
    fill_from_start: bool

    def __call__(self, parcels: DataFrame) -> DataFrame:
        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for (is_calls, key), group in groupby(_parcels(batches), lambda parcel: (parcel[0] == CALLS, parcel[1])):
                own = list(group)
                yield from _batches([_call_block(key, own)] if is_calls else self._of_shard(own))

        in_order = _spread(parcels, self.layout.shards).sortWithinPartitions(F.col("what") == CALLS, "key")
        return in_order.mapInArrow(task(run), PARCELS)

    def _of_shard(self, parcels: Sequence[Parcel]) -> Iterator[Parcel]:
        days, known = (
            unwrap(own) if (own := [parcel[2] for parcel in parcels if parcel[0] == what]) else _empty(columns)
            for what, columns in ((DAYS, ["day", *DAY_COUNTS, *SLOTS]), (MEMORIES, MEMORY))
        )
        ids, index = ranked(pl.concat([known["user"], days["user"]]))
        memory, user = np.zeros((len(MEMORY), len(ids))), index[len(known) :]
        memory[:, index[: len(known)]] = known.select(MEMORY).to_numpy().T
        day = days["day"].to_numpy()
        order, columns = np.argsort(day, kind="stable"), [days[name].to_numpy() for name in DAY_COUNTS + SLOTS]
        ever, part, flags = np.bincount(user, days["own"], len(ids)) > 0, self.layout.slice_of(ids), []
        for number, today in sorted(self.layout.days.items()):
            rows = order[slice(*np.searchsorted(day, [number, number + 1], sorter=order))]
            sums = np.array([np.bincount(user[rows], column.take(rows), len(ids)) for column in columns])
            flags.append(advance(memory, sums[: len(DAY_COUNTS)], today, ids, self.shift_width))
            slots = sums[len(DAY_COUNTS) :].astype(np.float32)
            listed = (ever if self.fill_from_start else memory[SUBSCRIBER] > 0) if self.fill else slots.sum(axis=0) > 0
            table = pl.DataFrame({"user": ids, "part": part, **dict(zip(SLOTS, slots, strict=True))}).filter(
                pl.Series(listed)
            )
            for (own,), block in table.partition_by("part", as_dict=True, include_key=False).items():
                yield DAYS, number * _MAX_SLICES + own, wrap(block), None
        yield SHIFTS, 0, wrap(pl.concat(flags)), None
        yield MEMORIES, 0, wrap(pl.DataFrame({"user": ids, **dict(zip(MEMORY, memory, strict=True))})), None


def day_blocks(gathered: DataFrame, partitions: int) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for key, group in groupby(_parcels(batches), lambda parcel: parcel[1]):
            rows = unwrap(parcel[2] for parcel in group)
            rows = rows[np.argsort(ranked(rows["user"])[1])]
            yield from _batches([(DAYS, key, wrap(rows.drop("user")), wrap(rows.select("user")))])

    return (
        _spread(gathered.where(F.col("what") == DAYS), partitions)
        .sortWithinPartitions("key")
        .mapInArrow(task(run), PARCELS)
    )


def _call_block(key: int, parcels: Sequence[Parcel]) -> Parcel:
    """In a dealt parcel, `user` marks the first call of each of its ids."""
    calls = unwrap(parcel[2] for parcel in parcels)
    ids, index = ranked(unwrap(parcel[3] or b"" for parcel in parcels)["user"])
    calls = calls.with_columns(user=index.take(np.cumsum(calls["user"].to_numpy()) - 1))
    return CALLS, key, wrap(in_time_order(calls)), wrap(ids.to_frame())


def _spread(parcels: DataFrame, partitions: int) -> DataFrame:
    """Neighbouring days, slices and shards go to different tasks."""
    key = F.col("key")
    return parcels.repartitionById(
        partitions, F.pmod(F.floor(key / _MAX_SLICES) + key % _MAX_SLICES, partitions).cast("int")
    )


def _parcels(batches: Iterable[pa.RecordBatch]) -> Iterator[Parcel]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _batches(parcels: Iterable[Parcel]) -> Iterator[pa.RecordBatch]:
    types = {"what": pa.string(), "key": pa.int64(), "rows": pa.binary(), "ids": pa.binary()}
    for parcel in parcels:
        yield pa.record_batch([[value] for value in parcel], pa.schema(types))


def _empty(numbers: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema={"user": pl.String, **dict.fromkeys(numbers, pl.Float64)})


def _sortable(ids: pl.Series) -> pl.Series:
    return ids.str.len_chars().cast(pl.String).str.zfill(6) + ids
