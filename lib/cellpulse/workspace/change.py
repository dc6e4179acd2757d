"""Replaces several files and folders as one change: they are staged, a journal is written, and then they move."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl
from pyspark.sql import DataFrame, SparkSession

from cellpulse.files import Files, literal
from cellpulse.session import session_setting

Table = DataFrame | pl.DataFrame
_JOURNAL = "journal.json"


@dataclass(frozen=True)
class Change:
    """Outputs that are staged in `folder`, by their paths in the workspace."""

    spark: SparkSession
    files: Files
    folder: str
    paths: list[str] = field(default_factory=list)

    def put(self, path: str, output: Table | bytes) -> None:
        """A file, or a table as a folder."""
        write(self.files, output, f"{self.folder}/{path}")
        self.paths.append(path)

    def put_table(self, path: str, rows: DataFrame) -> DataFrame:
        """As `put`, and read it back."""
        self.put(path, rows)
        return self.spark.read.schema(rows.schema).parquet(literal(f"{self.folder}/{path}"))

    def put_file(self, path: str, table: Table) -> None:
        """A table as one Parquet file, beside those that are in its folder already."""
        if isinstance(table, pl.DataFrame):
            self.put(path, parquet_bytes(table))
            return
        scratch, target = f"{self.folder}/_parts", f"{self.folder}/{path}"
        write(self.files, table.repartition(1), scratch)
        self.files.make_private_folder(target.rpartition("/")[0])
        self.files.move(
            next(f"{scratch}/{name}" for name in self.files.names(scratch) if name.endswith(".parquet")), target
        )
        self.paths.append(path)

    def commit(self, root: str, removed: Iterable[str]) -> None:
        """Delete the `removed` paths in `root`, and move the staged ones there in order."""
        self.files.write(
            f"{self.folder}/draft.json", json.dumps({"written": self.paths, "removed": [*removed]}).encode()
        )
        self.files.move(f"{self.folder}/draft.json", f"{self.folder}/{_JOURNAL}")
        settle(self.files, self.folder, root)


def settle(files: Files, staging: str, root: str) -> None:
    """Finish a change whose journal was written, and drop one that got no further than staging."""
    if files.exists(f"{staging}/{_JOURNAL}"):
        journal = json.loads(files.read(f"{staging}/{_JOURNAL}"))
        pending = [path for path in journal["written"] if files.exists(f"{staging}/{path}")]
        # Once the moves have begun, a removed path may hold its new content.
        for path in journal["removed"] if pending == journal["written"] else ():
            files.delete(f"{root}/{path}")
        for path in pending:
            files.delete(f"{root}/{path}")
            files.make_private_folder(f"{root}/{path}".rpartition("/")[0])
            files.move(f"{staging}/{path}", f"{root}/{path}")
        files.delete(f"{staging}/{_JOURNAL}")
    files.delete(staging)


def write(files: Files, output: Table | bytes, path: str) -> None:
    if isinstance(output, bytes):
        files.write(path, output)
    elif isinstance(output, pl.DataFrame):
        files.write(f"{path}/part-00000.parquet", parquet_bytes(output))
    else:
        # Spark's default for times is a deprecated type, which other readers take for local time.
        with session_setting(output.sparkSession, "spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"):
            # Dictionaries of measures and ids fill up and are thrown away, which doubles the time of a write.
            output.write.mode("overwrite").option("parquet.enable.dictionary", "false").parquet(path)


def parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()
