"""The workspace folder. Every read and write of it goes through this module."""

import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import polars as pl
from pyspark.sql import DataFrame, SparkSession

from cellpulse import __version__
from cellpulse.errors import WorkspaceError
from cellpulse.files import Files, literal, shown
from cellpulse.store.manifest import FORMAT_VERSION, Manifest
from cellpulse.store.packing import ROW_SCHEMA

Table = DataFrame | pl.DataFrame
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


class Workspace:
    def __init__(self, spark: SparkSession, path: str | os.PathLike[str]) -> None:
        self.spark = spark
        self.files = Files(spark)
        self.root = self.files.qualified(path)

    def __str__(self) -> str:
        return shown(self.root)

    def table(self, name: str) -> DataFrame:
        """A table of `restricted/`, such as `places`."""
        if not self.files.exists(self._path("restricted", name)):
            raise WorkspaceError(f"{self} has no table restricted/{name}. Run the step that writes it.")
        return self.spark.read.parquet(literal(self._path("restricted", name)))

    def write_tables(self, tables: Mapping[str, Table | None], stamp: Mapping[str, Any]) -> None:
        """Stage the tables of one step, then swap them into `restricted/`. None removes a table."""
        staging = self._private("restricted", f"_staging-{uuid.uuid4().hex}")
        note = json.dumps({"cellpulse": __version__, **stamp}, indent=1, default=str).encode()
        try:
            for name, table in tables.items():
                if table is not None:
                    self._write(table, f"{staging}/{name}")
                    self.files.write(f"{staging}/{name}/_stamp.json", note)
            for name, table in tables.items():
                target = self._path("restricted", name)
                if self.files.exists(target):
                    self.files.move(target, f"{staging}/_old-{name}")
                if table is not None:
                    self.files.move(f"{staging}/{name}", target)
        finally:
            self.files.delete(staging)

    def write_simulation(self, events: DataFrame, cells: pd.DataFrame, truth: Mapping[str, Table], form: str) -> None:
        """Write `events/`, `cells.csv` and `truth/`, replacing an earlier simulation and nothing else."""
        marker = self._path("_simulated")
        taken = {"events", "cells.csv", "truth"} & set(self.files.names(self.root))
        if taken and not self.files.exists(marker):
            raise WorkspaceError(f"{self} has its own {min(taken)}, which would be lost. Choose another --out.")
        self.files.write(marker, b"")
        self.files.write(self._path("cells.csv"), cells.to_csv(index=False).encode())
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
        self.files.write(self._private("simulated", "_demo"), b"")
        return Workspace(self.spark, self._path("simulated"))

    def keep_log(self, name: str, text: bytes) -> str:
        path = self._private("logs", name)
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
        writer.parquet(self._private("store", generation, "events"))
        return f"{generation}/events/day="

    def write_small(self, table: pl.DataFrame, generation: str, name: str) -> str:
        self.files.write(self._private("store", generation, f"{name}.parquet"), _parquet_bytes(table))
        return f"{generation}/{name}.parquet"

    def commit(self, manifest: Manifest, generation: str, rejected: Table) -> None:
        """Make a generation the store's state, with its rejected rows, and drop what nothing uses any more."""
        staged = self._private("store", generation, "rejected")
        self._write(rejected, staged)
        draft = self._path("store", generation, "manifest.json")
        self.files.write(draft, manifest.model_dump_json().encode())
        current = self.manifest()
        if (current.generation if current else 0) != manifest.generation - 1:
            raise WorkspaceError(f"Another ingest changed {self} meanwhile. Nothing was stored; run this again.")
        self._publish_rejected(staged, generation, manifest.generation)
        self.files.move(draft, self._path("store", f"manifest-{manifest.generation:08d}.json"))
        self._sweep(manifest)

    def _publish_rejected(self, staged: str, generation: str, number: int) -> None:
        folder = self._private(*_REJECTED.split("/"))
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

    def _write(self, table: Table, folder: str) -> None:
        if isinstance(table, pl.DataFrame):
            self.files.write(f"{folder}/part-00000.parquet", _parquet_bytes(table))
        else:
            table.write.mode("overwrite").parquet(folder)

    def _path(self, *parts: str) -> str:
        return "/".join([self.root, *parts])

    def _private(self, top: str, *parts: str) -> str:
        self.files.make_private_folder(self._path(top))
        return self._path(top, *parts)


def _parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()
