"""The row checks for events: stateless, so any batch of rows can be checked on its own."""

from datetime import date

import polars as pl

from cellpulse.clock import DAY_MS, day_number
from cellpulse.ingest import values
from cellpulse.ingest.checked import AREA_CELL, POSSIBLE_DURATION, TIME_OF_DAY, Findings, records
from cellpulse.ingest.doubts import CLOCK_DIGITS, DATE_ORDER, DECIMAL_MARK
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.times import join_date_and_clock, read_times
from cellpulse.settings.inputs import EventFormat
from cellpulse.store.cell_keys import cell_key
from cellpulse.store.packing import INCOMING, OUTGOING, UNDIRECTED

_OUT = "out outgoing outbound o mo moc smsmo sms-mo sms_mo originating sent"
_IN = "in incoming inbound i mt mtc smsmt sms-mt sms_mt terminating received"
_UNIT_S = {"ms": 0.001, "s": 1, "min": 60}
# Placeholders such as 1970-01-01 and 9999-12-31 lie outside.
EARLIEST, LATEST = (day_number(date(year, 1, 1)) * DAY_MS for year in (1980, 2100))


def check_events(batch: Batch, zone: str, grid_m: float) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The events of the rows that pass, and the records of what was found.

    Each row gives one recorded event. A row that is a whole call also gives the other party an inferred one.
    """
    form, findings, bare = batch.layout.form, Findings(batch), batch.bare
    assert isinstance(form, EventFormat)

    def sound(ids: pl.Series) -> pl.Series:
        return ids if bare else values.sound_id(ids)

    def ids(name: str) -> pl.Series:
        given = values.id_text(batch[name], bare=bare)
        return findings.compare(name, given, sound(given)) if name in batch else given

    rows = pl.DataFrame({name: ids(name) for name in ("cell", "peer", "peer_cell", "call_id", "caller", "callee")})
    cell = rows["cell"]
    kind = values.on_distinct(
        values.text(batch["type"], bare=bare), lambda kinds: values.word(kinds).to_frame()
    ).to_series()
    rows = rows.with_columns(
        direction=_direction(batch, kind, form, findings), duration=_duration(batch, form, findings), type=kind
    )
    if "lat" in batch:
        lat, lon = values.text(batch["lat"]), values.text(batch["lon"])
        north, east = values.coordinates(lat, lon)
        placeholder = (values.number(lat) == 0).fill_null(False)
        findings.compare("lat", lat.fill_null(lon).set(placeholder, None), north)
        rows = rows.with_columns(cell=cell_key(pl.col("cell"), pl.lit(north), pl.lit(east), grid_m))
    named = values.id_text(batch["user" if "user" in batch else "caller"], bare=bare)
    rows = _as_legs(rows, sound(named), batch) if "user" in batch else _as_calls(rows)
    findings.reject("no user", rows["user"].is_null() & named.is_null())
    findings.reject("damaged user id", rows["user"].is_null())
    rows = rows.with_columns(time=_time(batch, form.timezone or zone, findings), inferred=False)
    kept, found = findings.close()
    if "area" in batch:
        pairs = (values.id_text(batch["area"]) + "\n" + cell).filter(kept)
        found.append(records(AREA_CELL, pairs.drop_nulls().unique().to_frame("key")))
    recorded = rows.drop("caller", "callee").filter(kept)
    if "user" in batch:
        return recorded, found
    mirrored = _from_other_side(recorded.drop_nulls("peer"), pl.lit(True)).with_columns(inferred=True)
    return pl.concat([recorded, mirrored]), found


def _as_legs(rows: pl.DataFrame, user: pl.Series, batch: Batch) -> pl.DataFrame:
    """The row is the user's. Where it names caller and callee, the peer is the one that the user is not."""
    rows = rows.with_columns(user=user)
    if "caller" not in batch and "callee" not in batch:
        return rows
    direction, me = pl.col("direction"), pl.col("user")
    by_role = pl.when(me == pl.col("caller")).then(OUTGOING).when(me == pl.col("callee")).then(INCOMING)
    otherwise = UNDIRECTED if "caller" in batch or "direction" in batch else OUTGOING
    known = pl.coalesce(direction.replace(UNDIRECTED, None), by_role, otherwise).cast(pl.Int8)
    caller, callee = (
        pl.col(name if name in batch else other) for name, other in (("caller", "callee"), ("callee", "caller"))
    )
    other = pl.when((known == INCOMING) & (caller != me)).then(caller).otherwise(callee)
    return rows.with_columns(direction=known, peer=pl.coalesce("peer", other))


