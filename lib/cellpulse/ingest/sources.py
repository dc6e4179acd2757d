"""Looks at the start of each input file, and groups the files into sources that Spark can read together."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet
from py4j.protocol import Py4JJavaError
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from cellpulse.errors import InputError
from cellpulse.files import File, Files, literal, shown
from cellpulse.ingest.columns import map_columns
from cellpulse.ingest.delimited import find_table
from cellpulse.ingest.layout import Layout, path_values
from cellpulse.ingest.memory import likeness, with_remembered
from cellpulse.settings.inputs import FileFormat
from cellpulse.store.manifest import KnownSource

_HEAD_BYTES = 2**17
# Reading a head is mostly waiting, and a day may come in thousands of files.
_READERS = 16
_FRAME = "the DataFrame"


@dataclass(frozen=True)
class Source:
    """Files of one layout, or a DataFrame: a notebook's table, or a stream's `file` and `line`."""

    layout: Layout
    paths: tuple[str, ...]
    frame: DataFrame | None = None

    @property
    def name(self) -> str:
        return shown(self.paths[0])

    def rows(self, spark: SparkSession) -> DataFrame:
        """The rows as `Batch` takes them."""
        layout, paths = self.layout, [literal(path) for path in self.paths]
        file = F.col("_metadata.file_path").alias("file")
        if self.frame is not None and layout.separator:
            return self.frame
        if self.frame is not None:
            return self.frame.select(F.lit(quote(_FRAME)).alias("file"), *_used_columns(layout))
        if layout.separator is None:
            if any(pa.types.is_time(kind) for kind in layout.types):
                spark.conf.set("spark.sql.timeType.enabled", "true")
            if any(pa.types.is_timestamp(kind) and kind.unit == "ns" for kind in layout.types):
                spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
            return spark.read.parquet(*paths).select(file, *_used_columns(layout))
        if layout.multiline:
            return _records_as_lines(spark, paths, layout, file)
        if layout.form.encoding == "utf-8":
            lines = spark.read.text(paths)
        else:
            # Only the CSV reader decodes other encodings; with no separator or quote, it yields whole lines.
            whole = layout.form.encoding == "utf-16"
            reader = spark.read.options(encoding=layout.form.encoding, multiLine=whole, sep="\x01\x02", quote="")
            lines = reader.csv(paths, schema="value string")
        return lines.select(file, F.make_valid_utf8(F.coalesce("value", F.lit(""))).alias("line"))


def _records_as_lines(spark: SparkSession, paths: list[str], layout: Layout, file: Column) -> DataFrame:
    """Each record on one line: its line breaks become spaces. Spark cannot split such a file among tasks."""
    fields = [f"field{index}" for index in range(len(layout.names))]
    dialect = {"sep": layout.separator or "", "escape": '"'}
    reader = spark.read.options(
        **dialect, encoding=layout.form.encoding, multiLine=True, columnNameOfCorruptRecord="bad"
    )
    rows = reader.csv(paths, schema=", ".join(f"{name} string" for name in [*fields, "bad"]))
    line = F.coalesce("bad", F.to_csv(F.struct(*fields), dialect))
    return rows.select(file, F.trim(F.regexp_replace(line, r"[\r\n]+", " ")).alias("line"))


def frame_source(frame: DataFrame, form: FileFormat) -> Source:
    return Source(_typed_layout(to_arrow_schema(frame.schema), (), form, _FRAME), (_FRAME,), frame)


def file_sources(files: Files, found: Sequence[File], form: FileFormat, known: Sequence[KnownSource]) -> list[Source]:
    """Group files by layout. Empty files have none."""
    with ThreadPoolExecutor(_READERS) as pool:
        layouts = pool.map(lambda file: _file_layout(files, file, form, known), found)
        return grouped([(layout, file.path) for layout, file in zip(layouts, found, strict=True) if layout])


def grouped(pairs: Sequence[tuple[Layout, str]]) -> list[Source]:
    groups: dict[Layout, list[tuple[Layout, str]]] = defaultdict(list)
    for pair in pairs:
        groups[pair[0]].append(pair)
    return [
        Source(
            replace(layout, preamble=frozenset().union(*(member.preamble for member, _ in members))),
            tuple(path for _, path in members),
        )
        for layout, members in groups.items()
    ]


def _file_layout(files: Files, file: File, form: FileFormat, known: Sequence[KnownSource]) -> Layout | None:
    """The layout under the settings of the known source that the file is most like, or else under `form` alone."""
    name, path_names = shown(file.path), tuple(path_values(file.path))
    try:
        head = files.read(file.path, _HEAD_BYTES) if file.size else b""
    except Py4JJavaError as error:
        raise InputError(f"Cannot read {name}: {error.java_exception.getMessage()}.") from None
    schema = _parquet_schema(files, file) if head.startswith(b"PAR1") else None

    @cache
    def attempt(form: FileFormat) -> Layout | InputError | None:
        try:
            return (
                _typed_layout(schema, path_names, form, name) if schema else text_layout(head, path_names, form, name)
            )
        except InputError as error:
            return error

    best, best_likeness = attempt(form), 0
    for source in (source for source in known if source.section == form.section):
        layout = attempt(with_remembered(form, source))
        if isinstance(layout, Layout) and likeness(layout, source) > best_likeness:
            # Names given to a file with no header fit any file, so they must also be needed and match its width.
            guessed = layout.form.names and not form.names
            if not guessed or (isinstance(attempt(form), InputError) and _has_width(head, layout)):
                best, best_likeness = layout, likeness(layout, source)
    if isinstance(best, InputError):
        raise best
    return best


def _has_width(head: bytes, layout: Layout) -> bool:
    return any(line.count(layout.separator or "") + 1 == len(layout.names) for line in _lines(head, layout.form))


def _lines(head: bytes, form: FileFormat) -> list[str]:
    lines = re.split(r"\r\n|\r|\n", head.decode(form.encoding, "replace").removeprefix("\ufeff"), maxsplit=2000)
    return [line for line in lines[:2000] if line.strip(" \t\x1a")]


def text_layout(head: bytes, path_names: Sequence[str], form: FileFormat, name: str) -> Layout | None:
    lines = _lines(head, form)
    if not lines:
        return None
    if "\x00" in lines[0].rstrip("\x00"):
        raise InputError(
            f"{name} is not Parquet or {form.encoding} text. Save a workbook as CSV, unpack a zip, end a gzipped "
            f"file's name in .gz, or for UTF-16 use --set {form.section}.encoding=utf-16."
        )
    lines = [line.replace("\x00", "") for line in lines]
    table = find_table(lines, form, path_names)
    mapping = map_columns(table.names, path_names, form, name)
    return Layout(
        form,
        table.names,
        tuple(mapping.items()),
        table.separator,
        table.multiline,
        preamble=table.preamble,
    )


def _typed_layout(schema: pa.Schema, path_names: Sequence[str], form: FileFormat, name: str) -> Layout:
    mapping = map_columns(schema.names, path_names, form, name)
    layout = Layout(form, tuple(schema.names), tuple(mapping.items()), types=tuple(schema.types))
    for index in layout.used:
        if pa.types.is_nested(layout.types[index]):
            raise InputError(f"In {name}, the column {layout.names[index]} is nested. It must hold one value a row.")
    return layout


def _parquet_schema(files: Files, file: File) -> pa.Schema:
    try:
        with files.open(file) as stream:
            return pyarrow.parquet.read_schema(stream)
    except pa.ArrowException:
        raise InputError(f"{shown(file.path)} is a cut-off or damaged Parquet file. Fetch it again.") from None


def _used_columns(layout: Layout) -> Iterator[Column]:
    for index in layout.used:
        column = F.col(f"`{layout.names[index].replace('`', '``')}`")
        yield (column.cast("string") if pa.types.is_time(layout.types[index]) else column).alias(str(index))
