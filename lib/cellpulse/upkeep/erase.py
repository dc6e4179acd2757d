"""The `erase` step."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cellpulse.behaviour.model import SegmentModel
from cellpulse.clock import day_date
from cellpulse.errors import InputError
from cellpulse.ingest import values
from cellpulse.ingest.pseudonyms import read_pseudonyms, refuse_other_key
from cellpulse.ingest.quality_step import write_quality
from cellpulse.ingest.revision import Revision, revise
from cellpulse.network.masts import position_name
from cellpulse.progress import stage
from cellpulse.settings import Settings
from cellpulse.steps import exclusive
from cellpulse.store.cell_keys import split_keys
from cellpulse.store.packing import NO_CELL, unpack
from cellpulse.store.reading import read_cell_keys
from cellpulse.store.texts import END
from cellpulse.stream.ledger import FOLDER, Ledger
from cellpulse.upkeep.rows import edit_events
from cellpulse.upkeep.tables import rewrite_matching, stream_stopped, table_folders
from cellpulse.workers import task
from cellpulse.workspace import Workspace


@exclusive
def erase(workspace: Workspace, settings: Settings, users: Sequence[str]) -> list[str]:
    """Remove these subscribers from everything outside `public/`. If it is interrupted, run it again."""
    ids = values.id_text(pl.Series("user", [users] if isinstance(users, str) else users, pl.String))
    if ids.has_nulls() or ids.is_empty():
        raise InputError("Give the id of each subscriber to erase, as the event files spell it.")
    manifest, pseudonyms = workspace.store.manifest(), read_pseudonyms(workspace.files, settings)
    with stream_stopped(workspace), stage(workspace.spark, "Erasing"):
        if manifest:
            refuse_other_key(str(workspace), manifest.pseudonym_key, pseudonyms)
        elif live := Ledger(workspace).read():
            refuse_other_key(str(workspace), live[1].key, pseudonyms)
        else:
            raise InputError(f"{workspace} holds no events. Check --out.")
        names = (pseudonyms.rename(ids) if pseudonyms else ids).to_list()
        events, as_peer, files = Counter[str](), 0, 0
        if manifest:
            with revise(workspace, settings, manifest) as revision:
                events, as_peer, points = _from_store(revision, names)
                files = _from_results(workspace, names, ids.to_list(), points)
                workspace.store.commit(manifest, revision.generation)
            write_quality(workspace, manifest, settings)
        else:
            files = _from_results(workspace, names, ids.to_list(), [])
    if not (events or as_peer or files):
        return ["Nothing in the workspace names them. Check that the ids are spelt as in the event files."]
    done = f"Erased {events.total():,} of their events, their id in {as_peer:,} other histories"
    lines = [f"{done}, and rows of {files:,} files."]
    if manifest and (absent := [given for given, name in zip(ids, names, strict=True) if name not in events]):
        lines.append(f"The store had no event of {', '.join(absent)}. Check the spelling against the event files.")
    return lines


def _from_store(revision: Revision, ids: list[str]) -> tuple[Counter[str], int, list[str]]:
    """Returns each one's events, the rows that had them as a peer, and the grid points that only they had been at."""
    manifest, store = revision.manifest, revision.workspace.store
    rows, theirs = store.read_rows(period.folder for period in manifest.periods.values()), F.col("user").isin(ids)
    peers = F.concat(F.lit(END), "peers")
    knows = reduce(or_, (F.contains(peers, F.lit(END + name.encode() + END)) for name in ids)) & ~theirs
    found = (
        rows.where(theirs | knows)
        .groupBy("period", F.when(theirs, F.col("user")).alias("user"))
        .agg(F.sum("events").alias("events"), F.count_if(knows).alias("knowing"))
        .collect()
    )
    if not found:
        return Counter(), 0, []

    def forget(events: pl.DataFrame) -> pl.DataFrame:
        """The other party's event stays, and says no more of whom it was with."""
        other = ~pl.col("peer").is_in(ids).fill_null(False)
        return events.with_columns(
            pl.when(other).then(pl.col("peer", "call_id")), pl.when(other).then("peer_cell").otherwise(NO_CELL)
        )

    starts, before = sorted({day_date(row.period) for row in found}), manifest.days()
    touched = store.read_rows(manifest.periods[start].folder for start in starts).where(~theirs)
    left = revision.write_periods(touched.where(~knows).union(edit_events(touched.where(knows), forget)), starts)
    points = _forget_points(revision, rows.where(theirs))
    revision.recount(left)
    after = manifest.days()
    manifest.rows_by_day = {
        day: count - before[day].recorded + after[day].recorded
        for day, count in manifest.rows_by_day.items()
        if day in after
    }
    events = sum((Counter({row.user: row.events}) for row in found if row.user), Counter[str]())
    return events, sum(row.knowing for row in found), points


