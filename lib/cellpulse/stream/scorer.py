"""Scores each micro-batch's calls, sums its user-days, and scores the days that the watermark closes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import SupportsInt

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from cellpulse.anomalies.blocks import DAYS, Layout, parcels_of, splitters
from cellpulse.anomalies.flags import FLAGS as FLAG_COLUMNS
from cellpulse.anomalies.model import Model
from cellpulse.anomalies.observations import Events, in_time_order, ranked
from cellpulse.anomalies.patterns import describe
from cellpulse.anomalies.transforms import EVENTS_PER_BLOCK, detect, plan_days, timed
from cellpulse.arrow import to_spark_arrow
from cellpulse.clock import DAY_MS, Calendar, day_date, to_wall
from cellpulse.ingest.checked import REJECTED_TABLE
from cellpulse.ingest.memory import remember
from cellpulse.progress import log
from cellpulse.session import task_count
from cellpulse.settings import Settings
from cellpulse.stream import watermark
from cellpulse.stream.ledger import FLAGS, MEMORIES, OPEN_DAYS, PATTERNS, REJECTED, Entry, Ledger, State
from cellpulse.stream.sources import Arrivals

LATE = "late"


@dataclass
class Scorer:
    ledger: Ledger
    state: State
    model: Model
    calendar: Calendar
    settings: Settings
    # Gets the flags before they are committed, in place of the Parquet files.
    send: Callable[[DataFrame], None] | None = None

    def take(self, batch: int, arrivals: Sequence[Arrivals]) -> None:
        state = self.state
        with self.ledger.entry(state, self.model) as entry:
            state.batch, aside = batch, [pl.DataFrame(schema=REJECTED_TABLE), *(one.rejected for one in arrivals)]
            state.sources = remember([source for one in arrivals for source in one.learnt], state.sources)
            parts = [one.events for one in arrivals if one.events is not None and one.events.height]
            if parts:
                events = pl.concat(parts)
                events = events.with_columns(wall=to_wall(events["time"].to_numpy(), self.calendar.zone))
                late = pl.lit(False) if state.closed is None else pl.col("wall") // DAY_MS <= state.closed
                aside.append(_as_late(events.filter(late, ~pl.col("inferred"))))
                if (events := events.filter(~late)).height:
                    self._score(events, entry)
            if (rejected := pl.concat(aside)).height:
                entry.add(REJECTED, rejected)
                self._count(late=(rejected["reason"] == LATE).sum(), malformed=(rejected["reason"] != LATE).sum())
                log.info("Set aside: %s, such as for '%s'.", f"{rejected.height:,}", rejected["reason"][0])

    def close_days(self, *, every: bool = False) -> None:
        """Those that the watermark has passed, or every open one."""
        state, workspace = self.state, self.ledger.workspace
        if state.latest is None:
            return
        last = (state.latest - round(self.settings.stream.lateness_min * 60_000)) // DAY_MS - 1
        volumes = {day: events for day, events in state.open_days.items() if every or day <= last}
        if not volumes:
            return
        with self.ledger.entry(state, self.model) as entry:
            entry.removed += [f"{OPEN_DAYS}/{day}" for day in volumes]
            days, size = workspace.read_folders(entry.removed), max(volumes.values()) / EVENTS_PER_BLOCK
            layout = Layout(
                plan_days(self.model, volumes, self.calendar),
                task_count(workspace.spark, sum(volumes.values()) / EVENTS_PER_BLOCK),
                1,
                splitters(days, max(math.ceil(size), 1)),
            )
            memories = workspace.read_folders([MEMORIES]) if workspace.has_file(MEMORIES) else None
            found = detect(
                parcels_of(DAYS, days, layout), memories, self.model, layout, self.settings.anomalies, cold=False
            )
            try:
                entry.change.put(MEMORIES, found.memories)
                flags = timed(found.flags).persist()
                self._count(flags=flags.count(), days=len(volumes))
                if self.send:
                    self.send(flags)
                else:
                    entry.add(FLAGS, flags)
                flags.unpersist()
            finally:
                found.release()
            entry.change.put(PATTERNS, self._patterns())
            state.open_days = {day: events for day, events in state.open_days.items() if day not in volumes}
            reached = [day for day in volumes if day <= state.latest // DAY_MS]
            state.closed = max([*reached, last if state.closed is None else max(state.closed, last)])
        log.info("Closed the days up to %s.", day_date(state.closed))

    def _score(self, rows: pl.DataFrame, entry: Entry) -> None:
        state, model = self.state, self.model
        ids, events = self._events(rows)
        flags = [pl.DataFrame(schema=FLAG_COLUMNS)]
        for (day,), calls in sorted(events.calls().partition_by("day", as_dict=True).items()):
            off = bool(self.calendar.is_day_off(np.array([day]))[0])
            flags.append(model.score_calls(in_time_order(calls), ids, off, self.settings.anomalies.deviations))
        for (day,), own in events.user_days(model.untimed_s).partition_by("day", as_dict=True).items():
            entry.add(f"{OPEN_DAYS}/{day}", own)
        recorded = rows.group_by(pl.col("wall") // DAY_MS).agg((~pl.col("inferred")).sum())
        state.open_days |= {day: state.open_days.get(day, 0) + count for day, count in recorded.iter_rows()}
        state.latest, found = watermark.latest(events.wall, state.latest), pl.concat(flags)
        self._count(events=recorded["inferred"].sum(), flags=found.height)
        if found.height and self.send:
            self.send(timed(self.ledger.workspace.spark.createDataFrame(to_spark_arrow(found))))
        elif found.height:
            entry.add(
                FLAGS,
                found.cast({"time": pl.Datetime("ms", "UTC"), "day": pl.Date}).cast({"time": pl.Datetime("us", "UTC")}),
            )

    def _events(self, rows: pl.DataFrame) -> tuple[pl.Series, Events]:
        ids, user = ranked(rows["user"])
        cells = rows["cell"].rechunk().to_arrow().dictionary_encode()
        towers = self.model.tower_values(pl.Series(cells.dictionary, dtype=pl.String))
        columns = {name: rows[name].to_numpy() for name in ("time", "wall", "direction", "duration")}
        columns["own"] = (~rows["inferred"] | rows["cell"].is_not_null()).to_numpy()
        columns["tower"] = towers.take(cells.indices.fill_null(-1).to_numpy())
        day = columns["wall"] // DAY_MS
        order = np.argsort(user.astype(np.int64) << 20 | day - day.min())
        return ids, Events(ids, user.take(order), **{name: values.take(order) for name, values in columns.items()})

    def _patterns(self) -> pl.DataFrame:
        model, most = self.model, self.settings.anomalies.max_clusters
        table = pl.concat(describe(kind, model, *model.clusters(kind, most)) for kind in model.detectors)
        return table.drop("size", "share", "tiny_and_distant") if model.paper else table

    def _count(self, **more: SupportsInt) -> None:
        self.state.counts = dict(Counter(self.state.counts) + Counter({name: int(n) for name, n in more.items()}))


def _as_late(events: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("time").cast(pl.Datetime("ms", "UTC")).dt.to_string("iso:strict")
    raw = pl.struct("user", time, "cell", "direction", "duration").struct.json_encode()
    return (
        events.select(raw=raw)
        .with_columns(file=pl.lit(None, pl.String), reason=pl.lit(LATE))
        .select(list(REJECTED_TABLE))
    )
