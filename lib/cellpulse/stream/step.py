"""The `stream` step."""

from dataclasses import dataclass

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cellpulse.anomalies.model import Model
from cellpulse.anomalies.step import read_model
from cellpulse.clock import Calendar
from cellpulse.errors import InputError, SettingsError, WorkspaceError
from cellpulse.files import Location
from cellpulse.ingest.pseudonyms import read_pseudonyms
from cellpulse.ingest.step import required_zone
from cellpulse.ingest.transforms import EventCheck
from cellpulse.progress import log
from cellpulse.session import session_setting
from cellpulse.settings import Settings
from cellpulse.store.reading import refuse_other_zone
from cellpulse.stream.ledger import FLAGS, FOLDER, MEMORIES, REJECTED, Ledger, State
from cellpulse.stream.scorer import Scorer
from cellpulse.stream.sources import Kafka, Reader, open_stream
from cellpulse.workspace import Workspace

_CHECKPOINT = f"{FOLDER}/checkpoint"
_INTERVAL = "250 milliseconds"


@dataclass(frozen=True)
class StreamOptions:
    # A folder to watch, or a topic.
    source: Location | Kafka
    # The `restricted/anomaly_model` of a batch run, for the stream's first start.
    model: Location | None = None
    # Where flags go in place of `restricted/live_outliers`.
    sink: Kafka | None = None
    # Stop when all that has arrived is scored; and then also close the days that are still open.
    drain: bool = False
    close_days: bool = False


def stream(workspace: Workspace, settings: Settings, options: StreamOptions) -> list[str]:
    """Score events as they arrive, until stopped. Started again on the same workspace, it goes on where it was."""
    spark, source, failures = workspace.spark, options.source, []
    arriving = open_stream(spark, source, settings.stream)
    own = workspace.with_own_lock(FOLDER)
    # Spark would take the unfinished file of a start that was killed for the checkpoint of another query.
    with own.locked(), session_setting(spark, "spark.sql.streaming.verifyCheckpointDirectoryEmptyOnStart", "false"):
        scorer, check = _resume(own, settings, options)
        before = dict(scorer.state.counts)

        def take(batch: DataFrame, number: int) -> None:
            try:
                if number > scorer.state.batch:
                    reader = Reader(spark, settings.events, check, scorer.state.sources)
                    scorer.take(
                        number,
                        reader.records(batch, source.topic) if isinstance(source, Kafka) else reader.files(batch),
                    )
                scorer.close_days()
            except Exception as error:
                # Spark would pass on only its text.
                failures.append(error)
                raise

        writer = arriving.writeStream.foreachBatch(take).option("checkpointLocation", own.path(_CHECKPOINT))
        writer = writer.trigger(availableNow=True) if options.drain else writer.trigger(processingTime=_INTERVAL)
        query = writer.start()
        log.info("Scoring events from %s ...", scorer.state.source)
        try:
            query.awaitTermination()
        except StreamingQueryException as error:
            raise failures[0] if failures else error from None
        finally:
            query.stop()
        scorer.close_days(every=options.close_days)
    new = {
        name: scorer.state.counts.get(name, 0) - before.get(name, 0)
        for name in ("events", "flags", "days", "late", "malformed")
    }
    where = f"the topic {options.sink.topic}" if options.sink else f"{workspace}/{FLAGS}"
    return [
        f"Stream: {new['events']:,} events scored, {new['days']:,} days closed; {new['flags']:,} flags in {where}.",
        f"Set aside in {REJECTED}: {new['late']:,} late and {new['malformed']:,} malformed.",
    ]


def _resume(workspace: Workspace, settings: Settings, options: StreamOptions) -> tuple[Scorer, EventCheck]:
    ledger, manifest, source = Ledger(workspace), workspace.store.manifest(), options.source
    name = f"the topic {source.topic}" if isinstance(source, Kafka) else workspace.files.qualified(source)
    pseudonyms = read_pseudonyms(workspace.files, settings)
    key = pseudonyms.fingerprint if pseudonyms else ""
    if stored := ledger.read():
        state, model = stored
        method = settings.anomalies.method if "method" in settings.anomalies.model_fields_set else None
        for differs, what in (
            (state.source != name, f"reads {state.source}"),
            (settings.calendar.timezone not in (None, model.zone), f"is in the time zone {model.zone}"),
            (key != model.key, "has another pseudonym key, or none"),
            (method and (method == "paper") != model.paper, "has another anomalies.method"),
            # Spark would number its batches from 0 again, and they would be passed over as scored.
            (state.batch >= 0 and not workspace.has_file(f"{_CHECKPOINT}/offsets"), f"has lost {_CHECKPOINT}"),
        ):
            if differs:
                raise WorkspaceError(f"The stream in {workspace} {what}. To start afresh, use a new --out.")
    else:
        if manifest:
            refuse_other_zone(workspace, manifest, settings)
            if key != (manifest.pseudonym_key or ""):
                raise InputError(f"{workspace} was made with another pseudonym key, or none. Give the same.")
        state = State(source=name, sources=manifest.sources if manifest else [])
        model = _first_model(
            ledger, state, manifest.timezone if manifest else settings.calendar.timezone, key, settings, options.model
        )
    scorer = Scorer(ledger, state, model, Calendar(model.zone, settings.calendar), settings)
    if sink := options.sink:
        kafka = sink.options(workspace.spark, settings.stream) | {"topic": sink.topic}
        scorer.send = lambda flags: _as_records(flags).write.format("kafka").options(**kafka).save()
    return scorer, EventCheck(model.zone, manifest.layout if manifest else settings.store, 1, pseudonyms)


def _first_model(
    ledger: Ledger, state: State, zone: str | None, key: str, settings: Settings, folder: Location | None
) -> Model:
    if folder:
        model, memories = read_model(ledger.workspace, folder, settings, zone, key)
        with ledger.entry(state, model) as entry:
            entry.change.put(MEMORIES, memories)
        return model
    if settings.anomalies.method == "paper":
        raise SettingsError("The paper's method scales by the data's least and greatest values, so it needs --model.")
    return Model.new(settings.anomalies.method, zone or required_zone(settings), key)


def _as_records(flags: DataFrame) -> DataFrame:
    """A flag that is sent twice has the same key both times."""
    key = F.concat_ws("/", "kind", "user", F.unix_millis("time"), "density")
    return flags.select(key.alias("key"), F.to_json(F.struct("*"), {"timeZone": "UTC"}).alias("value"))
