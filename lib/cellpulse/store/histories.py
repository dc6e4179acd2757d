"""The one reader of stored events: runs a kernel, as a pandas UDF, on batches of whole users."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.clock import DAY_MS, Calendar, day_number, to_instant
from cellpulse.network.antennas import Antennas, build_antennas
from cellpulse.network.masts import Masts, merge_antennas
from cellpulse.session import task_count
from cellpulse.settings import AnalysisSettings, Settings
from cellpulse.store.links import Links, link_parcels, row_key, user_shard
from cellpulse.store.packing import columns_of
from cellpulse.store.users import Users, unpack_users, whole_users
from cellpulse.workers import task

# Parties are all who have an event. Subscribers leave out other networks' customers; people, machines too.
Who = Literal["parties", "subscribers", "people"]
_SAMPLE_STEPS = 2**30
_EVENTS_PER_TASK = 6_000_000


@dataclass
class Histories:
    """Each user's events over the analysed days, with what is needed to place them in space and time."""

    rows: DataFrame
    # True if no user has more than one row, so that reading needs no shuffle.
    one_row_each: bool
    # How many events the rows hold.
    size: int
    # The analysed days: those in the chosen range that have any event.
    days: Sequence[date]
    # The whole network's recorded events on each day, whatever the sample.
    volumes: Mapping[date, int]
    zone: str
    cell_keys: pl.Series
    cell_table: pl.DataFrame
    has_cells: bool
    has_call_ids: bool
    # The fingerprint of the key that renamed the ids, if any.
    pseudonym_key: str | None
    grid_m: float
    settings: Settings
    # Parcels that fill in `peer_cell` on reading; see `with_linked_legs`.
    links: DataFrame | None = None

    @property
    def partitions(self) -> int:
        """For a shuffle by user. Spark does not coalesce what is cached, and each Python task has a fixed cost."""
        return task_count(self.rows.sparkSession, self.size * self.settings.analysis.sample / _EVENTS_PER_TASK)

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.zone, self.settings.calendar)

    @cached_property
    def antennas(self) -> Antennas:
        midnights = pl.Series([day_number(self.days[0]), day_number(self.days[-1]) + 1]) * DAY_MS
        start, end = to_instant(midnights, self.zone)
        return build_antennas(self.cell_table, self.cell_keys, self.grid_m, (start, end))

    @cached_property
    def masts(self) -> Masts:
        merge_m = self.settings.network.merge_m
        has_grid = self.antennas.table["cell"].has_nulls()
        return merge_antennas(self.antennas.table, min(merge_m, self.grid_m / 2) if has_grid else merge_m)

    def map_users(
        self, kernel: Callable[[Users], pd.DataFrame], schema: str, fields: Sequence[str] = (), who: Who = "people"
    ) -> DataFrame:
        """The kernel's rows for all users. It always gets `time` and `cell`, and the other `fields` on request."""
        return self.scan_users(lambda batches: map(kernel, batches), schema, fields, who)

    def scan_users(
        self,
        kernel: Callable[[Iterator[Users]], Iterable[pd.DataFrame]],
        schema: str,
        fields: Sequence[str] = (),
        who: Who = "people",
        *,
        whole: bool = True,
    ) -> DataFrame:
        """As `map_users`, for a kernel that takes all the batches of a task, so that it can sum over them.

        Unless it needs them `whole`, a user may come in several pieces, which saves a shuffle.
        """
        first, last = day_number(self.days[0]), day_number(self.days[-1])
        zone, has_cells, fields = self.zone, self.has_cells, ("time", "cell", *fields)
        machine_limit = self.settings.quality.machine_events_per_day
        antennas, linked = self.antennas, self.links is not None and "peer_cell" in fields

        # PySpark broadcasts a large closure, so each worker gets the network once.
        def run(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            return filter(len, kernel(unpacked(batches)))

        def unpacked(batches: Iterable[pd.DataFrame]) -> Iterator[Users]:
            links, batches = Links.take(batches) if linked else (None, batches)
            for rows in whole_users(batches):
                users = unpack_users(rows, fields, antennas, zone)
                if links:
                    users.fields["peer_cell"] = links.fill(rows, users["peer_cell"])
                users = users.with_events((users.day >= first) & (users.day <= last))
                wanted = users.has_cell.copy() if has_cells and who != "parties" else np.ones(len(users), bool)
                if who == "people":
                    wanted &= ~users.machine_like(machine_limit)
                if wanted.any():
                    yield users.only(wanted)

        rows = self._sampled().select("user", "period", "part", "events", "has_cell", *columns_of(*fields))
        if self.links is not None and linked:
            # Through pandas, a column of integers with nulls would lose digits.
            parcels = self.links.withColumns(
                dict.fromkeys(("row", "period", "events"), F.lit(0)) | {"has_cell": F.lit(False)}
            )
            rows = rows.select("*", row_key(), user_shard(self.partitions)).unionByName(parcels, True)
            rows = rows.repartitionById(self.partitions, "shard").sortWithinPartitions("user", "period", "part")
        elif whole and not self.one_row_each:
            rows = rows.repartition(self.partitions, "user").sortWithinPartitions("user", "period", "part")
        return rows.drop("part", "shard").mapInPandas(task(run), schema)

    def with_linked_legs(self, max_gap_s: float) -> "Histories":
        """The same, with `peer_cell` filled in from the other leg of each call. Legs outside the sample count too."""
        if not (self.has_call_ids and len(self.masts)):
            return self
        whole = replace(self, settings=self.settings.model_copy(update={"analysis": AnalysisSettings()}))
        return replace(self, links=link_parcels(self.rows, whole.partitions, self.partitions, max_gap_s))

    def thinned(self, events: int) -> "Histories":
        """The same, with the sample of users cut to hold about this many events at most."""
        analysis = self.settings.analysis
        analysis = analysis.model_copy(update={"sample": min(analysis.sample, events / max(self.size, 1))})
        return replace(self, settings=self.settings.model_copy(update={"analysis": analysis}))

    def _sampled(self) -> DataFrame:
        """By a hash of the id, so that every step and every date range draws the same users."""
        analysis = self.settings.analysis
        if analysis.sample == 1:
            return self.rows
        draw = F.pmod(F.xxhash64(F.lit(analysis.seed), "user"), F.lit(_SAMPLE_STEPS))
        return self.rows.where(draw < analysis.sample * _SAMPLE_STEPS)
