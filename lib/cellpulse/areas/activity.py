"""Activity by mast and local hour, counted from the store, with the subscribers behind it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array

from cellpulse.clock import HOUR_MS, Calendar, day_number, weekday
from cellpulse.errors import WorkspaceError
from cellpulse.kernels import Array, jit, run_starts
from cellpulse.network.antennas import NOWHERE
from cellpulse.parcels import unwrap, wrap
from cellpulse.store.histories import Histories
from cellpulse.store.users import Users
from cellpulse.workers import task

MAX_MAST_HOURS = 200_000_000
DAY_KINDS = ("weekday", "saturday", "sunday")
# What people are counted by: mast and hour, mast and day, mast and hour of a kind of day, map square and day.
_HOUR, _DAY, _CURVE, _MAP = range(4)
_KEYS_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Witnesses:
    """Subscribers by mast and span of time. Each counts once in a span, at the mast of their first event in it."""

    hours: csr_array
    days: csr_array
    # For the 24 hours of each kind of day.
    curves: csr_array
    # Distinct subscribers by map square and day.
    map_days: csr_array


@dataclass(frozen=True)
class Activity:
    """`amounts` has a row for each mast or polygon, and a column for each local hour from `first_day` on."""

    first_day: int
    amounts: csr_array
    # None for activity that came already summed.
    witnesses: Witnesses | None = None

    @property
    def days(self) -> Array:
        return self.first_day + np.arange(self.amounts.shape[1] // 24)


def day_kinds(days: Array, calendar: Calendar) -> Array:
    """0 on a working day, 2 on the weekend's last day and 1 on its others."""
    off = calendar.is_weekend(weekday(days))
    return off * (2 - calendar.is_weekend(weekday(days + 1)))


def count_activity(histories: Histories, map_square: Array) -> Activity:
    """People's located events. `map_square` gives each mast's square on the published maps."""
    first, masts = day_number(histories.days[0]), len(histories.masts)
    days = np.arange(first, day_number(histories.days[-1]) + 1)
    if min(masts * 24 * len(days), histories.size * histories.settings.analysis.sample) > MAX_MAST_HOURS:
        raise WorkspaceError(
            f"{masts:,} masts over {len(days):,} days pass the limit of {MAX_MAST_HOURS:,} mast-hours. "
            "Choose a shorter range with --from and --to."
        )
    width = max(24 * len(days), 24 * len(DAY_KINDS))
    shards, kinds = histories.partitions, day_kinds(days, histories.calendar)
    counter = _Counter(histories.masts.of_antenna, map_square, first, kinds, width, shards)
    partial = histories.scan_users(counter, "shard int, sums binary").repartitionById(shards, "shard")
    counts = unwrap([wrap(_tally([])), *partial.mapInArrow(task(_add_up), "sums binary").toArrow()["sums"].to_pylist()])

    def matrix(kind: int, column: str, columns: int) -> csr_array:
        own = counts.filter(pl.col("key") % 4 == kind, pl.col(column) > 0).sort("key")
        where = np.divmod(own["key"].to_numpy() // 4, width)
        return csr_array((own[column].to_numpy().astype(np.float64), where), shape=(masts, columns))

    spans = ((_HOUR, 24 * len(days)), (_DAY, len(days)), (_CURVE, 24 * len(DAY_KINDS)), (_MAP, len(days)))
    witnesses = Witnesses(*(matrix(kind, "people", columns) for kind, columns in spans))
    return Activity(first, matrix(_HOUR, "events", 24 * len(days)), witnesses)


@dataclass(frozen=True)
class _Counter:
    mast_of_antenna: Array
    map_square: Array
    first_day: int
    day_kind: Array
    width: int
    shards: int

    def __call__(self, batches: Iterator[Users]) -> Iterator[pd.DataFrame]:
        """Sums over many batches, as one has too few events to share a mast and hour."""
        waiting: list[Array] = []
        for users in batches:
            mast = np.append(self.mast_of_antenna, NOWHERE)[users["antenna"]]
            hour = users["wall"] // HOUR_MS - 24 * self.first_day
            waiting.append(_keys(mast, hour, users.offsets, self.map_square, self.day_kind, self.width))
            if sum(map(len, waiting)) > _KEYS_AT_ONCE:
                yield self._parcels(_tally(waiting))
                waiting = []
        if waiting:
            yield self._parcels(_tally(waiting))

    def _parcels(self, sums: pl.DataFrame) -> pd.DataFrame:
        groups = sums.group_by((pl.col("key") // (4 * self.width) % self.shards).alias("shard"))
        return pd.DataFrame([(shard, wrap(own)) for (shard,), own in groups], columns=["shard", "sums"])


def _tally(parts: list[Array]) -> pl.DataFrame:
    keys = np.concatenate([np.empty(0, np.int64), *parts])
    keys.sort()
    starts = np.flatnonzero(run_starts(keys >> 1))
    counts = {"events": np.diff(starts, append=len(keys)), "people": np.add.reduceat(keys & 1, starts)}
    return pl.DataFrame({"key": keys[starts] >> 1} | {name: count.astype(np.int32) for name, count in counts.items()})


def _add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    if parcels := [parcel for batch in batches for parcel in batch["sums"].to_pylist()]:
        yield pa.record_batch({"sums": [wrap(unwrap(parcels).group_by("key").sum())]})


@jit
def _keys(mast: Array, hour: Array, offsets: Array, map_square: Array, day_kind: Array, width: int) -> Array:
    """A key for each event's mast and hour, and for each first sighting in another span. Bit 0 marks a first one."""
    keys, count = np.empty(4 * len(mast), np.int64), 0
    curve_user, square_visit = np.full(72, -1), np.full(len(map_square), -1)
    visit = 0
    for user in range(len(offsets) - 1):
        last_hour = last_day = -1
        for event in range(offsets[user], offsets[user + 1]):
            if mast[event] == NOWHERE:
                continue
            base, day = mast[event] * width, hour[event] // 24
            keys[count] = ((base + hour[event]) * 4 + _HOUR) * 2 + (hour[event] > last_hour)
            count += 1
            last_hour = max(last_hour, hour[event])
            if day > last_day:
                keys[count] = ((base + day) * 4 + _DAY) * 2 + 1
                count, visit, last_day = count + 1, visit + 1, day
            slot, square = day_kind[day] * 24 + hour[event] % 24, map_square[mast[event]]
            keys[count] = ((base + slot) * 4 + _CURVE) * 2 + 1
            count += curve_user[slot] != user
            keys[count] = ((square * width + day) * 4 + _MAP) * 2 + 1
            count += square_visit[square] != visit
            curve_user[slot], square_visit[square] = user, visit
    return keys[:count].copy()
