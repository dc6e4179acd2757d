"""Time stamps in their usual spellings, as instants.

A stamp is cut into its date and its clock time. A batch has few distinct values of either, so each
can be tried in every spelling, and rows of one file need not share a format.
"""

from dataclasses import dataclass
from datetime import date

import polars as pl

from cellpulse.clock import DAY_MS, HOUR_MS, day_number, to_instant
from cellpulse.ingest.doubts import CLOCK_DIGITS, DATE_ORDER, vote
from cellpulse.ingest.values import id_text, mend, on_distinct, text, without

# Dates are matched with their marks turned into single spaces.
_PLAIN_DATES = ("%Y %m %d", "%Y%m%d", "%d %B %Y", "%d%B%Y", "%B %d %Y", "%Y %B %d", "%d %B %y")
_ORDERED_DATES = {
    "day_first": ("%d %m %Y", "%d %m %y"),
    "month_first": ("%m %d %Y", "%m %d %y"),
    "year_first": ("%y %m %d",),
}
_CLOCK_START = r"[T _:]\d{1,2}[:.]\d\d"
_CLOCK = (
    r"(?i)^[T _:-]*(?<hour>\d\d|\d\b)[:.]?(?<minute>[0-5]\d)"
    r"(?:[:.]?(?<second>[0-5]\d|60)(?:[.,](?<fraction>\d+))?)?\s*(?<half>[AP]M)?\s*(?<utc>Z|UTC|GMT)?"
    r"(?:(?<sign>[+-])(?<hours>[01]\d|\d\b)(?::?(?<minutes>[0-5]\d))?)?$"
)
_EPOCHS = {r"^\d{9,10}(\.\d+)?$": 1000, r"^\d{13}(\.\d+)?$": 1, r"^\d{16}$": 1e-3, r"^\d{19}$": 1e-6}
_FIRST_DAY = day_number(date(1753, 1, 1))


@dataclass(frozen=True)
class TimeRules:
    zone: str
    date_order: str = "day_first"
    time_format: str | None = None


def read_times(values: pl.Series, rules: TimeRules, *, end_of_day: bool = False, bare: bool = False) -> pl.DataFrame:
    """For each stamp: its `instant`, whether it is a `date_only`, and its `vote` on the order of dates.

    A stamp with no offset is local to `rules.zone`. With `end_of_day`, a date or a midnight includes its day.
    """
    parts = _parts(values, rules, bare)
    wall = parts["wall"]
    if end_of_day:
        wall += (wall % DAY_MS == 0).cast(pl.Int64) * DAY_MS
    instants = wall - parts["offset"]
    if instants.null_count() > wall.null_count():
        instants = instants.fill_null(to_instant(wall, rules.zone))
    return parts.select("date_only", "vote", instant=instants)


def join_date_and_clock(dates: pl.Series, times: pl.Series, clock_digits: str) -> pl.DataFrame:
    """One `stamp` from two columns, and its `vote` on the digits. A time that holds its own date stays as it is."""
    if times.dtype.is_temporal():
        return times.to_frame("stamp").with_columns(vote=pl.lit(0, pl.UInt8))

    def read(clocks: pl.Series) -> pl.DataFrame:
        readings = {digits: _padded_clock(clocks, len(digits)) for digits in CLOCK_DIGITS.readings}
        written = without(clocks, ~clocks.str.contains(r"^\d\d?:\d\d"))
        return pl.DataFrame({"clock": readings[clock_digits].fill_null(written), "vote": vote(list(readings.values()))})

    given = id_text(times)
    clocks = on_distinct(given, read)
    stamp = text(dates).str.replace(r"[T ]00:00:00[.0]*$", "") + " " + clocks["clock"]
    return clocks.select(pl.col("vote").fill_null(0), stamp=stamp.fill_null(given))


def _padded_clock(clocks: pl.Series, digits: int) -> pl.Series:
    """As HHmmss. A number has lost its leading zeros; a text that kept one has all its digits."""
    whole = clocks.str.contains(rf"^(\d{{{digits}}}|0|[1-9]\d{{0,{digits - 1}}})$")
    padded = clocks.str.zfill(digits).str.pad_end(6, "0")
    return without(padded, ~(whole & padded.str.contains(r"^([01]\d|2[0-3])[0-5]\d[0-5]\d$")))


