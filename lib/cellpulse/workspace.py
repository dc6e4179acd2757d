"""The workspace folder. Every read and write of it goes through this module."""

import io
import json
import re
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl
from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from cellpulse import __version__, lock
from cellpulse.errors import WorkspaceError
from cellpulse.files import File, Files, Location, literal, shown
from cellpulse.session import session_setting
from cellpulse.store.manifest import FORMAT_VERSION, Manifest
from cellpulse.store.packing import ROW_SCHEMA
from cellpulse.swap import settle, swap

Table = DataFrame | pl.DataFrame
_STAGING, _RECORDS = "_staging", "restricted/_steps"
_MANIFEST = re.compile(r"manifest-(\d+)\.json")
_GENERATION = re.compile(r"g(\d{8})-[0-9a-f]{8}")
_REJECTED = "restricted/rejected"
_STORE_OPTIONS = {
    "compression": "zstd",
    "parquet.compression.codec.zstd.level": "1",
    "parquet.enable.dictionary": "false",
    # Rows are large: small row groups bound the memory of writers and readers.
    "parquet.block.size": str(32 * 2**20),
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "100",
}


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


@dataclass(frozen=True)
class Change:
    """Outputs that are staged in `folder`, by their paths in the workspace."""

    workspace: "Workspace"
    folder: str
    paths: list[str] = field(default_factory=list)

    def put(self, path: str, output: Table | bytes) -> None:
        self.workspace._write(output, f"{self.folder}/{path}")
        self.paths.append(path)

    def put_file(self, path: str, table: pl.DataFrame) -> None:
        """One Parquet file, to join those that are in its folder already."""
        self.put(path, _parquet_bytes(table))

    def put_files(self, folder: str, prefix: str, rows: DataFrame) -> None:
        """As `put_file`, for a file from each task."""
        files, scratch = self.workspace.files, f"{self.folder}/_{prefix}"
        self.workspace._write(rows, scratch)
        files.make_private_folder(f"{self.folder}/{folder}")
        for number, name in enumerate(name for name in files.names(scratch) if name.endswith(".parquet")):
            self.paths.append(f"{folder}/{prefix}-{number}.parquet")
            files.move(f"{scratch}/{name}", f"{self.folder}/{self.paths[-1]}")

    def read(self, path: str, schema: StructType) -> DataFrame:
        return self.workspace.spark.read.schema(schema).parquet(literal(f"{self.folder}/{path}"))


