"""Ids, words and numbers, from text as exports and spreadsheets write it. Unreadable values become null."""

from collections.abc import Callable

import polars as pl

from cellpulse.ingest.doubts import DECIMAL_MARK, vote

_PADDING = ' \t\r\n\x00"\xa0\ufeff'
_MISSING = ["", "NULL", "null", "Null", "\\N", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "None", "<NA>"]
# Control characters, bytes that were not text, or digits that a spreadsheet rounded away.
_DAMAGED_ID = r"[\x00-\x1f\x{fffd}]|^\d[.,]\d+[eE]\+\d\d$"


def mend(values: pl.Series, needs: pl.Series, repair: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Run a costly repair on the few values that need it."""
    where = needs.arg_true()
    return values.clone().scatter(where, repair(values.gather(where))) if len(where) else values


def on_distinct(values: pl.Series, read: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """Read each distinct value once."""
    encoded = values.to_arrow().dictionary_encode()
    readings = read(pl.Series(encoded.dictionary, dtype=pl.String))
    return readings.select(pl.all().gather(pl.Series(encoded.indices)))


def without(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    return values.set(unwanted.fill_null(False), None) if unwanted.any() else values


def text(values: pl.Series, *, bare: bool = False) -> pl.Series:
    """Any column as trimmed text, with null for each spelling of a missing value."""
    texts = values.cast(pl.String)
    if texts.count() and not bare:
        texts = texts.str.strip_chars(_PADDING)
        is_ascii = texts.str.len_bytes() == texts.str.len_chars()
        texts = mend(texts, ~is_ascii, lambda odd: odd.str.normalize("NFC"))
    may_be_missing = (texts.str.len_bytes() <= max(map(len, _MISSING))).any()
    return without(texts, texts.is_in(_MISSING)) if may_be_missing else texts


def id_text(values: pl.Series, *, bare: bool = False) -> pl.Series:
    """A column of ids as text. Binary ids become hexadecimal."""
    if values.dtype == pl.Binary:
        values = values.bin.encode("hex")
    ids = text(values, bare=bare)
    # A column of whole numbers with gaps comes out of pandas and R as 12.0.
    return mend(ids, ids.str.ends_with(".0"), lambda whole: whole.str.replace(r"^(\d+)\.0$", "$1"))


def label(values: pl.Series) -> pl.Series:
    """The ids of zones. Only an empty one is missing: NA is Namibia, or Naples."""
    texts = values.cast(pl.String).str.strip_chars(_PADDING).str.normalize("NFC")
    return texts.str.replace(r"^(\d+)\.0$", "$1").replace("", None)


def sound_id(ids: pl.Series) -> pl.Series:
    return without(ids, ids.str.contains(_DAMAGED_ID))


def word(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")


def number(texts: pl.Series) -> pl.Series:
    """A number that has no thousands, such as a coordinate: a point and a comma are both decimal."""
    values = texts.cast(pl.Float64, strict=False)
    odd = (values.is_null() & texts.is_not_null()).arg_true()
    if len(odd):
        retyped = _plain(texts.gather(odd)).str.replace(",", ".", literal=True).str.strip_chars_end("°")
        values = values.scatter(odd, retyped.cast(pl.Float64, strict=False))
    return values


def within(values: pl.Series, low: float, high: float) -> pl.Series:
    return without(values, ~values.is_between(low, high))


def coordinates(lat: pl.Series, lon: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both, or neither. Exports write 0, 0 for no position."""
    north, east = within(number(lat), -90, 90), within(number(lon), -180, 180)
    absent = north.is_null() | east.is_null() | ((north == 0) & (east == 0))
    return without(north, absent), without(east, absent)


def amounts(texts: pl.Series, decimal_mark: str) -> pl.DataFrame:
    """The `amount` of each number that may have thousands, and its `vote` on the decimal mark."""
    plain = _plain(texts)
    readings = {mark: _with_decimal_mark(plain, mark) for mark in DECIMAL_MARK.readings}
    return pl.DataFrame({"amount": readings[decimal_mark], "vote": vote(list(readings.values()))})


def durations(texts: pl.Series, decimal_mark: str, unit_s: float) -> pl.DataFrame:
    """The `seconds` of each duration, and its `vote` on the decimal mark."""

    def read(distinct: pl.Series) -> pl.DataFrame:
        parts = (
            _plain(distinct)
            .str.extract_groups(r"^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$")
            .struct.unnest()
            .cast(pl.Float64)
        )
        clock = parts["1"] * 3600 + parts["2"] * 60 + parts["3"]
        return amounts(distinct, decimal_mark).select("vote", seconds=(pl.col("amount") * unit_s).fill_null(clock))

    return on_distinct(texts, read)


def _plain(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.replace("\u2212", "-", literal=True).str.replace_all(r"[\s']", "")


def _with_decimal_mark(plain: pl.Series, mark: str) -> pl.Series:
    thousands = "," if mark == "." else "."
    fits = plain.str.contains(rf"^[+-]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?$")
    bare = plain.str.replace_all(thousands, "", literal=True).str.replace(mark, ".", literal=True)
    return without(bare.cast(pl.Float64, strict=False), ~fits)