def _parts(values: pl.Series, rules: TimeRules, bare: bool) -> pl.DataFrame:
    if isinstance(values.dtype, pl.Datetime | pl.Date):
        return _typed(values)
    stamps = text(values, bare=bare)
    if rules.time_format:
        parsed = stamps.str.to_datetime(rules.time_format, strict=False, time_unit="ms")
        return _typed(parsed)
    # The commonest spelling, ten times faster than the general path.
    iso = stamps.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, time_unit="ms", cache=False)
    parts = _typed(iso)
    rest = (stamps.is_not_null() & (parts["wall"] >= _FIRST_DAY * DAY_MS).fill_null(False).not_()).arg_true()
    if not len(rest):
        return parts
    spelled = _spelled(stamps.gather(rest), rules.date_order)
    return pl.DataFrame([column.scatter(rest, spelled[column.name]) for column in parts])


def _typed(values: pl.Series) -> pl.DataFrame:
    zoned = isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone is not None
    return pl.DataFrame({"wall": values.dt.epoch("ms")}).with_columns(
        offset=pl.lit(0 if zoned else None, pl.Int64),
        date_only=pl.lit(values.dtype == pl.Date),
        vote=pl.lit(0, pl.UInt8),
    )


def _spelled(stamps: pl.Series, date_order: str) -> pl.DataFrame:
    stamps = mend(stamps, stamps.str.contains(r"[^\x00-\x7f]"), lambda odd: odd.str.normalize("NFKC"))
    stamp = pl.col("stamp")
    compact = stamp.str.contains(r"^\d{8}([T _-]?\d{4}(\d\d)?(\D.*)?)?$")
    cut = pl.when(compact).then(8).otherwise(stamp.str.find(_CLOCK_START)).fill_null(stamp.str.len_bytes())
    epoch = pl.coalesce(
        pl.when(stamp.str.contains(shape)).then(stamp.cast(pl.Float64, strict=False) * to_ms)
        for shape, to_ms in _EPOCHS.items()
    )
    # Half a microsecond undoes the float's error before the fraction is cut off.
    pieces = pl.DataFrame({"stamp": stamps}).select(epoch=(epoch + 5e-4).cast(pl.Int64), cut=cut, stamp=stamp)
    pieces = pieces.select(
        "epoch",
        date=pl.when(pl.col("epoch").is_null()).then(stamp.str.slice(0, pl.col("cut"))),
        clock=stamp.str.slice(pl.col("cut")),
    )
    days = on_distinct(pieces["date"], lambda distinct: _dates(distinct, date_order))
    return pl.concat([pieces, days, on_distinct(pieces["clock"], _clocks)], how="horizontal").select(
        wall=pl.coalesce("epoch", pl.col("day") * DAY_MS + pl.col("since_midnight")),
        offset=pl.when(pl.col("epoch").is_not_null()).then(0).otherwise("offset"),
        date_only=pl.col("day").is_not_null() & (pl.col("clock") == ""),
        vote=pl.col("vote").fill_null(0),
    )


def _dates(dates: pl.Series, date_order: str) -> pl.DataFrame:
    spaced = dates.str.replace_all(r"[-/.,\s]+", " ").str.strip_chars()

    def read(formats: tuple[str, ...], shape: str) -> pl.Series:
        shaped = pl.lit(spaced.set(~spaced.str.contains(shape), None))
        days = (shaped.str.to_date(form, strict=False).cast(pl.Int64) for form in formats)
        return pl.select(pl.coalesce(pl.when(day >= _FIRST_DAY).then(day) for day in days)).to_series()

    plain = read(_PLAIN_DATES, r"^\d{8}$|^\d{4} \d+ \d+$|[A-Za-z]")
    ordered = {order: read(_ORDERED_DATES[order], r"^\d\d? \d\d? \d+$") for order in DATE_ORDER.readings}
    return pl.DataFrame({"day": plain.fill_null(ordered[date_order]), "vote": vote(list(ordered.values()))})


def _clocks(clocks: pl.Series) -> pl.DataFrame:
    parts = clocks.replace("", "00:00").str.extract_groups(_CLOCK).struct.unnest()

    def whole(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    written, half = pl.col("hour").cast(pl.Int64, strict=False), pl.col("half").str.to_uppercase()
    hour = pl.when(half.is_null()).then(written).when(written <= 12).then(written % 12 + 12 * (half == "PM"))
    millis = pl.col("fraction").str.pad_end(3, "0").str.slice(0, 3).cast(pl.Int64, strict=False).fill_null(0)
    elapsed = hour * HOUR_MS + whole("minute") * 60_000 + whole("second") * 1000 + millis
    offset = (whole("hours") * HOUR_MS + whole("minutes") * 60_000) * pl.when(sign="-").then(-1).otherwise(1)
    return parts.select(
        since_midnight=pl.when(elapsed <= DAY_MS).then(elapsed),
        offset=pl.when(pl.col("sign").is_not_null() | pl.col("utc").is_not_null()).then(offset),
    )
