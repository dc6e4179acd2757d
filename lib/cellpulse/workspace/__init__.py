"""The workspace folder. Every read and write of it goes through this package."""

import re
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any

from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession

from cellpulse.errors import SettingsError, WorkspaceError
from cellpulse.files import File, Files, Location, literal, shown
from cellpulse.workspace import lock
from cellpulse.workspace.change import Change, Table, settle, write
from cellpulse.workspace.store import Store

RECORDS = "restricted/_steps"
_STAGING, _RESULTS = "_staging", "results"


class StepRecord(BaseModel):
    """What a step's outputs were made from."""

    # Differs for every run, so that the steps built on this one notice a change.
    run: str
    stamp: dict[str, Any]
    # The settings that the user chose, by their dotted names.
    given: dict[str, Any]
    period: tuple[date, date] | None
    outputs: list[str]
    summary: list[str]


class Workspace:
    """With a name for its `results`, the analyses read and write `results/<name>/` in place of the folder's top."""

    def __init__(self, spark: SparkSession, path: Location, results: str | None = None) -> None:
        if results is not None and not re.fullmatch(r"\w[\w.-]*", results):
            raise SettingsError(f"{results!r} cannot name results. Use letters, digits and dashes, as in 2024-03-31.")
        self.spark = spark
        self.files = Files(spark)
        self.root = self.files.qualified(path)
        self.store = Store(spark, self.files, self.root, self._still_locked)
        # What stands before `restricted/` and `public/`.
        self.prefix = f"{_RESULTS}/{results}/" if results else ""
        # The folder that the lock and the staged changes are in.
        self._home = self.root
        self._turn = threading.RLock()
        self._confirm_lock: lock.Confirm | None = None

    def __str__(self) -> str:
        return shown(self.root)

    def shown(self, path: str) -> str:
        """Where a result is, for messages."""
        return f"{self}/{self.prefix}{path}"

    def table(self, name: str) -> DataFrame:
        """A table of `restricted/`, such as `places`."""
        if not self.has_file(path := f"{self.prefix}restricted/{name}"):
            raise WorkspaceError(f"{self} has no table {path}. Run the step that writes it.")
        return self.read_folders([path])

    def public_files(self) -> dict[str, File]:
        """By their paths in `public/`."""
        found = (
            self.files.find(self.path(f"{self.prefix}public")) if self.has_file(f"{self.prefix}public/about") else []
        )
        return {file.path.rpartition("/public/")[2]: file for file in found}

    def prefixes(self) -> list[str]:
        """Of the top's results and all the named ones."""
        return ["", *(f"{_RESULTS}/{name}/" for name in self.names(_RESULTS))]

    @contextmanager
    def at(self, prefix: str) -> Iterator[None]:
        before, self.prefix = self.prefix, prefix
        try:
            yield
        finally:
            self.prefix = before

    def with_own_lock(self, folder: str) -> "Workspace":
        """For the stream, which runs beside the other commands and writes none of their files."""
        other = Workspace(self.spark, self.root)
        other._home = self.path(folder)
        return other

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other command uses the workspace, and settle what a killed one left."""
        with self._turn:
            if self._confirm_lock:
                yield
                return
            with lock.hold(self.files, self._home) as self._confirm_lock:
                try:
                    for name in self.files.names(f"{self._home}/{_STAGING}"):
                        settle(self.files, f"{self._home}/{_STAGING}/{name}", self.root)
                    yield
                finally:
                    self._confirm_lock = None

    @contextmanager
    def change(self) -> Iterator[Change]:
        """A place to stage outputs. They are dropped unless the change is committed."""
        change = Change(self.spark, self.files, f"{self._home}/{_STAGING}/{uuid.uuid4().hex}")
        self.files.make_private_folder(change.folder)
        try:
            yield change
        finally:
            settle(self.files, change.folder, self.root)

    def commit(self, change: Change, removed: Iterable[str] = ()) -> None:
        self._still_locked()
        change.commit(self.root, removed)

    def step_records(self) -> dict[str, StepRecord]:
        names = (name.removesuffix(".json") for name in self.names(self.prefix + RECORDS))
        return {name: record for name in names if (record := self.step_record(name))}

    def step_record(self, step: str) -> StepRecord | None:
        content = self.read_file(self.record_path(step))
        return StepRecord.model_validate_json(content) if content else None

    def record_path(self, step: str) -> str:
        return f"{self.prefix}{RECORDS}/{step}.json"

    def commit_step(self, step: str, change: Change, record: StepRecord) -> None:
        """Swap in a step's outputs, then its record. What it wrote last time and not now goes."""
        records, outputs = self.step_records(), set(record.outputs)
        removed = [
            self.record_path(name) for name, other in records.items() if name == step or outputs & set(other.outputs)
        ]
        removed += [path for path in records[step].outputs if path not in outputs] if step in records else []
        change.put(self.record_path(step), record.model_dump_json(indent=1).encode())
        self.commit(change, removed)

    def names(self, folder: str) -> list[str]:
        return self.files.names(self.path(folder))

    def has_file(self, path: str) -> bool:
        return self.files.exists(self.path(path))

    def read_file(self, path: str) -> bytes | None:
        return self.files.read(self.path(path)) if self.has_file(path) else None

    def read_folders(self, paths: Iterable[str]) -> DataFrame:
        return self.spark.read.parquet(*(literal(self.path(path)) for path in paths))

    def write_simulation(
        self, events: DataFrame, inputs: Mapping[str, bytes], truth: Mapping[str, Table], form: str
    ) -> None:
        """Write `events/`, the other input files and `truth/`, replacing an earlier simulation and nothing else."""
        taken = {"events", "truth", *inputs} & set(self.files.names(self.root))
        if taken and not self.has_file("_simulated"):
            raise WorkspaceError(f"{self} has its own {min(taken)}, which would be lost. Choose another --out.")
        self.files.delete(self.path("truth"))
        outputs: dict[str, Table | bytes] = {
            "_simulated": b"",
            **inputs,
            **{f"truth/{name}": table for name, table in truth.items()},
        }
        for path, output in outputs.items():
            write(self.files, output, self.path(path))
        events.write.mode("overwrite").option("header", "true").format(form).save(self.path("events"))

    def clear_for_demo(self) -> "Workspace":
        """The folder for the demo's input. Clears an earlier demo; refuses a store that holds anything else."""
        manifest = self.store.manifest()
        if manifest and not (manifest.generation == 1 and self.has_file("simulated/_demo")):
            raise WorkspaceError(f"{self} holds events that are not the demo's. Choose another --out.")
        if manifest:
            self.files.delete(self.path("store"))
        self._write_privately("simulated", "_demo", b"")
        return Workspace(self.spark, self.path("simulated"))

    def keep_log(self, name: str, text: bytes) -> str:
        self._write_privately("logs", name, text)
        return f"{self}/logs/{name}"

    def path(self, path: str) -> str:
        return f"{self.root}/{path}"

    def _write_privately(self, folder: str, name: str, content: bytes) -> None:
        self.files.make_private_folder(self.path(folder))
        self.files.write(self.path(f"{folder}/{name}"), content)

    def _still_locked(self) -> None:
        assert self._confirm_lock, "only a holder of the lock may commit"
        self._confirm_lock()
