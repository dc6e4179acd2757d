"""The files of `store/`: folders that never change, and a manifest that names the live ones and is written last."""

import json
import re
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import polars as pl
from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from cellpulse import __version__
from cellpulse.errors import WorkspaceError
from cellpulse.files import Files, literal, shown
from cellpulse.store.manifest import FORMAT_VERSION, Manifest
from cellpulse.store.packing import ROW_SCHEMA
from cellpulse.workspace.change import Table, parquet_bytes, write

REJECTED = "restricted/rejected"
_MANIFEST = re.compile(r"manifest-(\d+)\.json")
_GENERATION = re.compile(r"g(\d{8})-[0-9a-f]{8}")
_OPTIONS = {
    "compression": "zstd",
    "parquet.compression.codec.zstd.level": "1",
    "parquet.enable.dictionary": "false",
    # Rows are large: small row groups bound the memory of writers and readers.
    "parquet.block.size": str(32 * 2**20),
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "100",
}


@dataclass(frozen=True)
class Store:
    spark: SparkSession
    files: Files
    root: str
    confirm_lock: Callable[[], None]

    def manifest(self) -> Manifest | None:
        """The newest committed state, if there is one."""
        names = [name for name in self.files.names(self._path()) if _MANIFEST.fullmatch(name)]
        if not names:
            return None
        content = json.loads(self.files.read(self._path(max(names))))
        if content["format_version"] > FORMAT_VERSION:
            raise WorkspaceError(
                f"The store in {shown(self.root)} has format {content['format_version']}, and cellpulse {__version__} "
                f"reads up to format {FORMAT_VERSION}. Upgrade cellpulse."
            )
        return Manifest.model_validate(content)

    def read_rows(self, folders: Iterable[str]) -> DataFrame:
        paths = [self._path(folder) for folder in folders]
        if not paths:
            return self.spark.createDataFrame([], ROW_SCHEMA)
        return self.spark.read.schema(ROW_SCHEMA).parquet(*map(literal, paths))

    def read_small(self, path: str) -> pl.DataFrame:
        return pl.read_parquet(self.files.read(self._path(path)))

    def new_generation(self, number: int) -> str:
        """A folder name, for what one command writes before it commits."""
        return f"g{number:08d}-{uuid.uuid4().hex[:8]}"

    def write_rows(self, rows: DataFrame, generation: str) -> str:
        """Write store rows, each period in a folder of its own. Its name is the returned text and the period."""
        writer = rows.withColumn("day", rows["period"]).write.options(**_OPTIONS).partitionBy("day")
        writer.parquet(self._new(generation, "events"))
        return f"{generation}/events/day="

    def write_small(self, table: pl.DataFrame, generation: str, name: str) -> str:
        self.files.write(self._new(generation, f"{name}.parquet"), parquet_bytes(table))
        return f"{generation}/{name}.parquet"

    def commit(self, manifest: Manifest, generation: str, rejected: Table | None = None) -> None:
        """Make a generation the store's state, with its rejected rows, and drop what nothing uses any more."""
        staged, draft = self._new(generation, "rejected"), self._path(generation, "manifest.json")
        if rejected is not None:
            write(self.files, rejected, staged)
        self.files.write(draft, manifest.model_dump_json().encode())
        self.confirm_lock()
        self._publish_rejected(staged, generation, manifest.generation)
        self.files.move(draft, self._path(f"manifest-{manifest.generation:08d}.json"))
        self._sweep(manifest)

    def abandon(self, generation: str, number: int) -> None:
        """Free the room that a failed command took, if it can be sure that it did not commit."""
        with suppress(Py4JError, OSError, WorkspaceError):
            self.confirm_lock()
            if not self.files.exists(self._path(f"manifest-{number:08d}.json")):
                self.files.delete(self._path(generation))

    def rejected_files(self) -> dict[str, int]:
        """By their paths in the workspace, with the number of the ingest that wrote each."""
        names = self.files.names(f"{self.root}/{REJECTED}")
        return {f"{REJECTED}/{name}": int(match[1]) for name in names if (match := _GENERATION.match(name))}

    def _publish_rejected(self, staged: str, generation: str, number: int) -> None:
        self.files.make_private_folder(f"{self.root}/{REJECTED}")
        for path, written_by in self.rejected_files().items():
            # Left by an ingest that died before it committed.
            if written_by >= number:
                self.files.delete(f"{self.root}/{path}")
        for name in self.files.names(staged):
            if name.endswith(".parquet"):
                self.files.move(f"{staged}/{name}", f"{self.root}/{REJECTED}/{generation}-{name}")

    def _sweep(self, manifest: Manifest) -> None:
        used = manifest.paths()
        for name in self.files.names(self._path()):
            if (match := _MANIFEST.fullmatch(name)) and int(match[1]) < manifest.generation:
                self.files.delete(self._path(name))
            elif _GENERATION.match(name):
                self._delete_unused(name, used)

    def _delete_unused(self, path: str, used: set[str]) -> None:
        if any(other.startswith(f"{path}/") for other in used):
            for name in self.files.names(self._path(path)):
                self._delete_unused(f"{path}/{name}", used)
        elif path not in used:
            self.files.delete(self._path(path))

    def _path(self, *parts: str) -> str:
        return "/".join([self.root, "store", *parts])

    def _new(self, *parts: str) -> str:
        self.files.make_private_folder(self._path())
        return self._path(*parts)
