"""What every analysis step shares: its stamp, skipping it when it is up to date, and writing its outputs."""

import functools
import json
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl
from pyspark.sql import DataFrame

from cellpulse import __version__
from cellpulse.config import chosen, dotted, with_defaults
from cellpulse.files import Paths
from cellpulse.progress import log, stage
from cellpulse.public.gate import Figures, release
from cellpulse.settings import Settings
from cellpulse.store.reading import chosen_periods, stored_manifest
from cellpulse.workspace import Change, StepRecord, Workspace

# The sections of the settings that decide what any reader of the store sees.
READING = ("calendar", "quality", "network", "analysis")
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
# Runs that this process has made or mentioned, so that a step built on one does not mention it again.
_announced: set[str] = set()


def exclusive(
    step: Callable[Concatenate[Workspace, Arguments], Answer],
) -> Callable[Concatenate[Workspace, Arguments], Answer]:
    """Run a step with its workspace to itself."""

    @functools.wraps(step)
    def run(workspace: Workspace, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        with workspace.locked():
            return step(workspace, *arguments, **keywords)

    return run


@dataclass
class Outputs:
    """Where a step puts its results. None of them is in place until the step has ended."""

    change: Change
    prefix: str
    settings: Settings
    cleanup: ExitStack
    # The first and last day that they describe.
    period: tuple[date, date] | None

    def table(self, name: str, rows: DataFrame) -> DataFrame:
        """Write a table of `restricted/`, and read it back."""
        return self.change.put_table(f"{self.prefix}restricted/{name}", rows)

    def keep(self, **tables: pl.DataFrame) -> None:
        """Write small tables of `restricted/`."""
        for name, table in tables.items():
            self.change.put(f"{self.prefix}restricted/{name}", table)

    def keep_file(self, name: str, content: bytes) -> None:
        self.change.put(f"{self.prefix}restricted/{name}", content)

    def publish(self, name: str, figures: Figures) -> None:
        for file, content in release(name, figures, self.settings.disclosure).items():
            self.change.put(f"{self.prefix}public/{file}", content)

    def publish_page(self, name: str, content: bytes) -> None:
        """For the report alone, which is made of what has passed the gate."""
        self.change.put(f"{self.prefix}public/{name}", content)


@dataclass(frozen=True)
class Step:
    """One run of a step. Its outputs depend on nothing but `inputs` and these `sections` of the settings."""

    name: str
    workspace: Workspace
    settings: Settings
    sections: Sequence[str]
    inputs: Mapping[str, Any]
    period: tuple[date, date] | None = None

    def perform(self, title: str, work: Callable[[Outputs], Iterable[str]]) -> list[str]:
        """Do the work, unless its outputs are up to date. Returns its summary in words."""
        workspace, sections = self.workspace, {*self.sections, "disclosure"}
        methods = self.settings.model_dump(mode="json", include=sections, by_alias=True)
        stamp = json.loads(json.dumps({"cellpulse": __version__, "inputs": self.inputs, **methods}, default=str))
        earlier = workspace.step_record(self.name)
        if earlier and earlier.stamp == stamp and all(map(workspace.has_file, earlier.outputs)):
            if earlier.run not in _announced:
                log.info("%s: up to date.", title)
            _announced.add(earlier.run)
            return earlier.summary
        with ExitStack() as cleanup, workspace.change() as change, stage(workspace.spark, title):
            out = Outputs(change, workspace.prefix, self.settings, cleanup, self.period)
            summary = list(work(out))
            if any(path.startswith(f"{out.prefix}public/") for path in change.paths):
                # These sections hold no path and no id.
                period = self._public_period() if self.period else out.period
                about = {"cellpulse": __version__, "period": period, "settings": dict(dotted(methods))}
                change.put(
                    f"{out.prefix}public/about/{self.name}.json", json.dumps(about, indent=1, default=str).encode()
                )
            record = StepRecord(
                run=uuid.uuid4().hex,
                stamp=stamp,
                given=chosen(self.settings, sections),
                period=out.period,
                outputs=change.paths,
                summary=summary,
            )
            workspace.commit_step(self.name, change, record)
        _announced.add(record.run)
        return summary

    def _public_period(self) -> tuple[date, date] | None:
        """The first and last event may be one person's, so it spans only the days with enough subscribers."""
        manifest, (first, last) = stored_manifest(self.workspace), self.period or (date.min, date.max)
        enough = [
            day
            for day, counts in manifest.days().items()
            if first <= day <= last
            and (counts.parties_with_cell if manifest.has_cells else counts.parties)
            > self.settings.disclosure.threshold
        ]
        return (min(enough), max(enough)) if enough else None


def store_step(name: str, workspace: Workspace, settings: Settings, sections: Sequence[str], **inputs: Any) -> Step:
    """A step that reads the store."""
    manifest, days, starts = chosen_periods(workspace, settings)
    store = [*(manifest.periods[start].folder for start in starts), manifest.cell_table]
    return Step(name, workspace, settings, (*READING, *sections), {"store": store, **inputs}, (days[0], days[-1]))


def file_marks(workspace: Workspace, files: Paths) -> list[tuple[str, int, int]]:
    return [(file.path, file.size, file.modified) for file in workspace.files.find(files)]


def built_on(
    name: str, upstream: Callable[[Workspace, Settings], object], workspace: Workspace, settings: Settings
) -> tuple[Settings, StepRecord]:
    """Bring the step `name` up to date, under the settings of its last run overridden by those given now."""
    if earlier := workspace.step_record(name):
        settings = with_defaults(settings, earlier.given)
    upstream(workspace, settings)
    record = workspace.step_record(name)
    assert record
    return settings, record


def outdated(workspace: Workspace) -> list[str]:
    """The steps whose events, or the step that they were built on, have changed since they ran."""
    records, manifest = workspace.step_records(), workspace.store.manifest()
    live = {None, *(manifest.paths() if manifest else ())}
    inputs = {name: record.stamp["inputs"] for name, record in records.items()}
    stale = {name for name in records if not live.issuperset(inputs[name].get("store", ()))}
    current = {None, *(record.run for name, record in records.items() if name not in stale)}
    return sorted(name for name in records if name in stale or inputs[name].get("built_on") not in current)
