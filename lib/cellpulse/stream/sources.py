"""A watched folder or a Kafka topic as a stream, and a micro-batch of either as checked events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import polars as pl
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from cellpulse.errors import InputError
from cellpulse.files import File, Files, Location, literal, shown
from cellpulse.ingest.checked import PARCEL, REJECTED, REJECTED_TABLE, records
from cellpulse.ingest.inspection import settle, with_priors
from cellpulse.ingest.layout import Batch
from cellpulse.ingest.sources import Source, file_sources, text_layout
from cellpulse.ingest.transforms import EventCheck, check_rows
from cellpulse.jars import KAFKA, load_class
from cellpulse.parcels import unwrap, wrap
from cellpulse.session import collect_from_rows
from cellpulse.settings import StreamSettings
from cellpulse.settings.inputs import EventFormat
from cellpulse.store.manifest import KnownSource

_FIELDS = ("user", "time", "cell", "direction", "duration", "inferred")
_UNREADABLE = (InputError, Py4JJavaError, PySparkException)
# Files that are still being copied, by the usual names.
_UNFINISHED = r"(?i)(\.(tmp|part|partial|filepart|crdownload|swp)|\._COPYING_|~)$"
_SAMPLE_RECORDS = 30


@dataclass(frozen=True)
class Kafka:
    servers: str
    topic: str

    def options(self, spark: SparkSession, settings: StreamSettings) -> dict[str, str]:
        load_class(spark, "org.apache.spark.sql.kafka010.KafkaSourceProvider", KAFKA)
        given = (option.partition("=") for option in settings.kafka_options)
        return {"kafka.bootstrap.servers": self.servers} | {key.strip(): value.strip() for key, _, value in given}


def open_stream(spark: SparkSession, source: Location | Kafka, settings: StreamSettings) -> DataFrame:
    """Kafka's records; or only the names of new files, so that each can be read as `ingest` would read it."""
    if isinstance(source, Kafka):
        start = {
            "subscribe": source.topic,
            "startingOffsets": "earliest",
            "maxOffsetsPerTrigger": str(settings.batch_records),
        }
        return spark.readStream.format("kafka").options(**start | source.options(spark, settings)).load()
    files = Files(spark)
    if not files.exists(folder := files.qualified(source)):
        raise InputError(f"{source} does not exist. Give the folder that new event files arrive in.")
    reader = spark.readStream.format("binaryFile").schema(
        "path string, modificationTime timestamp, length long, content binary"
    )
    # By default Spark would pass over a file that is a week older than the newest.
    options = {
        "recursiveFileLookup": "true",
        "maxBytesPerTrigger": str(settings.batch_mb * 2**20),
        "maxFileAge": "36500d",
    }
    return reader.options(**options).load(literal(folder)).select("path", "length")


@dataclass(frozen=True)
class Arrivals:
    events: pl.DataFrame | None
    rejected: pl.DataFrame
    learnt: list[KnownSource]


@dataclass(frozen=True)
class Reader:
    spark: SparkSession
    form: EventFormat
    check: EventCheck
    known: Sequence[KnownSource]

    def files(self, batch: DataFrame) -> list[Arrivals]:
        """A file that cannot be read is set aside whole, and does not hold up the others."""
        listed = batch.where(~F.col("path").rlike(_UNFINISHED)).collect()
        found = sorted((File(row.path, row.length, 0) for row in listed), key=lambda file: file.path)
        try:
            return [self._of_files(found)]
        except _UNREADABLE:
            return [self._of_file(file) for file in found]

    def records(self, batch: DataFrame, topic: str) -> list[Arrivals]:
        """A record is a line of delimited text if `events.names` lists its columns, and otherwise a JSON object."""
        text = F.make_valid_utf8(F.coalesce(F.col("value").cast("string"), F.lit("")))
        texts = batch.select(F.lit(topic).alias("file"), text.alias("line")).persist()
        try:
            form, lines = (self.form, texts) if self.form.names else self._json_as_lines(texts)
            head = "\n".join(row.line for row in lines.take(_SAMPLE_RECORDS)) if not form.separator else "x"
            layout = text_layout(head.encode(), (), form.model_copy(update={"encoding": "utf-8"}), topic)
            return [self._checked([Source(replace(layout, multiline=False), (topic,), lines)] if layout else [])]
        except InputError as error:
            raw = pl.Series(texts.toArrow()["line"])
            return [self._set_aside(topic, str(error), raw)]
        finally:
            texts.unpersist()

    def _json_as_lines(self, texts: DataFrame) -> tuple[EventFormat, DataFrame]:
        fields = F.from_json("line", "map<string, string>")
        names = sorted(row[0] for row in texts.select(F.explode(F.map_keys(fields))).distinct().collect())
        if not names:
            raise InputError("The records are not JSON objects. For delimited text, list the columns in events.names.")
        values = F.struct(*(F.try_element_at("fields", F.lit(name)).alias(f"_{at}") for at, name in enumerate(names)))
        # What is not JSON stays as it is, to be rejected as a malformed row.
        line: Column = F.when(F.col("fields").isNotNull(), F.to_csv(values, {"sep": "\t", "escape": '"'})).otherwise(
            F.col("line")
        )
        lines = texts.withColumn("fields", fields).select("file", line.alias("line"))
        return self.form.model_copy(update={"names": tuple(names), "separator": "\t"}), lines

    def _of_file(self, file: File) -> Arrivals:
        try:
            return self._of_files([file])
        except InputError as error:
            reason = str(error)
        except _UNREADABLE as error:
            # Any other failure is the machine's: the stream must stop, and read this file when it is started again.
            if "FAILED_READ_FILE" not in str(error):
                raise
            reason = "The file is cut off or damaged."
        return self._set_aside(shown(unquote(file.path)), reason, pl.Series([None], dtype=pl.String))

    def _of_files(self, found: Sequence[File]) -> Arrivals:
        return self._checked(file_sources(Files(self.spark), found, self.form, self.known))

    def _checked(self, sources: Sequence[Source]) -> Arrivals:
        guessed = [replace(source, layout=with_priors(source.layout, self.known)) for source in sources]
        found = self._records(guessed)
        votes = found.group_by("kind", "file", "key").agg(pl.sum("count"), pl.max("text"))
        settled, learnt = settle(guessed, votes, self.known)
        if [source.layout for source in settled] != [source.layout for source in guessed]:
            found = self._records(settled)
        parcels, rejected = found.filter(kind=PARCEL)["parcel"], found.filter(kind=REJECTED)
        return Arrivals(
            unwrap(parcels) if len(parcels) else None, rejected.select("file", reason="key", raw="text"), learnt
        )

    def _records(self, sources: Sequence[Source]) -> pl.DataFrame:
        check = self.check

        def run(batch: Batch) -> list[pl.DataFrame]:
            events, found = check.events(batch)
            return [*found, records(PARCEL, pl.DataFrame({"parcel": [wrap(events.select(_FIELDS))]}))]

        parts = (collect_from_rows(check_rows(source.rows(self.spark), source.layout, run)) for source in sources)
        return pl.concat([records(PARCEL, pl.DataFrame({"key": []})), *parts])

    def _set_aside(self, file: str, reason: str, raw: pl.Series) -> Arrivals:
        kept = raw.clear(len(raw)) if self.check.pseudonyms else raw
        why = "unreadable input" if self.check.pseudonyms else f"unreadable input: {reason}"
        return Arrivals(None, pl.DataFrame({"file": file, "reason": why, "raw": kept}, REJECTED_TABLE), [])
