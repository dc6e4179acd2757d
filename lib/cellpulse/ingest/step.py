"""The `ingest` step: adds event files and a cell table to a workspace's store, all or nothing."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import date

import polars as pl
from pyspark.sql import DataFrame

from cellpulse.errors import InputError, SettingsError, WorkspaceError
from cellpulse.files import File, Paths, shown
from cellpulse.ingest.cell_checks import accumulate
from cellpulse.ingest.cells import read_cells
from cellpulse.ingest.checked import REJECTED, REJECTED_TABLE
from cellpulse.ingest.events import EventsRead, read_events, shard_count
from cellpulse.ingest.inspection import Inspection
from cellpulse.ingest.memory import remember
from cellpulse.ingest.pseudonyms import read_pseudonyms, refuse_other_key
from cellpulse.ingest.quality_step import write_quality
from cellpulse.ingest.revision import Revision, revise
from cellpulse.ingest.sources import file_sources
from cellpulse.ingest.summary import IngestSummary, input_notes
from cellpulse.ingest.transforms import merge_rows, rejected_rows
from cellpulse.progress import stage
from cellpulse.settings import Settings, StoreSettings
from cellpulse.settings.inputs import FileFormat
from cellpulse.steps import exclusive
from cellpulse.store.manifest import Manifest
from cellpulse.store.reading import read_cell_keys, read_cell_table, refuse_other_zone
from cellpulse.workspace import Workspace


@exclusive
def ingest(workspace: Workspace, settings: Settings, events: Paths = (), cells: Paths = ()) -> IngestSummary:
    """Check the files, folders or globs and add them to the store. Either kind may be left out."""
    event_files, cell_files = workspace.files.find(events), workspace.files.find(cells)
    with revise(workspace, settings, _current_manifest(workspace, settings)) as revision:
        run = _Ingest(revision)
        if cell_files:
            run.add_cells(cell_files)
        try:
            run.add_events([file for file in event_files if file not in cell_files])
            return run.commit()
        finally:
            if run.events:
                run.events.inspection.records.unpersist()


class _Ingest:
    def __init__(self, revision: Revision) -> None:
        self.revision, self.workspace, self.manifest = revision, revision.workspace, revision.manifest
        self.settings, self.spark = revision.settings, revision.workspace.spark
        self.summary = IngestSummary()
        self.events: EventsRead | None = None
        self.cell_table: pl.DataFrame | None = None
        self.rejected_cells = pl.DataFrame(schema=REJECTED_TABLE)

    def add_cells(self, files: Sequence[File]) -> None:
        manifest = self.manifest
        sources = file_sources(self.workspace.files, files, self.settings.cells, manifest.sources)
        if not sources:
            raise InputError(f"The cell table {shown(files[0].path)} is empty.")
        with stage(self.spark, "Checking the cell table"):
            read = read_cells(self.spark, sources, manifest.timezone, manifest.sources)
        self.summary.cells = read.table["cell"].n_unique()
        self.summary.rejected_cells = dict(read.rejected["reason"].value_counts().sort("reason").iter_rows())
        self._learn(read.inspection, self.settings.cells)
        earlier = read_cell_table(self.workspace, manifest)
        if not (table := accumulate(earlier, read.table)).equals(earlier):
            self.cell_table = table
        if self._mark_ingested(files, self.settings.cells):
            self.rejected_cells = read.rejected

    def add_events(self, files: Sequence[File]) -> None:
        manifest, new = self.manifest, self._not_yet_ingested(files)
        pseudonyms = read_pseudonyms(self.workspace.files, self.settings)
        if files and not (manifest.periods or manifest.rejected or manifest.pseudonym_key):
            manifest.pseudonym_key = pseudonyms.fingerprint if pseudonyms else None
        if files:
            refuse_other_key(str(self.workspace), manifest.pseudonym_key, pseudonyms)
        if len(new) < len(files):
            self.summary.notes.append(f"Files skipped as already ingested: {len(files) - len(new):,}.")
        if sources := file_sources(self.workspace.files, new, self.settings.events, manifest.sources):
            stored = max((period.events for period in manifest.periods.values()), default=0)
            shards = shard_count(self.spark, new, stored)
            with stage(self.spark, f"Checking events in {len(new):,} file(s)"):
                self.events = read_events(
                    self.spark, sources, manifest, read_cell_keys(self.workspace, manifest), shards, pseudonyms
                )
            self.summary.rejected = self.events.inspection.counts(REJECTED)
            self._learn(self.events.inspection, self.settings.events)
        if new and not (self.events and self.events.rows_by_day):
            if not manifest.periods:
                raise InputError(f"{shown(new[0].path)} is empty: it has no rows of events.")
            self.summary.notes.append(f"{shown(new[0].path)} is empty, so no events were added.")
        # These stay unmarked, so that they can be read again with the right settings.
        unusable = self.events.inspection.unusable_files() if self.events else set()
        if unusable:
            self.summary.notes.append(f"Files with no usable row: {len(unusable):,}, such as {min(unusable)}.")
        self._mark_ingested([file for file in new if shown(file.path) not in unusable], self.settings.events)

    def commit(self) -> IngestSummary:
        manifest, limit = self.manifest, self.settings.quality.machine_events_per_day
        recorded_before = sum(day.recorded for day in manifest.days().values())
        stale = []
        if self.cell_table is not None:
            stale = self.revision.write_cell_table(self.cell_table, read_cell_keys(self.workspace, manifest))
        if self.events and self.events.rows_by_day:
            stale += self._merge(self.events)
        if limit != manifest.machine_events_per_day:
            stale, manifest.machine_events_per_day = sorted(manifest.periods), limit
        self.revision.recount(stale)
        self.summary.used = sum(day.recorded for day in manifest.days().values()) - recorded_before
        self.summary.repeated = (self.events.inspection.passed if self.events else 0) - self.summary.used
        manifest.rejected = dict(Counter(manifest.rejected) + Counter(self.summary.rejected))
        if self.summary.rejected and manifest.rows_by_day:
            manifest.rejected_until[manifest.generation] = max(
                (self.events and self.events.rows_by_day) or manifest.rows_by_day
            )
        self.workspace.store.commit(manifest, self.revision.generation, self._rejected())
        self.summary.notes += write_quality(self.workspace, manifest, self.settings)
        return self.summary

    def _merge(self, events: EventsRead) -> list[date]:
        """Rewrite the periods that the events touch, and return their first days."""
        manifest, touched = self.manifest, events.periods
        stored = self.workspace.store.read_rows(
            manifest.periods[start].folder for start in touched if start in manifest.periods
        )
        with stage(self.spark, "Grouping events by user"):
            self.revision.write_periods(
                merge_rows(events.inspection.records, stored, events.cell_keys, events.shards), touched
            )
        self.revision.write_cell_keys(events.cell_keys)
        for day, count in events.rows_by_day.items():
            manifest.rows_by_day[day] = manifest.rows_by_day.get(day, 0) + count
        return touched

    def _rejected(self) -> DataFrame | pl.DataFrame | None:
        if self.events and self.summary.rejected:
            return rejected_rows(self.events.inspection.records, self.rejected_cells)
        # One empty file keeps the folder a table.
        return self.rejected_cells if self.rejected_cells.height or not self.workspace.store.rejected_files() else None

    def _not_yet_ingested(self, files: Sequence[File]) -> list[File]:
        form, new = self.settings.events, []
        for file in files:
            modified, settings = self.manifest.ingested.get(_fingerprint(file), (None, None))
            if form.model_fields_set and settings not in (None, _digest(form.model_dump_json())):
                raise WorkspaceError(
                    f"{shown(file.path)} is already in {self.workspace}, read with other events.* settings. "
                    "Reading it again could count its calls twice, so use a new --out."
                )
            if modified != file.modified:
                new.append(file)
        return new

    def _mark_ingested(self, files: Sequence[File], form: FileFormat) -> bool:
        """Returns whether any of the files is new."""
        marks = {_fingerprint(file): (file.modified, _digest(form.model_dump_json())) for file in files}
        is_new = not marks.items() <= self.manifest.ingested.items()
        self.manifest.ingested |= marks
        return is_new

    def _learn(self, inspection: Inspection, given: FileFormat) -> None:
        self.summary.notes += input_notes(inspection, given)
        self.manifest.sources = remember(inspection.learnt, self.manifest.sources)


def _current_manifest(workspace: Workspace, settings: Settings) -> Manifest:
    manifest = workspace.store.manifest()
    if manifest is None:
        manifest = Manifest(timezone=required_zone(settings), layout=settings.store)
    refuse_other_zone(workspace, manifest, settings)
    for name in StoreSettings.model_fields.keys() & settings.store.model_fields_set:
        if (fixed := getattr(manifest.layout, name)) != getattr(settings.store, name):
            raise WorkspaceError(f"{workspace} was created with store.{name}={fixed}. To change it, use a new --out.")
    return manifest


def required_zone(settings: Settings) -> str:
    if settings.calendar.timezone is None:
        raise SettingsError("Give the time zone that the subscribers live in, such as --timezone Europe/Lisbon.")
    return settings.calendar.timezone


def _fingerprint(file: File) -> str:
    return _digest(f"{file.path} {file.size}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
