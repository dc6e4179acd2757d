"""Delimited text: finding the table in a file's first lines, and cutting lines into fields."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cellpulse.ingest.columns import match_columns, missing_fields
from cellpulse.kernels import Array, jit
from cellpulse.settings.inputs import FileFormat

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_SAMPLE_LINES = 30
BLANK_LINE = r'^[\s\x00\x1a\x{feff}",;|]*$'


@dataclass(frozen=True)
class TextTable:
    names: tuple[str, ...]
    separator: str
    # The header, and any title above it.
    preamble: frozenset[str]
    # True if a quoted value holds a line break, so that the file cannot be cut into lines first.
    multiline: bool


def find_table(lines: Sequence[str], form: FileFormat, path_names: Sequence[str] = ()) -> TextTable:
    """The header is the first line that names the needed columns, or else the one that comes nearest."""
    if form.names:
        separator = form.separator or _detect_separator(lines)
        return TextTable(form.names, separator, frozenset(), _spans_lines(lines, separator, len(form.names)))
    marks = re.escape(form.separator or _SEPARATORS)

    def merit(line: str) -> tuple[bool, int, bool]:
        words = re.split(f"[{marks}]", line)
        mapping = match_columns([*words, *path_names], form)
        return not missing_fields(mapping, form), len(mapping), len(words) > 1

    merits = []
    for line in lines[:_HEADER_SEARCH_LINES]:
        merits.append(merit(line))
        if merits[-1][0]:
            break
    at = merits.index(max(merits))
    separator = form.separator or _detect_separator(lines[at:])
    header, *rows = (_fields(line, separator) for line in lines[at : at + _SAMPLE_LINES])
    # Some exports end the header with a separator and not the rows, or the reverse.
    named = max((index + 1 for index, name in enumerate(header) if name), default=0)
    widths = Counter(len(row) for row in rows if len(row) >= named and not any(row[len(header) :]))
    width = widths.most_common(1)[0][0] if widths else len(header)
    names = (*header, *[""] * width)[:width]
    return TextTable(names, separator, frozenset(lines[: at + 1]), _spans_lines(lines, separator, width))


def pad_lines(lines: pa.ChunkedArray, separator: str, width: int) -> pa.ChunkedArray:
    """Put back the empty fields that were left off the ends of lines."""
    lacking = pc.max_element_wise(pc.subtract(width - 1, pc.count_substring(lines, separator)), 0)
    return pc.binary_join_element_wise(lines, pc.binary_repeat(separator, lacking), "")


def split_lines(lines: pa.ChunkedArray, separator: str, width: int, wanted: Sequence[int]) -> tuple[pl.DataFrame, bool]:
    """The wanted fields, named by position, and whether each line is `malformed`; and whether all are bare.

    Malformed lines reach the parser as empty rows, so that a stray quote cannot swallow its neighbours.
    """
    data = _ended(lines)
    if _is_bare(data, separator, len(lines)):
        # With no quote, the parser's own count of fields is enough.
        with suppress(pa.ArrowInvalid):
            return _parsed(data, separator, width, wanted).with_columns(malformed=False), True
    mark = f"\\x{ord(separator):02x}"
    field = rf'(?:"(?:[^"]|"")*"(?:[^"{mark}][^{mark}]*)?|(?:[^"{mark}][^{mark}]*)?)'
    sound = pl.Series(lines).str.contains(f"^{field}(?:{mark}{field}){{{width - 1}}}$")
    if not sound.all():
        data = _ended(pc.if_else(sound.to_arrow(), lines, separator * (width - 1)))
    return _parsed(data, separator, width, wanted).with_columns(malformed=~sound), False


def _ended(lines: pa.ChunkedArray) -> pa.Buffer:
    ended = pc.binary_join_element_wise(lines.combine_chunks(), "", "\n")
    return ended.buffers()[2][: pc.sum(pc.binary_length(ended)).as_py()]


def _is_bare(data: pa.Buffer, separator: str, lines: int) -> bool:
    """Whether no value has anything to trim, unquote, normalise or suspect, as in most files that machines write."""
    text = np.frombuffer(data, np.uint8)
    starts_bare = 32 < text[0] < 127 and text[0] != 34
    return starts_bare and np.count_nonzero(text == 10) == lines and not _has_oddity(text, np.uint8(ord(separator)))


@jit
def _has_oddity(data: Array, separator: np.uint8) -> bool:
    """Without branches, and with nothing wider than a byte, the loop takes many bytes at once."""
    odd, befores, rest = False, data[:-1], data[1:]
    for at in range(len(rest)):
        before, byte = befores[at], rest[at]
        starts, ends = (before == separator) | (before == 10), (byte == separator) | (byte == 10)
        unprintable = ((byte < 32) & ~ends) | (byte > 126) | (byte == 34)
        padded = (starts & (byte == 32)) | ((before == 32) & ends)
        exponent = (byte == 43) & ((before == 69) | (before == 101))
        odd |= unprintable | padded | exponent | ((byte == 10) & (before == 10))
    return odd


def _parsed(data: pa.Buffer, separator: str, width: int, wanted: Sequence[int]) -> pl.DataFrame:
    names = [str(index) for index in wanted]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            use_threads=False, column_names=[str(index) for index in range(width)], block_size=len(data) + 1
        ),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=names, check_utf8=False
        ),
    )
    return pl.DataFrame(table)


def _detect_separator(lines: Sequence[str]) -> str:
    sample = lines[:_SAMPLE_LINES]
    candidates = [mark for mark in _SEPARATORS if any(mark in line for line in sample)]
    if len(candidates) < 2:
        return "".join(candidates) or ","
    import clevercsv  # Slow to import, and only the driver needs it.

    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=candidates)
    return (dialect and dialect.delimiter) or ","


def _spans_lines(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines are well-formed CSV in which some full row has a line break; a stray quote is neither."""
    if not any(line.count('"') % 2 for line in lines):
        return False
    found = False
    rows = csv.reader((f"{line}\n" for line in lines), delimiter=separator, strict=True)
    try:
        for row in rows:
            found |= len(row) == width and any("\n" in field for field in row)
    except csv.Error:
        # The sample may end inside a value.
        return found and rows.line_num == len(lines)
    return found


def _fields(line: str, separator: str) -> list[str]:
    return [field.strip(' \t"\xa0') for field in next(csv.reader([line], delimiter=separator))]
