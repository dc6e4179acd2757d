"""What the row checks make of a batch, and its one tabular form on the way from executors to the driver."""

from dataclasses import dataclass, field

import polars as pl

from cellpulse.ingest.doubts import Doubt
from cellpulse.ingest.layout import Batch

# A record is a rejected row, a parcel of checked rows, or a tally: `count` of `kind` and `key`, with an example.
RECORD_SCHEMA = "kind string, file string, key string, text string, count long, period int, shard int, parcel binary"
_RECORD = pl.Schema(
    dict.fromkeys(("kind", "file", "key", "text"), pl.String())
    | {"count": pl.Int64(), "period": pl.Int32(), "shard": pl.Int32(), "parcel": pl.Binary()}
)
REJECTED_TABLE = pl.Schema(dict.fromkeys(("file", "reason", "raw"), pl.String()))
REJECTED, PARCEL = "rejected", "parcel"
# Tallies, whose keys are: "rows" or a field; a field; a local day; a cell key; both ids, on two lines.
# A doubt's tallies have its setting as their kind.
READABLE, UNREADABLE, DAY, CELL_KEY, AREA_CELL = "readable", "unreadable", "day", "cell key", "area and cell"
ROWS, TIME_OF_DAY, POSSIBLE_DURATION = "rows", "time of day", "possible duration"


def records(kind: str, table: pl.DataFrame) -> pl.DataFrame:
    """The table as records of one kind; the columns that it lacks are null."""
    columns = {name: pl.col(name) for name in table.columns} | {"kind": pl.repeat(kind, pl.len())}
    return table.select(columns.get(name, pl.lit(None)).cast(dtype).alias(name) for name, dtype in _RECORD.items())


@dataclass
class Findings:
    """Collects what is wrong with the rows of a batch. A row is rejected for the first reason that it meets."""

    batch: Batch
    _reasons: dict[str, pl.Series] = field(default_factory=dict)
    _values: list[tuple[str, pl.Series, pl.Series]] = field(default_factory=list)
    _votes: list[tuple[Doubt, pl.Series, pl.Series]] = field(default_factory=list)

    def reject(self, reason: str, rows: pl.Series) -> None:
        self._reasons[reason] = rows.fill_null(False)

    def compare(self, name: str, given: pl.Series, read: pl.Series) -> pl.Series:
        """Count the values of an optional field that were given and could not be read. Their rows are kept."""
        self._values.append((name, given, read))
        return read

    def vote(self, doubt: Doubt, given: pl.Series, votes: pl.Series) -> None:
        self._votes.append((doubt, given, votes))

    def close(self) -> tuple[pl.Series, list[pl.DataFrame]]:
        """Which rows are kept, and the records of all that was found."""
        reasons = pl.DataFrame({"malformed row": self.batch.malformed} | self._reasons)
        kept = ~reasons.select(pl.any_horizontal(pl.all())).to_series()
        bad = (~kept).arg_true()
        first = pl.coalesce(pl.when(pl.col(reason)).then(pl.lit(reason)) for reason in reasons.columns)
        rejected = reasons[bad].select(key=first, file=self.batch.files(bad), text=self.batch.raw(bad), count=1)
        found = [
            records(REJECTED, rejected.drop_nulls("text")),
            records(READABLE, self.batch.count_by_file(kept).with_columns(key=pl.lit(ROWS))),
        ]
        for name, given, read in self._values:
            lost = given.filter(kept & given.is_not_null() & read.is_null())
            count = (kept & read.is_not_null()).sum()
            found.append(records(READABLE, pl.DataFrame({"key": name, "count": count})))
            if len(lost):
                tally = {"key": name, "count": len(lost), "text": lost.cast(pl.String).min()}
                found.append(records(UNREADABLE, pl.DataFrame(tally)))
        for doubt, given, votes in self._votes:
            cast = (votes > 0).arg_true()
            ballots = pl.DataFrame({"file": self.batch.files(cast), "key": votes[cast], "text": given[cast]})
            tallies = ballots.group_by("file", "key").agg(pl.col("text").first(), count=pl.len())
            found.append(records(doubt.setting, tallies))
        return kept, found