def _forget_points(revision: Revision, their_rows: DataFrame) -> list[str]:
    """A grid point that nobody else has been at may be their house."""
    manifest = revision.manifest
    keys = read_cell_keys(revision.workspace, manifest)
    parts = split_keys(keys, manifest.layout.grid_m)
    if not parts["lat"].count():
        return []
    remaining = revision.workspace.store.read_rows(period.folder for period in manifest.periods.values())
    unused = np.setdiff1d(_codes(their_rows), _codes(remaining))
    unused = unused[parts["lat"].gather(unused).is_not_null().to_numpy()]
    # Codes must keep their meaning, so each gives way to a key that no input can have.
    revision.write_cell_keys(keys.scatter(unused, [f"\x00{code}" for code in unused]) if len(unused) else keys)
    return parts[unused].select(position_name()).to_series().to_list()


def _codes(rows: DataFrame) -> pl.Series:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            codes = np.union1d(*(unpack(batch.to_pandas(), name) for name in ("cell", "peer_cell")))
            yield pa.record_batch({"code": codes[codes != NO_CELL]})

    return pl.Series(
        rows.select("events", "cell", "peer_cell").mapInArrow(task(run), "code int").distinct().toArrow()["code"]
    )


def _from_results(workspace: Workspace, ids: list[str], given: list[str], points: list[str]) -> int:
    mention = rf"(?<![0-9A-Za-z])({'|'.join(map(re.escape, {*ids, *given}))})(?![0-9A-Za-z])"

    def matches(table: DataFrame) -> Column | None:
        tests = {name: F.col(name).isin(ids) for name in ("user", "prototype_user")}
        tests |= {"raw": F.col("raw").rlike(mention) | F.regexp_extract("file", "[^/]*$", 0).rlike(f"^{mention}\\.")}
        tests |= {"mast": F.col("mast").isin(points)} if points else {}
        own = [test for name, test in tests.items() if name in table.columns]
        return reduce(or_, own) if own else None

    def mend(rows: DataFrame, hit: Column) -> DataFrame:
        if "prototype_user" in rows.columns:
            return rows.withColumns({name: F.when(~hit, F.col(name)) for name in ("prototype_user", "prototype_time")})
        return rows.where(~hit)

    tops = [FOLDER, *(f"{prefix}restricted" for prefix in workspace.prefixes())]
    count = rewrite_matching(
        workspace, (folder for top in tops for folder in table_folders(workspace, top)), matches, mend
    )
    logs = (f"logs/{name}" for name in workspace.names("logs"))
    removed = [path for path in logs if re.search(mention.encode(), workspace.read_file(path) or b"")]
    for path in (f"{top}/segment_model.json" for top in tops):
        if (content := workspace.read_file(path)) and set(SegmentModel.model_validate_json(content).centre_users) & set(
            ids
        ):
            removed.append(path)
    with workspace.change() as change:
        workspace.commit(change, removed)
    return count + len(removed)
