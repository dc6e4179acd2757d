"""From histories, or a stream's closed days, to ranked flags and calling patterns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from pyspark import StorageLevel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from cellpulse.anomalies.blocks import (
    CALLS,
    DAYS,
    MEMORIES,
    PARCELS,
    SHIFTS,
    Gather,
    Layout,
    day_blocks,
    parcels_of,
    splitters,
    table_of,
)
from cellpulse.anomalies.flags import FLAG_SCHEMA
from cellpulse.anomalies.model import Model
from cellpulse.anomalies.observations import Events
from cellpulse.anomalies.passes import Scanned, scan_blocks
from cellpulse.anomalies.patterns import densities, patterns
from cellpulse.anomalies.shift import MEMORY, Day, next_day
from cellpulse.clock import DAY_MS, Calendar, day_number, to_instant
from cellpulse.kernels import owners
from cellpulse.session import task_count
from cellpulse.settings import AnomalySettings
from cellpulse.store.histories import Histories
from cellpulse.store.packing import NO_CELL
from cellpulse.store.users import Users

MEMORY_SCHEMA = ", ".join(["user string", *(f"{name} double" for name in MEMORY)])
EVENTS_PER_BLOCK = 4_000_000
_SHARDS_PER_PASS = 6


@dataclass(frozen=True)
class Detection:
    # As `flags.FLAG_SCHEMA`, and each user's memory for the `shift` detector.
    flags: DataFrame
    memories: DataFrame
    blocks: DataFrame
    scanned: Scanned
    cached: tuple[DataFrame, ...]

    def release(self) -> None:
        for frame in self.cached:
            frame.unpersist()


@dataclass(frozen=True)
class Anomalies:
    """The tables of the `anomalies` step; docs/anomalies.md gives their columns. Call `release` when done with them."""

    outliers: DataFrame
    day_patterns: DataFrame
    patterns: pl.DataFrame
    densities: pl.DataFrame
    model: Model
    detection: Detection

    def release(self) -> None:
        self.detection.release()


def find_anomalies(histories: Histories, model: Model | None = None, memories: DataFrame | None = None) -> Anomalies:
    """Scan the calls and user-days in order: from nothing, or on from a `model` and its users' `memories`."""
    settings, cold = histories.settings.anomalies, model is None
    model = model or Model.new(settings.method, histories.zone, histories.pseudonym_key)
    volumes = {day_number(day): histories.volumes[day] for day in histories.days}
    slices = math.ceil(histories.size * histories.settings.analysis.sample / len(volumes) / EVENTS_PER_BLOCK)
    layout = Layout(
        plan_days(model, volumes, histories.calendar), histories.partitions, slices, splitters(histories.rows, slices)
    )
    towers, untimed_s = model.tower_values(histories.cell_keys, learn=cold), model.untimed_s

    def deal(batches: Iterator[Users]) -> Iterator[pd.DataFrame]:
        for users in batches:
            ids, user = pl.Series("user", users.ids, pl.String), owners(users.offsets).astype(np.int32)
            own = ~users["inferred"] | (users["cell"] != NO_CELL)
            fields = {name: users[name] for name in ("time", "wall", "direction", "duration")}
            events = Events(ids, user, **fields, own=own, tower=towers.take(users["cell"]))
            dealt = [*layout.deal_calls(events), *layout.deal_users(DAYS, events.user_days(untimed_s))]
            yield pd.DataFrame(dealt, columns=["what", "key", "rows", "ids"])

    # A day's sums add up from any of a user's rows, so those need not be brought together.
    dealt = histories.scan_users(deal, PARCELS, ("direction", "duration", "inferred"), "parties", whole=False)
    found = detect(dealt, memories, model, layout, settings, cold=cold)
    day = F.date_from_unix_date("day")
    order = Window.orderBy(F.desc(F.round("deviations", 6)), "time", F.length("user"), "user", "kind", "density")
    outliers = timed(found.flags).select(F.row_number().over(order).alias("rank"), "*")
    members = found.scanned.scan.members(found.blocks).withColumn("day", day)
    scanned = found.scanned
    return Anomalies(
        outliers, members, patterns(scanned, model), densities(scanned.histograms, scanned.thresholds), model, found
    )


def timed(flags: DataFrame) -> DataFrame:
    return flags.withColumns({"time": F.timestamp_millis("time"), "day": F.date_from_unix_date("day")})


def plan_days(model: Model, volumes: Mapping[int, int], calendar: Calendar) -> dict[int, Day]:
    """The model learns the network's volume on each day."""
    numbers = np.array(sorted(volumes))
    starts, off = to_instant(pl.Series(numbers * DAY_MS), calendar.zone), calendar.is_day_off(numbers).tolist()
    about = zip(numbers.tolist(), starts, off, strict=True)
    return {number: next_day(model.network, number, start, is_off, volumes[number]) for number, start, is_off in about}


def detect(
    dealt: DataFrame, memories: DataFrame | None, model: Model, layout: Layout, settings: AnomalySettings, *, cold: bool
) -> Detection:
    """From parcels of calls and user-days. The model learns from them."""
    if memories is not None:
        dealt = dealt.union(parcels_of(MEMORIES, memories, layout))
    cached: list[DataFrame] = []

    def kept(parcels: DataFrame) -> DataFrame:
        # A task copies a block several times, and Spark holds the copies for up to 2 s after it ends. So the heap
        # has room neither for a cache nor for many quick tasks.
        cached.append(parcels.persist(StorageLevel.DISK_ONLY))
        return parcels.coalesce(task_count(parcels.sparkSession, layout.shards / _SHARDS_PER_PASS))

    gathered = kept(Gather(layout, settings.shift_deviations, model.paper, cold)(dealt))
    blocks = gathered.where(F.col("what") == CALLS).union(kept(day_blocks(gathered, layout.shards)))
    scanned = scan_blocks(blocks, model, layout.days, settings.deviations, settings.max_clusters)
    flags = scanned.scan.flags(blocks)
    if not model.paper:
        flags = flags.union(table_of(SHIFTS, gathered, FLAG_SCHEMA))
    return Detection(flags, table_of(MEMORIES, gathered, MEMORY_SCHEMA), blocks, scanned, tuple(cached))
