"""The density scan over blocks in parallel. Each block starts from the merged sums of all the blocks before it."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.anomalies.blocks import CALLS, DAYS, day_of
from cellpulse.anomalies.clusters import assign, thinned
from cellpulse.anomalies.density import Scores, merged, moments_of, scan, threshold_of
from cellpulse.anomalies.flags import FLAG_SCHEMA, flag_rows
from cellpulse.anomalies.model import Model
from cellpulse.anomalies.observations import CALL, DAY_1H, DAY_6H
from cellpulse.anomalies.shift import Day
from cellpulse.anomalies.spaces import TOWER_BUCKETS, Space, paper_measures, tower_buckets
from cellpulse.arrow import to_spark_arrow
from cellpulse.kernels import Array
from cellpulse.parcels import unwrap
from cellpulse.workers import task

DENSITY_BINS = 50
MEMBER_SCHEMA = "user string, day int, cluster_1h int, cluster_6h int"
_KINDS = {CALLS: (CALL,), DAYS: (DAY_1H, DAY_6H)}
Result = TypeVar("Result")
# A block's kind and key. Sorted, they are in the order of the scan.
Name = tuple[str, int]


@dataclass(frozen=True)
class Block:
    name: Name
    rows: pl.DataFrame
    packed_ids: bytes | None

    @property
    def kind(self) -> str:
        return self.name[0]

    @cached_property
    def users(self) -> Array:
        """Each row's index into the ids."""
        return self.rows["user"].to_numpy() if self.kind == CALL else np.arange(len(self.rows))

    def who(self, rows: Array, day: Day) -> pl.DataFrame:
        time = self.rows["time"].gather(rows) if self.kind == CALL else day.start
        ids = unwrap([self.packed_ids or b""])["user"]
        return ids.gather(self.users[rows]).to_frame().with_columns(time=time, day=day.number)

    def distinct_users(self, group: Array, groups: int) -> Array:
        seen = np.zeros((groups, self.users.max() + 1), bool)
        seen[group, self.users] = True
        return np.count_nonzero(seen, axis=1)


@dataclass(frozen=True)
class Census:
    """One block's rows by cluster: how many, their users, their sum, and the row nearest to the centre."""

    sizes: Array
    users: Array
    sums: Array
    nearest: pl.DataFrame


@dataclass(frozen=True)
class Scan:
    """What each block needs to be scanned on its own."""

    days: Mapping[int, Day]
    spaces: Mapping[Name, Space]
    starts: Mapping[Name, Array]
    centres: Mapping[str, Array]

    def score(self, block: Block, prototypes: Array | None = None) -> tuple[Array, Scores]:
        space = self.spaces[block.name]
        points = space.points(block.rows)
        return points, scan(points, self.starts[block.name].copy(), space.rule, prototypes)

    def flags(self, blocks: DataFrame) -> DataFrame:
        def of_block(block: Block) -> pl.DataFrame:
            points, scores = self.score(block)
            who = block.who(scores.outliers, self.days[day_of(block.name[1])])
            return flag_rows(block.kind, self.spaces[block.name], points, scores, who)

        return _tables(blocks, lambda own: map(of_block, own), FLAG_SCHEMA)

    def members(self, blocks: DataFrame) -> DataFrame:
        """Each user-day's clusters, from 1."""

        def of_day(own: list[Block]) -> Iterator[pl.DataFrame]:
            clusters = {
                block.kind.replace("day", "cluster"): assign(
                    self.spaces[block.name].points(block.rows), self.centres[block.kind]
                )[0]
                + 1
                for block in own
            }
            who = own[0].who(own[0].users, self.days[day_of(own[0].name[1])])
            yield who.select("user", pl.col("day").cast(pl.Int32)).with_columns(**clusters)

        return _tables(blocks.where(F.col("what") == DAYS), of_day, MEMBER_SCHEMA)

    def census(self, block: Block, points: Array | None = None) -> Census:
        centres = self.centres[block.kind]
        points = self.spaces[block.name].points(block.rows) if points is None else points
        cluster, distance = assign(points, centres)
        table = pl.DataFrame({"cluster": cluster, "distance": distance}).with_row_index()
        best = table.group_by("cluster").agg(pl.all().get(pl.col("distance").arg_min()))
        who = block.who(best["index"].to_numpy(), self.days[day_of(block.name[1])])
        sums = np.column_stack([np.bincount(cluster, column, len(centres)) for column in points.T])
        users = block.distinct_users(cluster, len(centres))
        return Census(np.bincount(cluster, minlength=len(centres)), users, sums, best.drop("index").hstack(who))


@dataclass(frozen=True)
class Scanned:
    scan: Scan
    # For each block: its rows and its users in each bin of density, the threshold at its end, and its clusters.
    histograms: Mapping[Name, Array]
    thresholds: Mapping[Name, float]
    censuses: Mapping[Name, Census]


