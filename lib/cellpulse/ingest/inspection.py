"""Checks whole sources, and judges the tallies: settles doubts, and stops input that is mostly unreadable."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cellpulse.errors import InputError
from cellpulse.files import shown
from cellpulse.ingest.checked import (
    AREA_CELL,
    PARCEL,
    POSSIBLE_DURATION,
    READABLE,
    REJECTED,
    ROWS,
    TIME_OF_DAY,
    UNREADABLE,
)
from cellpulse.ingest.doubts import DECIMAL_MARK, DOUBTS, Doubt
from cellpulse.ingest.layout import Layout
from cellpulse.ingest.memory import describe, recalled_readings
from cellpulse.ingest.sources import Source, grouped
from cellpulse.ingest.transforms import Check, check_rows
from cellpulse.session import collect_from_rows
from cellpulse.store.manifest import KnownSource

# More cells in conflict than this are not typing errors: the id lacks a column, or the table its dates.
MAX_CONFLICT_SHARE = 0.01
_CURES = {
    "malformed row": "Its fields or quotes do not match the header; check {section}.separator and {section}.names.",
    "unreadable time": "Describe the time with {section}.time_format, such as '%d.%m.%Y %Hh%M'. "
    "If a spreadsheet wrote it as a serial number, format that column as a date and time.",
    "damaged user id": "A spreadsheet has rounded the ids, or {section}.encoding is wrong; export them again as text.",
    "unreadable valid_from": "Give it as a date, such as 2024-03-01, or describe it with {section}.time_format.",
    "unreadable position": "Give lat and lon as decimal degrees, with a leading minus for south and west.",
    "impossible position": "Give lat and lon as WGS 84 degrees, and check that they are not swapped.",
    "lat": "Give lat and lon as WGS 84 degrees, or ignore them with --set {section}.columns.lat= and lon=.",
    "direction": "List the values in {section}.outgoing and {section}.incoming.",
    "duration": "Give it as a number or as H:MM:SS, or ignore it with --set {section}.columns.duration=",
    TIME_OF_DAY: "Name the column of the clock time in {section}.columns.time.",
}
# Exports mark a text's duration, or the angle of an antenna that has none, with an impossible value.
_MAY_BE_MOSTLY_UNKNOWN = {POSSIBLE_DURATION, "azimuth", "beamwidth"}


@dataclass
class Inspection:
    """The cached records of some sources, their tallies, and what the workspace should remember of them."""

    sources: Sequence[Source]
    records: DataFrame
    tallies: pl.DataFrame
    learnt: list[KnownSource]

    def counts(self, kind: str) -> dict[str, int]:
        return dict(self.tallies.filter(kind=kind).group_by("key").agg(pl.col("count").sum()).sort("key").iter_rows())

    def keys(self, kind: str) -> pl.Series:
        return self.tallies.filter(kind=kind)["key"]

    def unusable_files(self) -> set[str]:
        """The files that have rejected rows and no others."""
        without_rows = self.tallies.filter(kind=READABLE, key=ROWS, count=0)["file"]
        return set(without_rows) & set(self.tallies.filter(kind=REJECTED)["file"])

    @property
    def passed(self) -> int:
        return self.counts(READABLE).get(ROWS, 0)


def inspect(spark: SparkSession, sources: Sequence[Source], check: Check, known: Sequence[KnownSource]) -> Inspection:
    """Check the sources. They are read again only if their rows prove the first guess at a doubt wrong."""
    guessed = [replace(source, layout=with_priors(source.layout, known)) for source in sources]
    inspection = _checked(spark, guessed, check)
    try:
        settled, learnt = settle(guessed, inspection.tallies, known)
        if [source.layout for source in settled] != [source.layout for source in guessed]:
            inspection.records.unpersist()
            inspection = _checked(spark, settled, check)
        inspection.learnt = learnt
        _refuse_if_mostly_lost(inspection)
        _refuse_if_areas_share_cell_ids(inspection)
    except InputError:
        inspection.records.unpersist()
        raise
    return inspection


def _checked(spark: SparkSession, sources: Sequence[Source], check: Check) -> Inspection:
    parts = (check_rows(source.rows(spark), source.layout, check) for source in sources)
    records = reduce(DataFrame.union, parts).persist(StorageLevel.DISK_ONLY)
    tallies = records.where(F.col("kind") != PARCEL).groupBy("kind", "file", "key")
    totals = tallies.agg(F.sum("count").alias("count"), F.max("text").alias("text"))
    return Inspection(sources, records, collect_from_rows(totals).sort("kind", "file", "key"), [])


def _prior(doubt: Doubt, layout: Layout, known: Sequence[KnownSource]) -> str | None:
    remembered = recalled_readings(layout, known).get(doubt.setting)
    usual = "." if doubt is DECIMAL_MARK and layout.separator in (",", None) else None
    return getattr(layout.form, doubt.setting, None) or remembered or usual


def with_priors(layout: Layout, known: Sequence[KnownSource]) -> Layout:
    priors: dict[str, Any] = {doubt.setting: prior for doubt in DOUBTS if (prior := _prior(doubt, layout, known))}
    return replace(layout, **priors)


def settle(
    sources: Sequence[Source], tallies: pl.DataFrame, known: Sequence[KnownSource]
) -> tuple[list[Source], list[KnownSource]]:
    """The sources under the readings that their tallies prove, and what to remember of them."""
    settled, learnt = [], []
    for source in sources:
        layout = source.layout
        readings = {doubt.setting: _readings(doubt, source, tallies, known) for doubt in DOUBTS}
        pairs = []
        for path in source.paths:
            own: dict[str, Any] = {setting: by_path[path] for setting, by_path in readings.items() if path in by_path}
            pairs.append((replace(layout, **own), path))
        settled += [replace(group, frame=source.frame) for group in grouped(pairs)]
        latest = {setting: by_path[max(by_path)] for setting, by_path in readings.items() if by_path}
        learnt.append(describe(layout, recalled_readings(layout, known) | latest))
    return settled, learnt


def _readings(doubt: Doubt, source: Source, tallies: pl.DataFrame, known: Sequence[KnownSource]) -> dict[str, str]:
    """The reading of each file that has doubtful values: by its own rows, its fellows', or the workspace's memory."""
    if getattr(source.layout.form, doubt.setting, None):
        return {}
    paths = {shown(path): path for path in source.paths}
    votes: dict[str, dict[int, int]] = defaultdict(dict)
    examples = {}
    for row in tallies.filter(pl.col("file").is_in(list(paths)), kind=doubt.setting).iter_rows(named=True):
        votes[row["file"]][int(row["key"])] = row["count"]
        examples[row["file"]] = row["text"]
    allowed = {file: doubt.fitting(its_votes) for file, its_votes in votes.items()}
    proven = set().union(*(fitting for fitting in allowed.values() if len(fitting) == 1))
    hints = proven or {_prior(doubt, source.layout, known) or ""}
    readings = {}
    for file, fitting in allowed.items():
        choice = fitting if len(fitting) == 1 else fitting & hints
        if len(choice) != 1:
            raise doubt.unsettled(file, source.layout.form.section, examples[file], fitting)
        readings[paths[file]] = min(choice)
    return readings


def _refuse_if_areas_share_cell_ids(inspection: Inspection) -> None:
    """A few cells change area; if many have several, the id is unique only within its area."""
    cells = inspection.keys(AREA_CELL).str.split("\n").list.last()
    shared = cells.filter(cells.is_duplicated()).unique().sort()
    if len(shared) > MAX_CONFLICT_SHARE * cells.n_unique():
        source = next(source for source in inspection.sources if "area" in source.layout.mapping)
        (area,), (cell,) = source.layout.mapping["area"], source.layout.mapping["cell"]
        raise InputError(
            f"In {source.name}, the {cell} {shared[0]!r} occurs under more than one {area}. If they are different "
            f"cells, use --set events.columns.cell={area},{cell} and the same for cells.columns.cell. If not, use "
            f"--set events.columns.cell={cell}."
        )


def _refuse_if_mostly_lost(inspection: Inspection) -> None:
    first, rejected = inspection.sources[0], inspection.counts(REJECTED)
    section = first.layout.form.section
    if sum(rejected.values()) > inspection.passed:
        reason = max(rejected, key=rejected.__getitem__)
        worst = inspection.tallies.filter(kind=REJECTED, key=reason).sort("count").row(-1, named=True)
        cure = _CURES.get(reason, "Check that {section}.columns names the right columns.").format(section=section)
        example = f", as in {worst['file']}: {worst['text'][:200]!r}" if worst["text"] else ""
        raise InputError(
            f"{sum(rejected.values()):,} of {sum(rejected.values()) + inspection.passed:,} rows were rejected, so "
            f"nothing was stored. The main reason is '{reason}'{example}. {cure}"
        )
    readable = inspection.counts(READABLE)
    for row in inspection.tallies.filter(kind=UNREADABLE).iter_rows(named=True):
        name = row["key"]
        if row["count"] > readable[name] and name not in _MAY_BE_MOSTLY_UNKNOWN:
            source = next((s for s in inspection.sources if name in s.layout.mapping), first)
            cure = _CURES.get(name, "Export it again as text, or ignore it with --set {section}.columns.{name}=")
            raise InputError(
                f"In {source.name}, the {name} cannot be read in most rows, as in {row['text']!r}, so "
                f"nothing was stored. {cure.format(section=section, name=name)}"
            )