class Workspace:
    def __init__(self, spark: SparkSession, path: Location) -> None:
        self.spark = spark
        self.files = Files(spark)
        self.root = self.files.qualified(path)
        # The folder that the lock and the staged changes are in.
        self._home = self.root
        self._turn = threading.RLock()
        self._confirm_lock: lock.Confirm | None = None

    def __str__(self) -> str:
        return shown(self.root)

    def table(self, name: str) -> DataFrame:
        """A table of `restricted/`, such as `places`."""
        if not self.files.exists(self._path("restricted", name)):
            raise WorkspaceError(f"{self} has no table restricted/{name}. Run the step that writes it.")
        return self.spark.read.parquet(literal(self._path("restricted", name)))

    def with_own_lock(self, folder: str) -> "Workspace":
        """For the stream, which runs beside the other commands and writes none of their files."""
        other = Workspace(self.spark, self.root)
        other._home = self._path(folder)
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
        change = Change(self, f"{self._home}/{_STAGING}/{uuid.uuid4().hex}")
        self.files.make_private_folder(change.folder)
        try:
            yield change
        finally:
            settle(self.files, change.folder, self.root)
            self.files.delete(f"{self._home}/{_STAGING}")

    def step_record(self, step: str) -> StepRecord | None:
        content = self.read_file(f"{_RECORDS}/{step}.json")
        return StepRecord.model_validate_json(content) if content else None

    def has_outputs(self, record: StepRecord) -> bool:
        return all(map(self.has_file, record.outputs))

    def commit_step(self, step: str, change: Change, record: StepRecord) -> None:
        """Swap in a step's outputs, then its record. What it wrote last time and not now goes."""
        removed = []
        for name in self.files.names(self._path(_RECORDS)):
            other = self.step_record(name.removesuffix(".json"))
            if other and (name == f"{step}.json" or set(other.outputs) & set(record.outputs)):
                removed.append(f"{_RECORDS}/{name}")
                removed += [path for path in other.outputs if name == f"{step}.json" and path not in record.outputs]
        change.put(f"{_RECORDS}/{step}.json", record.model_dump_json(indent=1).encode())
        self.commit_change(change, removed)

    def commit_change(self, change: Change, removed: Iterable[str]) -> None:
        self._still_locked()
        swap(self.files, change.folder, self.root, change.paths, removed)

    def public_files(self) -> dict[str, File]:
        """By their paths in `public/`."""
        found = self.files.find(self._path("public")) if self.has_file("public/about") else []
        return {file.path.rpartition("/public/")[2]: file for file in found}

    def has_file(self, path: str) -> bool:
        return self.files.exists(self._path(path))

    def read_file(self, path: str) -> bytes | None:
        return self.files.read(self._path(path)) if self.has_file(path) else None

    def read_folders(self, paths: Iterable[str]) -> DataFrame:
        return self.spark.read.parquet(*(literal(self._path(path)) for path in paths))

    def write_simulation(
        self, events: DataFrame, inputs: Mapping[str, bytes], truth: Mapping[str, Table], form: str
    ) -> None:
        """Write `events/`, the other input files and `truth/`, replacing an earlier simulation and nothing else."""
        marker = self._path("_simulated")
        taken = {"events", "truth", *inputs} & set(self.files.names(self.root))
        if taken and not self.files.exists(marker):
            raise WorkspaceError(f"{self} has its own {min(taken)}, which would be lost. Choose another --out.")
        self.files.write(marker, b"")
        for name, content in inputs.items():
            self.files.write(self._path(name), content)
        self.files.delete(self._path("truth"))
        for name, table in truth.items():
            self._write(table, self._path("truth", name))
        events.write.mode("overwrite").option("header", "true").format(form).save(self._path("events"))

    def clear_for_demo(self) -> "Workspace":
        """The folder for the demo's input. Clears an earlier demo; refuses a store that holds anything else."""
        manifest = self.manifest()
        if manifest and not (manifest.generation == 1 and self.files.exists(self._path("simulated", "_demo"))):
            raise WorkspaceError(f"{self} holds events that are not the demo's. Choose another --out.")
        if manifest:
            self.files.delete(self._path("store"))
        self.files.write(self.private_path("simulated", "_demo"), b"")
        return Workspace(self.spark, self._path("simulated"))

    def keep_log(self, name: str, text: bytes) -> str:
        path = self.private_path("logs", name)
        self.files.write(path, text)
        return shown(path)

    def manifest(self) -> Manifest | None:
        """The newest committed state of the store, if there is one."""
        names = [name for name in self.files.names(self._path("store")) if _MANIFEST.fullmatch(name)]
        if not names:
            return None
        content = json.loads(self.files.read(self._path("store", max(names))))
        if content["format_version"] > FORMAT_VERSION:
            raise WorkspaceError(
                f"The store in {self} has format {content['format_version']}, and cellpulse {__version__} "
                f"reads up to format {FORMAT_VERSION}. Upgrade cellpulse."
            )
        return Manifest.model_validate(content)

    def read_rows(self, folders: Iterable[str]) -> DataFrame:
        paths = [self._path("store", folder) for folder in folders]
        if not paths:
            return self.spark.createDataFrame([], ROW_SCHEMA)
        return self.spark.read.schema(ROW_SCHEMA).parquet(*map(literal, paths))

    def read_small(self, path: str) -> pl.DataFrame:
        return pl.read_parquet(self.files.read(self._path("store", path)))

    def new_generation(self, number: int) -> str:
        """A folder name in the store, for what one ingest writes before it commits."""
        return f"g{number:08d}-{uuid.uuid4().hex[:8]}"

    def write_rows(self, rows: DataFrame, generation: str) -> str:
        """Write store rows, each period in a folder of its own. Its name is the returned text and the period."""
        writer = rows.withColumn("day", rows["period"]).write.options(**_STORE_OPTIONS).partitionBy("day")
        writer.parquet(self.private_path("store", generation, "events"))
        return f"{generation}/events/day="

    def write_small(self, table: pl.DataFrame, generation: str, name: str) -> str:
        self.files.write(self.private_path("store", generation, f"{name}.parquet"), _parquet_bytes(table))
        return f"{generation}/{name}.parquet"

    def commit(self, manifest: Manifest, generation: str, rejected: Table) -> None:
        """Make a generation the store's state, with its rejected rows, and drop what nothing uses any more."""
        staged = self.private_path("store", generation, "rejected")
        self._write(rejected, staged)
        draft = self._path("store", generation, "manifest.json")
        self.files.write(draft, manifest.model_dump_json().encode())
        self._still_locked()
        current = self.manifest()
        if (current.generation if current else 0) != manifest.generation - 1:
            raise WorkspaceError(f"Another ingest changed {self} meanwhile. Nothing was stored; run this again.")
        self._publish_rejected(staged, generation, manifest.generation)
        self.files.move(draft, self._path("store", f"manifest-{manifest.generation:08d}.json"))
        self._sweep(manifest)

    def _publish_rejected(self, staged: str, generation: str, number: int) -> None:
        folder = self.private_path(*_REJECTED.split("/"))
        self.files.make_private_folder(folder)
        for name in self.files.names(folder):
            # Left by an ingest that died before it committed.
            if (match := _GENERATION.match(name)) and int(match[1]) >= number:
                self.files.delete(f"{folder}/{name}")
        for name in self.files.names(staged):
            if name.endswith(".parquet"):
                self.files.move(f"{staged}/{name}", f"{folder}/{generation}-{name}")

    def _sweep(self, manifest: Manifest) -> None:
        for name in self.files.names(self._path("store")):
            if (match := _MANIFEST.fullmatch(name)) and int(match[1]) < manifest.generation:
                self.files.delete(self._path("store", name))
            elif (match := _GENERATION.match(name)) and int(match[1]) <= manifest.generation:
                self._delete_unused(name, manifest.paths())

    def _delete_unused(self, path: str, used: set[str]) -> None:
        if any(other.startswith(f"{path}/") for other in used):
            for name in self.files.names(self._path("store", path)):
                self._delete_unused(f"{path}/{name}", used)
        elif path not in used:
            self.files.delete(self._path("store", path))

    def _still_locked(self) -> None:
        assert self._confirm_lock, "only a holder of the lock may commit"
        self._confirm_lock()

    def _write(self, table: Table | bytes, folder: str) -> None:
        if isinstance(table, bytes):
            self.files.write(folder, table)
        elif isinstance(table, pl.DataFrame):
            self.files.write(f"{folder}/part-00000.parquet", _parquet_bytes(table))
        else:
            # Spark's default for times is a deprecated type, which other readers take for local time.
            with session_setting(self.spark, "spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"):
                table.write.mode("overwrite").parquet(folder)

    def _path(self, *parts: str) -> str:
        return "/".join([self.root, *parts])

    def private_path(self, top: str, *parts: str) -> str:
        self.files.make_private_folder(self._path(top))
        return self._path(top, *parts)


def _parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()