def _as_calls(rows: pl.DataFrame) -> pl.DataFrame:
    """The row is the record of the party that its direction names, or else of the one whose cell it has."""
    incoming = pl.col("direction") == INCOMING
    rows = rows.with_columns(
        user=pl.when(incoming).then("callee").otherwise("caller"),
        peer=pl.when(incoming).then("caller").otherwise("callee"),
        direction=pl.when(incoming).then(INCOMING).otherwise(OUTGOING).cast(pl.Int8),
    )
    peer_is_seen = pl.col("peer").is_not_null() & pl.col("peer_cell").is_not_null()
    return _from_other_side(rows, peer_is_seen & (pl.col("cell").is_null() | pl.col("user").is_null()))


def _from_other_side(rows: pl.DataFrame, where: pl.Expr) -> pl.DataFrame:
    other = {"user": "peer", "peer": "user", "cell": "peer_cell", "peer_cell": "cell"}
    return rows.with_columns(
        *(pl.when(where).then(theirs).otherwise(own).alias(own) for own, theirs in other.items()),
        direction=pl.when(where).then(-pl.col("direction")).otherwise("direction"),
    )


def _time(batch: Batch, zone: str, findings: Findings) -> pl.Series:
    layout, given = batch.layout, batch["time"]
    if "date" in batch:
        joined = join_date_and_clock(batch["date"], given, layout.clock_digits)
        findings.vote(CLOCK_DIGITS, given, joined["vote"])
        given = joined["stamp"]
    times = read_times(given, layout.time_rules(zone), bare=batch.bare)
    instant = times["instant"]
    findings.vote(DATE_ORDER, given, times["vote"])
    findings.compare(TIME_OF_DAY, given, instant.set(times["date_only"], None))
    if instant.has_nulls():
        findings.reject("no time", instant.is_null() & values.text(batch["time"]).is_null())
        findings.reject("unreadable time", instant.is_null())
    findings.reject("impossible time", ~instant.is_between(EARLIEST, LATEST))
    return instant


def _direction(batch: Batch, kind: pl.Series, form: EventFormat, findings: Findings) -> pl.Series:
    codes = dict.fromkeys(_OUT.split(), OUTGOING) | dict.fromkeys(_IN.split(), INCOMING)
    for words, code in ((form.outgoing, OUTGOING), (form.incoming, INCOMING)):
        codes |= dict.fromkeys(values.word(pl.Series(words, dtype=pl.String)), code)

    def read(words: pl.Series) -> pl.DataFrame:
        return values.word(words).replace_strict(codes, default=None, return_dtype=pl.Int8).to_frame()

    if "direction" not in batch and ("user" in batch or "peer_cell" not in batch):
        # A record type such as MTC says whose record the row is.
        return values.on_distinct(kind, read).to_series().fill_null(UNDIRECTED)
    given = values.id_text(batch["direction"], bare=batch.bare)
    return findings.compare("direction", given, values.on_distinct(given, read).to_series()).fill_null(UNDIRECTED)


def _duration(batch: Batch, form: EventFormat, findings: Findings) -> pl.Series:
    given, unit_s = batch["duration"], _UNIT_S[form.duration_unit]
    if given.dtype == pl.Duration:
        given = seconds = given.dt.total_milliseconds() / 1000
    elif given.dtype.is_numeric():
        given = given.cast(pl.Float64).fill_nan(None)
        seconds = given * unit_s
    else:
        given = values.text(given, bare=batch.bare)
        read = values.durations(given, batch.layout.decimal_mark, unit_s)
        findings.vote(DECIMAL_MARK, given, read["vote"])
        seconds = read["seconds"]
    findings.compare("duration", given, seconds)
    possible = values.within(seconds, 0, form.max_duration_s)
    return findings.compare(POSSIBLE_DURATION, seconds, possible).cast(pl.Float32)
