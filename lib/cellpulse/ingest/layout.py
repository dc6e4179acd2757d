"""How the rows of one kind of input become named fields."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa

from cellpulse.files import shown
from cellpulse.ingest.columns import Mapping
from cellpulse.ingest.delimited import BLANK_LINE, pad_lines, split_lines
from cellpulse.ingest.times import TimeRules
from cellpulse.ingest.values import id_text
from cellpulse.settings.inputs import DatedFormat, FileFormat

FILE_NAME = "file_name"


def path_values(path: str) -> dict[str, str]:
    """The columns that a path holds: `key=value` folders, and the file's name without its extensions."""
    *folders, name = path.split("/")
    pairs = (folder.partition("=") for folder in folders if "=" in folder)
    values = {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs}
    return values | {FILE_NAME: re.sub(r"(?i)(\.(csv|tsv|txt|dat|parquet|snappy|gz|bz2))+$", "", name)}


@dataclass(frozen=True)
class Layout:
    """Files of equal layout are read together. `separator` is None for typed input, such as Parquet."""

    form: FileFormat
    names: tuple[str, ...]
    fields: tuple[tuple[str, tuple[str, ...]], ...]
    separator: str | None = None
    multiline: bool = False
    types: tuple[pa.DataType, ...] = ()
    date_order: str = "day_first"
    decimal_mark: str = "."
    clock_digits: str = "HHmmss"
    preamble: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def mapping(self) -> Mapping:
        return dict(self.fields)

    def time_rules(self, zone: str) -> TimeRules:
        assert isinstance(self.form, DatedFormat)
        return TimeRules(zone, self.date_order, self.form.time_format)

    @property
    def used(self) -> list[int]:
        """The positions of the columns that fill a field."""
        return [index for index, name in enumerate(self.names) if any(name in names for _, names in self.fields)]


class Batch:
    """Rows of one layout: a `file` column, with the whole `line` or the used columns named by position."""

    def __init__(self, rows: pa.Table, layout: Layout) -> None:
        # True if the text is known to need no trimming or normalising, and to have no damaged id.
        self.layout, self.bare = layout, False
        files = rows["file"].combine_chunks().dictionary_encode()
        self._file_names = [shown(unquote(name)) for name in files.dictionary.to_pylist()]
        self._file = pl.Series("file", files.indices)
        if layout.separator:
            self._lines = rows["line"]
            lines = pad_lines(rows["line"], layout.separator, len(layout.names)) if layout.form.ragged else rows["line"]
            self._columns, self.bare = split_lines(lines, layout.separator, len(layout.names), layout.used)
        else:
            columns = {str(index): _retyped(rows[str(index)], layout.types[index]) for index in layout.used}
            self._columns = pl.DataFrame(pa.table(columns)).with_columns(malformed=False)
        # Values from the path have not been looked at.
        self.bare &= all(name in layout.names for _, names in layout.fields for name in names)
        self.malformed = self._columns["malformed"]

    def __len__(self) -> int:
        return len(self._file)

    def __contains__(self, name: str) -> bool:
        return name in self.layout.mapping

    def __getitem__(self, name: str) -> pl.Series:
        """A field as the input has it: null if it has none. Several columns join as `a-b`."""
        if name not in self:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True)
        parts = [self.column(column) for column in self.layout.mapping[name]]
        if len(parts) == 1:
            return parts[0]
        separator = " " if name == "time" else "-"
        return pl.select(pl.concat_str([pl.lit(id_text(part)) for part in parts], separator=separator)).to_series()

    def files(self, rows: pl.Series) -> pl.Series:
        return pl.Series(self._file_names).gather(self._file.gather(rows))

    def count_by_file(self, rows: pl.Series) -> pl.DataFrame:
        """How many of the marked rows each `file` has."""
        counts = np.bincount(self._file.filter(rows), minlength=len(self._file_names))
        return pl.DataFrame({"file": self._file_names, "count": counts})

    def raw(self, rows: pl.Series) -> pl.Series:
        """These rows as the input has them; null for what is no row at all, such as a header or a blank line."""
        if self.layout.separator:
            lines = pl.Series(self._lines.take(rows.to_numpy()), dtype=pl.String)
            preamble = pl.Series(list(self.layout.preamble), dtype=pl.String)
            noise = lines.str.contains(BLANK_LINE) | _bare(lines).is_in(_bare(preamble).implode())
            return lines.set(noise, None)
        columns = {self.layout.names[index]: self._columns[str(index)].gather(rows) for index in self.layout.used}
        table = pl.DataFrame(columns).with_columns(pl.col(pl.Binary).bin.encode("hex"))
        return table.cast(pl.String).to_struct().struct.json_encode()

    def column(self, name: str) -> pl.Series:
        if name in self.layout.names:
            return self._columns[str(self.layout.names.index(name))]
        return pl.Series([path_values(file).get(name) for file in self._file_names], dtype=pl.String).gather(self._file)


def _bare(lines: pl.Series) -> pl.Series:
    return lines.str.replace_all(r'[\s"\x00\x{feff}]', "")


def _retyped(values: Any, declared: pa.DataType) -> Any:
    """Spark reads nanosecond stamps and durations as bare numbers; the file's own schema says what they are."""
    return values.cast(declared) if values.type == pa.int64() and pa.types.is_temporal(declared) else values