def scan_blocks(blocks: DataFrame, model: Model, days: Mapping[int, Day], width: float, max_clusters: int) -> Scanned:
    """Leaves in `model` what a scan of all the rows, one by one, would."""
    spaces, firsts = _spaces(blocks, model, width)
    paper = model.paper

    def summarise(block: Block) -> tuple[Array, Array, Array]:
        points = spaces[block.name].points(block.rows)
        rows, weights = thinned(firsts[block.name], 0 if paper else len(points))
        return moments_of(points), points[rows], weights

    def advance(additions: Mapping[Name, Array]) -> dict[Name, Array]:
        """Each block's baseline before its addition."""
        before = {}
        for (kind, key), addition in additions.items():
            baseline = model.detectors[kind].baselines[int(days[day_of(key)].off and not paper)]
            before[kind, key] = baseline.copy()
            baseline[:] = merged(baseline, addition)
        return before

    summaries = _each(blocks, summarise)
    for (kind, _), (_, points, weights) in summaries.items():
        model.detectors[kind].small.learn(points, weights)
    starts = advance({name: summary[0] for name, summary in summaries.items()})
    first = Scan(days, spaces, starts, {kind: model.clusters(kind, max_clusters)[0] for kind in model.detectors})

    def densities(block: Block) -> tuple[Array, Array, Census | None]:
        points, scores = first.score(block)
        addition = np.zeros_like(starts[block.name])
        addition[:, -1] = moments_of(scores.density[:, None])[:, 0]
        bins = np.minimum(scores.density * DENSITY_BINS, DENSITY_BINS - 1).astype(np.int32)
        histogram = np.array([np.bincount(bins, minlength=DENSITY_BINS), block.distinct_users(bins, DENSITY_BINS)])
        return addition, histogram, None if paper else first.census(block, points)

    found = _each(blocks, densities, with_ids=True)
    earlier = advance({name: result[0] for name, result in found.items()})
    whole = replace(
        first, starts={name: np.column_stack([starts[name][:, :-1], earlier[name][:, -1]]) for name in found}
    )
    thresholds = {name: threshold_of(merged(earlier[name], found[name][0]), spaces[name].rule) for name in found}
    censuses = {name: result[2] for name, result in found.items() if result[2]}
    if paper:
        whole = replace(whole, centres=_evolve(blocks, whole, model))
        censuses = _each(blocks, whole.census, with_ids=True)
    return Scanned(whole, {name: result[1] for name, result in found.items()}, thresholds, censuses)


def _spaces(blocks: DataFrame, model: Model, width: float) -> tuple[dict[Name, Space], dict[Name, int]]:
    """Each block's space, and the number of rows before it."""
    paper = model.paper

    def survey(block: Block) -> tuple[int, Array | None]:
        if paper:
            values = paper_measures(block.kind, block.rows)
            return len(values), np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        return len(block.rows), np.array(np.unique_counts(tower_buckets(block.rows))) if block.kind == CALL else None

    surveys: Mapping[Name, tuple[int, Any]] = _each(blocks, survey)
    spaces, firsts, rows = {}, {}, {kind: detector.rows for kind, detector in model.detectors.items()}
    for kind, detector in model.detectors.items():
        if paper and not detector.rows and (own := [found for (of, _), (_, found) in surveys.items() if of == kind]):
            detector.bounds = np.array([np.fmin.reduce(np.vstack(own)), np.fmax.reduce(np.vstack(own))])
    by_day: dict[Name, Space] = {}
    for (kind, key), (count, found) in surveys.items():
        if kind == CALL and not paper:
            model.count_towers(day_of(key), np.bincount(found[0], found[1], TOWER_BUCKETS + 1).astype(np.int64))
        if (kind, day_of(key)) not in by_day:
            by_day[kind, day_of(key)] = model.space(kind, width)
        spaces[kind, key] = by_day[kind, day_of(key)]
        firsts[kind, key], rows[kind] = rows[kind], rows[kind] + count
    return spaces, firsts


def _evolve(blocks: DataFrame, whole: Scan, model: Model) -> dict[str, Array]:
    """Each of the paper's prototypes depends on all before it, so one task takes all the calls, and one the days."""
    prototypes = {kind: detector.prototypes for kind, detector in model.detectors.items()}

    def evolve(block: Block) -> Array:
        whole.score(block, prototypes[block.kind])
        return prototypes[block.kind][~np.isnan(prototypes[block.kind][:, 0])]

    in_order = blocks.repartitionById(2, (F.col("what") == CALLS).cast("int")).sortWithinPartitions("key")
    for (kind, _), latest in _each(in_order, evolve).items():
        prototypes[kind][:] = np.nan
        prototypes[kind][: len(latest)] = latest
    return {kind: model.clusters(kind, 0)[0] for kind in prototypes}


def _each(blocks: DataFrame, work: Callable[[Block], Result], *, with_ids: bool = False) -> dict[Name, Result]:
    """A small result for every block, in the order of the scan."""

    def results(own: list[Block]) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame({"result": [pickle.dumps((block.name, work(block))) for block in own]})

    chosen = blocks if with_ids else blocks.withColumn("ids", F.lit(None).cast("binary"))
    return dict(sorted(map(pickle.loads, _tables(chosen, results, "result binary").toArrow()["result"].to_pylist())))


def _tables(blocks: DataFrame, work: Callable[[list[Block]], Iterable[pl.DataFrame]], schema: str) -> DataFrame:
    """`work` gets the blocks that share their rows: a stretch of calls, or of user-days in both lengths of slot."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for parcel in (parcel for batch in batches for parcel in batch.to_pylist()):
            rows = unwrap([parcel["rows"]])
            for table in work([Block((kind, parcel["key"]), rows, parcel["ids"]) for kind in _KINDS[parcel["what"]]]):
                yield from to_spark_arrow(table).to_batches()

    return blocks.mapInArrow(task(run), schema)
